"""The messages that OTLP requests are made of."""

from opentelemetry.proto.profiles.v1development import profiles_pb2


def test_the_installed_messages_have_the_numbering_of_proto_1_10():
    """Another numbering is misread without any error."""

    def numbers(message):
        return {field.name: field.number for field in message.DESCRIPTOR.fields}

    assert numbers(profiles_pb2.Sample) == {
        "stack_index": 1,
        "attribute_indices": 2,
        "link_index": 3,
        "values": 4,
        "timestamps_unix_nano": 5,
    }
    first = ["sample_type", "samples", "time_unix_nano", "duration_nano", "period_type", "period"]
    assert [numbers(profiles_pb2.Profile)[it] for it in [*first, "profile_id"]] == [*range(1, 8)]
