"""A profile's samples, summed by whatever they belong to."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from beamprof._analysis.names import module_of
from beamprof._base.errors import InputError

if TYPE_CHECKING:
    from beamprof._native import Tables

APPLICATION = "beam.application"
_BUILT_IN = ("module", "process", "activity", "vm")
_SHORT_KEYS = {
    "application": APPLICATION,
    "app": APPLICATION,
    "supervisor": "beam.process.supervisor",
    "node": "beam.node.name",
    "thread": "thread.name",
    "label": "beam.process.label",
}


def key_for(tables: Tables, typed: str) -> str:
    """The key of a label or a resource, in any letter case, or a short name for one."""
    columns = tables.columns()
    keys = {key for it in (*columns.label_sets(), *columns.resources()) for key in it}
    tidy = typed.strip().lower()
    by_spelling = {it.lower(): it for it in keys} | {it: it for it in (*_BUILT_IN, *keys)}
    key = by_spelling.get(typed) or by_spelling.get(tidy) or _SHORT_KEYS.get(tidy)
    if key is None:
        choices = ", ".join([*_BUILT_IN, "application", "supervisor", *sorted(keys)])
        raise InputError(f"no sample has the key {typed!r}. Choose from {choices}")
    return key


def sums(tables: Tables, key: str) -> dict[str | int | None, int]:
    """The largest come first. ``None`` stands for the samples that have no such owner."""
    if key != "module":
        return tables.sum_by(key)
    modules: Counter[str | int | None] = Counter()
    for it in tables.functions():
        modules[module_of(it["function"]) if it["kind"] == "beam" else None] += it["own"]
    return dict((+modules).most_common())
