"""``beamprof dump``"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterable

from beamprof._cli import arguments, console, reading
from beamprof._dump.census import ORDERS, Census, check_limit
from beamprof._model.dump import Dump
from beamprof._reports import dump_json, dump_text
from beamprof._targets import target

_DIGEST_ROWS = 5
_SORTED_ROWS = 20


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "dump",
        help="show what every process is doing, also in a stuck node or a core file",
        description="Show what is wrong, who waits for whom, the busy schedulers, the longest "
        "mailboxes, the largest processes and the commonest stacks. "
        "With --process or --sort, list processes in full.",
        usage=reading.USAGE,
        allow_abbrev=False,
    )
    reading.add_shared(
        parser,
        process="list this Erlang process: name, pid, label or initial call",
        peek="tags of messages, and of the requests that callers wait on",
    )
    parser.add_argument("--sort", choices=ORDERS, help="list processes, largest first")
    parser.add_argument(
        "--limit",
        type=arguments.whole_number,
        metavar="N",
        help=f"rows of each list (default: {_DIGEST_ROWS}; {_SORTED_ROWS} with --sort; "
        "all with --process or --json)",
    )


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    reading.check_source(options, command)
    check_limit(options.limit)
    wanted = target.checked_processes(options.process)
    censuses: Iterable[Census | None]
    if options.core is not None:
        censuses = [Census.of_core(options.core, options.exe, wanted, peek=options.peek)]
    else:
        censuses = reading.of_each_vm(
            options, lambda it: Census.of_vm(it, wanted, peek=options.peek)
        )
    return reading.show_all(censuses, lambda it: _show(it, options), options)


def _show(census: Census, options: argparse.Namespace) -> Dump:
    if options.json:
        dump = census.dump(options.sort, options.limit)
        console.write(dump_json.pieces(dump))
    elif options.process or options.sort:
        limit = options.limit or (None if options.process else _SORTED_ROWS)
        dump = census.dump(options.sort, limit)
        console.write(f"{line}\n" for line in dump_text.listing(dump))
    else:
        dump, rows = census.dump(None, 0), options.limit or _DIGEST_ROWS
        lines = dump_text.overview(dump, census.digest(rows), census.waits, rows)
        hint = f"More: --process NAME_OR_PID, --sort {'|'.join(ORDERS)}, --limit N, --peek, --json"
        console.write(f"{line}\n" for line in itertools.chain(lines, ["", hint]))
    return dump
