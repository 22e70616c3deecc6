"""Gzipped pprof. All of a profile is in it; docs/output.md says where."""

from __future__ import annotations

import gzip
import itertools
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from beamprof import _native
from beamprof._base.errors import OutputError
from beamprof._formats import repeated
from beamprof._formats.pprof_schema import profile_message
from beamprof._model.profile import Profile, tables_of

if TYPE_CHECKING:
    from beamprof._native import RawCode, RawMapping

# pprof does not show a comment that starts with "#".
_FACTS_PREFIX = "# beamprof "
# Frames without a file are in a mapping that names their kind.
_MAPPING_NAMES = {"beam": "[beam]", "native": "[jit]", "kernel": "[kernel]", "marker": "[marker]"}
_RESOURCE_LABEL = "beamprof.resource"


def encode(profile: Profile) -> bytes:
    tables = tables_of(profile)
    if tables.total * tables.period >= 2**63:
        raise OutputError("the profile's values are too large for pprof. Check its counts")
    columns = tables.columns()
    writer = _Writer(columns.code(has_markers=True))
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

    def __init__(self, code: RawCode) -> None:
        self.message: Any = profile_message()(string_table=code["strings"])
        self.binary_hashes: dict[int, str] = {}
        self._code = code
        self._strings = dict(zip(code["strings"], itertools.count()))
        self._mappings: dict[tuple[str, str | None, str | None], Any] = {}
        self._add_locations()
        # With a system name too, pprof would cut angle brackets out as if they were C++.
        names, files = code["function_names"], code["function_files"]
        repeated.extend(self.message, "function", id=_ids(names), name=names, filename=files)

    def add_samples(self, columns: _native.Columns, period: int) -> None:
        label_sets = [self._encoded(it) for it in columns.label_sets()]
        positions = range(len(columns.resources()))
        resources = [self._encoded({_RESOURCE_LABEL: it} if it else {}) for it in positions]
        owners = zip(columns.row_label_sets(), columns.row_resources(), strict=True)
        repeated.extend(
            self.message,
            "sample",
            location_id=[self._code["stacks"][it] for it in self._code["row_stacks"]],
            value=[(count, count * period) for count in columns.row_counts()],
            label=[label_sets[labels] + resources[resource] for labels, resource in owners],
        )

    def string(self, text: str | None) -> int:
        text = text or ""
        if text not in self._strings:
            self._strings[text] = len(self._strings)
            self.message.string_table.append(text)
        return self._strings[text]

    def _encoded(self, labels: Mapping[str, str | int]) -> bytes:
        """As the fields of a sample."""
        sample = profile_message()().sample.add()
        for key, value in labels.items():
            if isinstance(value, int):
                # Without a unit, a zero could not be told from an empty text.
                unit = self.string(None if value else "count")
                sample.label.add(key=self.string(key), num=value, num_unit=unit)
            else:
                sample.label.add(key=self.string(key), str=self.string(value))
        return bytes(sample.SerializeToString())

    def _mapping(self, raw: RawMapping) -> Any:
        name = raw["binary"] or _MAPPING_NAMES[raw["kind"]]
        _, build_id, binary_hash = key = name, raw["build_id"], raw["binary_hash"]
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

    def _add_locations(self) -> None:
        code = self._code
        # The first mapping counts as the program.
        self._mapping({"kind": "beam", "binary": None, "build_id": None, "binary_hash": None})
        mappings = [self._mapping(it) for it in code["mappings"]]
        places, addresses = code["location_mappings"], code["location_addresses"]
        for place, highest in dict(sorted(zip(places, addresses, strict=True))).items():
            # A damaged file can give a frame the very last address.
            end = min(highest + 1, 2**64 - 1)
            mappings[place].memory_limit = max(mappings[place].memory_limit, end)
        mapping_ids = [it.id for it in mappings]
        repeated.extend(
            self.message,
            "location",
            id=_ids(places),
            mapping_id=[mapping_ids[it] for it in places],
            address=addresses,
            line=repeated.encoded(
                self.message.DESCRIPTOR.fields_by_name["location"].message_type,
                "line",
                code["location_line_counts"],
                function_id=code["line_functions"],
                line=code["line_numbers"],
            ),
        )


def _ids(column: list[int]) -> list[int]:
    return list(range(1, len(column) + 1))
