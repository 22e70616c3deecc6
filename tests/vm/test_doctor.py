"""`beamprof doctor`, and what `record` says on the same broken machines."""

import re
import shutil
from pathlib import Path

import beamprof
import pytest
from support import cli, systems
from support.containers import LEAST, only
from support.namespace import UNREACHABLE
from support.vm import Variant

HIDE_BTF = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'


def finding(result, topic):
    """Its line, with the cure below it."""
    return re.search(rf"^\S+ +{topic} .*\n(?: {{10}}.*\n)?", result.stdout, re.M)[0]


def test_it_lists_the_vms_that_it_finds(namespace):
    assert "none is running" in cli.run("doctor", through=namespace.enter).stdout
    named = namespace.busy_vm(
        "chain", "-sname", "shop@box", *UNREACHABLE, variant=Variant(29, True)
    )
    perf = namespace.busy_vm("chain", variant=Variant(26, flag="JPperf"))
    result = cli.run("doctor", through=namespace.enter)

    assert result.returncode == 0
    for topic in ("kernel", "BTF", "capabilities", "eBPF"):
        assert finding(result, topic).startswith("ok")
    assert "only VMs in this pid namespace" in finding(result, "namespaces")
    assert "shop@box, OTP 29, stripped, no frame pointers" in finding(result, f"VM {named.pid}")
    assert "OTP 26, not stripped, frame pointers" in finding(result, f"VM {perf.pid}")
    assert "Usable: record, top, agent" in finding(result, f"VM {perf.pid}")


@pytest.mark.parametrize(
    ("through", "topic", "cure"),
    [
        (["setarch", "--uname-2.6"], "kernel", "5.10 or later"),
        (["unshare", "--mount", "sh", "-c", HIDE_BTF, "sh"], "BTF", "CONFIG_DEBUG_INFO_BTF"),
        (only(*set(LEAST) - {"bpf"}), "capabilities", "CAP_BPF"),
        (only(*set(LEAST) - {"perfmon"}), "capabilities", "CAP_PERFMON"),
        (["unshare", "--map-root-user"], "namespaces", "user namespace"),
    ],
    ids=["old kernel", "no BTF", "no CAP_BPF", "no CAP_PERFMON", "user namespace"],
)
def test_a_machine_without_ebpf(namespace, tmp_path, through, topic, cure):
    through = [*namespace.enter, *through]
    result = cli.run("doctor", through=through)
    assert result.returncode == 1
    assert re.search(rf"^FAIL +{topic} (.*\n {{10}})?.*{cure}", result.stdout, re.M), result.stdout

    arguments = ["--sampler", "ebpf", "-o", tmp_path / "cpu.pb.gz", "--", "true"]
    refused = cli.run("record", *arguments, through=through)
    (message,) = refused.stderr.splitlines()
    assert refused.returncode == 1
    assert cure in message


def test_a_low_limit_is_noted(namespace):
    result = cli.run("doctor", through=[*namespace.enter, "prlimit", "--nofile=64"])
    assert "Raise `ulimit -n`" in finding(result, "limits")


def test_a_process_that_is_no_vm():
    # Our own pid would stand for the VMs that other tests share.
    with systems.running(["sleep", "100"]) as sleeper:
        result = cli.run("doctor", "--pid", sleeper.pid)
    assert result.returncode == 1
    assert "is not a BEAM VM" in finding(result, f"VM {sleeper.pid}")


def test_the_verifiers_log_is_behind_a_flag(busy_vm, tmp_path):
    """The verifier refuses our helpers to a program with another licence."""
    package = shutil.copytree(Path(beamprof.__file__).parent, tmp_path / "beamprof")
    (library,) = package.glob("_native*.so")
    library.write_bytes(library.read_bytes().replace(b"Dual MIT/GPL", b"Proprietary."))

    def run(*arguments):
        return cli.run(*arguments, "--pid", busy_vm.pid, cwd=tmp_path)

    (message,) = run("record", "-d", 1).stderr.splitlines()
    assert "verifier refused" in message
    assert "GPL" in message
    assert "--verifier-log" in message
    short, long = run("doctor"), run("doctor", "--verifier-log")
    assert short.returncode == long.returncode == 1
    assert "Usable: record --sampler ptrace" in short.stdout
    assert "processed " in long.stdout
    assert "processed " not in short.stdout
