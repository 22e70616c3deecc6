"""``beamprof diff``"""

from __future__ import annotations

import argparse
import os
import re
import time

from beamprof._analysis import gate
from beamprof._analysis.basis import BASES
from beamprof._analysis.comparison import Comparison
from beamprof._base.errors import InputError, UsageError
from beamprof._cli import arguments, console, saved
from beamprof._formats import files
from beamprof._model.formats import ending_of
from beamprof._model.profile import Profile, tables_of
from beamprof._reports import comparison_words, difference, folded, html, svg, text
from beamprof._reports.reporter import Reporter

_REPORTERS: dict[str, Reporter[bytes]] = {".html": html, ".svg": svg, ".folded": folded}
_ENDINGS = tuple(_REPORTERS)
_COSTS_MORE = 3


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "diff",
        help="compare saved profiles",
        description="Show which functions cost more or less for the same work.",
        usage="%(prog)s [options] OLD NEW\n"
        "       %(prog)s [options] --old FILE... --new FILE...\n"
        "       %(prog)s [options] DIRECTORY --since TIME [--until TIME]",
        allow_abbrev=False,
    )
    parser.add_argument("files", nargs="*", metavar="OLD NEW", help="before the change, and after")
    for side, when in ("old", "before"), ("new", "after"):
        parser.add_argument(
            f"--{side}",
            nargs="+",
            action="extend",
            default=[],
            metavar="FILE",
            help=f"one or several recordings from {when} the change",
        )
    parser.add_argument(
        "--basis",
        type=lambda it: it.strip().lower(),
        choices=BASES,
        help="what counts as the same work (default: run for whole commands, else proportions)",
    )
    parser.add_argument(
        "--work",
        nargs=2,
        type=_units,
        metavar=("BEFORE", "AFTER"),
        help="the units of work, such as requests, in one recording of each side",
    )
    parser.add_argument(
        "--fail-on",
        metavar="PERCENT",
        help="exit with 3 if the same work costs over this much more in all, such as 10%%",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--native",
        action="store_true",
        help="compare native and kernel functions too, instead of counting them as their caller",
    )
    window = saved.add_window(parser)
    window.add_argument(
        "--old-since",
        metavar="TIME",
        help="for the old side (default: of one directory, as long a time just before --since)",
    )
    window.add_argument("--old-until", metavar="TIME", help="the end of the old side's window")
    saved.add_options(parser, _ENDINGS)


def _units(text: str) -> float:
    if not re.fullmatch(r"(\d{1,3}([,_ ]\d{3})+|\d+)(\.\d+)?", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 25000 or 1.5")
    return float(re.sub("[,_ ]", "", text))


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    sides = _paths(options)
    saved.check([*sides[0], *sides[1]], options.output, command)
    limit = None if options.fail_on is None else gate.limit_of(options.fail_on)
    for path in options.output:
        files.check(path, _ENDINGS)
    old, new = _load(sides, options)
    comparison = Comparison(
        old,
        new,
        (_name(sides[0], old, options), _name(sides[1], new, options)),
        lambda it: saved.narrow(it, options),
        options.native,
        options.basis,
        options.work,
    )
    if comparison.is_filtered_away:
        raise InputError(saved.nothing_matches(options))
    decision = None if limit is None else gate.decide(comparison, limit)

    for path in options.output:
        reporter = _REPORTERS[ending_of(path, _ENDINGS)]
        files.write(path, reporter.encode_comparison(comparison))
        console.say(f"wrote {path}")
    is_shown = True
    if options.json:
        is_shown = console.show(difference.as_json(difference.of(comparison, decision)))
    elif decision or not options.output:
        is_shown = console.show(text.encode_comparison(comparison))
    if decision is None:
        return 0 if is_shown else 1
    console.say(comparison_words.gate(comparison, decision))
    return {True: 0, False: _COSTS_MORE, None: 1}[decision.passed]


def _paths(options: argparse.Namespace) -> tuple[list[str], list[str]]:
    if len(options.files) == 2 and not options.old and not options.new:
        return options.files[:1], options.files[1:]
    if len(options.files) == 1 and options.since and not options.old and not options.new:
        return options.files, options.files
    if options.files or not options.old or not options.new:
        raise UsageError(
            "give two profiles, OLD and NEW, or several after --old and --new, or one directory "
            "and --since. See `beamprof diff --help`"
        )
    for side in options.old, options.new:
        if len(set(map(os.path.realpath, side))) < len(side):
            raise UsageError("a file is given twice, and would pass for a second run. Give it once")
    return options.old, options.new


def _load(
    sides: tuple[list[str], list[str]], options: argparse.Namespace
) -> tuple[list[Profile], list[Profile]]:
    new = [saved.window([it], options.since, options.until, options.node) for it in sides[1]]
    since, until, flags = options.since, options.until, ("--since", "--until")
    is_one_input = len(options.files) == 1
    if options.old_since or options.old_until:
        since, until, flags = options.old_since, options.old_until, ("--old-since", "--old-until")
    if is_one_input:
        # The window as it was typed can reach past what was recorded.
        start, end = new[0].since_ns or 0, tables_of(new[0].profile).end_ns
        if not options.old_since and not options.old_until:
            since, until = str(2 * start - end), str(start)
        until = until or str(start)
    old = [saved.window([it], since, until, options.node, flags=flags).profile for it in sides[0]]
    return old, [it.profile for it in new]


def _name(paths: list[str], profiles: list[Profile], options: argparse.Namespace) -> str:
    if paths[1:]:
        return f"{paths[0]} and {len(paths) - 1} more"
    if not (options.since or options.until or options.old_since or options.old_until):
        return paths[0]
    tables = tables_of(profiles[0])
    start, end = (time.localtime(it // 10**9) for it in (tables.start_ns, tables.end_ns))
    return f"{paths[0]}, {time.strftime('%F %T', start)} to {time.strftime('%T %Z', end)}"
