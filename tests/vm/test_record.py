"""`beamprof record`: its targets, its endings and what it prints."""

import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import cli
from support.vm import BUSY, NO_SPINNING, Variant


@pytest.fixture
def erl(code_for):
    return [*Variant(28).erl, "-noshell", "-pa", code_for(28), "-eval"]


def test_a_pid_gives_files_and_a_summary(busy_vm, tmp_path):
    outputs = ["-o", tmp_path / "cpu.pb.gz", "-o", tmp_path / "cpu.folded"]
    result = cli.run("record", "--pid", busy_vm.pid, "-d", "2", *outputs)

    assert result.returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cpu.folded", "cpu.pb.gz"]
    assert cli.is_pprof(tmp_path / "cpu.pb.gz")
    assert re.search(r"Hottest line\n.*%  chain:leaf/1 +chain.erl:\d+", result.stdout)
    total = cli.folded(tmp_path / "cpu.folded").total()
    assert re.search(rf"^{total} samples in 2\.\d s at 99 Hz", result.stdout, re.M)
    assert re.search(r"^0 lost, 0 truncated, \d+ failed", result.stdout, re.M)
    assert "\r" not in result.stderr


def test_without_an_output_it_names_a_new_file(busy_vm, tmp_path):
    now = time.time()
    taken = [
        time.strftime("beamprof-%Y%m%d-%H%M%S.pb.gz", time.localtime(now + it)) for it in range(30)
    ]
    for name in taken:
        (tmp_path / name).write_text("old")
    result = cli.run("record", "-p", busy_vm.pid, "-d", "300ms", cwd=tmp_path)
    assert cli.is_pprof(tmp_path / re.search(r"wrote (\S+)", result.stderr)[1])
    assert {(tmp_path / name).read_text() for name in taken} == {"old"}


def test_a_scripts_pid_leads_to_its_vm_and_pids_add_up(new_vm, busy_vm, tmp_path):
    other = new_vm(variant=Variant(25), through=["sh", "-c", '"$@"; exit', "sh"])
    other.start("last_function", "run")
    assert other.process.pid != other.pid
    pids = ["-p", other.process.pid, "-p", busy_vm.pid, "-p", busy_vm.pid]
    assert (
        cli.run("record", *pids, "-d", "1", "-r", "499", "-o", tmp_path / "cpu.folded").returncode
        == 0
    )
    assert cli.samples_in(tmp_path / "cpu.folded", "chain:root/1") > 50
    assert cli.samples_in(tmp_path / "cpu.folded", "last_function:forever/2") > 50


def test_a_command_gives_its_own_exit_status(erl, tmp_path):
    script = ["sh", "-c", 'echo from the command; "$@"; exit 7', "sh", *erl, f"{BUSY}, halt()."]
    result = cli.run("record", "-o", tmp_path / "cpu.folded", "--", *script)
    assert result.returncode == 7
    assert result.stdout.startswith("from the command\n")
    assert cli.samples_in(tmp_path / "cpu.folded", "chain:root/1") > 50


def test_a_command_outlives_the_duration(erl, tmp_path):
    arguments = ["-d", "3", "-o", tmp_path / "cpu.folded", "--", *erl, 'io:get_line(""), halt(5).']
    recording = cli.start("record", *arguments, stdin=subprocess.PIPE)
    assert any("waiting for the command" in line for line in recording.stderr)
    result = cli.finish(recording)
    assert result.returncode == 5
    assert re.search(r"samples in 3\.\d s", result.stdout)


def test_sigterm_writes_the_profile_and_then_reaches_the_command(erl, tmp_path):
    command = [*erl, f'{BUSY}, io:format("busy~n").']
    recording = cli.start("record", "-r", "499", "-o", tmp_path / "cpu.folded", "--", *command)
    assert recording.stdout.readline() == "busy\n"
    recording.terminate()
    result = cli.finish(recording)
    assert result.returncode == 0
    assert "SIGTERM received" in result.stdout
    assert cli.samples_in(tmp_path / "cpu.folded", "chain:root/1") > 50


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP", "exit", "kill"])
def test_every_ending_gives_the_profile_so_far(busy_vm, tmp_path, ending):
    recording = cli.start("record", "-p", busy_vm.pid, "-r", "999", "-o", tmp_path / "cpu.folded")
    cli.wait_until_sampling(recording.pid)
    busy_vm.await_cpu(0.5)
    if ending == "exit":
        busy_vm.close()
    elif ending == "kill":
        busy_vm.process.kill()
    else:
        recording.send_signal(getattr(signal, ending))

    result = cli.finish(recording)
    assert result.returncode == 0
    assert "chain:leaf/1" in result.stdout
    assert cli.samples_in(tmp_path / "cpu.folded", "chain:root/1") > 200
    if ending.startswith("SIG"):
        assert busy_vm.eval("1 + 1") == 2


def test_a_terminal_gets_a_progress_line(busy_vm, tmp_path):
    controller, terminal = pty.openpty()
    cli.run("record", "-p", busy_vm.pid, "-d", "1", "-o", tmp_path / "cpu.folded", stderr=terminal)
    os.close(terminal)
    shown = os.read(controller, 1 << 16).decode()
    os.close(controller)
    assert re.search(r"\r\x1b\[KRecording: 1 of 1 s, [1-9]\d* samples", shown)
    assert "\r\x1b[Kbeamprof: wrote" in shown


def test_standard_output_on_a_full_disk_is_a_failure_but_the_profile_is_saved(busy_vm, tmp_path):
    with Path("/dev/full").open("w") as full:
        result = cli.run("record", "-p", busy_vm.pid, "-d", "0.3", stdout=full, cwd=tmp_path)
    assert result.returncode == 1
    assert "cannot write to standard output: No space left" in result.stderr
    assert [cli.is_pprof(path) for path in tmp_path.iterdir()] == [True]


def test_a_closed_standard_output_costs_nothing(busy_vm, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    result = cli.run(
        "record", "-p", busy_vm.pid, "-d", "0.3", "-o", tmp_path / "cpu.pb.gz", stdout=writer
    )
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, f"beamprof: wrote {tmp_path}/cpu.pb.gz\n")


def test_an_idle_vm_is_given_as_the_reason_for_no_samples(new_vm, tmp_path):
    # Later releases wake after a second, to let their supervisors hibernate.
    vm = new_vm(*NO_SPINNING, variant=Variant(27))
    result = cli.run("record", "-p", vm.pid, "-d", "1.1", "--rate", 10, "-o", tmp_path / "a.pb.gz")
    assert result.returncode == 0
    assert re.search(r"no samples: .* the VM was idle", result.stderr)


def test_a_command_without_a_vm_says_so_and_keeps_the_old_file(tmp_path):
    (tmp_path / "cpu.folded").write_text("old")
    result = cli.run("record", "-o", tmp_path / "cpu.folded", "--", "true")
    assert result.returncode == 1
    assert "no VM was attached before the command exited" in result.stderr
    assert (tmp_path / "cpu.folded").read_text() == "old"
