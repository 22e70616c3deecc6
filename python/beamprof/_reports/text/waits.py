"""Whom the processes of a wall-clock profile waited for."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from beamprof._reports.columns import aligned

if TYPE_CHECKING:
    from collections.abc import Iterator

    from beamprof._native import Tables

_ROWS = 8
_PARTY = "beam.process.waiting_for"
_NAMES = ("beam.process.name", "beam.process.initial_call", "beam.process.pid")


def table(tables: Tables) -> Iterator[str]:
    """Many that have one name, as workers or sockets do, are one row."""
    if tables.sum_by(_PARTY).keys() <= {None}:
        return
    columns = tables.columns()
    label_sets = columns.label_sets()
    counts: Counter[tuple[str, str]] = Counter()
    parties = defaultdict(set)
    for index, count in zip(columns.row_label_sets(), columns.row_counts(), strict=True):
        labels = label_sets[index]
        if _PARTY in labels:
            waiter = next((labels[it] for it in _NAMES if it in labels), "?")
            row = str(waiter), str(labels.get(f"{_PARTY}_name", labels[_PARTY]))
            counts[row] += count
            parties[row].add(str(labels[_PARTY]))

    def which(row: tuple[str, str]) -> str:
        others = parties[row] - {row[1]}
        return f"{len(others):,} of them" if len(others) > 1 else "".join(others)

    rows = [(f"{it / tables.total:.1%}", *row, which(row)) for row, it in counts.most_common(_ROWS)]
    lines = aligned([("Share", "Process", "Waited for", "Which"), *rows], 1)
    yield from (it[1:] for it in lines)
    yield ""
