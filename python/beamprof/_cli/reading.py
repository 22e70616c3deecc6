"""What `dump` and `memory` share: both read running VMs or a core file, and start nothing."""

import argparse

from beamprof._base.errors import UsageError
from beamprof._cli import arguments, console
from beamprof._targets import target

USAGE = "%(prog)s [options] [--pid PID | --node NAME | --all | --core FILE]"


def add_source(parser: argparse.ArgumentParser) -> None:
    group = arguments.add_target(parser, can_start=False)
    group.add_argument("--core", metavar="FILE", help="a core file, from the kernel or gcore")
    parser.add_argument(
        "--exe", metavar="FILE", help="the core's beam.smp, if it is not where it was"
    )


def check_source(options: argparse.Namespace, command: list[str] | None) -> None:
    if command is not None:
        raise UsageError(f"{options.verb} starts no command. Start it yourself, and give its --pid")
    targets = options.pid, options.node, options.all, options.core
    target.check_one("pids, a node, all VMs or a core", *targets)
    if options.exe is not None and options.core is None:
        raise UsageError("--exe is only needed with --core")


def pids(options: argparse.Namespace) -> list[int]:
    """Each once."""
    if options.all:
        return [vm.pid for vm in target.running()]
    chosen = target.chosen(options.pid and target.checked_pids(options.pid), options.node)
    return list(dict.fromkeys(chosen))


def say_no_process(os_pid: int, names: list[str]) -> None:
    wanted = " or ".join(map(repr, names))
    console.say(
        f"VM {os_pid} has no process called {wanted}. `beamprof dump --json` lists them all"
    )
