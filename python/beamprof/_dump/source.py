"""What a reading is taken from: a running VM, or a core file."""

import os

from beamprof._base.errors import TargetError, UsageError
from beamprof._targets import target


def the_vm(pid: int | None, node: str | None, core: object, exe: object) -> int | None:
    """``None`` if a core is given."""
    target.check_one("a pid, a node or a core", pid, node, core)
    if core is not None:
        return None
    if exe is not None:
        raise UsageError("an executable is only needed with a core")
    vms = target.chosen(None if pid is None else target.checked_pids([pid]), node)
    if len(vms) > 1:
        raise TargetError(f"process {pid} started several VMs. Give one of {vms}")
    return vms[0]


def check_paths(core: object, exe: object) -> None:
    for path in (core, core if exe is None else exe):
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"a file is given by its path, not by {path!r}")
