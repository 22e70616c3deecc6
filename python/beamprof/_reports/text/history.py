"""What happened in a window: findings first, then gaps, events and the node's state."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from beamprof._analysis import events
from beamprof._analysis.names import place
from beamprof._base import clock
from beamprof._base.sizes import counted, time_text
from beamprof._reports.columns import aligned

if TYPE_CHECKING:
    from beamprof._analysis.account import Account
    from beamprof._analysis.nodes import NodeRecord
    from beamprof._model.timeline import Event

_When = Callable[[int], str]

_WIDTH = 100
_NAMES, _GAPS, _EVENTS, _DUMPS, _FRAMES, _NODES = 4, 8, 10, 6, 6, 3
_FIGURES = (
    *(f"memory.{it}" for it in ("resident", "processes", "binary", "ets")),
    *(f"{it}.count" for it in ("processes", "ports", "atoms")),
    "schedulers.queue",
)
_HOLDERS, _HOLDERS_OF_A_SORT = ("process.mailbox", "process.memory", "table.memory"), 2


def lines(account: Account) -> Iterator[str]:
    start_ns, end_ns = account.window
    first_day, last_day = (clock.local(it).date() for it in account.window)

    def when(time_ns: int) -> str:
        is_plain = first_day == last_day == clock.local(time_ns).date()
        return clock.moment_text(time_ns, with_date=not is_plain)

    names = list(dict.fromkeys(it.name for it in _longest_first(account.nodes)))
    more = [f"{len(names) - _NAMES:,} more"] if len(names) > _NAMES else []
    yield ", ".join([clock.range_text(start_ns, end_ns), *names[:_NAMES], *more])
    yield ""
    yield from _findings(account, when)
    gaps = sorted(sorted(account.gaps, key=lambda it: it.start_ns - it.end_ns)[:_GAPS])
    rows = [
        (f"{when(start)} to {when(end)}", time_text(max((end - start) / 1e9, 1)))
        for start, end in gaps
    ]
    yield from _section("Gaps, in which nothing was recorded", aligned(rows, 0), len(account.gaps))
    yield from _events(account.events, when)
    yield from _dumps([it for it in account.events if it.kind in ("finding", "deadlock")], when)
    for node in _longest_first(account.nodes)[:_NODES]:
        yield from _state(node, when)


def _longest_first(nodes: list[NodeRecord]) -> list[NodeRecord]:
    return sorted(nodes, key=lambda node: -sum(len(it.readings) for it in node.gauges))


def _section(heading: str, rows: list[str], of_all: int = 0) -> Iterator[str]:
    if rows:
        yield heading + (f" ({len(rows)} of {of_all:,})" if of_all > len(rows) else "")
        yield from rows
        yield ""


def _findings(account: Account, when: _When) -> Iterator[str]:
    rows = []
    for finding in account.findings:
        head = "  " if finding.time_ns is None else f"  {when(finding.time_ns)}  "
        rows += textwrap.wrap(
            finding.text,
            _WIDTH,
            initial_indent=head,
            subsequent_indent=" " * len(head),
            break_long_words=False,
            break_on_hyphens=False,
        )
    yield from _section("Findings", rows)
    if not rows:
        has_state = any(it.has_state for it in account.nodes)
        yield "No findings." + ("" if has_state else " These files have samples, but no state.")
        yield ""


def _events(all_events: list[Event], when: _When) -> Iterator[str]:
    listed = [it for it in all_events if it.kind in ("start", "exit", "code_load")]
    # A node that boots loads code at every reading.
    shown = sorted(listed, key=lambda it: (it.kind != "code_load", it.start_ns))[-_EVENTS:]
    shown.sort(key=lambda it: it.start_ns)
    rows = [
        (when(it.start_ns), textwrap.shorten(events.describe(it), _WIDTH - 12, placeholder=" ..."))
        for it in shown
    ]
    yield from _section("Events", aligned(rows, 1), len(listed))


def _dumps(dumps: list[Event], when: _When) -> Iterator[str]:
    rows = []
    for event in dumps[:_DUMPS]:
        rows.append((when(event.start_ns), events.describe(event)))
        rows += (("", f"  {it.function}  {place(it)}") for it in event.stack[:_FRAMES])
    some = f" ({_DUMPS} of {counted(len(dumps), 'process')})" if len(dumps) > _DUMPS else ""
    yield from _section(f"Dumps that were kept{some}", aligned(rows, 1))


def _state(node: NodeRecord, when: _When) -> Iterator[str]:
    series = [
        (events.TITLES[it], "bytes" if "memory" in it else "count", node.readings(it))
        for it in _FIGURES
    ]
    for name in _HOLDERS:
        gauges = [it for it in node.gauges if it.name == name and it.readings]
        gauges.sort(key=lambda gauge: -max(value for _, value in gauge.readings))
        series += (
            (events.title(it), it.unit, list(it.readings)) for it in gauges[:_HOLDERS_OF_A_SORT]
        )
    rows = [("First", "Last", "Highest", "at", f"State of {node.name}")]
    for title, unit, readings in series:
        if readings:
            peak = max(readings, key=lambda it: it[1])
            first, last, most = (
                events.value_text(unit, it[1]) for it in (readings[0], readings[-1], peak)
            )
            rows.append((first, last, most, when(peak[0]), title))
    if len(rows) > 1:
        yield from aligned(rows, 4)
        yield ""
