"""Gzipped pprof. All of a profile is in it; docs/output.md says where."""

from __future__ import annotations

import dataclasses
import gzip
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from beamprof._formats.pprof_schema import profile_message

if TYPE_CHECKING:
    from beamprof._profile import Frame, Profile, Sample

FORMAT_VERSION = 1
# pprof does not show a comment that starts with "#".
_FACTS_PREFIX = "# beamprof "
# Frames without a file are in a mapping that names their kind.
_MAPPING_NAMES = {"beam": "[beam]", "native": "[jit]", "kernel": "[kernel]", "marker": "[marker]"}


def encode(profile: Profile) -> bytes:
    writer = _Writer()
    message = writer.message
    message.sample_type.add(type=writer.string("samples"), unit=writer.string("count"))
    message.sample_type.add(type=writer.string("cpu"), unit=writer.string("nanoseconds"))
    message.period_type.CopyFrom(message.sample_type[1])
    message.period = profile.period_ns
    message.time_nanos = profile.start_ns
    message.duration_nanos = profile.duration_ns
    facts = {"format": FORMAT_VERSION, "counters": dataclasses.asdict(profile.counters)}
    comments = [_FACTS_PREFIX + json.dumps(facts), *profile.warnings]
    message.comment.extend(map(writer.string, comments))

    # The first mapping counts as the program.
    writer.mapping(_MAPPING_NAMES["beam"], None)
    for sample in profile.samples:
        writer.add(sample, profile.period_ns)
    return gzip.compress(message.SerializeToString(), compresslevel=6, mtime=0)


class _Writer:
    """Fills a message, giving each distinct thing one entry in its table."""

    def __init__(self) -> None:
        self.message: Any = profile_message()()
        self._strings: dict[str, int] = {}
        self._mappings: dict[tuple[str, str | None], Any] = {}
        self._functions: dict[tuple[str, str | None], int] = {}
        self._locations: dict[tuple[Frame, ...], int] = {}
        self.string("")

    def add(self, sample: Sample, period_ns: int) -> None:
        entry = self.message.sample.add(
            location_id=[self._location(frames) for frames in _by_address(sample.stack)],
            value=[sample.count, sample.count * period_ns],
        )
        for key, value in sample.labels.items():
            if isinstance(value, int):
                entry.label.add(key=self.string(key), num=value)
            else:
                entry.label.add(key=self.string(key), str=self.string(value))

    def string(self, text: str | None) -> int:
        text = text or ""
        if text not in self._strings:
            self._strings[text] = len(self._strings)
            self.message.string_table.append(text)
        return self._strings[text]

    def mapping(self, name: str, build_id: str | None) -> Any:
        if (name, build_id) not in self._mappings:
            self._mappings[name, build_id] = self.message.mapping.add(
                id=len(self._mappings) + 1,
                filename=self.string(name),
                build_id=self.string(build_id),
                # Or pprof would try to symbolize it again.
                has_functions=True,
                has_filenames=True,
                has_line_numbers=True,
                has_inline_frames=True,
            )
        return self._mappings[name, build_id]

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
        if frames not in self._locations:
            self._locations[frames] = len(self._locations) + 1
            real = frames[-1]
            mapping = self.mapping(real.binary or _MAPPING_NAMES[real.kind], real.build_id)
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
