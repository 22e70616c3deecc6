"""A bound on the label sets of each VM, of which a backend makes one series each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import TypeAlias

from beamprof._agent.log import Reporter
from beamprof._native import Tables

_Labels: TypeAlias = dict[str, str | int]
_Key: TypeAlias = frozenset[tuple[str, str | int]]

_OTHER = "[other]"
# These are sent as links and with the resource, so they make no series.
_UNCOUNTED = ("trace_id", "span_id", "process.pid")
_DETAILS = ("thread.name", "beam.process.pid", "beam.process.label")
# One for each activity, and one for the rest.
_RESERVED = 10
_REMEMBERED_NS = 3600 * 10**9


class LabelSets:
    """A set that was sent keeps its place until it has not been seen for an hour."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._last_seen: dict[Hashable, dict[_Key, int]] = {}
        self._reporter = Reporter()

    def bounded(self, tables: Tables) -> Tables:
        """``tables`` is of one VM. Its busiest new sets get the places that are left."""
        columns, now = tables.columns(), tables.start_ns
        label_sets = columns.label_sets()
        keys = [_key(it) for it in label_sets]
        samples: Counter[_Key] = Counter()
        for index, count in zip(columns.row_label_sets(), columns.row_counts(), strict=True):
            samples[keys[index]] += count

        (resource,) = columns.resources()
        places = self._places(frozenset(resource.items()), now)
        folded = {}
        for key, _ in samples.most_common():
            forms = self._forms(key)
            form = next(it for it, room in forms if it in places or len(places) < room)
            places[form] = now
            if form != key:
                folded[key] = form
        if not folded:
            return tables
        self._reporter.report(
            f"{resource.get('service.name', 'a VM')} has too many label sets, so some labels are "
            f"sent as {_OTHER}. Raise otlp_max_label_sets, now {self._limit:,}, to keep them"
        )
        return tables.replace_labels(
            [
                (labels, _only(labels, *_UNCOUNTED) | dict(folded[key]))
                for labels, key in zip(label_sets, keys, strict=True)
                if key in folded
            ]
        )

    def _places(self, vm: Hashable, now: int) -> dict[_Key, int]:
        oldest = now - _REMEMBERED_NS
        own = {key: seen for key, seen in self._last_seen.pop(vm, {}).items() if seen > oldest}
        # Those that have exited come first, since each that is seen goes to the end.
        for other, places in list(self._last_seen.items()):
            if any(seen > oldest for seen in places.values()):
                break
            del self._last_seen[other]
        self._last_seen[vm] = own
        return own

    def _forms(self, key: _Key) -> Iterator[tuple[_Key, float]]:
        """Ever coarser sets, each with the number of taken places below which it gets one."""
        labels, room = dict(key), self._limit - _RESERVED
        nameless: _Labels = {"beam.process.name": _OTHER}
        yield key, 0.8 * room
        yield _key(labels | dict.fromkeys(_only(labels, *_DETAILS), _OTHER)), 0.9 * room
        yield _key(_only(labels, "beam.activity", "beam.application") | nameless), room
        nameless["beam.application"] = _OTHER
        yield _key(_only(labels, "beam.activity") | nameless), self._limit - 1
        yield _key({"beam.activity": _OTHER} | nameless), self._limit


def _key(labels: Mapping[str, str | int]) -> _Key:
    return frozenset(it for it in labels.items() if it[0] not in _UNCOUNTED)


def _only(labels: _Labels, *keys: str) -> _Labels:
    return {key: labels[key] for key in keys if key in labels}
