"""What the agent's record of a node's state costs, and a report on a day of it."""

import gzip
import itertools
import json
import shutil
import time

from beamprof._base.clock import iso_text
from beamprof._formats.archive import stem_at
from support import cli, proc
from support.pprof_schema import profile_message
from support.vm import NO_SPINNING, wait_until

from benchmarks.bench import ROUNDS, sampling, show
from benchmarks.large_reports import measure

INTERVAL = 10
FILES_A_DAY = 86_400 // INTERVAL
RECORDED_FILES = 18
WINDOW = 6 * INTERVAL


def _agent(pid, directory, *options):
    return sampling(cli.start("agent", "--pid", pid, "--output-dir", directory, *options))


def state_cost(bench, sizes=(10_000, 1_000_000)):
    """Two agents on one VM, one of them without the state. Its processes come and go."""
    for size in sizes:
        with bench.vm(*NO_SPINNING, "+P", str(max(2 * size, 2**20))) as vm:
            vm.eval(f"incidents:crowd({size})")
            vm.eval("element(1, timer:apply_interval(100, lists, seq, [1, 100000]))")
            with (
                _agent(vm.pid, bench.scratch()) as with_state,
                _agent(vm.pid, bench.scratch(), "--record-state", "false") as without,
            ):
                # An agent reads symbols at its first samples, which would be taken for the state.
                vm.eval("incidents:stall(), incidents:spike(2000)")
                marks = []
                for seconds in (2.5 * INTERVAL, WINDOW, WINDOW, WINDOW):
                    time.sleep(seconds)
                    marks.append(proc.cpu_seconds(with_state.pid) - proc.cpu_seconds(without.pid))
        shares = [100 * (b - a) / WINDOW for a, b in itertools.pairwise(marks)]
        show(f"{size:,} processes: added by the state, of a core", shares, "%", 3)


def day(bench):
    recorded = bench.scratch()
    with bench.loaded_broker() as pid, _agent(pid, recorded):
        wait_until(lambda: len(list(recorded.glob("*.pb.gz"))) >= RECORDED_FILES, seconds=300)
    a_day_of(bench, sorted(recorded.glob("*.pb.gz"))[:RECORDED_FILES])


def a_day_of(bench, files):
    """Real files, moved in time again and again."""
    whole, alone, scratch = bench.scratch(), bench.scratch(), bench.scratch()
    originals = [gzip.decompress(it.read_bytes()) for it in files]
    first_ns = profile_message().FromString(originals[0]).time_nanos
    starts = [first_ns + place * INTERVAL * 10**9 for place in range(FILES_A_DAY)]
    for place, start_ns in enumerate(starts):
        moved = _moved(originals[place % len(originals)], start_ns)
        (whole / f"{stem_at(start_ns)}.pb.gz").write_bytes(moved)
    show("a day's files", [sum(it.stat().st_size for it in whole.iterdir()) / 1e6], " MB", 0)

    noon, count = FILES_A_DAY // 2, 300 // INTERVAL
    for path in sorted(whole.iterdir())[noon : noon + count]:
        shutil.copy(path, alone)
    window = ["--since", iso_text(starts[noon]), "--until", iso_text(starts[noon + count])]
    report = [*cli.BEAMPROF, "report"]
    rounds = [
        [measure([*report, *words], scratch)[0] for words in ([str(whole), *window], [str(alone)])]
        for _ in range(ROUNDS)
    ]
    show("five minutes out of the day: CPU time", [it[0] for it in rounds], " s")
    show("five minutes out of the day: times those files alone", [a / b for a, b in rounds], "x")
    seconds, megabytes = measure([*report, str(whole)], scratch)
    show("the whole day: CPU time", [seconds], " s", 1)
    show("the whole day: peak memory", [megabytes], " MB", 0)


def _moved(content, start_ns):
    message = profile_message().FromString(content)
    shift_ms = (start_ns - message.time_nanos) // 10**6
    message.time_nanos, message.duration_nanos = start_ns, INTERVAL * 10**9
    if message.HasField("times"):
        message.times.first_ms += shift_ms
    timeline = json.loads(message.timeline)
    timeline["events"] = [it for it in timeline["events"] if it["kind"] != "start"]
    for event in timeline["events"]:
        event["start_ns"] += shift_ms * 10**6
    for gauge in timeline["gauges"]:
        gauge["readings"] = [(at + shift_ms * 10**6, value) for at, value in gauge["readings"]]
    message.timeline = json.dumps(timeline, separators=(",", ":")).encode()
    # A reader knows a whole file by the comments at its end.
    comments = profile_message()(comment=message.comment)
    message.ClearField("comment")
    return gzip.compress(message.SerializeToString() + comments.SerializeToString(), 6)
