"""What the commands that read saved profiles share."""

import argparse
import contextlib
from collections.abc import Iterable
from pathlib import Path

from beamprof._base.errors import UsageError
from beamprof._cli import console
from beamprof._model.profile import Profile


def add_options(parser: argparse.ArgumentParser, endings: Iterable[str]) -> None:
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help=f"ending in {', '.join(endings)}; can be repeated (default: print a summary)",
    )
    group = parser.add_argument_group(
        "filters", "A sample must pass each kind that is given. Repeat one to allow several values."
    )
    group.add_argument(
        "--process",
        action="append",
        metavar="NAME_OR_PID",
        help="an Erlang process: name, pid, label or initial call",
    )
    group.add_argument(
        "--activity",
        action="append",
        metavar="NAME",
        help="erlang, bif, nif, gc, literals, port, scheduler, busy_wait or other;"
        " or a wall-clock status",
    )
    group.add_argument(
        "--function",
        action="append",
        metavar="NAME",
        help="a function on the stack, such as lists:map/2, lists:map or 'Enum.*'",
    )


def check(inputs: list[str], outputs: list[str], command: list[str] | None) -> None:
    if command is not None:
        raise UsageError("this command reads saved profiles. To profile a program, use `record`")
    for output in outputs:
        with contextlib.suppress(OSError):
            if any(Path(output).samefile(path) for path in inputs):
                raise UsageError(
                    f"{output!r} is also an input, and would be lost. Write a new file"
                )


def load(path: str) -> Profile:
    profile = Profile.load(path)
    for warning in profile.warnings:
        console.say(f"{path}: {warning}")
    return profile


def narrow(profile: Profile, options: argparse.Namespace) -> Profile:
    return profile.filter(
        process=options.process, activity=options.activity, function=options.function
    )


def nothing_matches(options: argparse.Namespace) -> str:
    filters = " ".join(
        f"--{name} {value!r}"
        for name in ("process", "activity", "function")
        for value in getattr(options, name) or []
    )
    hint = ", or put * for part of a function's name" if options.function else ""
    return f"no sample matches {filters}. Leave the filters out to see the names{hint}"
