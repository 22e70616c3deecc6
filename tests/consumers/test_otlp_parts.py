"""Each part of a split profile is a valid request."""

import pytest
from support import otlp
from support.agents import made_profile, times_of
from support.receivers import Answer, HttpMock
from support.sending import failure, send

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


def times_in(profile):
    return sorted(time for sample in profile.samples for time in sample.timestamps_ns)


@pytest.mark.parametrize(("stacks", "count"), [(1000, 3), (1, 10_000)])
def test_a_large_profile_is_split_and_only_the_rest_is_sent_again(stacks, count, tmp_path):
    profile = made_profile(stacks, count)
    with HttpMock() as mock:
        limit = {"otlp_max_request_size": "20kB"}
        error = failure(mock, Answer(), Answer(), Answer(503), profile=profile, **limit)
        assert 0 < error.unsent.counters.samples < stacks * count
        send(mock, error.unsent, **limit)
    assert times_of(mock.rows()) == times_in(profile)
    for call in mock.calls:
        assert call.request.ByteSize() <= 20_000
        otlp.assert_conforms(call.request, tmp_path)
