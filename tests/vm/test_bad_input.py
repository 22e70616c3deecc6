"""Bad input gets one line with the cure, before sampling starts, and harms no file."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import builds
from support.vm import Vm


def without(*capabilities):
    dropped = ",".join(f"-{name}" for name in capabilities)
    return ["setpriv", f"--bounding-set={dropped}", f"--inh-caps={dropped}"]


@pytest.mark.parametrize("name", ["cat", "beam.smp"])
def test_not_a_beam(refused, tmp_path, name):
    with subprocess.Popen(
        [shutil.copy(shutil.which("cat"), tmp_path / name)], stdin=subprocess.PIPE
    ) as cat:
        refused("--pid", cat.pid, status=1, saying=[f"({name}) is not a BEAM VM", "Give the pid"])


def test_no_such_command(refused):
    refused("--", "no-such-erl", status=1, saying=["cannot run 'no-such-erl'", "full path"])
    refused("--", status=2, saying=["the program to run"])


@pytest.mark.parametrize(
    ("old", "new", "saying"),
    [
        (b"[jit:ns%s]", b"[emu:ns%s]", ["with the interpreter", "needs the JIT"]),
        (b"OTP 27%s [erts", b"OTP 31%s [erts", ["runs Erlang/OTP 31", "knows OTP 25 to 29"]),
        (b"OTP 27%s [erts", b"OTP 28%s [erts", ["failed the check of the atom table"]),
        (b"OTP 27%s [erts", b"OTP 26%s [erts", ["failed the check of the module headers"]),
    ],
    ids=["interpreter", "unknown release", "wrong atoms", "wrong headers"],
)
def test_a_vm_that_cannot_be_profiled(refused, code_for, tmp_path, old, new, saying):
    """No package has such a VM, so these are real ones whose banner says otherwise."""
    programs = Path(shutil.copytree(builds.erts(27) / "bin", tmp_path / "bin"))
    original = (programs / "beam.smp").read_bytes()
    assert original.count(old) == 1
    (programs / "beam.smp").write_bytes(original.replace(old, new))
    environment = os.environ | {
        "ROOTDIR": str(builds.erts(27).parent),
        "BINDIR": str(programs),
        "EMU": "beam",
        "LD_LIBRARY_PATH": str(builds.tool("otp-27") / "lib"),
    }
    with Vm([programs / "erlexec"], code_for(27), env=environment) as vm:
        refused("--pid", vm.pid, status=1, saying=saying)


@pytest.mark.parametrize("missing", [["bpf"], ["perfmon"], ["bpf", "perfmon"]], ids=str)
def test_a_missing_capability_is_named(refused, new_vm, missing):
    named = " and ".join(f"CAP_{name.upper()}" for name in missing)
    through = without("sys_admin", *missing)
    refused("--pid", new_vm().pid, through=through, status=1, saying=[f"needs {named},", "sudo"])


def test_a_vm_that_may_not_be_read(refused, new_vm):
    through = without("sys_ptrace")
    refused(
        "--pid", new_vm().pid, through=through, status=1, saying=["needs CAP_SYS_PTRACE", "sudo"]
    )


def test_a_command_is_not_started_without_the_capabilities(refused):
    through = without("sys_admin", "bpf")
    refused(
        "--sampler",
        "ebpf",
        "--",
        "touch",
        "started",
        through=through,
        status=1,
        saying=["needs CAP_BPF"],
    )


def test_an_output_that_cannot_be_written(refused, new_vm, tmp_path):
    target = ["--pid", new_vm().pid]
    refused(*target, "-o", tmp_path / "absent/cpu.pb.gz", status=1, saying=["Create its directory"])

    (tmp_path / "directory.folded").mkdir()
    os.mkfifo(tmp_path / "pipe.folded")
    for name in ("directory.folded", "pipe.folded"):
        refused(*target, "-o", tmp_path / name, status=1, saying=["not a regular file"])

    (tmp_path / "read-only.folded").touch(0o444)
    (tmp_path / "closed").mkdir(0o555)
    for name in ("read-only.folded", "closed/cpu.folded"):
        through = without("dac_override")
        refused(
            *target, "-o", tmp_path / name, through=through, status=1, saying=["Permission denied"]
        )
