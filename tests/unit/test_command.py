"""The command after `--` runs as it does without beamprof. None of these starts a VM."""

import contextlib
import fcntl
import os
import re
import signal
import subprocess
import sys
import termios

import beamprof
import pytest
from support import cli

VERBS = {
    "record": ["record", "--sampler", "ptrace"],
    "top": ["top", "--sampler", "ptrace", "--interval", "1h"],
    "agent": ["agent", "--output-dir", "."],
}
each_verb = pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)

# Says when it is ready, and which signals came until its clean-up had ended.
CLEANS_UP = """if True:
    import signal, sys, time
    got = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda number, _: got.append(signal.Signals(number).name))
    print("ready", flush=True)
    while not got:
        time.sleep(0.01)
    time.sleep(0.7)
    print("got", *got)
    sys.exit(7)
"""


@pytest.fixture(autouse=True)
def in_a_directory_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in os.environ:
        if name.startswith(("OTEL_", "BEAMPROF_")):
            monkeypatch.delenv(name)


def state_of_a_command(*before, **options):
    """What a program finds when it starts. No shell is between, as that would change it."""
    programs = [
        [
            "/bin/grep",
            "-hE",
            "^(SigBlk|SigIgn|Umask|Max )",
            "/proc/self/status",
            "/proc/self/limits",
        ],
        ["ls", "/proc/self/fd"],
        ["env"],
    ]
    options |= {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    return [subprocess.run([*before, *it], **options).stdout for it in programs]


def ignore_and_block():
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])


@pytest.mark.parametrize(
    ("verb", "prepare", "locale"),
    [
        ("record", None, {}),
        ("record", ignore_and_block, {"LC_CTYPE": "C"}),
        ("top", ignore_and_block, {"LANG": "POSIX"}),
        ("agent", ignore_and_block, {"LC_CTYPE": "C.UTF-8"}),
    ],
)
def test_it_gets_our_descriptors_signals_limits_and_environment(verb, prepare, locale):
    with open(os.devnull) as given:  # noqa: PTH123
        options = {
            "env": {"PATH": os.defpath, "PYTHONDONTWRITEBYTECODE": "1", **locale},
            "pass_fds": [given.fileno()],
            "preexec_fn": prepare,
        }
        alone = state_of_a_command(**options)
        assert str(given.fileno()) in alone[1].split()
        under = state_of_a_command(*cli.BEAMPROF, *VERBS[verb], "--", **options)
    # `top` adds its last snapshot, which starts with the time.
    assert [re.split(r"(?m)^\d\d:\d\d:\d\d ", it)[0] for it in under] == alone


@pytest.mark.parametrize(
    ("script", "prepare", "status"),
    [("kill -KILL $$", None, 137), ("sleep 0.3; exit 7", ignore_and_block, 7)],
)
def test_its_status_is_ours(script, prepare, status):
    result = cli.run(*VERBS["record"], "--", "sh", "-c", script, preexec_fn=prepare)
    assert result.returncode == status


@contextlib.contextmanager
def job_in_a_terminal(verb):
    """With its input and output redirected."""
    keyboard, terminal = os.openpty()
    job = cli.start(
        *(*verb, "--", sys.executable, "-c", CLEANS_UP),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(terminal, termios.TIOCSCTTY, 0),
    )
    try:
        assert job.stdout.readline() == "ready\n"
        yield job, keyboard
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
        os.close(keyboard)
        os.close(terminal)


@each_verb
def test_ctrl_c_reaches_it_once_and_its_clean_up_runs(verb):
    with job_in_a_terminal(verb) as (job, keyboard):
        os.write(keyboard, b"\x03")
        result = cli.finish(job)
        with pytest.raises(ProcessLookupError):
            os.killpg(job.pid, 0)
    assert "got SIGINT\n" in result.stdout
    assert result.returncode == 7


@pytest.mark.parametrize(
    ("send", "sent", "got"),
    [
        (os.killpg, "SIGHUP", "SIGHUP"),
        (os.killpg, "SIGQUIT", "SIGQUIT"),
        (os.kill, "SIGINT", "SIGTERM"),
    ],
)
def test_only_a_signal_that_missed_it_is_passed_on(send, sent, got):
    with job_in_a_terminal(VERBS["record"]) as (job, _):
        send(job.pid, getattr(signal, sent))
        result = cli.finish(job)
    assert f"got {got}\n" in result.stdout
    assert result.returncode == 7


def status_under_a_profiler(*command):
    with beamprof.Profiler(command=command, sampler="ptrace") as profiler:
        assert isinstance(profiler.child, subprocess.Popen)
        return profiler.child.wait()


def test_a_program_passes_on_its_inheritable_descriptors_and_its_own_environment(monkeypatch):
    monkeypatch.setenv("LC_CTYPE", "set by the program")
    given, private = os.pipe()
    os.set_inheritable(given, True)
    checks = f'-e /dev/fd/{given} -a ! -e /dev/fd/{private} -a "$LC_CTYPE" = "set by the program"'
    assert status_under_a_profiler("sh", "-c", f"test {checks}") == 0
    os.close(given)
    os.close(private)


def test_a_script_without_a_first_line_is_run_by_the_shell(tmp_path):
    (tmp_path / "job.sh").write_text('exit "$1"\n')
    (tmp_path / "job.sh").chmod(0o755)
    assert status_under_a_profiler(tmp_path / "job.sh", "5") == 5


@pytest.mark.parametrize(
    ("program", "content", "mode", "cure"),
    [
        ("./job.sh", b"#!/bin/sh\n", 0o644, "`chmod +x ./job.sh`"),
        ("./job.sh", b"#!/bin/sh\r\n", 0o755, "Check its #! line"),
        ("./job.sh", b"\x7fELF\0\0\0", 0o755, "nor a program for this machine"),
        ("job.sh", b"#!/bin/sh\n", 0o755, "write ./job.sh"),
        ("./other", b"", 0o755, "Check its path"),
        ("/", b"", 0o755, "It is a directory"),
        ("mix test", b"", 0o755, "as separate words"),
        ("no-such-erl", b"", 0o755, "sudo has a PATH of its own"),
    ],
)
def test_a_command_that_cannot_run_gets_its_own_cure(program, content, mode, cure, tmp_path):
    (tmp_path / "job.sh").write_bytes(content)
    (tmp_path / "job.sh").chmod(mode)
    with pytest.raises(beamprof.TargetError) as raised:
        status_under_a_profiler(program)
    assert cure in str(raised.value)
