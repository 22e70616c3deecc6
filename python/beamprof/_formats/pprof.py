"""Gzipped pprof. All of a profile is in it; docs/output.md says where."""

from __future__ import annotations

import gzip
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from beamprof import _native
from beamprof._formats.pprof_schema import profile_message
from beamprof._model.profile import Profile, tables_of

if TYPE_CHECKING:
    from beamprof._native import RawFrame

# pprof does not show a comment that starts with "#".
_FACTS_PREFIX = "# beamprof "
# Frames without a file are in a mapping that names their kind.
_MAPPING_NAMES = {"beam": "[beam]", "native": "[jit]", "kernel": "[kernel]", "marker": "[marker]"}
_RESOURCE_LABEL = "beamprof.resource"


def encode(profile: Profile) -> bytes:
    tables = tables_of(profile)
    columns, writer = tables.columns(), _Writer()
    message, string = writer.message, writer.string
    message.sample_type.add(type=string("samples"), unit=string("count"))
    message.sample_type.add(type=string(tables.mode), unit=string(tables.unit))
    message.period_type.CopyFrom(message.sample_type[1])
    message.period = tables.period
    message.time_nanos = tables.start_ns
    message.duration_nanos = tables.duration_ns
    writer.add_samples(columns, tables.period)
    if (times := columns.saved_times())["count"]:
        message.MergeFrom(profile_message()(times=times))
    message.timeline = tables.timeline.encode()

    facts = {
        "format": _native.FILE_FORMAT,
        "counters": tables.counters,
        "resources": columns.resources(),
        "binaries": writer.binary_hashes,
    }
    comments = [string(it) for it in (_FACTS_PREFIX + json.dumps(facts), *tables.warnings)]
    # The comments come last, so that a reader can tell a file whose end was cut off.
    content = message.SerializeToString() + profile_message()(comment=comments).SerializeToString()
    return gzip.compress(content, compresslevel=6, mtime=0)


class _Writer:
    """Fills a message, giving each distinct thing one entry in its table."""

    def __init__(self) -> None:
        self.message: Any = profile_message()()
        self.binary_hashes: dict[int, str] = {}
        self._strings: dict[str, int] = {}
        self._mappings: dict[tuple[str, str | None, str | None], Any] = {}
        self._functions: dict[tuple[str, str | None], int] = {}
        self.string("")

    def add_samples(self, columns: _native.Columns, period: int) -> None:
        frames, locations = columns.frames(), columns.locations(first=1)
        # The first mapping counts as the program.
        self._mapping(_MAPPING_NAMES["beam"], None, None)
        for number, indices in enumerate(locations["frames"], 1):
            self._add_location(number, [frames[it] for it in indices])

        stacks, add = locations["stacks"], self.message.sample.add
        label_sets = [self._encoded(it) for it in columns.label_sets()]
        positions = range(len(columns.resources()))
        resources = [self._encoded({_RESOURCE_LABEL: it} if it else {}) for it in positions]
        rows = columns.row_stacks(), columns.row_label_sets(), columns.row_resources()
        for stack, labels, resource, count in zip(*rows, columns.row_counts(), strict=True):
            sample = add(location_id=stacks[stack], value=(count, count * period))
            sample.MergeFromString(label_sets[labels] + resources[resource])

    def string(self, text: str | None) -> int:
        text = text or ""
        if text not in self._strings:
            self._strings[text] = len(self._strings)
            self.message.string_table.append(text)
        return self._strings[text]

    def _encoded(self, labels: Mapping[str, str | int]) -> bytes:
        """A sample with only these labels. Merging it is quicker than adding them one by one."""
        sample = profile_message()().sample.add()
        for key, value in labels.items():
            if isinstance(value, int):
                # Without a unit, a zero could not be told from an empty text.
                unit = self.string(None if value else "count")
                sample.label.add(key=self.string(key), num=value, num_unit=unit)
            else:
                sample.label.add(key=self.string(key), str=self.string(value))
        return bytes(sample.SerializeToString())

    def _mapping(self, name: str, build_id: str | None, binary_hash: str | None) -> Any:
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

    def _function(self, name: str, file: str | None) -> int:
        if (name, file) not in self._functions:
            number = self._functions[name, file] = len(self._functions) + 1
            # With a system name too, pprof would cut angle brackets out as if they were C++.
            self.message.function.add(id=number, name=self.string(name), filename=self.string(file))
        return self._functions[name, file]

    def _add_location(self, number: int, frames: list[RawFrame]) -> None:
        real = frames[-1]
        name = real["binary"] or _MAPPING_NAMES[real["kind"]]
        mapping = self._mapping(name, real["build_id"], real["binary_hash"])
        # A damaged file can give a frame the very last address.
        end = min((real["address"] or 0) + 1, 2**64 - 1)
        mapping.memory_limit = max(mapping.memory_limit, end)
        location = self.message.location.add(
            id=number, mapping_id=mapping.id, address=real["address"]
        )
        for it in frames:
            function = self._function(it["function"], it["file"])
            location.line.add(function_id=function, line=it["line"])
