"""Gzipped pprof. All of a profile is in it; docs/output.md says where."""

from __future__ import annotations

import gzip
import itertools
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from beamprof import _native
from beamprof._base.errors import OutputError
from beamprof._formats.pprof_messages import message, rows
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
    code = writer.locations() + writer.functions()
    counts, values = (
        writer.value_type("samples", "count"),
        writer.value_type(tables.mode, tables.unit),
    )
    samples = writer.samples(columns, tables.period)
    facts = {
        "format": _native.FILE_FORMAT,
        "counters": tables.counters,
        "resources": columns.resources(),
        "binaries": writer.binary_hashes,
    }
    comments = [writer.string(it) for it in (_FACTS_PREFIX + json.dumps(facts), *tables.warnings)]
    times = columns.saved_times()
    rest = message(
        "profile",
        string_table=writer.strings,
        time_nanos=tables.start_ns,
        duration_nanos=tables.duration_ns,
        period_type=values,
        period=tables.period,
        times=message("times", **times) if times["count"] else b"",
        timeline=tables.timeline.encode(),
    )
    # The comments come last, so that a reader can tell a file whose end was cut off.
    last = message("profile", comment=comments)
    content = message("profile", sample_type=[counts, values]) + samples + code + rest + last
    return gzip.compress(content, compresslevel=6, mtime=0)


class _Writer:
    """Encodes the fields of a profile, giving each distinct text one entry in its table."""

    def __init__(self, code: RawCode) -> None:
        self.strings = list(code["strings"])
        self.binary_hashes: dict[int, str] = {}
        self._code = code
        self._places = dict(zip(self.strings, itertools.count()))
        self._mapping_ids: dict[tuple[int, int, str | None], int] = {}

    def string(self, text: str | None) -> int:
        text = text or ""
        if text not in self._places:
            self._places[text] = len(self.strings)
            self.strings.append(text)
        return self._places[text]

    def value_type(self, name: str, unit: str) -> bytes:
        return message("value_type", type=self.string(name), unit=self.string(unit))

    def samples(self, columns: _native.Columns, period: int) -> bytes:
        label_sets = [self._labels(it) for it in columns.label_sets()]
        positions = range(len(columns.resources()))
        resources = [self._labels({_RESOURCE_LABEL: it} if it else {}) for it in positions]
        owners = zip(columns.row_label_sets(), columns.row_resources(), strict=True)
        (samples,) = rows(
            "profile",
            "sample",
            location_id=[self._code["stacks"][it] for it in self._code["row_stacks"]],
            value=[(count, count * period) for count in columns.row_counts()],
            label=[label_sets[labels] + resources[resource] for labels, resource in owners],
        )
        return samples

    def functions(self) -> bytes:
        # With a system name too, pprof would cut angle brackets out as if they were C++.
        names, files = self._code["function_names"], self._code["function_files"]
        return rows("profile", "function", id=_ids(names), name=names, filename=files)[0]

    def locations(self) -> bytes:
        """With their mappings."""
        code = self._code
        # The first mapping counts as the program.
        self._mapping_id({"kind": "beam", "binary": None, "build_id": None, "binary_hash": None})
        ids = [self._mapping_id(it) for it in code["mappings"]]
        mapping_ids = [ids[it] for it in code["location_mappings"]]
        addresses = code["location_addresses"]
        (locations,) = rows(
            "profile",
            "location",
            id=_ids(mapping_ids),
            mapping_id=mapping_ids,
            address=addresses,
            line=rows(
                "location",
                "line",
                code["location_line_counts"],
                function_id=code["line_functions"],
                line=code["line_numbers"],
            ),
        )
        return self._mappings(dict(sorted(zip(mapping_ids, addresses, strict=True)))) + locations

    def _labels(self, labels: Mapping[str, str | int]) -> bytes:
        """As the fields of a sample."""
        return message("sample", label=list(itertools.starmap(self._label, labels.items())))

    def _label(self, key: str, value: str | int) -> bytes:
        if isinstance(value, str):
            return message("label", key=self.string(key), str=self.string(value))
        # Without a unit, a zero could not be told from an empty text.
        unit = self.string(None if value else "count")
        return message("label", key=self.string(key), num=value, num_unit=unit)

    def _mapping_id(self, raw: RawMapping) -> int:
        name, binary_hash = raw["binary"] or _MAPPING_NAMES[raw["kind"]], raw["binary_hash"]
        key = self.string(name), self.string(raw["build_id"]), binary_hash
        number = self._mapping_ids.setdefault(key, len(self._mapping_ids) + 1)
        if binary_hash:
            self.binary_hashes[number] = binary_hash
        return number

    def _mappings(self, highest_addresses: Mapping[int, int]) -> bytes:
        mappings = [
            message(
                "mapping",
                id=number,
                # A damaged file can give a frame the very last address.
                memory_limit=min(highest_addresses.get(number, -1) + 1, 2**64 - 1),
                filename=name,
                build_id=build_id,
                # Or pprof would try to symbolize it again.
                has_functions=True,
                has_filenames=True,
                has_line_numbers=True,
                has_inline_frames=True,
            )
            for (name, build_id, _), number in self._mapping_ids.items()
        ]
        return message("profile", mapping=mappings)


def _ids(column: list[int]) -> list[int]:
    return list(range(1, len(column) + 1))
