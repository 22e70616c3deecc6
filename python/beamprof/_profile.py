"""The result of a recording."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from beamprof import _output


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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile atomically, in the format that the ending of ``path`` names."""
        _output.save(self, path)
