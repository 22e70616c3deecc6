"""``beamprof diff``"""

from __future__ import annotations

import argparse

from beamprof._analysis.comparison import Comparison
from beamprof._base.errors import InputError
from beamprof._cli import arguments, console, saved
from beamprof._formats import files
from beamprof._model.formats import ending_of
from beamprof._model.profile import tables_of
from beamprof._reports import folded, html, svg, text
from beamprof._reports.reporter import Reporter

_REPORTERS: dict[str, Reporter[bytes]] = {".html": html, ".svg": svg, ".folded": folded}
_ENDINGS = tuple(_REPORTERS)


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "diff",
        help="compare two saved profiles",
        description="Show which functions take more or less time per second of recording.",
        allow_abbrev=False,
    )
    parser.add_argument("old", metavar="OLD", help="the profile from before the change")
    parser.add_argument("new", metavar="NEW", help="the profile from after it")
    parser.add_argument(
        "--native",
        action="store_true",
        help="compare native and kernel functions too, instead of counting them as their caller",
    )
    saved.add_options(parser, _ENDINGS)


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    names = options.old, options.new
    saved.check(list(names), options.output, command)
    for path in options.output:
        files.check(path, _ENDINGS)
    old, new = map(saved.load, names)
    comparison = Comparison(old, new, names, lambda it: saved.narrow(it, options), options.native)
    has_rows = [len(tables_of(it)) for it in (old, new, comparison.before, comparison.after)]
    if any(has_rows[:2]) and not any(has_rows[2:]):
        raise InputError(saved.nothing_matches(options))

    for path in options.output:
        reporter = _REPORTERS[ending_of(path, _ENDINGS)]
        files.write(path, reporter.encode_comparison(comparison))
        console.say(f"wrote {path}")
    return 0 if options.output or console.show(text.encode_comparison(comparison)) else 1
