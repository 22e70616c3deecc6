"""An OTLP export request for profiles, uncompressed. docs/otlp.md says what is where."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beamprof._profile import Frame, Profile, Sample

_PID = "process.pid"


def encode(profile: Profile) -> bytes:
    from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2

    request = profiles_service_pb2.ExportProfilesServiceRequest()
    dictionary = _Dictionary(request.dictionary)
    for resource, samples in _by_resource(profile.samples):
        entry = request.resource_profiles.add()
        for key, value in resource.items():
            entry.resource.attributes.add(key=key, value=_any_value(value))
        scope = entry.scope_profiles.add(scope={"name": "beamprof", "version": _version()})
        message = scope.profiles.add()
        _fill(message, dictionary, profile, samples)
        # The same for each attempt to send it, so that a receiver can tell a repeat.
        message.profile_id = hashlib.sha256(entry.SerializeToString()).digest()[:16]
    return bytes(request.SerializeToString())


@functools.cache
def _version() -> str:
    from importlib import metadata

    return metadata.version("beamprof")


def _by_resource(
    samples: Iterable[Sample],
) -> Iterable[tuple[Mapping[str, str | int], list[Sample]]]:
    groups: dict[Hashable, tuple[Mapping[str, str | int], list[Sample]]] = {}
    for sample in samples:
        resource = sample.resource
        if _PID in sample.labels and _PID not in resource:
            resource = {**resource, _PID: sample.labels[_PID]}
        if sample.count:
            groups.setdefault(frozenset(resource.items()), (resource, []))[1].append(sample)
    return groups.values()


def _fill(message: Any, dictionary: _Dictionary, profile: Profile, samples: list[Sample]) -> None:
    message.sample_type.type_strindex = dictionary.string("samples")
    message.sample_type.unit_strindex = dictionary.string("count")
    message.period_type.type_strindex = dictionary.string(profile.mode)
    message.period_type.unit_strindex = dictionary.string("nanoseconds")
    message.period = profile.period_ns
    message.time_unix_nano = first = profile.start_ns
    message.duration_nano = profile.duration_ns
    last = first + profile.duration_ns - 1

    # Timestamps alone are the one shape that both Pyroscope and devfiler count correctly.
    has_times = last >= first and all(len(it.timestamps_ns) == it.count for it in samples)
    equal: dict[tuple[int, tuple[int, ...]], list[Sample]] = {}
    for sample in samples:
        labels = (dictionary.attribute(*pair) for pair in sample.labels.items() if pair[0] != _PID)
        equal.setdefault((dictionary.stack(sample.stack), tuple(sorted(labels))), []).append(sample)
    for (stack, attributes), group in equal.items():
        entry = message.samples.add(stack_index=stack, attribute_indices=attributes)
        if has_times:
            times = (time for sample in group for time in sample.timestamps_ns)
            entry.timestamps_unix_nano.extend(sorted(min(max(it, first), last) for it in times))
        else:
            entry.values.append(sum(sample.count for sample in group))


def _any_value(value: str | int) -> Any:
    return {"int_value" if isinstance(value, int) else "string_value": value}


class _Dictionary:
    """Gives each distinct thing one entry in its table. Entry 0 of each is the empty one."""

    def __init__(self, message: Any) -> None:
        self._message = message
        self._strings = {"": 0}
        message.string_table.append("")
        self._indices: dict[str, dict[Hashable, int]] = {}
        for table in ("mapping", "location", "function", "link", "attribute", "stack"):
            getattr(message, f"{table}_table").add()
            self._indices[table] = {}
        # Hashing a frame is slow, and the samples of a recording share theirs.
        self._known_frames: dict[tuple[object, ...], int] = {}

    def string(self, text: str | None) -> int:
        text = text or ""
        if text not in self._strings:
            self._strings[text] = len(self._strings)
            self._message.string_table.append(text)
        return self._strings[text]

    def attribute(self, key: str, value: str | int) -> int:
        return self._index(
            "attribute",
            (key, value),
            lambda: {"key_strindex": self.string(key), "value": _any_value(value)},
        )

    def stack(self, frames: tuple[Frame, ...]) -> int:
        locations = []
        for kind, inlined in _by_address(frames):
            key = (kind, *map(id, inlined))
            if key not in self._known_frames:
                self._known_frames[key] = self._location(kind, inlined)
            locations.append(self._known_frames[key])
        if not locations:
            return 0
        return self._index("stack", tuple(locations), lambda: {"location_indices": locations})

    def _location(self, kind: str, frames: tuple[Frame, ...]) -> int:
        mapping, address = self._mapping(frames[-1]), frames[-1].address or 0
        lines = tuple((self._function(frame), frame.line or 0) for frame in frames)
        return self._index(
            "location",
            (kind, mapping, address, lines),
            lambda: {
                "mapping_index": mapping,
                "address": address,
                "lines": [{"function_index": function, "line": line} for function, line in lines],
                "attribute_indices": [self.attribute("profile.frame.type", kind)],
            },
        )

    def _function(self, frame: Frame) -> int:
        name, file = self.string(frame.function), self.string(frame.file)
        if not name and not file:
            return 0
        return self._index(
            "function", (name, file), lambda: {"name_strindex": name, "filename_strindex": file}
        )

    def _mapping(self, frame: Frame) -> int:
        if not frame.binary:
            return 0
        ids = {"htlhash": frame.binary_hash, "gnu": frame.build_id}
        attributes = [
            self.attribute(f"process.executable.build_id.{key}", it)
            for key, it in ids.items()
            if it
        ]
        name = self.string(frame.binary)
        return self._index(
            "mapping",
            (name, *attributes),
            lambda: {"filename_strindex": name, "attribute_indices": attributes},
        )

    def _index(self, table: str, key: Hashable, fields: Callable[[], dict[str, Any]]) -> int:
        indices = self._indices[table]
        if key not in indices:
            getattr(self._message, f"{table}_table").add(**fields())
            indices[key] = len(indices) + 1
        return indices[key]


def _by_address(stack: tuple[Frame, ...]) -> Iterator[tuple[str, tuple[Frame, ...]]]:
    """Each real function, after those that were inlined into it, with its frame type.

    Receivers refuse a type that they do not know, so a marker has that of the frame before it.
    """
    start, kind = 0, "beam"
    for end, frame in enumerate(stack, 1):
        if not frame.inlined or end == len(stack):
            kind = kind if frame.kind == "marker" else frame.kind
            yield kind, stack[start:end]
            start = end
