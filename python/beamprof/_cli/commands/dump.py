"""``beamprof dump``"""

from __future__ import annotations

import argparse
import itertools

from beamprof._base.errors import BeamprofError
from beamprof._cli import arguments, console, reading
from beamprof._dump.census import ORDERS, Census, check_limit
from beamprof._reports import dump_json, dump_text
from beamprof._targets import target

_DIGEST_ROWS = 5
_SORTED_ROWS = 20


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "dump",
        help="show what every process is doing, also in a stuck node or a core file",
        description="Show the busy schedulers, the longest mailboxes, the largest processes and "
        "the commonest stacks. With --process or --sort, list processes in full.",
        usage=reading.USAGE,
        allow_abbrev=False,
    )
    reading.add_source(parser)
    parser.add_argument(
        "--process",
        action="append",
        metavar="NAME_OR_PID",
        help="list this Erlang process: name, pid, label or initial call; can be repeated",
    )
    parser.add_argument("--sort", choices=ORDERS, help="list processes, largest first")
    parser.add_argument(
        "--limit",
        type=arguments.whole_number,
        metavar="N",
        help=f"rows of each list (default: {_DIGEST_ROWS}; {_SORTED_ROWS} with --sort; "
        "all with --process or --json)",
    )
    parser.add_argument("--json", action="store_true", help="write JSON, one line for each VM")


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    reading.check_source(options, command)
    check_limit(options.limit)
    wanted = target.checked_processes(options.process)
    if options.core is not None:
        return 0 if _show(Census.of_core(options.core, options.exe, wanted), options) else 1

    results: list[bool | None] = []
    for pid in reading.pids(options):
        try:
            census = Census.of_vm(pid, wanted)
        except BeamprofError as error:
            console.say(str(error))
            results.append(None)
            continue
        if any(it is not None for it in results) and not options.json:
            console.write(["\n"])
        results.append(_show(census, options))
    return 0 if None not in results and any(results) else 1


def _show(census: Census, options: argparse.Namespace) -> bool:
    """False if no process is one of those that were asked for."""
    if options.json:
        dump = census.dump(options.sort, options.limit)
        console.write(dump_json.pieces(dump))
    elif options.process or options.sort:
        limit = options.limit or (None if options.process else _SORTED_ROWS)
        dump = census.dump(options.sort, limit)
        console.write(f"{line}\n" for line in dump_text.listing(dump))
    else:
        dump = census.dump(None, 0)
        lines = dump_text.overview(dump, census.digest(options.limit or _DIGEST_ROWS))
        hint = f"More: --process NAME_OR_PID, --sort {'|'.join(ORDERS)}, --limit N, --json"
        console.write(f"{line}\n" for line in itertools.chain(lines, ["", hint]))

    for warning in dump.warnings:
        console.say(warning)
    if options.process and not dump.processes:
        reading.say_no_process(dump.os_pid, options.process)
        return False
    return True
