"""Options that commands share."""

import argparse
import math
from typing import Any, NoReturn

from beamprof._base import units
from beamprof._base.errors import UsageError
from beamprof._cli import console
from beamprof._record.profiler import DEFAULT_RATE, DEFAULT_STALL_THRESHOLD, SAMPLERS


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`")

    def print_help(self, file: Any = None) -> None:
        """argparse itself says nothing of a full disk."""
        if file is None:
            console.write([self.format_help()])
        else:
            super().print_help(file)


def duration(text: str) -> float:
    """In seconds."""
    seconds = units.seconds(text)
    if not seconds:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 10, 10s or 2m")
    return seconds


def whole_number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number") from None


def add_target(
    parser: argparse.ArgumentParser, *, can_start: bool = True, default: str = "the only running VM"
) -> argparse._ArgumentGroup:
    command = ", or `-- COMMAND...` to start it" if can_start else ""
    group = parser.add_argument_group("target", f"One of these{command}. With none, {default}.")
    group.add_argument(
        "-p",
        "--pid",
        type=whole_number,
        action="append",
        help="a VM, or the script that started it; can be repeated",
    )
    group.add_argument("--node", metavar="NAME", help="a node's name, with or without @host")
    later = ", also those that start later" if can_start else ""
    group.add_argument("--all", action="store_true", help=f"every VM{later}")
    return group


def add_sampling(parser: argparse.ArgumentParser, *, until: str, rate_of: str) -> None:
    parser.add_argument(
        "-d",
        "--duration",
        type=duration,
        default=math.inf,
        help=f"such as 10, 10s or 2m (default: until {until} or the target exits)",
    )
    parser.add_argument(
        "-r",
        "--rate",
        type=whole_number,
        default=DEFAULT_RATE,
        metavar="HZ",
        help=f"samples per second of {rate_of} (default: %(default)s)",
    )
    parser.add_argument(
        "--sampler",
        choices=SAMPLERS,
        default="auto",
        help="ptrace needs no eBPF, but pauses running threads; auto falls back to it only for "
        "a command (default: %(default)s)",
    )
    parser.add_argument(
        "--stall-threshold",
        default=DEFAULT_STALL_THRESHOLD,
        metavar="TIME",
        help="a process that holds a scheduler for this long makes a stall "
        f"(default: {DEFAULT_STALL_THRESHOLD * 1000:g}ms)",
    )
