"""The agent, sending to a real OpenTelemetry Collector."""

import re
import socket
from collections import Counter

import beamprof
import pytest
from support import cli
from support.agents import Keep, quick_config, times_of
from support.builds import line_of
from support.otlp import Request, assert_conforms
from support.receivers import Certificates, Collector, reserved_port
from support.stacks import count
from support.vm import wait_until

pytest_plugins = ["support.agent_fixtures"]
pytestmark = [
    pytest.mark.usefixtures("no_settings"),
    pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"]),
]


@pytest.fixture
def new_collector(tmp_path):
    with reserved_port() as first, reserved_port() as second:
        started = []

        def start(certificates=None):
            started.append(Collector(tmp_path, [first, second], certificates))
            started[-1].start()
            return started[-1]

        yield start
        for collector in started:
            collector.stop()


def test_it_takes_the_commands_profiles_over_mutual_tls(
    protocol, new_collector, shop, tmp_path, monkeypatch
):
    files = Certificates(tmp_path / "certificates")
    collector = new_collector(files)
    variables = {
        "PROTOCOL": protocol,
        "CERTIFICATE": files.authority,
        "CLIENT_CERTIFICATE": files.client,
        "CLIENT_KEY": files.client_key,
        "ENDPOINT": collector.endpoint(protocol),
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(value))
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=test%20bed")
    options = ["--rate", 499, "--interval", "300ms", "--output-dir", tmp_path / "files"]
    agent = cli.start("agent", "--pid", shop.pid, *options)
    try:
        wait_until(lambda: agent.poll() is not None or count(collector.rows()) >= 300)
    finally:
        agent.terminate()
        result = cli.finish(agent)
    collector.stop()
    assert result.returncode == 0, result.stderr

    rows = collector.rows()
    in_files = sum(beamprof.Profile.load(it).counters.samples for it in tmp_path.glob("files/*"))
    reported = re.search(r"otlp: ([\d,]+) samples exported, 0 dropped", result.stderr)[1]
    assert count(rows) == in_files == int(reported.replace(",", "")) >= 300

    in_middle = [row for row in rows if "chain:middle/1" in row.functions]
    assert count(in_middle) > 0.8 * count(rows)
    assert {line for row in in_middle for line in row.lines if line[0] == "chain:root/1"} == {
        ("chain:root/1", "chain.erl", line_of("chain.erl", call))
        for call in ("First = middle(N)", "Second = middle(First)")
    }
    for row in in_middle:
        assert row.labels["beam.process.name"] == "worker"
        assert row.labels["beam.process.initial_call"] == "chain:run/0"
        assert "beam.process.pid" not in row.labels
        assert row.locations[-1].attributes == {"profile.frame.type": "beam"}
    assert "erlang" in {row.labels["beam.activity"] for row in in_middle}
    wanted = {
        "service.name": "shop",
        "beam.node.name": "shop@localhost",
        "host.name": socket.gethostname(),
        "process.pid": shop.pid,
        "process.executable.name": "beam.smp",
        "process.runtime.version": "28",
        "deployment.environment.name": "test bed",
    }
    for row in rows:
        assert {key: row.resource.get(key) for key in wanted} == wanted


def test_after_an_outage_every_sample_arrives_once(protocol, new_collector, shop, caplog):
    collector, keep = new_collector(), Keep()
    endpoint = collector.endpoint(protocol)
    config = quick_config(shop, interval=0.3, otlp_endpoint=endpoint, otlp_protocol=protocol)
    with beamprof.Agent(config, [keep]) as agent:
        wait_until(collector.rows)
        collector.stop()
        keep.wait_for_more(4)
        assert agent.stats["otlp"].waiting >= count(keep.profiles[-2].samples)
        taken_so_far = len(keep.times)
        assert count(collector.rows()) < taken_so_far
        collector.start()
        wait_until(lambda: count(collector.rows()) > taken_so_far)
    collector.stop()

    assert times_of(collector.rows()) == keep.times
    assert agent.stats["otlp"] == beamprof.ExportStats(
        exported=count(keep.samples), waiting=0, dropped=0
    )
    assert "exporter 'otlp' will try again" in caplog.text


def test_spans_reach_it_as_links(protocol, new_collector, new_vm, tmp_path):
    collector, vm = new_collector(), new_vm()
    vm.start("spans", "serve", "'1.5'")
    delivery = ["--otlp-endpoint", collector.endpoint(protocol), "--otlp-protocol", protocol]
    options = ["--spans", "--rate", 999, "--interval", "300ms", "--output-dir", tmp_path / "files"]
    agent = cli.start("agent", "--pid", vm.pid, *delivery, *options)
    try:
        wait_until(lambda: agent.poll() is not None or count(collector.rows()) >= 500)
    finally:
        agent.terminate()
        result = cli.finish(agent)
    collector.stop()
    assert result.returncode == 0, result.stderr

    saved = beamprof.Profile.merge(map(beamprof.Profile.load, tmp_path.glob("files/*.pb.gz")))
    taken, received = Counter(), Counter()
    for it in saved.samples:
        taken[it.labels.get("trace_id", ""), it.labels.get("span_id", "")] += it.count
    for row in collector.rows():
        received[row.link if row.link[0].strip("0") else ("", "")] += row.count
        assert not row.labels.keys() & {"trace_id", "span_id"}
    assert received == taken
    assert len(taken) > 50

    saved.save(tmp_path / "all.otlp.pb")
    assert_conforms(Request.FromString((tmp_path / "all.otlp.pb").read_bytes()), tmp_path)
