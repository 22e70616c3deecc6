"""What `dump` and `memory` share: both read running VMs or a core file, and start nothing."""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from beamprof._base.errors import BeamprofError, UsageError
from beamprof._cli import arguments, console
from beamprof._targets import target

USAGE = "%(prog)s [options] [--pid PID | --node NAME | --all | --core FILE]"


_Reading = TypeVar("_Reading")


class _Shown(Protocol):
    @property
    def os_pid(self) -> int: ...
    @property
    def warnings(self) -> Sequence[str]: ...
    @property
    def processes(self) -> Sequence[object]: ...


def add_shared(parser: argparse.ArgumentParser, *, process: str, peek: str) -> None:
    """``process`` and ``peek`` say what those options show."""
    group = arguments.add_target(parser, can_start=False)
    group.add_argument("--core", metavar="FILE", help="a core file, from the kernel or gcore")
    parser.add_argument(
        "--exe", metavar="FILE", help="the core's beam.smp, if it is not where it was"
    )
    parser.add_argument(
        "--process", action="append", metavar="NAME_OR_PID", help=f"{process}; can be repeated"
    )
    parser.add_argument(
        "--peek", action="store_true", help=f"also show the application's atoms: {peek}"
    )
    parser.add_argument("--json", action="store_true", help="write JSON, one line for each VM")


def check_source(options: argparse.Namespace, command: list[str] | None) -> None:
    if command is not None:
        raise UsageError(f"{options.verb} starts no command. Start it yourself, and give its --pid")
    targets = options.pid, options.node, options.all, options.core
    target.check_one("pids, a node, all VMs or a core", *targets)
    if options.exe is not None and options.core is None:
        raise UsageError("--exe is only needed with --core")


def _pids(options: argparse.Namespace) -> list[int]:
    """Each once."""
    if options.all:
        return [vm.pid for vm in target.running()]
    chosen = target.chosen(options.pid and target.checked_pids(options.pid), options.node)
    return list(dict.fromkeys(chosen))


def of_each_vm(
    options: argparse.Namespace, read: Callable[[int], _Reading]
) -> Iterator[_Reading | None]:
    """``None`` for one that failed, which is said, and does not keep the others from being read."""
    for pid in _pids(options):
        try:
            yield read(pid)
        except BeamprofError as error:
            console.say(str(error))
            yield None


def show_all(
    readings: Iterable[_Reading | None],
    show: Callable[[_Reading], _Shown],
    options: argparse.Namespace,
) -> int:
    """The exit status: 1 if a VM failed, or none has a process that was asked for."""
    found: list[bool] = []
    has_failed = False
    for each in readings:
        if each is None:
            has_failed = True
            continue
        if found and not options.json:
            console.write(["\n"])
        shown = show(each)
        for warning in shown.warnings:
            console.say(warning)
        found.append(bool(shown.processes) or not options.process)
        if not found[-1]:
            wanted = " or ".join(map(repr, options.process))
            console.say(
                f"VM {shown.os_pid} has no process called {wanted}. `beamprof dump --json` lists "
                "them all"
            )
    return 0 if any(found) and not has_failed else 1
