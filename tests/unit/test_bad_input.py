"""A wrong call of `record` gets one line with the cure, and harms no file."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support import cli


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["--rate", "0"], "between 1 and 10000 Hz"),
        (["--rate", "10001"], "between 1 and 10000 Hz"),
        (["--rate", str(10**30)], "between 1 and 10000 Hz"),
        (["--rate", "fast"], "not a whole number"),
        (["-d", "0"], "such as 10, 10s or 2m"),
        (["-d", "nan"], "such as 10, 10s or 2m"),
        (["-d", "2 weeks"], "such as 10, 10s or 2m"),
        (["--pid", "-1"], "a pid is a number"),
        (["--pid", str(2**40)], "a pid is a number"),
        (["-o", "cpu.txt"], "End it in .pb.gz, .html"),
        (["--all"], "more than one target"),
        (["--", "true"], "more than one target"),
        (["erl"], "goes after `--`"),
        (["--rat", "5"], "unknown argument '--rat'"),
    ],
    ids=str,
)
def test_a_wrong_call(refused, arguments, saying):
    refused("--pid", os.getpid(), *arguments, status=2, saying=[saying])


def test_no_such_pid(refused):
    with subprocess.Popen(["true"]) as gone:
        os.waitid(os.P_PID, gone.pid, os.WEXITED | os.WNOWAIT)
        refused("--pid", gone.pid, status=1, saying=[f"no process has pid {gone.pid}", "pgrep"])
    refused("--pid", gone.pid, status=1, saying=[f"no process has pid {gone.pid}", "pgrep"])


def test_the_installed_command_is_the_module():
    installed = Path(cli.BEAMPROF[0]).with_name("beamprof")
    version = subprocess.run([installed, "--version"], capture_output=True, text=True).stdout
    assert re.fullmatch(r"beamprof \d+\.\d+\.\d+\n", version)
    assert cli.run("--version").stdout == version
