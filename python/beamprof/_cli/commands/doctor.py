"""``beamprof doctor``"""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from beamprof import _native
from beamprof._base.errors import BeamprofError, UsageError
from beamprof._base.text import printable
from beamprof._cli import arguments, console
from beamprof._record.doctor import Finding, check_machine
from beamprof._targets import target
from beamprof._targets.vm import Vm, describe, find_vms


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "doctor",
        help="check this machine, and list its VMs",
        description="Check what profiling needs, list the VMs, and give the cure for each failure.",
        usage="%(prog)s [--verifier-log] [--pid PID | --node NAME | --all]",
        allow_abbrev=False,
    )
    arguments.add_target(parser, can_start=False, default="every VM")
    parser.add_argument(
        "--verifier-log",
        action="store_true",
        help="if the kernel refuses the eBPF program, show all that it said",
    )


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    if command is not None:
        raise UsageError("doctor starts no command. Give --pid or --node, or no target")
    vms = _chosen_vms(options)
    findings, verifier_log = check_machine(), None
    has_ebpf = not _has_failure(findings)
    if has_ebpf and (problem := _native.try_ebpf()):
        has_ebpf, verifier_log = False, problem["verifier_log"]
        findings.append(Finding("FAIL", "eBPF", problem["message"]))
    elif has_ebpf:
        findings.append(Finding("ok", "eBPF", "the program loads, and its clocks start"))

    for vm in vms:
        findings += _check_vm(vm, has_ebpf)
    if not vms:
        findings.append(Finding("note", "VMs", "none is running"))
    for it in findings:
        console.show(f"{it.verdict:<5} {it.topic:<13} {printable(it.fact)}")
        if it.cure:
            console.show(f"{'':<19} {printable(it.cure)}")
    if options.verifier_log and verifier_log:
        console.show(f"\n{verifier_log}")
    return int(_has_failure(findings))


def _has_failure(findings: list[Finding]) -> bool:
    return any(it.verdict == "FAIL" for it in findings)


def _chosen_vms(options: argparse.Namespace) -> list[Vm]:
    is_given = target.check_one("pids, a node or all VMs", options.pid, options.node, options.all)
    if options.all or not is_given:
        return find_vms()
    if options.node is not None:
        return [describe(target.by_node(options.node))]
    return [describe(vm) for pid in target.checked_pids(options.pid) for vm in _vms_of(pid)]


def _vms_of(pid: int) -> list[int]:
    try:
        return _native.vms_of(pid)
    except BeamprofError:
        # Examining it gives the same error, in its place among the findings.
        return [pid]


def _check_vm(vm: Vm, has_ebpf: bool) -> Iterator[Finding]:
    topic = f"VM {vm.pid}"
    try:
        examined = _native.examine(vm.pid)
    except BeamprofError as error:
        yield Finding("FAIL", topic, str(error))
        return
    facts = [
        vm.node or "name unknown",
        f"OTP {vm.otp_release}",
        "stripped" if examined["is_stripped"] else "not stripped",
        "frame pointers" if examined["has_frame_pointers"] else "no frame pointers",
        vm.container_id and f"container {vm.container_id[:12]}",
    ]
    sampling = "record, top, agent" if has_ebpf else "record --sampler ptrace"
    usable = f"Usable: {sampling}, record --mode wall, dump"
    yield Finding("ok", topic, ", ".join(filter(None, facts)), usable)
    if examined["stopped"]:
        yield Finding("note", topic, f"it is stopped {examined['stopped']}")
    for path, why in examined["unreadable"].items():
        yield Finding("note", topic, f"native stacks end in {path}: {why}")
    for path in examined["without_rules"]:
        cure = "Build it with -fasynchronous-unwind-tables"
        yield Finding("note", topic, f"native stacks end in {path}, which has no .eh_frame", cure)
