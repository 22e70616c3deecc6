"""``beamprof report``"""

from __future__ import annotations

import argparse

from beamprof._base.errors import InputError
from beamprof._cli import arguments, console, saved
from beamprof._formats import files
from beamprof._model.profile import Profile
from beamprof._reports.summary import summary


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
    profiles = [saved.load(path) for path in options.files]
    merged = Profile.merge(profiles)
    for warning in merged.warnings:
        if not any(warning in profile.warnings for profile in profiles):
            console.say(warning)
    profile = saved.narrow(merged, options)
    if merged.samples and not profile.samples:
        raise InputError(saved.nothing_matches(options))
    if profile is not merged:
        kept, everything = profile.counters.samples, merged.counters.samples
        console.say(f"kept {kept:,} of {everything:,} samples ({kept / everything:.1%})")

    for path in options.output:
        profile.save(path)
        console.say(f"wrote {path}")
    return 0 if options.output or console.show(summary(profile)) else 1
