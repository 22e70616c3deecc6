"""Activities that are no work of the program's own, and what to do about them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from beamprof._analysis import breakdown

if TYPE_CHECKING:
    from beamprof._native import Tables


class Hint(NamedTuple):
    activity: str
    notable_share: float
    sentences: tuple[str, ...]


_HINTS = (
    Hint(
        "busy_wait",
        0.2,
        ("busy_wait is idle spinning. `+sbwt none +sbwtdcpu none +sbwtdio none` ends it.",),
    ),
    Hint(
        "literals",
        0.05,
        (
            "literals is the VM scanning every process before it frees a shared term.",
            "Each `persistent_term:put/2` or `erase/1` of an existing key does that, "
            "as do module purges.",
            "Keep values that change in ETS or `atomics`, or update and reload less often.",
        ),
    ),
)


def hints(tables: Tables) -> list[Hint]:
    counts = breakdown.activities(tables)
    return [
        hint
        for hint in _HINTS
        if hint.activity in counts and counts[hint.activity] >= hint.notable_share * tables.total
    ]
