"""The `Profiler` class."""

import gc
import os
import signal
import subprocess
import time
from unittest import mock

import beamprof
import pytest
from support import cli, proc
from support.stacks import count, within
from support.vm import wait_for_samples


@pytest.mark.timeout(300)
def test_samples_add_up_to_the_vms_cpu_time_and_no_others(busy_vm, new_vm):
    new_vm().start("last_function", "run")
    started = time.time_ns()
    profiler, used = proc.record_beside_cpu_clock(busy_vm.pid, 3000, rate=997)
    profile = profiler.profile

    assert count(profile.samples) == profile.counters.samples == profiler.sample_count
    assert profile.counters.samples * profile.period_ns / 1e9 == pytest.approx(used, rel=0.1)
    assert {sample.labels["process.pid"] for sample in profile.samples} == {busy_vm.pid}
    assert not within(profile, "last_function:forever/2")
    assert started <= profile.start_ns < profile.start_ns + profile.duration_ns <= time.time_ns()


def test_calls_out_of_turn(busy_vm):
    profiler = beamprof.Profiler(busy_vm.pid)
    with pytest.raises(beamprof.UsageError, match="not started"):
        profiler.stop()
    profiler.start()
    with pytest.raises(beamprof.UsageError, match="already started"):
        profiler.start()
    with pytest.raises(beamprof.UsageError, match="no profile yet"):
        _ = profiler.profile
    assert profiler.wait(0.05) is False
    assert profiler.stop() is profiler.stop() is profiler.profile
    assert profiler.wait() is True


def test_an_interrupted_stop_can_be_repeated(busy_vm, monkeypatch):
    profiler = beamprof.Profiler(busy_vm.pid)
    profiler.start()
    wait_for_samples(profiler, 5)
    with monkeypatch.context() as patch:
        patch.setattr(
            "beamprof._record.profiler.from_native", mock.Mock(side_effect=KeyboardInterrupt)
        )
        with pytest.raises(KeyboardInterrupt):
            profiler.stop()
    assert count(profiler.stop().samples) >= 5


def test_errors_have_types():
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as cat,
        pytest.raises(beamprof.TargetError, match="not a BEAM VM"),
    ):
        beamprof.Profiler(cat.pid).start()
    for arguments in [{"pid": "12"}, {"pid": []}, {"pid": True}, {"rate": 9.5}, {"command": "erl"}]:
        with pytest.raises(beamprof.UsageError):
            beamprof.Profiler(**arguments)


def test_nothing_is_left_behind(busy_vm):
    descriptors = len(proc.descriptor_facts(os.getpid()))
    with proc.nothing_left_behind():
        stopped = busy_vm.record(10)
        abandoned = beamprof.Profiler(busy_vm.pid)
        abandoned.start()
        del abandoned
        gc.collect()
    assert stopped.counters.samples >= 10
    assert len(proc.descriptor_facts(os.getpid())) == descriptors


def test_samples_that_find_the_buffer_full_are_counted_as_lost(busy_vm, tmp_path):
    busy_vm.start("traps", "deep", "5000, mutual")
    recording = cli.start("record", "-p", busy_vm.pid, "-r", "999", "-o", tmp_path / "cpu.folded")
    cli.wait_until_sampling(recording.pid)
    before = proc.cpu_seconds(busy_vm.pid)
    recording.send_signal(signal.SIGSTOP)
    busy_vm.await_cpu(3)
    recording.terminate()
    recording.send_signal(signal.SIGCONT)
    used = proc.cpu_seconds(busy_vm.pid) - before

    lost = int(cli.finish(recording).stdout.split(" lost")[0].split()[-1].replace(",", ""))
    assert lost > 500
    assert (lost + cli.folded(tmp_path / "cpu.folded").total()) / 999 == pytest.approx(
        used, rel=0.25
    )
