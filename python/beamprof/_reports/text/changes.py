"""A comparison as a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from beamprof._analysis import breakdown
from beamprof._formats import captions
from beamprof._model.profile import tables_of
from beamprof._reports import wording

if TYPE_CHECKING:
    from beamprof._analysis.comparison import Change, Comparison

_SIGNIFICANT_ROWS = 10
_OTHER_ROWS = 5
_LEGEND = {
    "noise": "noise: within sampling noise. More samples would show smaller changes.",
    "in step": "in step: it changed along with all the others, as it would with the load.",
}


def lines(comparison: Comparison) -> Iterator[str]:
    yield from _recordings(comparison)
    yield ""
    yield from _functions(comparison)
    yield from _activities(comparison)
    yield wording.conclusion(comparison)


def _recordings(comparison: Comparison) -> Iterator[str]:
    profiles = comparison.before, comparison.after
    unit, quantity = wording.of_unit(comparison.after), wording.of_mode(comparison.after).quantity
    rates = wording.rates(comparison, *(it.counters.samples for it in profiles))
    sides = zip(("Before:", "After:"), comparison.names, profiles, rates, strict=True)
    for side, name, profile, rate in sides:
        yield (
            f"{side:<7} {rate:7,.1f} {unit.rate_symbol}, from {profile.counters.samples:,} samples"
            f" in {profile.duration_ns / 1e9:.1f} s at {captions.rate(profile)} ({name})"
        )
    yield f"{unit.figures} are {unit.rate_name} of {quantity} per second of recording."


def _functions(comparison: Comparison) -> Iterator[str]:
    changes = comparison.changes
    shown = [
        *[it for it in changes if it.verdict == "more"][:_SIGNIFICANT_ROWS],
        *[it for it in changes if it.verdict == "less"][:_SIGNIFICANT_ROWS],
        *[it for it in changes if it.verdict in _LEGEND and any(it.own)][:_OTHER_ROWS],
    ]
    if not shown:
        return
    yield f"{'Self':>8} {'Self':>8} {'Self':>8} {'Total':>8}"
    yield f"{'before':>8} {'after':>8} {'change':>8} {'change':>8}  {'Verdict':<15}  Function"
    yield from (_row(comparison, change) for change in shown)
    yield from (text for key, text in _LEGEND.items() if any(it.verdict == key for it in shown))
    yield ""


def _row(comparison: Comparison, change: Change) -> str:
    old_total, new_total = wording.rates(comparison, *change.total)
    figures = f"{_figures(comparison, *change.own)} {new_total - old_total:+8,.1f}"
    return f"{figures}  {change.judgement.text:<15}  {change.function}"


def _activities(comparison: Comparison) -> Iterator[str]:
    profiles = comparison.before, comparison.after
    old, new = (Counter(breakdown.activities(tables_of(it))) for it in profiles)
    heading = wording.of_mode(comparison.after).activity_heading
    yield f"{'Before':>8} {'After':>8} {'Change':>8}  {heading}"
    for name, _ in (old + new).most_common():
        yield f"{_figures(comparison, old[name], new[name])}  {name}"
    yield ""


def _figures(comparison: Comparison, before: int, after: int) -> str:
    old, new = wording.rates(comparison, before, after)
    return f"{old:8,.1f} {new:8,.1f} {new - old:+8,.1f}"
