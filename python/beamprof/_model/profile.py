"""The result of a recording."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from beamprof._base.errors import UsageError

Names: TypeAlias = str | Iterable[str] | None


@dataclass(frozen=True, slots=True)
class Frame:
    """One function on a stack. What is not known is ``None``."""

    function: str
    kind: Literal["beam", "native", "kernel", "marker"]
    """A marker is a note on the stack, such as ``[truncated]``."""
    file: str | None = None
    line: int | None = None
    inlined: bool = False
    """Whether the compiler inlined it into the next frame."""
    binary: str | None = None
    """The path of a native frame's executable or library."""
    build_id: str | None = None
    address: int | None = None
    """A native frame's address, as ``objdump`` shows it for ``binary``."""
    binary_hash: str | None = None
    """OpenTelemetry's ``htlhash`` of ``binary``, which also a file without a build id has."""


@dataclass(frozen=True, slots=True)
class Sample:
    """A stack, innermost frame first, and how often it was seen with these labels."""

    stack: tuple[Frame, ...]
    labels: Mapping[str, str | int]
    count: int
    resource: Mapping[str, str | int] = field(default_factory=dict)
    """The attributes of its VM, such as ``service.name``."""
    timestamps_ns: tuple[int, ...] = field(default=(), compare=False, repr=False)
    """When it was seen, since the Unix epoch. Kept for a profile's first 500,000, and not saved."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Counters:
    """What became of the samples."""

    samples: int = 0
    """Samples in the profile. All but the lost ones are among them."""
    lost: int = 0
    """Samples that the kernel took but could not hand over."""
    truncated: int = 0
    unknown: int = 0
    """Samples with code that was gone before it could be named."""
    folded: int = 0
    """Samples whose pid, names or stack there was no room for."""
    failed: Mapping[str, int] = field(default_factory=dict)
    """Samples whose stack could not be finished, by reason."""


class FunctionTime(NamedTuple):
    """A function's samples. Each stands for the profile's ``period_ns``."""

    function: str
    own: int
    """Those that are charged to it."""
    total: int
    """Those that have it anywhere on the stack."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """The samples of one recording."""

    samples: tuple[Sample, ...] = field(repr=False)
    counters: Counters
    start_ns: int
    """Since the Unix epoch."""
    duration_ns: int
    period_ns: int
    """The time that one sample stands for."""
    warnings: tuple[str, ...] = ()
    mode: Literal["cpu", "wall"] = "cpu"
    """Whether the samples stand for time on a CPU, or for time that passed."""

    # The modules that do the work need these classes, so each is imported where it is used.

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Profile:
        """Read a pprof file, gzipped or not, of up to 256 MiB once inflated."""
        from beamprof._model import loading

        return loading.load(path)

    @staticmethod
    def merge(profiles: Iterable[Profile]) -> Profile:
        """All their samples, at the lowest of their rates, over the time that they cover."""
        from beamprof._model import merge

        return merge.merge(profiles)

    def filter(
        self,
        predicate: Callable[[Sample], object] | None = None,
        *,
        process: Names = None,
        activity: Names = None,
        function: Names = None,
    ) -> Profile:
        """The samples that pass every given test. Of several names, any one will do.

        :param process: a registered name, pid, label or initial call.
        :param activity: such as ``gc``, or in a wall-clock profile a status.
        :param function: one that is anywhere on the stack. The arity can be left out, and ``*``
            stands for any text.
        """
        from beamprof._model import selection

        return selection.select(self, predicate, process, activity, function)

    def top(self, limit: int | None = 10, *, native: bool = False) -> list[FunctionTime]:
        """The functions with the most samples of their own.

        A sample is charged to its innermost Erlang function, or without one to its activity, such
        as ``[scheduler]``. With ``native``, it is charged to its innermost frame of any kind.
        """
        from beamprof._analysis import grouping

        if limit is not None and (type(limit) is not int or limit < 0):
            raise UsageError(f"a limit is a number of functions, or None for all, not {limit!r}")
        stack_of = grouping.whole_stack if native else grouping.erlang_stack
        found = grouping.functions(self.samples, stack_of)
        return [FunctionTime(it.name, it.own, it.total) for it in found[:limit]]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile atomically, in the format that the ending of ``path`` names."""
        from beamprof._formats import files

        files.save(self, path)
