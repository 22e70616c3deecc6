import importlib
import pkgutil
import signal
import sys
from collections.abc import Sequence

from beamprof._cli import commands, console
from beamprof._cli.arguments import Parser
from beamprof._errors import BeamprofError, UsageError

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
    modules = {
        found.name: importlib.import_module(f"{commands.__name__}.{found.name}")
        for found in pkgutil.iter_modules(commands.__path__)
    }
    for module in modules.values():
        module.add_parser(subparsers)
    options, unknown = parser.parse_known_args(words)
    if unknown:
        hint = "" if unknown[0].startswith("-") else " (a command to profile goes after `--`)"
        see = " ".join(filter(None, ["beamprof", options.verb, "--help"]))
        raise UsageError(f"unknown argument {unknown[0]!r}{hint}. See `{see}`")
    if options.version:
        from importlib import metadata

        console.show(f"beamprof {metadata.version('beamprof')}")
        return 0
    if options.verb is None:
        parser.print_help(sys.stderr)
        return _WRONG_CALL
    return int(modules[options.verb].run(options, command))
