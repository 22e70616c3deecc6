"""`report` on much data, beside the released commit. Each reads the format that it writes."""

import collections
import dataclasses
import gzip
import json
import random
import subprocess
import sys
import time

from beamprof import Counters, Frame, Profile, Sample
from support import cli
from support.pprof_schema import profile_message

from benchmarks import released
from benchmarks.bench import show

STACKS = 250_000
FILES = 1440
# An agent's defaults, beside one busy core.
INTERVAL_NS, RATE = 60 * 10**9, 19
DISTINCT_FILES = 24
START_NS = 1_800_000_000 * 10**9
ROUNDS = 3

# A child's peak memory starts at its parent's, so its parent is a small process.
MEASURE = """
import json, os, sys
command, output = json.load(sys.stdin)
redirect = [(os.POSIX_SPAWN_OPEN, 1, output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)]
_, status, usage = os.wait4(os.posix_spawn(command[0], command, {}, file_actions=redirect), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def many_stacks(bench):
    directory = bench.scratch()
    for version, content in _in_both_formats(_with_distinct_stacks(), directory).items():
        (directory / f"{version}.pb.gz").write_bytes(content)
    _compare(f"{STACKS:,} stacks", directory, ["1.pb.gz"], ["2.pb.gz"], STACKS)


def many_files(bench):
    directory = bench.scratch()
    with (
        bench.compiling() as pid,
        bench.record("--pid", pid, "--rate", 999, output=directory / "all.pb.gz"),
    ):
        time.sleep(30)
    recorded, chance = Profile.load(directory / "all.pb.gz"), random.Random(1)
    intervals = [_interval_of(recorded, chance) for _ in range(DISTINCT_FILES)]
    contents = [_in_both_formats(it, directory) for it in intervals]

    def write(version, count):
        for place in range(count):
            # The last value of a field counts, so this moves the file to its minute.
            start = profile_message()(time_nanos=START_NS + place * INTERVAL_NS)
            moved = contents[place % DISTINCT_FILES][version] + gzip.compress(
                start.SerializeToString()
            )
            (directory / f"{version}-{place}").write_bytes(moved)
        return [f"{version}-{place}" for place in range(count)]

    samples = FILES * intervals[0].counters.samples
    ours = write(2, 10 * FILES)
    megabytes = _compare(f"{FILES:,} files", directory, write(1, FILES), ours[:FILES], samples)
    _, tenfold = _measure([*cli.BEAMPROF, "report", *ours], directory, 10 * samples)
    show("ten times the files: times the memory", [tenfold / megabytes], "x")


def _compare(what, directory, their_files, our_files, samples):
    """Gives our peak memory."""
    theirs = _measure(released.command("report", *their_files), directory, samples)
    command = [*cli.BEAMPROF, "report", *our_files]
    seconds, megabytes = zip(
        *(_measure(command, directory, samples) for _ in range(ROUNDS)), strict=True
    )
    show(f"{what}: CPU time", seconds, " s")
    show(f"{what}: CPU time of {released.COMMIT}", theirs[:1], " s")
    show(f"{what}: times as fast", [theirs[0] / it for it in seconds], "x", 1)
    show(f"{what}: peak memory", megabytes, " MB", 0)
    show(f"{what}: peak memory of {released.COMMIT}", theirs[1:], " MB", 0)
    show(f"{what}: share of its memory", [it / theirs[1] for it in megabytes], "")
    return min(megabytes)


def measure(command, directory):
    """CPU seconds and peak megabytes."""
    order = json.dumps([command, "summary.txt"])
    launcher = [sys.executable, "-S", "-c", MEASURE]
    used = subprocess.check_output(launcher, input=order, text=True, cwd=directory)
    return tuple(map(float, used.split()))


def _measure(command, directory, samples):
    used = measure(command, directory)
    assert f"\n{samples:,} samples in " in (directory / "summary.txt").read_text()
    return used


def _in_both_formats(profile, directory):
    profile.save(directory / "saved.pb.gz")
    content = (directory / "saved.pb.gz").read_bytes()
    message = profile_message().FromString(gzip.decompress(content))
    message.ClearField("times")
    facts = message.comment[0]
    message.string_table[facts] = message.string_table[facts].replace('"format": 2', '"format": 1')
    return {1: gzip.compress(message.SerializeToString(), 6), 2: content}


def _profile(samples, duration_ns, rate):
    return Profile(
        samples=tuple(samples),
        counters=Counters(samples=sum(it.count for it in samples)),
        start_ns=START_NS,
        duration_ns=duration_ns,
        period_ns=10**9 // rate,
    )


def _with_distinct_stacks():
    """As many stacks, and frames in them, as a recording can hold."""
    chance, period_ns = random.Random(1), 10**9 // 99
    frames = [
        Frame(f"module_{it // 100}:function_{it // 4}/2", "beam", f"module_{it // 100}.erl", it + 1)
        for it in range(20_000)
    ]
    label_sets = [
        {
            "process.pid": 1234,
            "thread.name": f"erts_sched_{it % 4}",
            "beam.activity": ("erlang", "bif", "gc")[it % 3],
            "beam.process.pid": f"<0.{it // 12}.0>",
            "beam.process.initial_call": f"worker_{it // 12 % 20}:init/1",
        }
        for it in range(12_000)
    ]
    samples = [
        Sample(
            tuple(chance.choices(frames, k=chance.randint(8, 24))),
            chance.choice(label_sets),
            1,
            timestamps_ns=(START_NS + it * period_ns,),
        )
        for it in range(STACKS)
    ]
    return _profile(samples, STACKS * period_ns, 99)


def _interval_of(recorded, chance):
    """A minute's samples, drawn from a real recording."""
    moments = range(START_NS, START_NS + INTERVAL_NS, 10**9 // RATE)
    counts = [it.count for it in recorded.samples]
    times = collections.defaultdict(list)
    for moment, row in zip(
        moments, chance.choices(range(len(counts)), counts, k=len(moments)), strict=True
    ):
        times[row].append(moment)
    samples = [
        dataclasses.replace(recorded.samples[row], count=len(it), timestamps_ns=tuple(it))
        for row, it in times.items()
    ]
    return _profile(samples, INTERVAL_NS, RATE)
