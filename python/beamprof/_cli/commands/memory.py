"""``beamprof memory``"""

from __future__ import annotations

import argparse

from beamprof._base.errors import BeamprofError
from beamprof._cli import arguments, console, reading
from beamprof._dump.memory import MemoryWatch, check_duration, follow
from beamprof._reports import memory_json, memory_text
from beamprof._targets import target

_HINT = "More: --duration SECONDS, --process NAME_OR_PID, --peek, --json"


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "memory",
        help="show what holds a node's memory, and what grows",
        description="Show the processes, ETS tables, persistent terms and ports that hold most "
        "of a VM's memory, and what its allocators hold but do not use.",
        usage=reading.USAGE,
        allow_abbrev=False,
    )
    reading.add_source(parser)
    parser.add_argument(
        "-d",
        "--duration",
        type=arguments.duration,
        help="read again until this time has passed, such as 30 or 2m, and rank by growth",
    )
    parser.add_argument(
        "--process",
        action="append",
        metavar="NAME_OR_PID",
        help="show what this Erlang process's heap consists of; can be repeated",
    )
    parser.add_argument(
        "--peek",
        action="store_true",
        help="also show the application's atoms: names of records and structs, tags of messages, "
        "keys of persistent terms and the newest atoms",
    )
    parser.add_argument("--json", action="store_true", help="write JSON, one line for each VM")


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    reading.check_source(options, command)
    check_duration(options.duration, options.core)
    wanted = target.checked_processes(options.process)
    watches, has_failed = [], False
    if options.core is not None:
        watches.append(MemoryWatch.of_core(options.core, options.exe))
    else:
        for pid in reading.pids(options):
            try:
                watches.append(MemoryWatch.of_vm(pid))
            except BeamprofError as error:
                console.say(str(error))
                has_failed = True
    if options.duration is not None:
        _follow(watches, options.duration)
    found = [_show(it, wanted, options, it is watches[0]) for it in watches]
    return 0 if any(found) and not has_failed else 1


def _follow(watches: list[MemoryWatch], duration: float) -> None:
    console.progress(f"beamprof: watching for {duration:g} s. Ctrl-C ends it early")
    try:
        follow(watches, duration)
    except KeyboardInterrupt:
        for watch in watches:
            watch.read_again()
    finally:
        console.progress("")


def _show(
    watch: MemoryWatch, wanted: list[str], options: argparse.Namespace, is_first: bool
) -> bool:
    """False if no process is one of those that were asked for."""
    report = watch.report(wanted, peek=options.peek)
    if options.json:
        console.write([memory_json.line(report)])
    else:
        lines = memory_text.listing(report) if wanted else [*memory_text.overview(report), _HINT]
        console.write(["" if is_first else "\n", *(f"{line}\n" for line in lines)])
    for warning in report.warnings:
        console.say(warning)
    if wanted and not report.processes:
        reading.say_no_process(report.os_pid, wanted)
        return False
    return True
