"""An OTLP export request for profiles, uncompressed. docs/otlp.md says what is where."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from beamprof import _native
from beamprof._formats import repeated
from beamprof._model.profile import Profile, tables_of

if TYPE_CHECKING:
    from beamprof._native import RawCode, RawMapping

_PID = "process.pid"
_LINK = {"trace_id": re.compile("[0-9a-f]{32}"), "span_id": re.compile("[0-9a-f]{16}")}

_Attributes: TypeAlias = Mapping[str, str | int]
# The indices of a sample's attributes, and of its link.
_Labels: TypeAlias = tuple[tuple[int, ...], int]
# By the index of a stack, and labels: a count, and the times that are known.
_Samples: TypeAlias = dict[tuple[int, _Labels], tuple[int, list[int]]]


def encode(profile: Profile, start_ns: int | None = None) -> bytes:
    """With ``start_ns``, it is said to start then, and to end when it did."""
    # An agent that only writes files is spared these, which take 11 MB.
    import hashlib

    from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2

    tables = tables_of(profile)
    columns = tables.columns()
    if not all(counts := columns.row_counts()):
        columns = tables.take([row for row, count in enumerate(counts) if count]).columns()
    request = profiles_service_pb2.ExportProfilesServiceRequest()
    # Receivers refuse a frame type that they do not know, so there is none for markers.
    code = columns.code(has_markers=False)
    dictionary = _Dictionary(request.dictionary, code)
    for resource, samples in _by_resource(columns, code["row_stacks"], dictionary):
        entry = request.resource_profiles.add()
        for key, value in resource.items():
            entry.resource.attributes.add(key=key, value=_any_value(value))
        scope = entry.scope_profiles.add(scope={"name": "beamprof", "version": _native.VERSION})
        message = scope.profiles.add()
        message.time_unix_nano = tables.start_ns if start_ns is None else start_ns
        _fill(message, dictionary, tables, samples)
        # The same for each attempt to send it, so that a receiver can tell a repeat.
        message.profile_id = hashlib.sha256(entry.SerializeToString()).digest()[:16]
    return bytes(request.SerializeToString())


def _by_resource(
    columns: _native.Columns, row_stacks: list[int], dictionary: _Dictionary
) -> Iterable[tuple[_Attributes, _Samples]]:
    """In OTLP the pid of the VM is an attribute of the resource, and not of a sample."""
    resources, label_sets = columns.resources(), columns.label_sets()
    groups: dict[Hashable, tuple[_Attributes, _Samples]] = {}

    @functools.cache
    def place_of(position: int, labels: int) -> tuple[_Samples, _Labels]:
        resource, pid = resources[position], label_sets[labels].get(_PID)
        if pid is not None and _PID not in resource:
            resource = {**resource, _PID: pid}
        _, samples = groups.setdefault(frozenset(resource.items()), (resource, {}))
        return samples, dictionary.labels(label_sets[labels])

    places = map(place_of, columns.row_resources(), columns.row_label_sets())
    rows = zip(places, row_stacks, columns.row_counts(), columns.row_times(), strict=True)
    for (samples, attributes), stack, count, times in rows:
        equal = samples.get(key := (stack, attributes))
        samples[key] = (equal[0] + count, equal[1] + times) if equal else (count, times)
    return groups.values()


def _fill(message: Any, dictionary: _Dictionary, tables: _native.Tables, samples: _Samples) -> None:
    message.sample_type.type_strindex = dictionary.strings["samples"]
    message.sample_type.unit_strindex = dictionary.strings["count"]
    message.period_type.type_strindex = dictionary.strings[tables.mode]
    message.period_type.unit_strindex = dictionary.strings[tables.unit]
    message.period = tables.period
    first, last = message.time_unix_nano, tables.start_ns + tables.duration_ns - 1
    message.duration_nano = max(last + 1 - first, 0)

    # Timestamps alone are the one shape that both Pyroscope and devfiler count correctly. They
    # must lie within the duration, which leaves out gaps.
    stacks, labels = map(list, zip(*samples, strict=True))
    attributes, links = map(list, zip(*labels, strict=True))
    counts, times = map(list, zip(*samples.values(), strict=True))
    if last < first or tables.has_gaps or list(map(len, times)) != counts:
        shape: dict[str, list[Any]] = {"values": list(zip(counts))}
    elif first <= min(itertools.chain(*times)) and max(itertools.chain(*times)) <= last:
        shape = {"timestamps_unix_nano": list(map(sorted, times))}
    else:
        within = [sorted(min(max(time, first), last) for time in it) for it in times]
        shape = {"timestamps_unix_nano": within}
    repeated.extend(
        message,
        "samples",
        stack_index=stacks,
        attribute_indices=attributes,
        link_index=links,
        **shape,
    )


def _any_value(value: str | int) -> Any:
    return {"int_value" if isinstance(value, int) else "string_value": value}


class _Table(dict[Any, int]):
    """Gives each distinct key one entry, which ``add`` writes. Entry 0 is the empty one."""

    def __init__(self, add: Callable[[Any], object], known: Iterable[Hashable] = (None,)) -> None:
        super().__init__(zip(known, itertools.count()))
        self._add = add

    def __missing__(self, key: Any) -> int:
        self._add(key)
        index = self[key] = len(self)
        return index


class _Dictionary:
    """The tables of a request."""

    def __init__(self, message: Any, code: RawCode) -> None:
        message.string_table.extend(code["strings"])
        for table in ("mapping", "location", "function", "link", "attribute"):
            getattr(message, f"{table}_table").add()
        self.strings = strings = _Table(message.string_table.append, code["strings"])
        add_attribute, add_mapping = message.attribute_table.add, message.mapping_table.add
        self._attributes = _Table(
            lambda it: add_attribute(key_strindex=strings[it[0]], value=_any_value(it[1]))
        )
        self._mappings = _Table(
            lambda it: add_mapping(filename_strindex=it[0], attribute_indices=it[1:])
        )
        self._links = _Table(
            lambda it: message.link_table.add(
                trace_id=bytes.fromhex(it[0]), span_id=bytes.fromhex(it[1])
            )
        )
        names, files = code["function_names"], code["function_files"]
        repeated.extend(message, "function_table", name_strindex=names, filename_strindex=files)
        self._add_locations(message, code)
        repeated.extend(message, "stack_table", location_indices=code["stacks"])

    def labels(self, labels: _Attributes) -> _Labels:
        """The ids of a span become a link. As attributes, each would be a series in a backend."""
        ids = tuple(str(labels.get(key)) for key in _LINK)
        is_linked = all(map(re.Pattern.fullmatch, _LINK.values(), ids))
        elsewhere = {_PID, *_LINK} if is_linked else {_PID}
        attributes = (self._attributes[it] for it in labels.items() if it[0] not in elsewhere)
        return tuple(sorted(attributes)), self._links[ids] if is_linked else 0

    def _add_locations(self, message: Any, code: RawCode) -> None:
        mappings = [self._mapping(it) if it["binary"] else 0 for it in code["mappings"]]
        types = [(self._attributes["profile.frame.type", it["kind"]],) for it in code["mappings"]]
        repeated.extend(
            message,
            "location_table",
            mapping_index=list(map(mappings.__getitem__, code["location_mappings"])),
            attribute_indices=list(map(types.__getitem__, code["location_mappings"])),
            address=code["location_addresses"],
            lines=repeated.encoded(
                message.location_table[0].DESCRIPTOR,
                "lines",
                code["location_line_counts"],
                function_index=code["line_functions"],
                line=code["line_numbers"],
            ),
        )

    def _mapping(self, raw: RawMapping) -> int:
        key = [self.strings[raw["binary"]]]
        if binary_hash := raw["binary_hash"]:
            key.append(self._attributes["process.executable.build_id.htlhash", binary_hash])
        if build_id := raw["build_id"]:
            key.append(self._attributes["process.executable.build_id.gnu", build_id])
        return self._mappings[tuple(key)]
