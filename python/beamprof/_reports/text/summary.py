"""The few lines that say where a profile's samples went."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from beamprof._analysis import breakdown
from beamprof._analysis.hints import hints
from beamprof._base.text import printable
from beamprof._formats import captions
from beamprof._model.profile import Profile, tables_of
from beamprof._model.timeline import timeline_of
from beamprof._reports import wording
from beamprof._reports.text import own_code, owners, stalls, waits

if TYPE_CHECKING:
    from beamprof._native import FunctionSum, Tables

_PROCESS_ROWS = 8
_ERLANG_ROWS = 10
_NATIVE_ROWS = 5
_NAME_WIDTH = 48
_PROCESS_WIDTH = 36
_WIDEST = 60


def lines(profile: Profile) -> Iterator[str]:
    tables = tables_of(profile)
    timeline = timeline_of(tables)
    yield from _activities(tables, wording.of_mode(profile).activity_heading)
    yield from own_code.lines(tables)
    yield from stalls.table(timeline)
    yield from owners.applications(tables)
    yield from _processes(tables)
    yield from waits.table(tables)
    in_erlang = breakdown.hottest_erlang_functions(tables, _ERLANG_ROWS)
    yield from _functions(tables, "Erlang function, with the native code it calls", in_erlang)
    in_native = breakdown.hottest_native_functions(tables, _NATIVE_ROWS)
    yield from _functions(tables, "Native or kernel function", in_native)
    yield from _totals(profile)
    yield from stalls.preemption(timeline)


def _activities(tables: Tables, heading: str) -> Iterator[str]:
    if not tables.total:
        return
    yield f"{heading}: {wording.shares(breakdown.activities(tables), 1)}"
    for hint in hints(tables):
        first, *others = hint.sentences
        yield f"Hint: {first}"
        yield from (f"      {sentence}" for sentence in others)
    yield ""


def _processes(tables: Tables) -> Iterator[str]:
    groups = tables.groups()
    if not groups or not tables.total:
        return
    names = wording.group_names(groups)[:_PROCESS_ROWS]
    width = _width(names, _PROCESS_WIDTH)
    yield f"{'Share':>6}  {'Process, or initial call':<{width}}  {'Which':<18}  Mostly"
    for name, group in zip(names, groups, strict=False):
        who = f"{printable(name):<{width}}  {wording.which(group['members']):<18}"
        mostly = wording.shares(group["activities"], 0, 2)
        yield f"{group['count'] / tables.total:6.1%}  {who}  {mostly}"
    yield ""


def _width(names: Iterable[str], least: int) -> int:
    """A very long name juts out, rather than push every row over the terminal's edge."""
    return max([least, *(len(name) for name in names if len(name) <= _WIDEST)])


def _functions(tables: Tables, title: str, functions: list[FunctionSum]) -> Iterator[str]:
    if not functions:
        return
    last_column = "Hottest line" if any(it["lines"] for it in functions) else ""
    width = _width((it["function"] for it in functions), _NAME_WIDTH)
    yield f"{'Self':>6} {'Total':>6}  {title:<{width}}  {last_column}"
    for it in functions:
        both = f"{it['own'] / tables.total:6.1%} {it['total'] / tables.total:6.1%}"
        yield f"{both}  {it['function']:<{width}}  {breakdown.hottest_line(it)}"
    yield ""


def _totals(profile: Profile) -> Iterator[str]:
    counters = profile.counters
    yield (
        f"{counters.samples:,} samples in {profile.duration_ns / 1e9:.1f} s"
        f" at {captions.rate(profile)} ({captions.amount_sampled(profile)})"
    )
    yield from wording.growth_notes(profile)
    failed = f"{sum(counters.failed.values()):,} failed{wording.failures(counters)}"
    yield f"{counters.lost:,} lost, {counters.truncated:,} truncated, {failed}"
    if counters.unknown:
        yield f"{counters.unknown:,} with code that was gone before it could be named"
    if counters.folded:
        yield f"{counters.folded:,} folded into [other]: there were too many processes or stacks"
