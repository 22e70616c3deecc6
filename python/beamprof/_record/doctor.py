"""What eBPF sampling needs of this machine, with the cure for whatever is missing."""

from __future__ import annotations

import os
import re
import resource
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from beamprof import _native

Verdict = Literal["ok", "note", "FAIL"]

_BTF = Path("/sys/kernel/btf/vmlinux")
_OLDEST_KERNEL = (5, 10)
_FIRST_PID_NAMESPACE = "pid:[4026531836]"
_ALL_USERS = ["0", "0", "4294967295"]
_LOCKED_BYTES = 128 << 20
_DESCRIPTORS_BESIDE_CLOCKS = 100
_PTRACE = "Until then, `record --sampler ptrace` and `dump` work without eBPF"


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Verdict
    topic: str
    fact: str
    cure: str = ""


def check_machine() -> list[Finding]:
    missing = _native.missing_capabilities()
    checks = {
        "kernel": (_kernel(), f"Linux {os.uname().release} on {os.uname().machine}"),
        "BTF": (_btf(), str(_BTF)),
        "capabilities": (_capabilities(missing), "all that are needed"),
        "debugging": (_yama(missing), "kernel.yama.ptrace_scope is not in the way"),
        "limits": (_limits(missing), "none is in the way"),
        "namespaces": (_namespaces(), "the host's"),
    }
    findings = []
    for topic, (problems, if_none) in checks.items():
        found = [Finding(verdict, topic, fact, cure) for verdict, fact, cure in problems]
        findings += found or [Finding("ok", topic, if_none)]
    return findings


_Problems = Iterator[tuple[Verdict, str, str]]


def _kernel() -> _Problems:
    if _kernel_version() < _OLDEST_KERNEL:
        yield "FAIL", f"Linux {os.uname().release} is too old", f"Use 5.10 or later. {_PTRACE}"


def _btf() -> _Problems:
    if not os.access(_BTF, os.R_OK):
        cure = f"Mount /sys, or use a kernel that is built with CONFIG_DEBUG_INFO_BTF. {_PTRACE}"
        yield "FAIL", f"{_BTF} cannot be read", cure


def _capabilities(missing: list[str]) -> _Problems:
    needs: list[tuple[str, Verdict, str]] = [
        ("CAP_BPF", "FAIL", "loads the program"),
        ("CAP_PERFMON", "FAIL", "starts the clocks"),
        ("CAP_SYS_PTRACE", "note", "reads the VMs that this user may not debug"),
        ("CAP_DAC_READ_SEARCH", "note", "opens the files of other users' VMs"),
    ]
    for name, verdict, purpose in needs:
        if name in missing:
            yield verdict, f"no {name}, which {purpose}", "Run beamprof as root, or grant it"
    if not _first_line("/proc/kallsyms").partition(" ")[0].strip("0"):
        cure = "Grant CAP_SYSLOG, and set kernel.kptr_restrict to 1 or less"
        yield "note", "kernel functions will have no names", cure


def _yama(missing: list[str]) -> _Problems:
    """Yama rules over reading a VM's memory, which every sampler and command does."""
    scope = _setting("yama/ptrace_scope", 0)
    setting = f"kernel.yama.ptrace_scope is {scope}"
    cure = "Run beamprof as root, grant CAP_SYS_PTRACE, or set it to 0 with sysctl"
    if scope >= 3:
        cure = "Only a reboot lowers it. Set it to 2 or less in /etc/sysctl.d first"
        yield "FAIL", f"{setting}: not even root may read a VM", cure
    elif scope == 2 and "CAP_SYS_PTRACE" in missing:
        yield "FAIL", f"{setting}: this user may read no VM", cure
    elif scope == 1 and "CAP_SYS_PTRACE" in missing:
        yield "note", f"{setting}: this user may read only the VMs of `-- COMMAND`", cure


def _limits(missing: list[str]) -> _Problems:
    locked = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    counts_maps = _kernel_version() == _OLDEST_KERNEL and "CAP_SYS_RESOURCE" in missing
    if counts_maps and 0 <= locked < _LOCKED_BYTES:
        cure = f"Raise `ulimit -l` to {_LOCKED_BYTES >> 10}: this kernel counts eBPF maps in it"
        yield "note", f"locked memory is limited to {locked >> 10} KB", cure
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    wanted = (os.cpu_count() or 1) + _DESCRIPTORS_BESIDE_CLOCKS
    if 0 <= descriptors < wanted:
        cure = f"Raise `ulimit -n` to {wanted}: each CPU and each library takes one"
        yield "note", f"only {descriptors} files may be open", cure
    if _setting("perf_event_paranoid", 0) > 2 and "CAP_SYS_ADMIN" in missing:
        cure = "Debian's and Ubuntu's kernels need it set to 2, or CAP_SYS_ADMIN"
        yield "note", "kernel.perf_event_paranoid is above 2", cure
    if (highest := _setting("perf_event_max_sample_rate", 10_000)) < 10_000:
        cure = "Keep --rate below it, or raise kernel.perf_event_max_sample_rate"
        yield "note", f"the kernel drops samples above {highest} Hz", cure


def _namespaces() -> _Problems:
    if _link("/proc/self") != str(os.getpid()):
        yield (
            "FAIL",
            "/proc is not that of this pid namespace",
            "Mount it: mount -t proc proc /proc",
        )
    elif _link("/proc/self/ns/pid") != _FIRST_PID_NAMESPACE:
        cure = "To see others, share the pid namespace of the host or of their container"
        yield "note", "only VMs in this pid namespace and below it are seen", cure
    if _first_line("/proc/self/uid_map").split() not in ([], _ALL_USERS):
        cure = f"Run outside it, in a container that is not rootless. {_PTRACE}"
        yield "FAIL", "this is a user namespace, whose capabilities do not allow eBPF", cure


def _kernel_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def _setting(name: str, default: int) -> int:
    return int(_first_line(f"/proc/sys/kernel/{name}") or default)


def _first_line(path: str) -> str:
    try:
        with Path(path).open() as file:
            return file.readline()
    except OSError:
        return ""


def _link(path: str) -> str | None:
    try:
        return str(Path(path).readlink())
    except OSError:
        return None
