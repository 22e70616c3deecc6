"""Encodes the messages of pprof. The protobuf library would add 7 MB to every agent."""

from typing import Any

from beamprof import _native

_FIELD_NUMBERS = {
    "profile": {
        "sample_type": 1,
        "sample": 2,
        "mapping": 3,
        "location": 4,
        "function": 5,
        "string_table": 6,
        "time_nanos": 9,
        "duration_nanos": 10,
        "period_type": 11,
        "period": 12,
        "comment": 13,
        # beamprof's own, which other programs skip.
        "times": 1001,
        "timeline": 1002,
    },
    "times": {"count": 1, "first_ms": 2, "checksum": 3, "gaps": 4, "rows": 5, "weights": 6},
    "value_type": {"type": 1, "unit": 2},
    "sample": {"location_id": 1, "value": 2, "label": 3},
    "label": {"key": 1, "str": 2, "num": 3, "num_unit": 4},
    "mapping": {
        "id": 1,
        "memory_limit": 3,
        "filename": 5,
        "build_id": 6,
        "has_functions": 7,
        "has_filenames": 8,
        "has_line_numbers": 9,
        "has_inline_frames": 10,
    },
    "location": {"id": 1, "mapping_id": 2, "address": 3, "line": 4},
    "line": {"function_id": 1, "line": 2},
    "function": {"id": 1, "name": 2, "filename": 4},
}


def message(kind: str, /, **fields: Any) -> bytes:
    """Encoded messages of one kind can be joined, which gives one with the fields of all."""
    return _native.encode_message(_by_number(kind, fields))


def rows(parent: str, kind: str, runs: list[int] | None = None, /, **columns: Any) -> list[bytes]:
    """A message of ``kind`` for each row of the columns, as the field of that name in ``parent``.

    :param runs: the number of rows in each of several parents. By default there is one.
    """
    return _native.encode_rows(
        field=_FIELD_NUMBERS[parent][kind],
        columns=_by_number(kind, columns),
        fixed=[],
        runs=[len(next(iter(columns.values())))] if runs is None else runs,
    )


def _by_number(kind: str, fields: dict[str, Any]) -> dict[int, Any]:
    return {_FIELD_NUMBERS[kind][name]: value for name, value in fields.items()}
