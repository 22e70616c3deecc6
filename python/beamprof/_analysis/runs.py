"""The recordings on one side of a comparison."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from beamprof._model import origin
from beamprof._model.profile import Profile, tables_of
from beamprof._model.timeline import timeline_of
from beamprof._native import Merger

if TYPE_CHECKING:
    from beamprof._native import Attributes, Tables

# A saved profile has its samples' times to the millisecond.
_ROUNDING_NS = 10**6


class Run(NamedTuple):
    tables: Tables
    duration_ns: int
    is_whole_command: bool


def runs_of(profile: Profile) -> list[Run]:
    """The whole commands that it was merged from, or else itself."""
    tables = tables_of(profile)
    spans = [_span_of_command(it) for it in tables.resources()]
    recorded = timeline_of(tables).spans
    # A cut by time keeps the attributes.
    whole = {
        it
        for it in spans
        if it and any(start <= it[0] and sum(it) <= end + _ROUNDING_NS for start, end in recorded)
    }
    if not spans or set(spans) != whole:
        return [Run(tables, tables.duration_ns, False)]
    if len(whole) == 1:
        return [Run(tables, tables.duration_ns, True)]
    rows: dict[tuple[int, int], list[int]] = {it: [] for it in sorted(whole)}
    columns = tables.columns()
    spans = [_span_of_command(it) for it in columns.resources()]
    for row, resource in enumerate(columns.row_resources()):
        if span := spans[resource]:
            rows[span].append(row)
    return [Run(tables.take(it), length, True) for (_, length), it in rows.items()]


def _span_of_command(resource: Attributes) -> tuple[int, int] | None:
    start, length = resource.get(origin.RUN_START), resource.get(origin.RUN_DURATION)
    if isinstance(start, int) and isinstance(length, int) and min(start, length) > _ROUNDING_NS:
        return start, length
    return None


def merged(parts: Iterable[Tables]) -> Tables:
    first, *others = parts
    if not others:
        return first
    merger = Merger()
    for it in (first, *others):
        merger.add(it)
    return merger.finish()


def slices(tables: Tables, count: int) -> list[Tables]:
    """Equally long, from its start to its end."""
    spans = timeline_of(tables).spans
    start, end = spans[0].start_ns, min(spans[-1].end_ns, 2**63)
    commands = set(map(_span_of_command, tables.resources()))
    if len(commands) == 1 and (command := commands.pop()):
        # One run of a merged profile still has the spans of all.
        start, end = max(start, command[0]), min(end, sum(command))
    step = max(1, math.ceil((end - start) / count))
    return [tables.between(*it) for it in pairwise(start + n * step for n in range(count + 1))]
