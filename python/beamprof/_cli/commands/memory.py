"""``beamprof memory``"""

from __future__ import annotations

import argparse

from beamprof._cli import arguments, console, reading
from beamprof._dump.memory import MemoryWatch, check_duration, follow
from beamprof._model.memory import MemoryReport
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
    reading.add_shared(
        parser,
        process="show what this Erlang process's heap consists of",
        peek="names of records and structs, tags of messages, keys of persistent terms and the "
        "newest atoms",
    )
    parser.add_argument(
        "-d",
        "--duration",
        type=arguments.duration,
        help="read again until this time has passed, such as 30 or 2m, and rank by growth",
    )


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    reading.check_source(options, command)
    check_duration(options.duration, options.core)
    wanted = target.checked_processes(options.process)
    watches: list[MemoryWatch | None]
    if options.core is not None:
        watches = [MemoryWatch.of_core(options.core, options.exe)]
    else:
        watches = list(reading.of_each_vm(options, MemoryWatch.of_vm))
    if options.duration is not None:
        _follow(list(filter(None, watches)), options.duration)
    return reading.show_all(watches, lambda it: _show(it, wanted, options), options)


def _follow(watches: list[MemoryWatch], duration: float) -> None:
    console.progress(f"beamprof: watching for {duration:g} s. Ctrl-C ends it early")
    try:
        follow(watches, duration)
    except KeyboardInterrupt:
        for watch in watches:
            watch.read_again()
    finally:
        console.progress("")


def _show(watch: MemoryWatch, wanted: list[str], options: argparse.Namespace) -> MemoryReport:
    report = watch.report(wanted, peek=options.peek)
    if options.json:
        console.write([memory_json.line(report)])
    else:
        lines = memory_text.listing(report) if wanted else [*memory_text.overview(report), _HINT]
        console.write(f"{line}\n" for line in lines)
    return report
