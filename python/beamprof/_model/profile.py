"""The result of a recording: a handle on its tables, and the samples that they stand for."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import InitVar, dataclass, field, fields
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from beamprof._base.errors import InputError, UsageError
from beamprof._base.paths import why_not
from beamprof._model import formats
from beamprof._model.attributes import Attributes
from beamprof._native import Columns, Merger, Tables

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
    """When it was seen, since the Unix epoch. Past 500,000 in a profile they are thinned."""

    def __post_init__(self) -> None:
        for name in ("labels", "resource"):
            given = getattr(self, name)
            if type(given) is not Attributes and isinstance(given, Mapping):
                object.__setattr__(self, name, Attributes.of(given))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), tuple(getattr(self, it.name) for it in fields(self))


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


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The samples of one recording.

    It has its samples or its tables, and makes the other when that is first asked for.
    """

    samples: tuple[Sample, ...] = field(repr=False)
    counters: Counters
    start_ns: int
    """Since the Unix epoch."""
    duration_ns: int
    period_ns: int
    """What one sample stands for: nanoseconds, or in a growth profile bytes."""
    warnings: tuple[str, ...] = ()
    mode: Literal["cpu", "wall", "growth"] = "cpu"
    """Whether the samples stand for time on a CPU, for time that passed, or for bytes."""
    _timeline: InitVar[str] = ""
    """Gaps, events and gauges, as JSON. It is no field, yet ``dataclasses.replace`` keeps it."""

    def __post_init__(self, _timeline: str) -> None:
        vars(self)["_timeline"] = _timeline

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name != "samples" or "_tables" not in vars(self):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return vars(self).setdefault("samples", _samples_of(tables_of(self).columns()))

    def __getstate__(self) -> dict[str, object]:
        state = {"samples": self.samples, **vars(self)}
        state.pop("_tables", None)
        return state

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Profile:
        """Read a pprof file, gzipped or not, of up to 256 MiB once inflated."""
        return profile_of(load_tables(path))

    @staticmethod
    def merge(profiles: Iterable[Profile]) -> Profile:
        """All their samples, at the lowest of their rates, over the time that they cover.

        They are taken one by one, so a generator can load more of them than fit in memory.
        """
        merger, only = Merger(), None
        for place, profile in enumerate(profiles if isinstance(profiles, Iterable) else []):
            if not isinstance(profile, Profile):
                raise UsageError("merge takes a list of one or more profiles")
            if only is not None:
                merger.add(tables_of(only))
            only = None if place else profile
            if place:
                merger.add(tables_of(profile))
        return only or profile_of(merger.finish())

    def filter(
        self,
        predicate: Callable[[Sample], object] | None = None,
        *,
        process: Names = None,
        activity: Names = None,
        function: Names = None,
        trace: Names = None,
    ) -> Profile:
        """The samples that pass every given test. Of several names, any one will do.

        :param process: a registered name, pid, label or initial call.
        :param activity: such as ``gc``, or in a wall-clock profile a status.
        :param function: one that is anywhere on the stack. The arity can be left out, and ``*``
            stands for any text.
        :param trace: a trace's id in hex, or a ``traceparent`` header that has it.
        """
        if predicate is not None and not callable(predicate):
            raise UsageError(
                f"a predicate is a function of a sample, not {predicate!r}. "
                "Give a name as process=, activity= or function="
            )
        process = _listed("process", process)
        activity = _listed("activity", activity)
        function = _listed("function", function)
        traces = [_trace_id(it) for it in _listed("trace", trace) or ()]
        whole = kept = tables_of(self)
        if predicate is not None:
            kept = kept.take([row for row, it in enumerate(self.samples) if predicate(it)])
        if process or activity or function or traces:
            kept = kept.select(process=process, activity=activity, function=function, trace=traces)
        return self if len(kept) == len(whole) else profile_of(kept)

    def top(self, limit: int | None = 10, *, native: bool = False) -> list[FunctionTime]:
        """The functions with the most samples of their own.

        A sample is charged to its innermost Erlang function, or without one to its activity, such
        as ``[scheduler]``. With ``native``, it is charged to its innermost frame of any kind.
        """
        if limit is not None and (type(limit) is not int or limit < 0):
            raise UsageError(f"a limit is a number of functions, or None for all, not {limit!r}")
        found = tables_of(self).functions(native=bool(native), limit=limit and min(limit, 2**32))
        return [FunctionTime(it["function"], it["own"], it["total"]) for it in found]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile atomically, in the format that the ending of ``path`` names."""
        formats.SAVERS[formats.ending_of(path)](self, path)


def load_tables(path: str | os.PathLike[str]) -> Tables:
    try:
        return Tables.load(path)
    except OSError as error:
        error.strerror = os.strerror(error.errno or 0)
        cause = why_not(path, error, "Give the path of a saved profile that this user may read")
    except InputError as error:
        cause = str(error)
    raise InputError(f"cannot read {os.fspath(path)!r}: {cause}")


def tables_of(profile: Profile) -> Tables:
    if "_tables" not in vars(profile):
        try:
            vars(profile)["_tables"] = Tables.of_samples(profile)
        except UsageError:
            raise
        except (TypeError, ValueError, AttributeError) as error:
            cause = f"{error}: {error.__cause__}" if error.__cause__ else error
            raise UsageError(f"a member of this profile is not valid: {cause}") from None
    tables: Tables = vars(profile)["_tables"]
    return tables


def profile_of(tables: Tables) -> Profile:
    profile = object.__new__(Profile)
    vars(profile).update(
        counters=Counters(**tables.counters),
        start_ns=tables.start_ns,
        duration_ns=tables.duration_ns,
        period_ns=tables.period,
        warnings=tuple(tables.warnings),
        mode=tables.mode,
        _timeline=tables.timeline,
        _tables=tables,
    )
    return profile


def frames_of(columns: Columns) -> list[Frame]:
    return [Frame(**it) for it in columns.frames()]


def _samples_of(columns: Columns) -> tuple[Sample, ...]:
    frames = frames_of(columns)
    stacks = [tuple(map(frames.__getitem__, it)) for it in columns.stacks()]
    label_sets = list(map(Attributes.of, columns.label_sets()))
    resources = list(map(Attributes.of, columns.resources()))
    return tuple(
        map(
            Sample,
            map(stacks.__getitem__, columns.row_stacks()),
            map(label_sets.__getitem__, columns.row_label_sets()),
            columns.row_counts(),
            map(resources.__getitem__, columns.row_resources()),
            map(tuple, columns.row_times()),
        )
    )


def _trace_id(typed: str) -> str:
    text = typed.strip().lower()
    if header := re.fullmatch(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}", text):
        return header[1]
    # Some tools write it as a UUID, and others drop its leading zeros.
    digits = text.removeprefix("0x").replace("-", "")
    if not re.fullmatch(r"[0-9a-f]{1,32}", digits):
        raise UsageError(f"a trace's id has 32 hex digits, and {typed!r} is none")
    return digits.zfill(32)


def _listed(what: str, given: Names) -> list[str] | None:
    if given is None:
        return None
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(name, str) and name for name in names):
        raise UsageError(f"the {what} must be one name or several, not {given!r}")
    # A command line can hold bytes that are no text, and no name in a profile does.
    return [name.encode(errors="replace").decode() for name in names]
