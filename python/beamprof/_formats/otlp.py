"""An OTLP export request for profiles, uncompressed. docs/otlp.md says what is where."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from beamprof import _native
from beamprof._model.profile import Profile, tables_of

if TYPE_CHECKING:
    from beamprof._native import RawFrame

_PID = "process.pid"

_Attributes: TypeAlias = Mapping[str, str | int]
# By the indices of a stack and of attributes: a count, and the times that are known.
_Samples: TypeAlias = dict[tuple[int, tuple[int, ...]], tuple[int, list[int]]]


def encode(profile: Profile) -> bytes:
    from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2

    tables = tables_of(profile)
    request = profiles_service_pb2.ExportProfilesServiceRequest()
    dictionary = _Dictionary(request.dictionary)
    for resource, samples in _by_resource(tables.columns(), dictionary):
        entry = request.resource_profiles.add()
        for key, value in resource.items():
            entry.resource.attributes.add(key=key, value=_any_value(value))
        scope = entry.scope_profiles.add(scope={"name": "beamprof", "version": _native.VERSION})
        message = scope.profiles.add()
        _fill(message, dictionary, tables, samples)
        # The same for each attempt to send it, so that a receiver can tell a repeat.
        message.profile_id = hashlib.sha256(entry.SerializeToString()).digest()[:16]
    return bytes(request.SerializeToString())


def _by_resource(
    columns: _native.Columns, dictionary: _Dictionary
) -> Iterable[tuple[_Attributes, _Samples]]:
    """In OTLP the pid of the VM is an attribute of the resource, and not of a sample."""
    resources, label_sets = columns.resources(), columns.label_sets()
    stack_index = dictionary.stack_indices(columns)
    attribute_indices = functools.cache(lambda it: dictionary.labels(label_sets[it]))
    groups: dict[Hashable, tuple[_Attributes, _Samples]] = {}

    @functools.cache
    def samples_of(position: int, pid: str | int | None) -> _Samples:
        resource = resources[position]
        if pid is not None and _PID not in resource:
            resource = {**resource, _PID: pid}
        return groups.setdefault(frozenset(resource.items()), (resource, {}))[1]

    keys = columns.row_resources(), columns.row_stacks(), columns.row_label_sets()
    rows = zip(*keys, columns.row_counts(), columns.row_times(), strict=True)
    for resource, stack, labels, count, times in rows:
        if count:
            samples = samples_of(resource, label_sets[labels].get(_PID))
            key = stack_index(stack), attribute_indices(labels)
            equal = samples.get(key)
            samples[key] = (equal[0] + count, equal[1] + times) if equal else (count, times)
    return groups.values()


def _fill(message: Any, dictionary: _Dictionary, tables: _native.Tables, samples: _Samples) -> None:
    message.sample_type.type_strindex = dictionary.strings["samples"]
    message.sample_type.unit_strindex = dictionary.strings["count"]
    message.period_type.type_strindex = dictionary.strings[tables.mode]
    message.period_type.unit_strindex = dictionary.strings[tables.unit]
    message.period = tables.period
    message.time_unix_nano = first = tables.start_ns
    message.duration_nano = tables.duration_ns
    last = first + tables.duration_ns - 1

    # Timestamps alone are the one shape that both Pyroscope and devfiler count correctly. They
    # must lie within the duration, which leaves out gaps.
    has_times = all(len(times) == count for count, times in samples.values())
    has_times &= last >= first and not tables.has_gaps
    add = message.samples.add
    for (stack, attributes), (count, times) in samples.items():
        if not has_times:
            add(stack_index=stack, attribute_indices=attributes, values=[count])
            continue
        times.sort()
        if times[0] < first or times[-1] > last:
            times = [min(max(time, first), last) for time in times]
        add(stack_index=stack, attribute_indices=attributes, timestamps_unix_nano=times)


def _any_value(value: str | int) -> Any:
    return {"int_value" if isinstance(value, int) else "string_value": value}


class _Table(dict[Any, int]):
    """Gives each distinct key one entry, which ``add`` writes. Entry 0 is the empty one."""

    def __init__(self, add: Callable[[Any], object], empty: Hashable = None) -> None:
        super().__init__({empty: 0})
        self._add = add

    def __missing__(self, key: Any) -> int:
        self._add(key)
        index = self[key] = len(self)
        return index


class _Dictionary:
    """The tables of a request."""

    def __init__(self, message: Any) -> None:
        message.string_table.append("")
        for table in ("mapping", "location", "function", "link", "attribute", "stack"):
            getattr(message, f"{table}_table").add()
        self.strings = strings = _Table(message.string_table.append, "")
        add_attribute, add_function = message.attribute_table.add, message.function_table.add
        add_mapping, add_stack = message.mapping_table.add, message.stack_table.add
        self._attributes = _Table(
            lambda it: add_attribute(key_strindex=strings[it[0]], value=_any_value(it[1]))
        )
        self._functions = _Table(
            lambda it: add_function(name_strindex=strings[it[0]], filename_strindex=strings[it[1]]),
            ("", ""),
        )
        self._mappings = _Table(
            lambda it: add_mapping(filename_strindex=it[0], attribute_indices=it[1:])
        )
        self._stacks = _Table(lambda it: add_stack(location_indices=it), ())
        self._locations = _Table(functools.partial(_add_location, message.location_table.add))

    def labels(self, labels: _Attributes) -> tuple[int, ...]:
        return tuple(sorted(self._attributes[it] for it in labels.items() if it[0] != _PID))

    def stack_indices(self, columns: _native.Columns) -> Callable[[int], int]:
        """From a stack's index in the columns to its index here, where it is added at first use.

        Receivers refuse a frame type that they do not know, so a marker has that of the frame
        before it.
        """
        all_frames, locations = columns.frames(), columns.locations(first=0)
        frames = [[all_frames[it] for it in location] for location in locations["frames"]]
        kinds = [it[-1]["kind"] for it in frames]
        markers = {location for location, kind in enumerate(kinds) if kind == "marker"}
        as_kind = functools.cache(lambda location, kind: self._location(kind, frames[location]))
        unmarked = functools.cache(lambda it: self._location(kinds[it], frames[it]))

        @functools.cache
        def index(position: int) -> int:
            stack = locations["stacks"][position]
            if markers.isdisjoint(stack):
                return self._stacks[tuple(map(unmarked, stack))]
            kind, indices = "beam", []
            for location in stack:
                kind = kind if location in markers else kinds[location]
                indices.append(as_kind(location, kind))
            return self._stacks[tuple(indices)]

        return index

    def _location(self, kind: str, frames: list[RawFrame]) -> int:
        real, functions = frames[-1], self._functions
        lines = [(functions[it["function"], it["file"] or ""], it["line"] or 0) for it in frames]
        mapping = self._mapping(real) if real["binary"] else 0
        frame_type = self._attributes["profile.frame.type", kind]
        return self._locations[(frame_type, mapping, real["address"] or 0, *lines)]

    def _mapping(self, frame: RawFrame) -> int:
        key = [self.strings[frame["binary"]]]
        if binary_hash := frame["binary_hash"]:
            key.append(self._attributes["process.executable.build_id.htlhash", binary_hash])
        if build_id := frame["build_id"]:
            key.append(self._attributes["process.executable.build_id.gnu", build_id])
        return self._mappings[tuple(key)]


def _add_location(add: Callable[..., Any], key: tuple[Any, ...]) -> None:
    add_line = add(attribute_indices=key[:1], mapping_index=key[1], address=key[2]).lines.add
    for function, line in key[3:]:
        add_line(function_index=function, line=line)
