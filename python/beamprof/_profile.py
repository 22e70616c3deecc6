"""The result of a recording."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from beamprof import _output

if TYPE_CHECKING:
    from beamprof._native import RawProfile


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


@dataclass(frozen=True, slots=True)
class Sample:
    """A stack, innermost frame first, and how often it was seen with these labels."""

    stack: tuple[Frame, ...]
    labels: Mapping[str, str | int]
    count: int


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """The samples of one recording."""

    samples: tuple[Sample, ...] = field(repr=False)
    counters: Counters
    start_ns: int
    """Since the Unix epoch."""
    duration_ns: int
    period_ns: int
    """The CPU time that one sample stands for."""
    warnings: tuple[str, ...] = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile atomically, in the format that the ending of ``path`` names."""
        _output.save(self, path)


def from_native(raw: RawProfile) -> Profile:
    frames = [Frame(*fields) for fields in raw["frames"]]
    stacks = [tuple(frames[index] for index in stack) for stack in raw["stacks"]]
    label_sets = raw["label_sets"]
    return Profile(
        samples=tuple(
            Sample(stacks[stack], label_sets[labels], count)
            for stack, labels, count in raw["samples"]
        ),
        counters=Counters(**raw["counters"]),
        start_ns=raw["start_ns"],
        duration_ns=raw["duration_ns"],
        period_ns=raw["period_ns"],
        warnings=tuple(raw["warnings"]),
    )
