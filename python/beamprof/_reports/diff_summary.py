"""A comparison as a table."""

from collections.abc import Iterator

from beamprof._analysis import grouping
from beamprof._analysis.comparison import Change, Comparison, is_significant
from beamprof._base.text import printable
from beamprof._reports.summary import rate

_SIGNIFICANT_ROWS = 10
_OTHER_ROWS = 5
_LEGEND = {
    "noise": "noise: within sampling noise. More samples would show smaller changes.",
    "in step": "in step: it changed along with all the others, as it would with the load.",
}


def summary(comparison: Comparison) -> str:
    lines = [*_recordings(comparison), "", *_table(comparison), *_activities(comparison)]
    lines.append(conclusion(comparison))
    return "\n".join(printable(line).rstrip() for line in lines)


def conclusion(comparison: Comparison) -> str:
    parts = []
    for verdict in ("more", "less"):
        changes = [change for change in comparison.changes if change.verdict == verdict]
        # Callers that only inherit a change would swell the number.
        if count := sum(not change.is_in_callees for change in changes) or len(changes):
            parts.append(f"{verdict} time in {count:,} function{'' if count == 1 else 's'}")
    if not parts:
        return "No significant change in any function."
    return f"Significantly {', and '.join(parts)}."


def _recordings(comparison: Comparison) -> Iterator[str]:
    profiles = comparison.before, comparison.after
    rates = comparison.yardstick.rates(*(it.counters.samples for it in profiles))
    sides = zip(("Before:", "After:"), comparison.names, profiles, rates, strict=True)
    for side, name, profile, per_second in sides:
        yield (
            f"{side:<7} {per_second:7,.1f} ms/s, from {profile.counters.samples:,} samples"
            f" in {profile.duration_ns / 1e9:.1f} s at {rate(profile)} ({name})"
        )
    time = "CPU time" if comparison.after.mode == "cpu" else "wall-clock time"
    yield f"Times are milliseconds of {time} per second of recording."


def _table(comparison: Comparison) -> Iterator[str]:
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
    yield from map(_row, shown)
    yield from (text for key, text in _LEGEND.items() if any(it.verdict == key for it in shown))
    yield ""


def _activities(comparison: Comparison) -> Iterator[str]:
    old, new = (grouping.split(it.samples) for it in (comparison.before, comparison.after))
    heading = "Activity" if comparison.after.mode == "cpu" else "Status"
    yield f"{'Before':>8} {'After':>8} {'Change':>8}  {heading}"
    for name, _ in (old + new).most_common():
        before, after = comparison.yardstick.rates(old[name], new[name])
        yield f"{before:8,.1f} {after:8,.1f} {after - before:+8,.1f}  {name}"
    yield ""


def _row(change: Change) -> str:
    (before, after), total = change.own, change.total[1] - change.total[0]
    verdict = f"{change.verdict} in callees" if change.is_in_callees else change.verdict
    figures = f"{before:8,.1f} {after:8,.1f} {after - before:+8,.1f} {total:+8,.1f}"
    return f"{figures}  {verdict:<15}  {change.function}"
