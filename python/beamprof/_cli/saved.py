"""What the commands that read saved profiles share."""

import argparse
import contextlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from beamprof._base import typed_times
from beamprof._base.errors import UsageError
from beamprof._cli import console
from beamprof._formats.archive import Archive, Recorded
from beamprof._model.profile import Profile

_MOST_MESSAGES = 10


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
    group.add_argument(
        "--trace", action="append", metavar="ID", help="a trace, in a recording with --spans"
    )


def add_window(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    # Or -15m would be taken for an option.
    parser._negative_number_matcher = re.compile(r"-\d")
    group = parser.add_argument_group(
        "window",
        "A time is 03:12, '2026-12-26 03:12', ISO 8601 with a zone, or 15m for 15 minutes ago. "
        "Without a zone it is local.",
    )
    group.add_argument("--since", metavar="TIME", help="leave out what came before this")
    group.add_argument("--until", metavar="TIME", help="leave out what came from this on")
    group.add_argument("--node", metavar="NAME", help="a node's name, with or without @host")
    return group


def check(inputs: list[str], outputs: list[str], command: list[str] | None) -> None:
    if command is not None:
        raise UsageError("this command reads saved profiles. To profile a program, use `record`")
    for output in outputs:
        written = Path(output)
        with contextlib.suppress(OSError):
            is_listed = written.name.endswith(".pb.gz") and written.exists()
            places = [written, written.parent] if is_listed else [written]
            if any(it.samefile(path) for it in places for path in inputs):
                raise UsageError(
                    f"{output!r} is also an input, and would be lost. Write a new file"
                )


def load(path: str) -> Profile:
    """A file, or all of a directory."""
    return window([path]).profile


def window(
    paths: Sequence[str],
    since: str | None = None,
    until: str | None = None,
    node: str | None = None,
    *,
    keeps_times: bool = True,
    flags: tuple[str, str] = ("--since", "--until"),
) -> Recorded:
    """Of files and directories, between times as they were typed after ``flags``."""
    typed = zip(flags, (since, until), strict=True)
    start, end = (None if text is None else typed_times.parse(flag, text) for flag, text in typed)
    archive = Archive(paths)
    try:
        since_ns, until_ns = typed_times.window(start, end, lambda: archive.extent)
        recorded = archive.read(since_ns, until_ns, node, keeps_times or archive.is_the_agents)
    finally:
        _say_some([f"skipped: {it}" for it in archive.skipped.values()], "files were skipped")
    for path, warning in archive.warnings:
        console.say(f"{path}: {warning}")
    said = {warning for _, warning in archive.warnings}
    _say_some([it for it in recorded.profile.warnings if it not in said], "warnings")
    return recorded


def _say_some(messages: list[str], what: str) -> None:
    for message in messages[:_MOST_MESSAGES]:
        console.say(message)
    if len(messages) > _MOST_MESSAGES:
        console.say(f"{len(messages) - _MOST_MESSAGES:,} more {what}: `report --json` has them all")


def narrow(profile: Profile, options: argparse.Namespace) -> Profile:
    return profile.filter(
        process=options.process,
        activity=options.activity,
        function=options.function,
        trace=options.trace,
    )


def nothing_matches(options: argparse.Namespace) -> str:
    filters = " ".join(
        f"--{name} {value!r}"
        for name in ("process", "activity", "function", "trace")
        for value in getattr(options, name) or []
    )
    if options.trace:
        return (
            f"no sample matches {filters}. A short request may have got none, and only --spans "
            "records ids. `--by trace_id` lists the traces"
        )
    hint = ", or put * for part of a function's name" if options.function else ""
    return f"no sample matches {filters}. Leave the filters out to see the names{hint}"
