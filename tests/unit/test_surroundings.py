"""A full disk, a deleted working directory, and a kernel that forbids debugging."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from beamprof._record import doctor
from support import cli
from support.agents import made_profile


@pytest.fixture
def saved(tmp_path):
    made_profile().save(tmp_path / "cpu.pb.gz")
    return tmp_path / "cpu.pb.gz"


@pytest.mark.parametrize(
    "call",
    [
        "--version",
        "--help",
        "record --help",
        "report {saved}",
        "diff {saved} {saved}",
        "doctor --pid {pid}",
        "top --sampler ptrace -i 100ms -- sleep 5",
    ],
)
def test_standard_output_on_a_full_disk_is_a_failure(call, saved):
    with Path("/dev/full").open("w") as full:
        result = cli.run(*call.format(saved=saved, pid=os.getpid()).split(), stdout=full)
    assert result.returncode == 1
    assert result.stderr.count("cannot write to standard output: No space left on device") == 1
    assert "Exception" not in result.stderr


def test_output_that_fits_only_in_part_is_a_failure_also_without_a_buffer(tmp_path):
    with (tmp_path / "help").open("w") as small:
        result = cli.run(
            "--help",
            stdout=small,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
    assert result.returncode == 1
    assert "File too large" in result.stderr


def test_messages_go_on_once_their_disk_has_room_again(tmp_path):
    program = """if True:
        import resource
        from beamprof._cli import console
        for room, message in (0, "first"), (1000, "second"), (0, "third"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, 1000))
            console.say(message)
    """
    with (tmp_path / "log").open("w") as log:
        subprocess.run([sys.executable, "-B", "-c", program], stderr=log, check=True)
    assert "beamprof: second\n" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    "call",
    [
        "agent --pid {pid} --output-dir profiles",
        "agent --pid {pid} --config agent.toml",
        "record --pid {pid}",
        "report {saved} -o cpu.folded",
    ],
)
def test_a_deleted_working_directory_is_named(call, saved, tmp_path):
    gone = tmp_path / "gone"
    gone.mkdir()
    words = call.format(saved=saved, pid=os.getpid()).split()
    result = cli.run(*words, cwd=gone, preexec_fn=gone.rmdir)
    assert result.returncode in (1, 2)
    assert "the working directory was deleted" in result.stderr


@pytest.mark.parametrize(
    ("scope", "without", "with_the_capability"),
    [
        ("", "ok", "ok"),
        ("0", "ok", "ok"),
        ("1", "note", "ok"),
        ("2", "FAIL", "ok"),
        ("3", "FAIL", "FAIL"),
    ],
)
def test_doctor_reads_the_ptrace_scope(scope, without, with_the_capability, monkeypatch):
    files = {"/proc/sys/kernel/yama/ptrace_scope": scope}
    monkeypatch.setattr(doctor, "_first_line", lambda path: files.get(path, ""))
    for missing, verdict in (["CAP_SYS_PTRACE"], without), ([], with_the_capability):
        monkeypatch.setattr("beamprof._native.missing_capabilities", missing.copy)
        (finding,) = [it for it in doctor.check_machine() if it.topic == "debugging"]
        assert finding.verdict == verdict
        assert verdict == "ok" or (f"ptrace_scope is {scope}" in finding.fact and finding.cure)
