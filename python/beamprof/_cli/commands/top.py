"""``beamprof top``"""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import tempfile
from typing import IO

from beamprof._base.errors import OutputError, UsageError
from beamprof._cli import arguments, console
from beamprof._cli.job import Job
from beamprof._cli.signals import Signals
from beamprof._record.profiler import Profiler
from beamprof._record.watch import Watch
from beamprof._reports.reporter import LiveView
from beamprof._targets import target

_SHORTEST_INTERVAL = 0.1
_WINDOW_SECONDS = 5


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "top",
        help="watch processes, mailboxes and functions live",
        description="Watch where the CPU goes. Without a terminal, print plain snapshots.",
        usage="%(prog)s [options] [--pid PID | --node NAME | --all | -- COMMAND...]",
        allow_abbrev=False,
    )
    arguments.add_target(parser)
    arguments.add_sampling(parser, until="you quit", rate_of="CPU time")
    parser.add_argument(
        "-i",
        "--interval",
        type=arguments.duration,
        default=1,
        help="the time between updates (default: 1s)",
    )


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    if options.interval < _SHORTEST_INTERVAL:
        raise UsageError(f"the interval is too short. Give {_SHORTEST_INTERVAL} s or more")
    signals = Signals()
    job = None if command is None else Job(command, signals)
    profiler = Profiler(
        options.pid,
        node=options.node,
        all_vms=options.all,
        command=job,
        rate=options.rate,
        sampler=options.sampler,
        stall_threshold=options.stall_threshold,
    )
    if options.all:
        target.running()
    is_live = all(map(os.isatty, range(3))) and os.environ.get("TERM", "dumb") != "dumb"

    signals.catch(has_command=job is not None)
    with contextlib.ExitStack() as stack:
        if job is not None and is_live:
            # It would draw over the screen, and take the keys.
            job.output = stack.enter_context(_temporary_file())
        stack.enter_context(profiler)
        try:
            has_ended = _show(profiler, options, signals, is_live)
        finally:
            profiler.stop()
            status = 0 if job is None else _end(job, signals)
    if profiler.vm_count == 0:
        console.say("no VM was attached. Give a command that starts one")
        return status or 1
    if has_ended:
        console.say("the command exited" if command else "the VM exited")
    return status


def _temporary_file() -> IO[bytes]:
    try:
        return tempfile.TemporaryFile()
    except OSError:
        raise OutputError("there is no room for the command's output. Set TMPDIR") from None


def _end(job: Job, signals: Signals) -> int:
    """Its status, unless it was we who ended it."""
    if not signals.received:
        job.terminate()
    status = job.wait()
    if job.output is not None:
        job.output.seek(0)
        console.write(job.output)
    return 0 if job.was_terminated else status


def _view(is_live: bool) -> LiveView:
    # These are slow to import, and only one is needed.
    if is_live:
        from beamprof._reports.live import app

        return app.run
    from beamprof._reports.live import plain

    return functools.partial(plain.run, console.show)


def _show(profiler: Profiler, options: argparse.Namespace, signals: Signals, is_live: bool) -> bool:
    """Whether it was the target that ended it."""
    watch = Watch(profiler, options.interval, _WINDOW_SECONDS if is_live else options.interval)
    _view(is_live)(
        lambda has_quit: watch.snapshots(
            options.duration, lambda: has_quit() or bool(signals.received)
        )
    )
    return watch.has_ended
