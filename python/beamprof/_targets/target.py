"""From what the user named to the pids of VMs."""

from collections.abc import Iterable, Sequence

from beamprof import _native
from beamprof._base.errors import TargetError, UsageError
from beamprof._base.text import printable
from beamprof._targets.vm import Vm, find_vms

_MAX_PID = 2**22
_NO_VM = "no BEAM VM is running. Start one, or let beamprof do it: beamprof record -- COMMAND"


def check_one(choices: str, *targets: object) -> bool:
    """Whether a target was given. Those that were not are ``None`` or ``False``."""
    given = sum(it is not None and it is not False for it in targets)
    if given > 1:
        raise UsageError(f"there is more than one target. Give {choices}")
    return given == 1


def checked_pids(pid: int | Iterable[int]) -> list[int]:
    pids = list(pid) if isinstance(pid, Iterable) and not isinstance(pid, str) else [pid]
    if not pids:
        raise UsageError("the list of pids is empty. Give at least one")
    for each in pids:
        if type(each) is not int or not 0 < each <= _MAX_PID:
            raise UsageError(f"a pid is a number between 1 and {_MAX_PID}, not {each!r}")
    return [int(each) for each in pids]


def checked_processes(process: str | Iterable[str] | None) -> list[str]:
    if process is None:
        return []
    names = (
        list(process)
        if isinstance(process, Iterable) and not isinstance(process, str)
        else [process]
    )
    if not names or not all(
        isinstance(name, str) and name.isprintable() and name for name in names
    ):
        raise UsageError(
            f"a process is a name, a pid like <0.85.0>, a label or an initial call, not {process!r}"
        )
    return names


def chosen(pids: list[int] | None, node: str | None) -> list[int]:
    """With neither, the only VM."""
    if pids is not None:
        return by_pids(pids)
    return [the_only_vm() if node is None else by_node(node)]


def by_pids(pids: list[int]) -> list[int]:
    return [vm for pid in pids for vm in _native.vms_of(pid)]


def by_node(node: str) -> int:
    """Without a host, ``node`` matches that name on any host."""
    vms = running()
    found = [vm for vm in vms if vm.node and node in (vm.node, vm.node.partition("@")[0])]
    if not found:
        raise TargetError(f"no running node is named {node!r}. {_choice(vms)}")
    if len(found) > 1:
        raise TargetError(f"several nodes are named {node!r}. {_choice(found)}")
    return found[0].pid


def the_only_vm() -> int:
    vms = running()
    if len(vms) > 1:
        raise TargetError(f"{len(vms)} VMs are running. {_choice(vms)}, or take them all (--all)")
    return vms[0].pid


def running() -> list[Vm]:
    """At least one."""
    vms = find_vms()
    if not vms:
        raise TargetError(_NO_VM)
    return vms


def _choice(vms: Sequence[Vm]) -> str:
    hidden = "name hidden without CAP_SYS_PTRACE, or not a supported VM"
    listed = ", ".join(f"{vm.pid} ({printable(vm.node or hidden)})" for vm in vms)
    return f"Choose with --pid from {listed}"
