"""The messages of pprof for the protobuf library, to read and damage what beamprof writes."""

from functools import cache

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Message, then field name, number and type. A list stands for a repeated field.
_MESSAGES = {
    "Profile": [
        ("sample_type", 1, ["ValueType"]),
        ("sample", 2, ["Sample"]),
        ("mapping", 3, ["Mapping"]),
        ("location", 4, ["Location"]),
        ("function", 5, ["Function"]),
        ("string_table", 6, ["string"]),
        ("time_nanos", 9, "int64"),
        ("duration_nanos", 10, "int64"),
        ("period_type", 11, "ValueType"),
        ("period", 12, "int64"),
        ("comment", 13, ["int64"]),
        # beamprof's own, which other programs skip.
        ("times", 1001, "Times"),
        ("timeline", 1002, "bytes"),
    ],
    "Times": [
        ("count", 1, "uint64"),
        ("first_ms", 2, "uint64"),
        ("checksum", 3, "uint64"),
        ("gaps", 4, "bytes"),
        ("rows", 5, "bytes"),
        ("weights", 6, "bytes"),
    ],
    "ValueType": [("type", 1, "int64"), ("unit", 2, "int64")],
    "Sample": [("location_id", 1, ["uint64"]), ("value", 2, ["int64"]), ("label", 3, ["Label"])],
    "Label": [
        ("key", 1, "int64"),
        ("str", 2, "int64"),
        ("num", 3, "int64"),
        ("num_unit", 4, "int64"),
    ],
    "Mapping": [
        ("id", 1, "uint64"),
        ("memory_limit", 3, "uint64"),
        ("filename", 5, "int64"),
        ("build_id", 6, "int64"),
        ("has_functions", 7, "bool"),
        ("has_filenames", 8, "bool"),
        ("has_line_numbers", 9, "bool"),
        ("has_inline_frames", 10, "bool"),
    ],
    "Location": [
        ("id", 1, "uint64"),
        ("mapping_id", 2, "uint64"),
        ("address", 3, "uint64"),
        ("line", 4, ["Line"]),
    ],
    "Line": [("function_id", 1, "uint64"), ("line", 2, "int64")],
    "Function": [("id", 1, "uint64"), ("name", 2, "int64"), ("filename", 4, "int64")],
}
_PACKAGE = "perftools.profiles"


@cache
def profile_message():
    """The class of the ``Profile`` message."""
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="pprof.proto", package=_PACKAGE, syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, number, declared in fields:
            repeated = isinstance(declared, list)
            kind = declared if isinstance(declared, str) else declared[0]
            field = message.field.add(name=name, number=number)
            field.label = kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{_PACKAGE}.Profile"))
