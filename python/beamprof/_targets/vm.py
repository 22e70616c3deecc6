"""A running VM, and the attributes that describe it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from beamprof import _native

if TYPE_CHECKING:
    from beamprof._native import RawVm

_UNNAMED_NODE = "nonode@nohost"
# Docker, containerd, CRI-O and Podman use 64 digits; ECS on Fargate a task's 32 and a number.
_CONTAINER = re.compile(r"[/:-]([0-9a-f]{64}|[0-9a-f]{32}-\d+)(?:\.scope)?(?=/|$)")


@dataclass(frozen=True, slots=True, kw_only=True)
class Vm:
    """A BEAM VM. What may not be read, or does not apply, is ``None``."""

    pid: int
    node: str | None = None
    otp_release: int | None = None
    executable: str | None = None
    """As the VM sees it, which can be inside a container."""
    container_id: str | None = None
    instance_id: str = ""
    """A UUID that no other VM has, also one with the same pid."""


def find_vms() -> list[Vm]:
    """The VMs that are running in this pid namespace and those below it."""
    return [from_native(raw) for raw in _native.list_vms()]


def describe(pid: int) -> Vm:
    """Reads no other process."""
    raw = _native.describe_vm(pid)
    return Vm(pid=pid) if raw is None else from_native(raw)


def from_native(raw: RawVm) -> Vm:
    return Vm(
        pid=raw["pid"],
        node=raw["node"],
        otp_release=raw["otp_release"],
        executable=raw["executable"],
        container_id=container_id(raw["cgroups"] or ""),
        instance_id=raw["instance_id"],
    )


def container_id(cgroups: str) -> str | None:
    """The innermost container that the text of ``/proc/PID/cgroup`` names."""
    found = (_CONTAINER.findall(line) for line in cgroups.splitlines())
    return next((ids[-1] for ids in found if ids), None)


def attributes(vm: Vm) -> dict[str, str | int]:
    """By OpenTelemetry's semantic conventions."""
    node = None if vm.node == _UNNAMED_NODE else vm.node
    program = vm.executable and PurePosixPath(vm.executable).name
    known: dict[str, str | int | None] = {
        "service.name": (node or "").partition("@")[0] or f"unknown_service:{program or 'beam'}",
        "service.instance.id": vm.instance_id,
        "host.name": os.uname().nodename,
        "container.id": vm.container_id,
        "process.pid": vm.pid,
        "process.executable.name": program,
        "process.executable.path": vm.executable,
        "process.runtime.name": "BEAM",
        "process.runtime.version": vm.otp_release and str(vm.otp_release),
        "beam.node.name": node,
    }
    return {key: value for key, value in known.items() if value}
