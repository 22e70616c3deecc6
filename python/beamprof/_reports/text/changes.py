"""A comparison as its conclusion and tables."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from beamprof._analysis import breakdown
from beamprof._analysis.comparison import NOT_JUDGED, Part
from beamprof._analysis.significance import is_significant
from beamprof._formats import captions
from beamprof._reports import comparison_words, wording

if TYPE_CHECKING:
    from beamprof._analysis.comparison import Change, Comparison

_SIGNIFICANT_ROWS = 10
_OTHER_ROWS = 5
_LEAST_SHOWN = 0.001
_LEGEND = {
    "noise": "noise: sampling, or what differs between any two runs, can explain it.",
    "in step": "in step: it changed along with all the others, as on a busier or quieter machine.",
}


def lines(comparison: Comparison) -> Iterator[str]:
    yield from comparison_words.lead(comparison)
    yield ""
    yield from comparison_words.basis(comparison)
    yield from _recordings(comparison)
    yield ""
    yield from _functions(comparison)
    yield from _parts(comparison, comparison.processes, "Process, or initial call")
    yield from _parts(
        comparison, comparison.activities, wording.of_mode(comparison.after).activity_heading
    )
    yield from _left_out(comparison)
    yield wording.conclusion(comparison)


def _recordings(comparison: Comparison) -> Iterator[str]:
    profiles = comparison.before, comparison.after
    rates = wording.rates(comparison, *comparison.total.counts)
    sides = ("Before:", "After:"), comparison.names, profiles, comparison.runs, rates
    for side, name, profile, runs, rate in zip(*sides, strict=True):
        length = f"{sum(it.duration_ns for it in runs) / 1e9:.1f} s"
        length = f"{len(runs)} runs and {length}" if runs[1:] else length
        cost = f"{rate:7,.{_digits(comparison)}f} {comparison_words.symbol(comparison)}"
        yield (
            f"{side:<7} {cost}, from "
            f"{profile.counters.samples:,} samples in {length} at {captions.rate(profile)} ({name})"
        )
    yield comparison_words.figures(comparison)


def _functions(comparison: Comparison) -> Iterator[str]:
    changes = comparison.changes
    shown = [
        *[it for it in changes if it.verdict == "more"][:_SIGNIFICANT_ROWS],
        *[it for it in changes if it.verdict == "less"][:_SIGNIFICANT_ROWS],
        *[it for it in changes if not is_significant(it.verdict) and any(it.own)][:_OTHER_ROWS],
    ]
    if not shown:
        return
    yield f"{'Self':>8} {'Self':>8} {'Self':>8} {'Total':>8}"
    yield f"{'before':>8} {'after':>8} {'change':>8} {'change':>8}  {'Verdict':<15}  Function"
    yield from (_row(comparison, change) for change in shown)
    yield from (text for key, text in _LEGEND.items() if any(it.verdict == key for it in shown))
    yield ""


def _row(comparison: Comparison, change: Change) -> str:
    old, new = wording.rates(comparison, *change.total)
    figures = f"{_figures(comparison, *change.own)} {new - old:+8,.{_digits(comparison)}f}"
    return f"{figures}  {change.judgement.text:<15}  {change.function}"


def _parts(comparison: Comparison, parts: list[Part], heading: str) -> Iterator[str]:
    if not parts:
        return
    changed = sum(is_significant(it.verdict) for it in parts)
    yield f"{'Before':>8} {'After':>8} {'Change':>8}  {'Verdict':<10}  {heading}"
    shown = parts[: min(changed, _SIGNIFICANT_ROWS) + _OTHER_ROWS]
    for it in (it for it in shown if sum(it.counts) >= _LEAST_SHOWN * sum(comparison.total.counts)):
        yield f"{_figures(comparison, *it.counts)}  {it.verdict or NOT_JUDGED:<10}  {it.name}"
    yield ""


def _left_out(comparison: Comparison) -> Iterator[str]:
    old, new = sides = Counter[str](), Counter[str]()
    for counts, (of_program, of_vm) in zip(sides, comparison.left_out(), strict=True):
        counts.update(breakdown.activities(of_vm))
        counts[comparison.judged.reason] += of_program.total
    if old + new:
        yield f"{'Before':>8} {'After':>8} {'Change':>8}  Not judged, and not in the total"
        for name, _ in (old + new).most_common():
            yield f"{_figures(comparison, old[name], new[name])}  {name}"
        yield ""


def _figures(comparison: Comparison, before: int, after: int) -> str:
    old, new = wording.rates(comparison, before, after)
    digits = _digits(comparison)
    return f"{old:8,.{digits}f} {new:8,.{digits}f} {new - old:+8,.{digits}f}"


def _digits(comparison: Comparison) -> int:
    """One unit of work can cost microseconds."""
    total = max(wording.rates(comparison, *comparison.total.counts))
    return min(6, max(1, 2 - math.floor(math.log10(total)))) if total else 1
