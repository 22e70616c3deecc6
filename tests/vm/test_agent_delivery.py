"""The agent's queue, its retries and its end."""

import os
import signal
import time

import beamprof
import grpc
import pytest
from support import cli, otlp
from support.agents import Keep, quick_config, times_of
from support.receivers import Answer, GrpcMock, HttpMock, rejection, reserved_port
from support.stacks import count
from support.vm import wait_until

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


def run_until_delivered(vm, mock, **settings):
    keep = Keep()
    config = quick_config(vm, otlp_endpoint=mock.endpoint, otlp_protocol=mock.protocol, **settings)
    with beamprof.Agent(config, [keep]) as agent:
        wait_until(mock.rows)
    return keep, agent.stats["otlp"]


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        (HttpMock, Answer(429, {"Retry-After": "1"})),
        (GrpcMock, Answer(grpc.StatusCode.RESOURCE_EXHAUSTED, retry_info=1)),
    ],
    ids=["http", "grpc"],
)
def test_it_waits_as_long_as_the_receiver_asks(kind, answer, shop, tmp_path):
    with kind() as mock:
        mock.answers.append(answer)
        keep, _ = run_until_delivered(shop, mock)
    refused, repeated = mock.calls[:2]
    assert repeated.time - refused.time >= 1
    assert repeated.request == refused.request
    assert times_of(mock.rows()) == keep.times
    for call in mock.calls:
        otlp.assert_conforms(call.request, tmp_path)


def test_a_refused_profile_is_dropped_counted_and_logged(shop, caplog):
    with HttpMock() as mock:
        mock.answers.append(Answer(400, {"Content-Type": "text/plain"}, b"bad profile"))
        keep, stats = run_until_delivered(shop, mock)
    refused = count(keep.profiles.pop(0).samples)
    assert times_of(mock.rows()) == keep.times
    assert (stats.dropped, stats.exported) == (refused, len(keep.times))
    assert f"exporter 'otlp' dropped {refused} samples" in caplog.text
    assert "answered 400. bad profile" in caplog.text


def test_a_request_that_hangs_is_sent_again(shop):
    with HttpMock() as mock:
        mock.answers.append(Answer(hangs=True))
        keep, stats = run_until_delivered(shop, mock, otlp_timeout=1)
    assert sorted(set(times_of(mock.rows()))) == sorted(set(keep.times))
    assert stats.dropped == 0


def test_a_full_queue_drops_the_oldest(shop, caplog):
    class Down(Keep):
        is_down = True

        def export(self, profile):
            if self.is_down:
                raise beamprof.ExportError("not now", retry=True)
            super().export(profile)

    keep, down = Keep(), Down()
    with beamprof.Agent(quick_config(shop, queue_size=3), [keep, down]) as agent:
        keep.wait_for_more(8)
        shop.eval("harness:stop()")
        down.is_down = False
    missed = [it for it in keep.profiles if it not in down.profiles]
    assert len(missed) >= 4
    assert missed[:4] == keep.profiles[:4]
    assert keep.profiles[-1] in down.profiles
    assert agent.stats["Down"].dropped == sum(count(it.samples) for it in missed)
    assert agent.stats["Down"].exported == count(down.samples)
    assert caplog.text.count("its queue is full") == len(missed)
    assert caplog.text.count("will try again: not now") == 1
    assert down.is_closed


def test_only_a_later_ctrl_c_gives_up_the_flush(shop):
    with HttpMock() as mock:
        mock.answers += [Answer(503)] * 1000
        options = ["--interval", "1h", "--rate", 999, "--otlp-endpoint", mock.endpoint]
        agent = cli.start("agent", "--pid", shop.pid, *options, "--flush-timeout", 100)
        cli.wait_until_sampling(agent.pid)
        shop.stacks(shop.worker)
        for _ in range(5):
            agent.send_signal(signal.SIGINT)
            time.sleep(0.005)
        wait_until(lambda: mock.calls or agent.poll() is not None)
        time.sleep(0.6)
        assert agent.poll() is None
        agent.send_signal(signal.SIGINT)
        assert cli.finish(agent).returncode == 130


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT], ids=lambda it: it.name)
def test_a_signal_flushes_the_interval_that_has_begun(ending, shop, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20s3cret")
    with HttpMock() as mock:
        mock.answers.append(Answer(503, {"Content-Type": "text/plain"}, b"s3cret must wait"))
        options = ["--interval", "1h", "--rate", 999, "--otlp-endpoint", mock.endpoint]
        agent = cli.start("agent", "--pid", shop.pid, *options)
        cli.wait_until_sampling(agent.pid)
        shop.stacks(shop.worker)
        agent.send_signal(ending)
        result = cli.finish(agent)
    assert result.returncode == 0
    assert any("chain:root/1" in row.functions for row in mock.rows())
    assert mock.calls[-1].headers["authorization"] == "Bearer s3cret"
    assert "*** must wait" in result.stderr
    assert "s3cret" not in result.stdout + result.stderr


def test_a_flush_that_fails_ends_in_time_and_says_so(shop):
    with reserved_port() as port:
        options = ["--otlp-endpoint", f"http://127.0.0.1:{port}", "--flush-timeout", "200ms"]
        agent = cli.start("agent", "--pid", shop.pid, "--interval", "100ms", *options)
        assert any("Connection refused" in line for line in agent.stderr)
        os.kill(agent.pid, signal.SIGTERM)
        result = cli.finish(agent)
    assert result.returncode == 1
    assert "not delivered within flush_timeout" in result.stderr
    assert "otlp: 0 samples exported" in result.stderr


def test_a_receiver_that_rejects_every_profile_gives_a_failure(shop):
    with HttpMock() as mock:
        mock.answers += [rejection()] * 1000
        options = ["--otlp-endpoint", mock.endpoint, "--interval", "100ms", "--rate", 499]
        agent = cli.start("agent", "--pid", shop.pid, *options)
        wait_until(lambda: mock.calls)
        agent.terminate()
        result = cli.finish(agent)
    sent = sum(row.count for call in mock.calls for row in call.rows)
    assert result.returncode == 1
    assert f"otlp: 0 samples exported, {sent:,} dropped" in result.stderr


def test_calls_out_of_turn(shop):
    agent = beamprof.Agent(quick_config(shop), [Keep()])
    with pytest.raises(beamprof.UsageError, match="not started"):
        agent.stop()
    with agent:
        with pytest.raises(beamprof.UsageError, match="already started"):
            agent.start()
        assert agent.wait(0.01) is False
        assert [vm.node for vm in agent.vms] == ["shop@localhost"]
    agent.stop()
    assert agent.wait() is True
    assert agent.vms == []
