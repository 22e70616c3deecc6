"""Filling a repeated protobuf field from columns, with one message for each row."""

from typing import Any

from beamprof import _native


def extend(message: Any, field: str, **columns: list[Any]) -> None:
    """A column is named after its field. For a field of messages it comes from :func:`encoded`."""
    rows = len(next(iter(columns.values())))
    message.MergeFromString(encoded(message.DESCRIPTOR, field, [rows], **columns)[0])


def encoded(parent: Any, field: str, runs: list[int], **columns: list[Any]) -> list[bytes]:
    """For several messages of the type ``parent``. ``runs`` has the number of rows of each."""
    repeated = parent.fields_by_name[field]
    members = [repeated.message_type.fields_by_name[name] for name in columns]
    return _native.encode_rows(
        field=repeated.number,
        columns={it.number: columns[it.name] for it in members},
        fixed=[it.number for it in members if it.type == it.TYPE_FIXED64],
        runs=runs,
    )
