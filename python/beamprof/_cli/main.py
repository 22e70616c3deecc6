import importlib
import pkgutil
import signal
import sys
from collections.abc import Sequence

from beamprof import _native
from beamprof._base.errors import BeamprofError, UsageError
from beamprof._cli import commands, console
from beamprof._cli.arguments import Parser

_FAILURE = 1
_WRONG_CALL = 2


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except BeamprofError as error:
        console.say(str(error))
        return _WRONG_CALL if isinstance(error, UsageError) else _FAILURE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _run(words: list[str]) -> int:
    command = None
    if "--" in words:
        split = words.index("--")
        words, command = words[:split], words[split + 1 :]

    parser = Parser(
        prog="beamprof",
        description="Profile a running Erlang, Elixir or Gleam node.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", dest="verb", metavar="COMMAND")
    verbs = [found.name for found in pkgutil.iter_modules(commands.__path__)]
    # The other commands' imports would delay the one that is called.
    verbs = [verb for verb in verbs if words[:1] == [verb]] or verbs
    # No module imports a command, so this hides no circle.
    modules = {it: importlib.import_module(f"{commands.__name__}.{it}") for it in verbs}  # noqa: TID251
    for module in modules.values():
        module.add_parser(subparsers)
    options, unknown = parser.parse_known_args(words)
    if unknown:
        hint = _hint(unknown[0], subparsers.choices.get(options.verb, parser))
        see = " ".join(filter(None, ["beamprof", options.verb, "--help"]))
        raise UsageError(f"unknown argument {unknown[0]!r}{hint}. See `{see}`")
    if options.version:
        console.show(f"beamprof {_native.VERSION}")
        return 0
    if options.verb is None:
        parser.print_help(sys.stderr)
        return _WRONG_CALL
    return int(modules[options.verb].run(options, command))


def _hint(unknown: str, parser: Parser) -> str:
    if not unknown.startswith("-"):
        return " (a command to profile goes after `--`)"
    import difflib

    flags = [flag for action in parser._actions for flag in action.option_strings]
    close = difflib.get_close_matches(unknown.partition("=")[0], flags, n=1, cutoff=0.75)
    return f" (did you mean {close[0]}?)" if close else ""
