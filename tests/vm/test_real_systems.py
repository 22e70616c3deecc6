"""RabbitMQ, Cowboy and the Elixir compiler. docs/accuracy.md has the figures that these print."""

import contextlib
from pathlib import Path

import beamprof
import pytest
from beamprof._analysis import stalls
from beamprof._analysis.findings.profile import findings
from beamprof._model.profile import tables_of
from beamprof._model.timeline import timeline_of
from support import builds, systems
from support.stacks import assert_share, count, has_failed, is_unwound, names, within
from support.vm import BUILDS, Variant, wait_for_samples, wait_until

RATE = 1999
VMS_OWN_WORK = ("gc", "literals", "scheduler")


def is_in_a_nif_or_system_call(sample):
    in_system_call = any(name.startswith("entry_SYSCALL") for name in names(sample, "kernel"))
    activity = sample.labels["beam.activity"]
    # No Erlang function calls these. A GC that moves the stack is among the failed samples.
    is_called = "beam.process.pid" in sample.labels and activity not in VMS_OWN_WORK
    return is_called and (in_system_call or activity == "nif")


def check(profile, expected_function):
    assert profile.counters.lost == 0
    print(
        *(
            (it.longest.duration_ns, it.scheduler, it.where)
            for it in stalls.causes(timeline_of(tables_of(profile)))
        ),
        sep="\n",
    )
    assert findings(profile) == []
    assert_share(profile.samples, is_unwound, 0.995, of_at_least=4000)
    # Elixir throws modules away as it compiles, and a few samples then have `[unknown]`.
    assert_share(profile.samples, lambda sample: not has_failed(sample), 0.99)

    def has_erlang_caller(sample):
        # The first can be the NIF itself, which has no line. Nor has a preloaded module.
        frames = [frame for frame in sample.stack if frame.kind == "beam"]
        return len(frames) > 1 or any(frame.line for frame in frames)

    calls = list(filter(is_in_a_nif_or_system_call, profile.samples))
    assert_share(calls, has_erlang_caller, 0.98, of_at_least=100)
    assert count(within(profile, expected_function)) > 100


def record(pid):
    with beamprof.Profiler(pid, rate=RATE) as profiler:
        wait_for_samples(profiler, 8000)
    return profiler.profile


def assert_no_finding(pid):
    for _ in range(5):
        assert beamprof.dump(pid, limit=1).findings == ()


# No RabbitMQ on conda-forge boots on OTP 29.
@pytest.mark.parametrize("build", [it for it in BUILDS if it.release < 29], ids=str)
def test_rabbitmq(build, tmp_path):
    with (
        systems.rabbitmq(build, tmp_path) as (pid, port),
        systems.load(systems.publisher(port), systems.publisher(port), systems.consumer(port)),
    ):
        profile = record(pid)
        assert_no_finding(pid)
        assert beamprof.memory(pid).findings == ()
    check(profile, "rabbit_channel:handle_cast/2")


def test_memory_points_to_a_queue_that_nobody_reads(tmp_path):
    with systems.rabbitmq(Variant(28), tmp_path) as (pid, port):
        systems.fill_a_quorum_queue(port, "unread", 80_000)
        report = beamprof.memory(pid)
    assert report.findings[0].text.startswith("ETS table ra_mem_table ")
    assert "%2F_unread" in [it.name for it in report.processes[:2]]


def test_cowboy(new_vm, build):
    plugins = systems.rabbitmq_home(build) / "plugins"
    libraries = [next(plugins.glob(f"{name}-*")) / "ebin" for name in ("cowboy", "cowlib", "ranch")]
    vm = new_vm("-pa", *libraries, variant=build)
    port = vm.eval("web:start()")
    with systems.load(systems.http_client(port), systems.http_client(port)):
        profile = record(vm.pid)
        assert_no_finding(vm.pid)
    check(profile, "web:init/2")


# No Elixir on conda-forge runs on OTP 25.
@pytest.mark.parametrize("build", [it for it in BUILDS if it.release > 25], ids=str)
def test_an_elixir_compile(build, tmp_path):
    builds.write_elixir_project(tmp_path, 40)
    environment = builds.elixir_environment(build)
    with systems.running(["mix", "compile"], cwd=tmp_path, env=environment) as mix:
        wait_until(lambda: Path(f"/proc/{mix.pid}/comm").read_text() == "beam.smp\n")
        # Only one sample in fifty is in a NIF or a system call.
        with beamprof.Profiler(mix.pid, rate=2 * RATE) as profiler:
            profiler.wait()
        assert mix.wait() == 0
    check(profiler.profile, "compile:fold_comp/4")


def test_dumps_of_an_elixir_compile_have_no_finding(tmp_path):
    builds.write_elixir_project(tmp_path, 6)
    environment, found = builds.elixir_environment(Variant(28)), []
    with systems.running(["mix", "compile"], cwd=tmp_path, env=environment) as mix:
        while mix.poll() is None:
            # It is a script at first, and is gone in the end.
            with contextlib.suppress(beamprof.TargetError):
                found.append(beamprof.dump(mix.pid, limit=1).findings)
    print(len(found), "dumps")
    assert set(found) == {()}
