"""``beamprof report``"""

from __future__ import annotations

import argparse
from dataclasses import replace

from beamprof._analysis import owners
from beamprof._analysis.account import Account
from beamprof._analysis.source import listing
from beamprof._base.errors import InputError, UsageError
from beamprof._cli import arguments, console, saved
from beamprof._formats import files
from beamprof._model.formats import ending_of
from beamprof._model.profile import Profile, tables_of
from beamprof._reports import html, profile_json, text

_FORMATS_WITH_TIMES = (".pb.gz", ".otlp.pb", ".html")


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "report",
        help="say what happened in saved profiles, or convert, merge or filter them",
        description="Summarize or convert saved profiles. Several are merged into one. "
        "For the agent's directory, say what happened and when.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a pprof file, gzipped or not, or a directory of them",
    )
    parser.add_argument("--json", action="store_true", help="print all of it as one line of JSON")
    parser.add_argument(
        "--by",
        metavar="KEY",
        help="sum by application, supervisor, module, or the key of any label or resource",
    )
    parser.add_argument(
        "--list",
        action="append",
        metavar="FUNCTION",
        help="print its source with each line's share; named as for --function; can be repeated",
    )
    parser.add_argument(
        "--source",
        action="append",
        default=[],
        metavar="DIR",
        help="look for source here too, and put it into an HTML report; can be repeated",
    )
    saved.add_window(parser)
    saved.add_options(parser, files.ENDINGS)


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    saved.check(options.files, options.output, command)
    for path in options.output:
        files.check(path)
    if options.list and (options.json or options.by is not None):
        raise UsageError("--list prints source, and goes with neither --json nor --by")
    if options.source and not options.list and ".html" not in map(ending_of, options.output):
        raise UsageError("--source is for --list FUNCTION, or for -o with an .html file")
    keeps_times = any(ending_of(path) in _FORMATS_WITH_TIMES for path in options.output)
    recorded = saved.window(
        options.files, options.since, options.until, options.node, keeps_times=keeps_times
    )
    merged = recorded.profile
    profile = saved.narrow(merged, options)
    is_filtered_away = tables_of(merged).total and not tables_of(profile).total
    if is_filtered_away and not _asks_for_an_idle_process(merged, options):
        raise InputError(saved.nothing_matches(options))
    if profile is not merged:
        kept, everything = profile.counters.samples, merged.counters.samples
        console.say(f"kept {kept:,} of {everything:,} samples ({kept / everything:.1%})")

    key = None if options.by is None else owners.key_for(tables_of(merged), options.by)
    listed = options.list and listing.listings(
        profile, options.source, listing.matching(profile, options.list)
    )
    for path in options.output:
        if options.source and ending_of(path) == ".html":
            files.write(path, html.encode(profile, listing.listings(profile, options.source)))
        else:
            profile.save(path)
        console.say(f"wrote {path}")
    if options.list:
        return 0 if console.show(text.encode_listings(profile, listed)) else 1
    if key is not None and not options.json:
        return 0 if console.show(text.encode_sums(profile, key)) else 1
    if options.output and not options.json:
        return 0
    before = recorded.before and saved.narrow(recorded.before, options)
    account = Account(replace(recorded, profile=profile, before=before))
    shown = profile_json.encode(account, key) if options.json else text.encode_account(account)
    return 0 if console.show(shown) else 1


def _asks_for_an_idle_process(profile: Profile, options: argparse.Namespace) -> bool:
    """One that is stuck takes no samples, but the agent records its mailbox."""
    asks_for_samples = options.activity or options.function or options.trace
    return not asks_for_samples and tables_of(profile).has_state_of(options.process or [])
