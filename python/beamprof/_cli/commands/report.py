"""``beamprof report``"""

from __future__ import annotations

import argparse

from beamprof._base.errors import InputError
from beamprof._cli import arguments, console, saved
from beamprof._formats import files
from beamprof._model.formats import ending_of
from beamprof._model.profile import Profile, profile_of, tables_of
from beamprof._native import Merger
from beamprof._reports import text

_FORMATS_WITH_TIMES = (".pb.gz", ".otlp.pb")


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "report",
        help="summarize, convert, merge or filter saved profiles",
        description="Summarize or convert saved profiles. Several are merged into one.",
        allow_abbrev=False,
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help="a pprof file, gzipped or not")
    saved.add_options(parser, files.ENDINGS)


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    saved.check(options.files, options.output, command)
    for path in options.output:
        files.check(path)
    keeps_times = any(ending_of(path) in _FORMATS_WITH_TIMES for path in options.output)
    merged = _merged(options.files, keeps_times)
    profile = saved.narrow(merged, options)
    if tables_of(merged).total and not tables_of(profile).total:
        raise InputError(saved.nothing_matches(options))
    if profile is not merged:
        kept, everything = profile.counters.samples, merged.counters.samples
        console.say(f"kept {kept:,} of {everything:,} samples ({kept / everything:.1%})")

    for path in options.output:
        profile.save(path)
        console.say(f"wrote {path}")
    return 0 if options.output or console.show(text.encode(profile)) else 1


def _merged(paths: list[str], keeps_times: bool) -> Profile:
    """One file is in memory at a time. Without times, the result grows only with new stacks."""
    if len(paths) == 1:
        return saved.load(paths[0])
    merger, said = Merger(keeps_times=keeps_times), set[str]()
    for path in paths:
        profile = saved.load(path)
        said.update(profile.warnings)
        merger.add(tables_of(profile))
    merged = profile_of(merger.finish())
    for warning in merged.warnings:
        if warning not in said:
            console.say(warning)
    return merged
