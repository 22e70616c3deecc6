"""What `beamprof.diff` gives. The fields are those of `beamprof diff --json`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class CostChange:
    """The cost of the same work, in the `Diff`'s ``unit`` for each unit of its basis."""

    before: float
    after: float
    factor: float | None
    """Without what may be the machine's speed. None for what is new, or was not judged."""
    verdict: str | None
    """``more``, ``less``, ``in step`` or ``noise``. None if it was not judged."""


@dataclass(frozen=True, slots=True, kw_only=True)
class NamedChange(CostChange):
    """Of a process or an activity."""

    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class FunctionChange(CostChange):
    """Of self time. The verdict can also be ``more in callees`` or ``less in callees``."""

    function: str
    total_before: float
    total_after: float
    line: str | None
    """Its hottest, such as ``shop.erl:36``."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Gate:
    percent: float
    passed: bool | None
    """None only in JSON, where the profiles cannot tell. `beamprof.diff` then raises."""
    functions: tuple[str, ...]
    """Those that made it fail."""
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Diff:
    conclusion: str
    basis: str
    notes: tuple[str, ...]
    """What the basis means, and what these recordings cannot tell."""
    mode: str
    unit: str
    runs: tuple[int, int]
    samples: tuple[int, int]
    total: CostChange
    gate: Gate | None
    functions: tuple[FunctionChange, ...]
    """Those that grew come first, then those that shrank."""
    processes: tuple[NamedChange, ...]
    activities: tuple[NamedChange, ...]
