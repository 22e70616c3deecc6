"""Gzipped pprof. All of a profile is in it; docs/output.md says where."""

from __future__ import annotations

import dataclasses
import gzip
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from beamprof._formats.pprof_schema import profile_message

if TYPE_CHECKING:
    from beamprof._model.profile import Frame, Profile, Sample

FORMAT_VERSION = 1
# pprof does not show a comment that starts with "#".
FACTS_PREFIX = "# beamprof "
# Frames without a file are in a mapping that names their kind.
MAPPING_NAMES: dict[Literal["beam", "native", "kernel", "marker"], str] = {
    "beam": "[beam]",
    "native": "[jit]",
    "kernel": "[kernel]",
    "marker": "[marker]",
}
RESOURCE_LABEL = "beamprof.resource"


def encode(profile: Profile) -> bytes:
    writer = _Writer()
    message = writer.message
    message.sample_type.add(type=writer.string("samples"), unit=writer.string("count"))
    message.sample_type.add(type=writer.string(profile.mode), unit=writer.string("nanoseconds"))
    message.period_type.CopyFrom(message.sample_type[1])
    message.period = profile.period_ns
    message.time_nanos = profile.start_ns
    message.duration_nanos = profile.duration_ns

    # The first mapping counts as the program.
    writer.mapping(MAPPING_NAMES["beam"], None, None)
    for sample in profile.samples:
        writer.add(sample, profile.period_ns)

    facts = {
        "format": FORMAT_VERSION,
        "counters": dataclasses.asdict(profile.counters),
        "resources": [dict(resource) for resource in writer.resources],
        "binaries": writer.binary_hashes,
    }
    comments = [FACTS_PREFIX + json.dumps(facts), *profile.warnings]
    message.comment.extend(map(writer.string, comments))
    return gzip.compress(message.SerializeToString(), compresslevel=6, mtime=0)


class _Writer:
    """Fills a message, giving each distinct thing one entry in its table."""

    def __init__(self) -> None:
        self.message: Any = profile_message()()
        self.resources: dict[tuple[tuple[str, str | int], ...], int] = {}
        self.binary_hashes: dict[int, str] = {}
        self._strings: dict[str, int] = {}
        self._mappings: dict[tuple[str, str | None, str | None], Any] = {}
        self._functions: dict[tuple[str, str | None], int] = {}
        self._locations: dict[tuple[Frame, ...], int] = {}
        self._seen: dict[int | tuple[int, ...], int] = {}
        self.string("")

    def add(self, sample: Sample, period_ns: int) -> None:
        entry = self.message.sample.add(
            location_id=[self._location(frames) for frames in _by_address(sample.stack)],
            value=[sample.count, sample.count * period_ns],
        )
        for key, value in sample.labels.items():
            if isinstance(value, int):
                # Without a unit, a zero could not be told from an empty text.
                unit = self.string(None if value else "count")
                entry.label.add(key=self.string(key), num=value, num_unit=unit)
            else:
                entry.label.add(key=self.string(key), str=self.string(value))
        if position := self._resource(sample.resource):
            entry.label.add(key=self.string(RESOURCE_LABEL), num=position)

    def _resource(self, attributes: Mapping[str, str | int]) -> int:
        return self.resources.setdefault(tuple(attributes.items()), len(self.resources))

    def string(self, text: str | None) -> int:
        text = text or ""
        if text not in self._strings:
            self._strings[text] = len(self._strings)
            self.message.string_table.append(text)
        return self._strings[text]

    def mapping(self, name: str, build_id: str | None, binary_hash: str | None) -> Any:
        key = name, build_id, binary_hash
        if key not in self._mappings:
            self._mappings[key] = self.message.mapping.add(
                id=len(self._mappings) + 1,
                filename=self.string(name),
                build_id=self.string(build_id),
                # Or pprof would try to symbolize it again.
                has_functions=True,
                has_filenames=True,
                has_line_numbers=True,
                has_inline_frames=True,
            )
            if binary_hash:
                self.binary_hashes[self._mappings[key].id] = binary_hash
        return self._mappings[key]

    def _function(self, frame: Frame) -> int:
        key = frame.function, frame.file
        if key not in self._functions:
            self._functions[key] = len(self._functions) + 1
            # With a system name too, pprof would cut angle brackets out as if they were C++.
            self.message.function.add(
                id=self._functions[key],
                name=self.string(frame.function),
                filename=self.string(frame.file),
            )
        return self._functions[key]

    def _location(self, frames: tuple[Frame, ...]) -> int:
        # By identity first, as hashing millions of frames would take most of the time.
        key = id(frames[0]) if len(frames) == 1 else tuple(map(id, frames))
        if key not in self._seen:
            self._seen[key] = self._location_by_value(frames)
        return self._seen[key]

    def _location_by_value(self, frames: tuple[Frame, ...]) -> int:
        if frames not in self._locations:
            self._locations[frames] = len(self._locations) + 1
            real = frames[-1]
            name = real.binary or MAPPING_NAMES[real.kind]
            mapping = self.mapping(name, real.build_id, real.binary_hash)
            mapping.memory_limit = max(mapping.memory_limit, (real.address or 0) + 1)
            location = self.message.location.add(
                id=self._locations[frames], mapping_id=mapping.id, address=real.address
            )
            for frame in frames:
                location.line.add(function_id=self._function(frame), line=frame.line)
        return self._locations[frames]


def _by_address(stack: tuple[Frame, ...]) -> Iterator[tuple[Frame, ...]]:
    """Each real function, after those that were inlined into it."""
    start = 0
    for end, frame in enumerate(stack, 1):
        if not frame.inlined or end == len(stack):
            yield stack[start:end]
            start = end
