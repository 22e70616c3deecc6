"""What a receiver accepted is counted as exported, and all else as waiting or dropped."""

import itertools
from dataclasses import replace

import grpc
import pytest
from beamprof import Config, ExportError, ExportStats, OtlpExporter, Profile
from beamprof._agent.delivery import Delivery
from support.agents import Hang, made_profile
from support.receivers import Answer, Dripper, GrpcMock, HttpMock, rejection
from support.vm import wait_until

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")

both_transports = pytest.mark.parametrize("kind", [HttpMock, GrpcMock])
REFUSALS = {HttpMock: Answer(400), GrpcMock: Answer(grpc.StatusCode.INVALID_ARGUMENT)}
DEFERRALS = {HttpMock: Answer(503), GrpcMock: Answer(grpc.StatusCode.UNAVAILABLE)}
SAMPLES = 600


def deliver(endpoint, protocol, profile=None, exporter=OtlpExporter, **settings):
    """By default, a profile of several requests."""
    settings = {"otlp_max_request_size": "3kB", "interval": 0.1} | settings
    config = Config(otlp_endpoint=endpoint, otlp_protocol=protocol, **settings)
    delivery = Delivery("otlp", exporter(config), config)
    delivery.put(profile or made_profile(SAMPLES // 3))
    return delivery


def flushed(delivery):
    delivery.begin_flush()
    delivery.end_flush()
    return delivery.stats


def accepted(mock):
    return sum(row.count for row in mock.rows())


def all_others_dropped(exported, samples=SAMPLES):
    return ExportStats(exported=exported, waiting=0, dropped=samples - exported)


@both_transports
def test_parts_that_are_refused_rejected_and_put_off(kind):
    with kind() as mock:
        mock.answers += [Answer(), REFUSALS[kind], Answer(), DEFERRALS[kind], rejection()]
        delivery = deliver(mock.endpoint, mock.protocol)
        stats = flushed(delivery)
    refused, put_off, rejected = (mock.calls[it] for it in (1, 3, 4))
    assert put_off.request == rejected.request
    assert stats == all_others_dropped(accepted(mock))
    assert stats.dropped == sum(row.count for row in refused.rows + rejected.rows)
    assert mock.calls[-1].answer.accepts
    assert delivery.has_lost_the_latest


@both_transports
def test_a_receiver_that_rejects_all(kind, caplog):
    with kind() as mock:
        mock.answers += [rejection()] * 100
        delivery = deliver(mock.endpoint, mock.protocol)
        assert flushed(delivery) == all_others_dropped(0)
    assert sum(row.count for call in mock.calls for row in call.rows) == SAMPLES
    assert delivery.has_lost_the_latest
    assert "600 in all: the OTLP receiver rejected" in caplog.text


def test_the_rejection_of_one_vms_profile_drops_only_its_samples():
    other = made_profile(2)
    samples = [replace(it, resource={**it.resource, "host.name": "b"}) for it in other.samples]
    both = Profile.merge([made_profile(5), replace(other, samples=tuple(samples))])
    with HttpMock() as mock:
        mock.answers += [rejection()]
        stats = flushed(deliver(mock.endpoint, mock.protocol, both))
    assert [len(call.request.resource_profiles) for call in mock.calls] == [1, 1]
    assert stats == all_others_dropped(accepted(mock), 21)
    assert stats.exported in (6, 15)


@both_transports
def test_a_receiver_that_stalls_after_some_parts(kind, caplog):
    with kind() as mock:
        mock.answers += [Answer(), Answer(), Answer(hangs=True)]
        delivery = deliver(mock.endpoint, mock.protocol, flush_timeout=0.1)
        wait_until(lambda: len(mock.calls) == 3)
        taken = accepted(mock)
        assert delivery.stats == ExportStats(exported=taken, waiting=SAMPLES - taken, dropped=0)
        assert flushed(delivery) == all_others_dropped(taken)
    assert 0 < taken < SAMPLES
    assert "were on their way" in caplog.text


def test_a_flush_sends_a_slow_receiver_no_more_than_it_can_answer_in_time():
    with HttpMock() as mock:
        mock.answers += [Answer(delay=0.8)] * 100
        stats = flushed(deliver(mock.endpoint, mock.protocol, flush_timeout=2))
    assert stats == all_others_dropped(accepted(mock))
    assert 0 < stats.exported < SAMPLES


def test_a_receiver_that_drips():
    with Dripper(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n") as receiver:
        settings = {"otlp_timeout": 0.3, "flush_timeout": 0.1}
        delivery = deliver(f"http://{receiver.address}", "http/protobuf", **settings)
        assert receiver.hung_up.wait(10)
        assert delivery.stats == ExportStats(exported=0, waiting=SAMPLES, dropped=0)
        assert flushed(delivery) == all_others_dropped(0)


def test_a_plugin_that_extends_the_exporter_is_still_called():
    class Noting(OtlpExporter):
        def export(self, profile):
            seen.append(profile.counters.samples)
            super().export(profile)

    seen = []
    with HttpMock() as mock:
        mock.answers += [Answer(), Answer(400)]
        stats = flushed(deliver(mock.endpoint, mock.protocol, exporter=Noting))
    assert seen == [SAMPLES]
    assert stats == all_others_dropped(accepted(mock))


def test_an_export_that_ends_after_the_flush_corrects_the_counts():
    hang = Hang()
    delivery = Delivery("hang", hang, Config(flush_timeout=0.2))
    delivery.put(made_profile())
    delivery.put(made_profile())
    assert flushed(delivery) == all_others_dropped(0, 6)
    hang.release.set()
    wait_until(lambda: delivery.stats == all_others_dropped(3, 6))


def test_an_earlier_profiles_success_does_not_hide_the_loss_of_the_last():
    hang = Hang()
    delivery = Delivery("hang", hang, Config())
    delivery.put(made_profile())
    delivery.put_dropped(made_profile(), "a required processor failed")
    hang.release.set()
    assert flushed(delivery) == all_others_dropped(3, 6)
    assert delivery.has_lost_the_latest


def test_a_full_disk_is_logged_once_for_all_files(caplog):
    class Full:
        def export(self, profile):
            if (number := next(attempts)) < 3:
                raise ExportError(f"cannot write {number}.pb.gz: No space left", retry=True)

    attempts = itertools.count()
    delivery = Delivery("full", Full(), Config(interval=0.1))
    delivery.put(made_profile())
    assert flushed(delivery) == all_others_dropped(3, 3)
    assert caplog.text.count("No space left") == 1
    assert not delivery.has_lost_the_latest
