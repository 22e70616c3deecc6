"""Plugins: as objects, from an installed package, and when they misbehave."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import beamprof
import pytest
from support import cli
from support.agents import Hang, Keep, quick_config
from support.paths import CHECKOUT, TESTS
from support.stacks import count
from support.vm import wait_until

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


class Function:
    """A plugin of any kind."""

    def __init__(self, name, function, required=False):
        self.name, self.required = name, required
        self.export = self.process = self.detect = function


def broken(_):
    raise KeyError("oops")


def with_labels(profile, **labels):
    return replace(profile, samples=[replace(it, labels=labels) for it in profile.samples])


def run(vm, *exporters, processors=(), detectors=(), **settings):
    keep = Keep()
    config = quick_config(vm, **settings)
    with beamprof.Agent(config, [*exporters, keep], processors, detectors) as agent:
        keep.wait_for_more(4)
    return keep, agent


def test_detectors_win_over_settings_and_are_asked_once(shop):
    asked = []
    detector = Function("team", lambda vm: asked.append(vm) or {"team": "a", "shard": 7})
    settings = {"resource": {"team": "b", "region": "eu"}, "service_name": "till"}
    keep, _ = run(shop, detectors=[detector], **settings)
    assert [(vm.pid, vm.node, vm.otp_release) for vm in asked] == [(shop.pid, "shop@localhost", 28)]
    wanted = {"team": "a", "shard": 7, "region": "eu", "service.name": "till"}
    assert all(wanted.items() <= sample.resource.items() for sample in keep.samples)


def test_processors_drop_and_relabel_in_order(shop):
    seen = []

    def every_second(profile):
        seen.append(profile)
        return profile if len(seen) % 2 else None

    def one_frame(profile):
        frame = beamprof.Frame("hidden", "beam")
        return replace(profile, samples=[replace(it, stack=(frame,)) for it in profile.samples])

    steps = [every_second, one_frame, lambda profile: with_labels(profile, team="a")]
    keep, _ = run(shop, processors=[Function("step", step) for step in steps])
    for before, after in zip(seen[::2], keep.profiles, strict=True):
        (merged,) = after.samples
        assert merged.labels == {"team": "a"}
        assert merged.count == len(merged.timestamps_ns) == before.counters.samples


def test_plugins_that_fail_are_named_and_stop_nothing(shop, caplog):
    keep, agent = run(
        shop,
        Function("raises", broken),
        Function("exits", lambda _: sys.exit(1)),
        processors=[
            Function("raises", broken),
            Function("says yes", lambda _: True),
            Function("odd label", lambda profile: with_labels(profile, odd=None)),
        ],
        detectors=[Function("raises", broken), Function("odd", lambda _: {"odd": 1.5})],
    )
    for message in [
        "processor 'raises' failed: KeyError: 'oops' (at " + __file__,
        "processor 'says yes' failed: it must return a Profile or None",
        "processor 'odd label' failed: 'odd' must be text or a whole number",
        "detector 'raises' failed: KeyError",
        "detector 'odd' failed: 'odd' must be text or a whole number",
    ]:
        assert caplog.text.count(message) == 1
    assert "exporter 'raises' dropped" in caplog.text
    assert "SystemExit" in caplog.text
    total = count(keep.samples)
    assert agent.stats["raises"].dropped == agent.stats["exits"].dropped == total
    assert agent.stats["Keep"].exported == total
    assert "worker" in {sample.labels.get("beam.process.name") for sample in keep.samples}


def test_plugins_that_hang_are_named_and_stop_nothing(shop, caplog):
    hang, keep = Hang(), Keep()
    config = quick_config(shop, plugin_timeout=0.2, flush_timeout=1)
    try:
        with beamprof.Agent(config, [hang, keep], [hang], [hang]) as agent:
            keep.wait_for_more(4)
    finally:
        hang.release.set()
    for kind in ("exporter", "processor", "detector"):
        assert caplog.text.count(f"{kind} 'Hang' has not returned after 0.2 s") == 1
    assert agent.stats["Hang"].dropped == agent.stats["Keep"].exported == count(keep.samples)


def test_a_plugin_that_hangs_does_not_keep_python_from_exiting(shop):
    program = f"""if True:
        import beamprof
        from support.agents import Hang, Keep
        config = beamprof.Config(pid={shop.pid}, interval=0.1, plugin_timeout=0.1, flush_timeout=0)
        with beamprof.Agent(config, [Hang(), keep := Keep()], [Hang()], [Hang()]):
            keep.wait_for_more(2)
    """
    subprocess.run([sys.executable, "-c", program], cwd=TESTS, check=True, timeout=60)


def test_nothing_gets_past_a_required_processor_that_fails(shop, caplog):
    keep, redact = Keep(), Function("redact", broken, required=True)
    with beamprof.Agent(quick_config(shop), [keep], [redact]) as agent:
        wait_until(lambda: agent.stats["Keep"].dropped)
    assert not keep.profiles
    assert "processor 'redact' failed" in caplog.text


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A directory with the example installed in it."""
    directory = tmp_path_factory.mktemp("site")
    source = CHECKOUT / "examples/plugin"
    install = ["install", "--quiet", "--no-deps", "--target", directory, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return directory


def test_the_installed_example(site, new_vm, tmp_path):
    vm = new_vm(env=os.environ | {"RELEASE_NAME": "till", "RELEASE_VSN": "1.2.3"})
    vm.eval(f'register(customer_4711, list_to_pid("{vm.start("chain", "run")}"))')
    lines = tmp_path / "hottest.jsonl"
    (tmp_path / "agent.toml").write_text(f"""
        interval = "200ms"
        rate = 499
        output_dir = "profiles"
        [detectors.release]
        [processors.redact]
        pattern = '[0-9]+'
        [exporters.jsonl]
        path = "{lines}"
    """)
    options = ["--pid", vm.pid, "--config", tmp_path / "agent.toml"]
    agent = cli.start("agent", *options, env=os.environ | {"PYTHONPATH": str(site)})
    try:
        wait_until(lambda: agent.poll() is not None or lines.exists())
    finally:
        agent.terminate()
    assert cli.finish(agent).returncode == 0

    first = json.loads(lines.read_text().splitlines()[0])
    assert first["service"] == "till"
    assert "chain:leaf/1" in first["hottest"]
    samples = [s for it in tmp_path.glob("profiles/*") for s in beamprof.Profile.load(it).samples]
    names = {sample.labels.get("beam.process.name") for sample in samples}
    assert "customer_*" in names
    assert "customer_4711" not in names
    assert {sample.resource["service.version"] for sample in samples} == {"1.2.3"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[processors.redakt]", "there is no processor 'redakt'. Did you mean 'redact'?"),
        (
            "processors.redact.patern = 'x'",
            "'redact': unknown key 'patern'. Did you mean 'pattern'?",
        ),
        ("[processors.redact]", "'redact': missing a required argument: 'pattern'"),
        ("processors.redact.pattern = '('", "unterminated subpattern"),
    ],
    ids=["name", "option", "missing", "raises"],
)
def test_a_plugin_that_cannot_be_made(text, message, site, monkeypatch, tmp_path):
    path = tmp_path / "agent.toml"
    path.write_text(text)
    monkeypatch.syspath_prepend(site)
    with pytest.raises(beamprof.ConfigError) as raised:
        beamprof.Agent(beamprof.Config.load(path), [Keep()])
    assert str(raised.value).startswith(f"{path}: ")
    assert message in str(raised.value)


def test_an_installed_plugin_is_off_until_it_is_named(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    with pytest.raises(beamprof.ConfigError, match="would go nowhere"):
        beamprof.Agent()
