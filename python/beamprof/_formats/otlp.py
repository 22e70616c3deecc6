"""An OTLP export request for profiles, uncompressed. docs/otlp.md says what is where."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from beamprof import _native

if TYPE_CHECKING:
    from beamprof._model.profile import Frame, Profile, Sample

    _Group = tuple[Mapping[str, str | int], list[Sample]]

_PID = "process.pid"


def encode(profile: Profile) -> bytes:
    from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2

    request = profiles_service_pb2.ExportProfilesServiceRequest()
    dictionary = _Dictionary(request.dictionary)
    for resource, samples in _by_resource(profile.samples):
        entry = request.resource_profiles.add()
        for key, value in resource.items():
            entry.resource.attributes.add(key=key, value=_any_value(value))
        scope = entry.scope_profiles.add(scope={"name": "beamprof", "version": _native.VERSION})
        message = scope.profiles.add()
        _fill(message, dictionary, profile, samples)
        # The same for each attempt to send it, so that a receiver can tell a repeat.
        message.profile_id = hashlib.sha256(entry.SerializeToString()).digest()[:16]
    return bytes(request.SerializeToString())


def _by_resource(samples: Iterable[Sample]) -> Iterable[_Group]:
    groups: dict[Hashable, _Group] = {}
    known: dict[Hashable, _Group] = {}
    for sample in samples:
        if not sample.count:
            continue
        resource, pid = sample.resource, sample.labels.get(_PID)
        key = id(resource), pid
        if key not in known:
            if pid is not None and _PID not in resource:
                resource = {**resource, _PID: pid}
            known[key] = groups.setdefault(frozenset(resource.items()), (resource, []))
        known[key][1].append(sample)
    return groups.values()


def _fill(message: Any, dictionary: _Dictionary, profile: Profile, samples: list[Sample]) -> None:
    message.sample_type.type_strindex = dictionary.strings["samples"]
    message.sample_type.unit_strindex = dictionary.strings["count"]
    message.period_type.type_strindex = dictionary.strings[profile.mode]
    message.period_type.unit_strindex = dictionary.strings["nanoseconds"]
    message.period = profile.period_ns
    message.time_unix_nano = first = profile.start_ns
    message.duration_nano = profile.duration_ns
    last = first + profile.duration_ns - 1

    # Timestamps alone are the one shape that both Pyroscope and devfiler count correctly.
    has_times = last >= first and all(len(it.timestamps_ns) == it.count for it in samples)
    equal: dict[tuple[int, tuple[int, ...]], list[Sample]] = {}
    for sample in samples:
        key = dictionary.stack(sample.stack), dictionary.labels(sample.labels)
        equal.setdefault(key, []).append(sample)
    add = message.samples.add
    for (stack, attributes), group in equal.items():
        if not has_times:
            count = sum(sample.count for sample in group)
            add(stack_index=stack, attribute_indices=attributes, values=[count])
            continue
        times = [time for sample in group for time in sample.timestamps_ns]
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
    """The tables of a request.

    An agent spends most of its time here. Hashing a frame is slow, and the samples of a recording
    share their frames and labels, so those that were seen are known by their ``id``.
    """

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
        self._known_frames: dict[Hashable, int] = {}
        self._known_labels: dict[int, tuple[int, ...]] = {}

    def labels(self, labels: Mapping[str, str | int]) -> tuple[int, ...]:
        if id(labels) not in self._known_labels:
            indices = (self._attributes[pair] for pair in labels.items() if pair[0] != _PID)
            self._known_labels[id(labels)] = tuple(sorted(indices))
        return self._known_labels[id(labels)]

    def stack(self, frames: tuple[Frame, ...]) -> int:
        """A location is a real function, after those that were inlined into it.

        Receivers refuse a frame type that they do not know, so a marker has that of the frame
        before it.
        """
        known, locations = self._known_frames, []
        start, kind = 0, "beam"
        for end, frame in enumerate(frames, 1):
            if frame.inlined and end < len(frames):
                continue
            key: Hashable = id(frame)
            if frame.kind != "marker":
                kind = frame.kind
            if frame.kind == "marker" or end - start > 1:
                key = (kind, *map(id, frames[start:end]))
            if key not in known:
                known[key] = self._location(kind, frames[start:end])
            locations.append(known[key])
            start = end
        return self._stacks[tuple(locations)]

    def _location(self, kind: str, frames: tuple[Frame, ...]) -> int:
        real, functions = frames[-1], self._functions
        lines = [(functions[it.function, it.file or ""], it.line or 0) for it in frames]
        mapping = self._mapping(real) if real.binary else 0
        frame_type = self._attributes["profile.frame.type", kind]
        return self._locations[(frame_type, mapping, real.address or 0, *lines)]

    def _mapping(self, frame: Frame) -> int:
        key = [self.strings[frame.binary]]
        if frame.binary_hash:
            key.append(self._attributes["process.executable.build_id.htlhash", frame.binary_hash])
        if frame.build_id:
            key.append(self._attributes["process.executable.build_id.gnu", frame.build_id])
        return self._mappings[tuple(key)]


def _add_location(add: Callable[..., Any], key: tuple[Any, ...]) -> None:
    add_line = add(attribute_indices=key[:1], mapping_index=key[1], address=key[2]).lines.add
    for function, line in key[3:]:
        add_line(function_index=function, line=line)
