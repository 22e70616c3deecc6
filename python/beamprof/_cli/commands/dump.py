"""``beamprof dump``"""

from __future__ import annotations

import argparse
import itertools
import os
import sys
from collections.abc import Iterable

from beamprof._base.errors import BeamprofError, OutputError, UsageError
from beamprof._cli import arguments, console
from beamprof._dump.census import ORDERS, Census, check_limit
from beamprof._reports import dump_json, dump_text
from beamprof._targets import target

_DIGEST_ROWS = 5
_SORTED_ROWS = 20


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "dump",
        help="show what every process is doing, also in a stuck node or a core file",
        description="Show the busy schedulers, the longest mailboxes, the largest heaps and the "
        "commonest stacks. With --process or --sort, list processes in full.",
        usage="%(prog)s [options] [--pid PID | --node NAME | --all | --core FILE]",
        allow_abbrev=False,
    )
    group = arguments.add_target(parser, can_start=False)
    group.add_argument("--core", metavar="FILE", help="a core file, from the kernel or gcore")
    parser.add_argument(
        "--exe", metavar="FILE", help="the core's beam.smp, if it is not where it was"
    )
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
    if command is not None:
        raise UsageError("dump starts no command. Start it yourself, and give its --pid")
    targets = options.pid, options.node, options.all, options.core
    target.check_one("pids, a node, all VMs or a core", *targets)
    if options.exe is not None and options.core is None:
        raise UsageError("--exe is only needed with --core")
    check_limit(options.limit)
    wanted = target.checked_processes(options.process)
    if options.core is not None:
        return 0 if _show(Census.of_core(options.core, options.exe, wanted), options) else 1

    if options.all:
        pids = [vm.pid for vm in target.running()]
    else:
        pids = target.chosen(options.pid and target.checked_pids(options.pid), options.node)
    results: list[bool | None] = []
    for pid in dict.fromkeys(pids):
        try:
            census = Census.of_vm(pid, wanted)
        except BeamprofError as error:
            console.say(str(error))
            results.append(None)
            continue
        if any(it is not None for it in results) and not options.json:
            _write(["\n"])
        results.append(_show(census, options))
    return 0 if None not in results and any(results) else 1


def _show(census: Census, options: argparse.Namespace) -> bool:
    """False if no process is one of those that were asked for."""
    if options.json:
        dump = census.dump(options.sort, options.limit)
        _write(dump_json.pieces(dump))
    elif options.process or options.sort:
        limit = options.limit or (None if options.process else _SORTED_ROWS)
        dump = census.dump(options.sort, limit)
        _write(f"{line}\n" for line in dump_text.listing(dump))
    else:
        dump = census.dump(None, 0)
        lines = dump_text.overview(dump, census.digest(options.limit or _DIGEST_ROWS))
        hint = "More: --process NAME_OR_PID, --sort mailbox|memory|reductions, --limit N, --json"
        _write(f"{line}\n" for line in itertools.chain(lines, ["", hint]))

    for warning in dump.warnings:
        console.say(warning)
    if options.process and not dump.processes:
        wanted = " or ".join(map(repr, options.process))
        console.say(f"VM {dump.os_pid} has no process called {wanted}. --json lists them all")
        return False
    return True


def _write(pieces: Iterable[str]) -> None:
    """Here the output is the whole result, so a full disk is a failure. A closed pipe is none."""
    if sys.stdout is None:
        return
    try:
        for piece in pieces:
            sys.stdout.buffer.write(piece.encode(sys.stdout.encoding, "backslashreplace"))
        sys.stdout.buffer.flush()
    except OSError as error:
        # Or Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise OutputError(f"cannot write the dump: {error.strerror}") from None
