"""Where a profile's samples went. The tables do the sums, and these are the questions asked."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from beamprof._model.profile import Frame, frames_of

if TYPE_CHECKING:
    from beamprof._native import FunctionSum, StackView, Tables

OTHER_PIDS = "[other]"
"""In place of a pid, for the processes that a recording had no room for."""


def stack_view(native: bool) -> StackView:
    """Without ``native``, native code is charged to its Erlang caller."""
    return "native" if native else "erlang"


def activities(tables: Tables) -> dict[str, int]:
    """The largest come first. A process that waits has a status in place of an activity."""
    return {str(name): count for name, count in tables.sum_by("activity").items()}


def program_work(tables: Tables, native: bool) -> Tables:
    """Spinning and sleeping have no Erlang function, so they count only among native ones."""
    return tables if native else tables.select(is_vms_own=False)


def hottest_erlang_functions(tables: Tables, limit: int) -> list[FunctionSum]:
    found = tables.select(has_erlang_frame=True).functions(limit=limit)
    return [function for function in found if function["own"]]


def hottest_native_functions(tables: Tables, limit: int) -> list[FunctionSum]:
    found = tables.functions(native=True)
    return [it for it in found if it["own"] and it["kind"] in ("native", "kernel")][:limit]


def hottest_line(function: FunctionSum) -> str:
    return next(iter(function["lines"]), "")


@dataclass(frozen=True, slots=True)
class CallPath:
    """The stacks that have the same functions, with the commonest lines among them."""

    frames: tuple[Frame, ...]
    count: int


def call_paths(tables: Tables, native: bool) -> list[CallPath]:
    """The hottest come first."""
    columns = tables.columns(stack_view(native))
    frames, stacks = frames_of(columns), columns.stacks()
    alike: defaultdict[tuple[str, ...], Counter[int]] = defaultdict(Counter)
    for stack, count in zip(columns.row_stacks(), columns.row_counts(), strict=True):
        alike[tuple(frames[it].function for it in stacks[stack])][stack] += count
    return [
        CallPath(
            tuple(frames[it] for it in stacks[variants.most_common(1)[0][0]]), variants.total()
        )
        for variants in sorted(alike.values(), key=Counter.total, reverse=True)
    ]
