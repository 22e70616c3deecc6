"""``beamprof record``"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import math
import os
import time
from pathlib import Path

from beamprof._base.errors import OutputError
from beamprof._cli import arguments, console
from beamprof._cli.job import Job
from beamprof._cli.signals import Signals
from beamprof._formats import files
from beamprof._model.profile import Profile
from beamprof._record.profiler import MODES, Profiler
from beamprof._targets import target

_PROGRESS_SECONDS = 0.5


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "record",
        help="record a profile of CPU time, wall-clock time or memory growth",
        description="Record a profile, write it to a file and print a summary.",
        usage="%(prog)s [options] [--pid PID | --node NAME | --all | -- COMMAND...]",
        allow_abbrev=False,
    )
    arguments.add_target(parser)
    arguments.add_sampling(parser, until="Ctrl-C", rate_of="CPU time, or of each process")
    parser.add_argument(
        "--process",
        action="append",
        metavar="NAME_OR_PID",
        help="keep only this Erlang process: name, pid, label or initial call; can be repeated",
    )
    parser.add_argument(
        "--mode",
        choices=MODES,
        default="cpu",
        help="wall samples processes whether they run or wait; growth samples the page faults "
        "that make resident memory grow, whatever the rate (default: %(default)s)",
    )
    parser.add_argument(
        "--spans",
        action="store_true",
        help="label samples with the ids of the OpenTelemetry trace and span that they are in",
    )
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        metavar="FILE",
        help=f"ending in {', '.join(files.ENDINGS)}; can be repeated (default: a new .pb.gz)",
    )


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    signals = Signals()
    job = None if command is None else Job(command, signals)
    profiler = Profiler(
        options.pid,
        node=options.node,
        all_vms=options.all,
        command=job,
        rate=options.rate,
        process=options.process,
        mode=options.mode,
        spans=options.spans,
        sampler=options.sampler,
        stall_threshold=options.stall_threshold,
    )
    for path in options.output or [_new_name(Path())]:
        files.check(path)
    if options.all:
        target.running()

    signals.catch(has_command=job is not None)
    with profiler:
        ending = _sample(profiler, options.duration, signals)
    profile = profiler.profile
    for warning in profile.warnings:
        console.say(warning)

    if profiler.vm_count == 0:
        console.say(f"no VM was attached before {ending}, so nothing was written")
        succeeded = False
    else:
        succeeded = _save(profile, options.output or [_new_name(Path())])
        succeeded &= _try_to_show_summary(profile)
        if not profile.counters.samples:
            console.say(_why_no_samples(profile, ending, options.process))

    if job is None or profiler.child is None:
        return 0 if succeeded else 1
    if profiler.child.poll() is None and not signals.received:
        console.say("waiting for the command to exit")
    return job.wait() or (0 if succeeded else 1)


def _sample(profiler: Profiler, duration: float, signals: Signals) -> str:
    """Say what ended it."""
    started = time.monotonic()
    # A command has the terminal to itself.
    shows_progress = profiler.child is None and console.is_terminal()
    signals.wake_after(profiler.wait)
    try:
        while not signals.received:
            elapsed = time.monotonic() - started
            if elapsed >= duration:
                return "the time was up"
            if shows_progress:
                planned = "" if duration == math.inf else f" of {duration:g}"
                samples = f"{profiler.sample_count:,} samples"
                console.progress(f"Recording: {elapsed:.0f}{planned} s, {samples}. Ctrl-C stops")
            signals.sleep(
                min(_PROGRESS_SECONDS if shows_progress else math.inf, duration - elapsed)
            )
            if profiler.wait(0):
                return "the VM exited" if profiler.child is None else "the command exited"
        return "the recording was stopped"
    finally:
        console.progress("")


def _why_no_samples(profile: Profile, ending: str, processes: list[str] | None) -> str:
    if any(" was stopped " in warning for warning in profile.warnings):
        cause = "a VM that is stopped runs nothing"
    elif profile.mode == "growth":
        who = " or ".join(map(repr, processes)) if processes else "the VM"
        cause = f"{who} touched almost no new memory. `beamprof memory` shows what holds the rest"
    elif profile.duration_ns < 10 * profile.period_ns:
        cause = "that is too short for this rate. Record for longer, or raise --rate"
    elif processes:
        wanted = " or ".join(map(repr, processes))
        if profile.mode == "wall":
            cause = f"there was no process called {wanted}. `beamprof dump --json` lists them"
        else:
            cause = f"no process called {wanted} ran. Record without --process to see which do"
    else:
        cause = (
            "the VM was idle. Only time on a CPU is sampled, so record while it has work, "
            "or see where it waits with --mode wall"
        )
    return f"no samples: {ending} after {profile.duration_ns / 1e9:.2f} s, and {cause}"


def _save(profile: Profile, paths: list[str]) -> bool:
    """False if a file could not be written. The profile then goes to a temporary one."""
    results = [_try_to_save(profile, path) for path in paths]
    if not all(results):
        import tempfile

        # There is no temporary directory if every disk is full.
        with contextlib.suppress(FileNotFoundError):
            _try_to_save(profile, _new_name(Path(tempfile.gettempdir())))
    return all(results)


def _try_to_save(profile: Profile, path: str) -> bool:
    try:
        profile.save(path)
    except OutputError as error:
        console.say(str(error))
        return False
    console.say(f"wrote {path}")
    return True


def _try_to_show_summary(profile: Profile) -> bool:
    # At the top, it would delay the first sample.
    from beamprof._reports import text

    try:
        console.show(text.encode(profile))
    except OutputError as error:
        console.say(str(error))
        return False
    return True


def _new_name(directory: Path) -> str:
    stem = time.strftime("beamprof-%Y%m%d-%H%M%S")
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (directory / f"{stem}{suffix}.pb.gz" for suffix in suffixes)
    return str(next(path for path in paths if not os.path.lexists(path)))
