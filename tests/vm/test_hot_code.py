"""Code that is loaded, replaced and purged during a recording."""

import re
import signal
import time

import pytest
from support import cli
from support.stacks import count, names, within


def versions(sample):
    """Those that its frames name, and the one that its process says that it runs."""
    named = {
        match[1] for name in names(sample) if (match := re.fullmatch(r"hot:\w+_(\d+)/\d", name))
    }
    return named, sample.labels.get("beam.process.label")


def check_names(profile):
    """The samples that ran some version and name it. None names another."""
    in_hot = [
        it for it in profile.samples if it.labels.get("beam.process.initial_call") == "hot:run/0"
    ]
    named = [sample for sample in in_hot if versions(sample)[0]]
    assert [versions(it) for it in named if versions(it)[0] != {versions(it)[1]}] == []
    assert profile.counters.unknown == count(within(profile, "[unknown]"))
    print(f"named {count(named) / count(in_hot):.4f} of {count(in_hot)}")
    return named, in_hot


def test_a_module_replaced_ten_times_a_second(new_vm, build):
    vm = new_vm(variant=build)
    vm.eval("reloader:versions(50)")
    vm.start("reloader", "run", "100")
    named, in_hot = check_names(vm.record(4000, rate=997))

    assert len({sample.labels["beam.process.label"] for sample in named}) >= 15
    # Half of them are in old code.
    assert count(named) > 0.8 * count(in_hot)


@pytest.mark.parametrize("rate", [97, 3989])
def test_a_module_replaced_as_fast_as_can_be(new_vm, rate):
    vm = new_vm()
    vm.eval("reloader:versions(50)")
    vm.start("reloader", "run", "0")
    named, _ = check_names(vm.record(max(500, 2 * rate), rate=rate))
    assert named


def test_samples_that_are_named_late_get_no_successors_name(new_vm, tmp_path):
    vm = new_vm()
    vm.eval("reloader:versions(50)")
    vm.start("reloader", "run", "100")
    path = tmp_path / "cpu.pb.gz"
    recording = cli.start("record", "-p", vm.pid, "-r", "499", "-o", path)
    cli.wait_until_sampling(recording.pid)
    for action in [signal.SIGSTOP, signal.SIGCONT] * 3 + [signal.SIGTERM]:
        time.sleep(0.65)
        recording.send_signal(action)
    assert "gone before it could be named" in cli.finish(recording).stdout

    traces = cli.pprof(path, "-traces").split("-----------+")
    seen = [
        (re.search(r"label: +(\d+)", it), set(re.findall(r"hot:\w+_(\d+)/", it))) for it in traces
    ]
    named = [(label and label[1], frames) for label, frames in seen if frames]
    assert len(named) > 5
    assert [(label, frames) for label, frames in named if frames != {label}] == []
