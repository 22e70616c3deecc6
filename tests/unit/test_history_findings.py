"""What the agent's gauges, events and samples are taken to mean."""

import random
import signal
import subprocess
from dataclasses import replace

import beamprof
import pytest
from beamprof._agent import stand_ins
from beamprof._agent.history.alarms import Alarms
from beamprof._agent.history.lifetime import Lifetime
from beamprof._analysis.findings import history
from beamprof._dump import cgroup
from beamprof._model.profile import tables_of
from beamprof._model.timeline import Event, timeline_of
from support.cgroups import MadeUpGroups
from support.nights import RATE, SECOND, at, event, gauge, night, node, work

MB = 10**6


def found(*parts, **options):
    findings = history.findings(night(*parts, **options))
    return [(it.kind, (it.time_ns - at(0)) / SECOND, it.text) for it in findings]


def steady(cores, seconds=120):
    """Samples at random times, as a real load has them."""
    chance, sample = random.Random(1), work("web", "web:serve/1", 0, seconds, cores)
    times = sorted(at(chance.uniform(0, seconds)) for _ in range(sample.count))
    return replace(sample, timestamps_ns=tuple(times))


@pytest.mark.parametrize(
    ("part", "kind", "second", "words"),
    [
        (
            gauge("process.mailbox", [0, 0, 3000, 9000, 40, 0], name="mailer"),
            *("mailbox", None, ""),
        ),
        (
            gauge("process.mailbox", [0, 0, 3000, 9000, 8000, 0], name="mailer"),
            *("mailbox", 4, "mailbox of mailer grew from 0 to 9,000 messages within 4 seconds"),
        ),
        (gauge("process.mailbox", [50_000], name="a"), "mailbox", 0, "already high"),
        (
            gauge("table.memory", [MB, MB, MB, *range(2 * MB, 42 * MB, MB)], name="sessions"),
            *("memory", 6, "ETS table sessions grew from 1.0 MB to 41.0 MB"),
        ),
        (gauge("table.memory", [900 * MB, 920 * MB], name="cache"), "memory", None, ""),
        (gauge("process.memory", [40 * MB, 150 * MB] * 9, name="gc"), "memory", None, ""),
        (gauge("process.memory", [MB, 90 * MB, MB], name="once"), "memory", 2, "down again"),
        (gauge("memory.binary", [MB, 300 * MB]), "memory", 2, "binaries grew"),
        (gauge("memory.resident", [90 * MB, 900 * MB]), "memory", 2, "--mode growth"),
        (gauge("atoms.count", [9000, 9000, 80_000]), "atoms", 4, "80,000 atoms"),
        (gauge("processes.count", [300, 70_000]), "processes", 2, "70,000 processes"),
        (gauge("schedulers.queue", [0, *[400] * 9]), "run_queue", 2, "400 processes"),
        (event("exit", 9, signal=9, out_of_memory=1), "exit", 9, "for lack of memory"),
        (event("exit", 9, status=1), "exit", 9, "shop@host exited with status 1"),
        (event("exit", 9, status=0, uptime_ns=10**14), "exit", None, ""),
        (event("exit", 9, uptime_ns=10**14), "exit", 9, "after running for 28 hours"),
        (event("exit", 9, uptime_ns=SECOND), "exit", None, ""),
        (work("job", "job:sum/1", 50, 52), "cpu", 50, "job took 2.0 s of CPU time"),
        (work("job", "job:sum/1", 50, 50.3), "cpu", None, ""),
    ],
)
def test_each_cause_and_what_only_looks_like_it(part, kind, second, words):
    findings = found(part, steady(1.5))
    assert [it[:2] for it in findings] == ([] if second is None else [(kind, second)])
    assert all(words in it[2] for it in findings)


@pytest.mark.parametrize("cores", [0.02, 0.1, 0.3, 1, 8])
def test_hours_of_steady_load_have_no_spike(cores):
    seconds = round(60_000 / RATE / max(cores, 0.1))
    assert found(steady(cores, seconds), seconds=seconds) == []


@pytest.mark.parametrize("seconds", range(2, 9))
def test_a_short_look_at_a_busy_process_has_no_spike(seconds):
    busy = work("web", "web:serve/1", 0.9, seconds + 0.9, 4)
    assert found(busy, start=0.9, seconds=seconds) == []


def test_a_regular_job_is_no_spike_unless_it_takes_far_longer():
    regular = [work("job", "job:sum/1", it, it + 1) for it in range(0, 600, 60)]
    assert found(*regular, seconds=900) == []
    longer = found(*regular, work("job", "job:sum/1", 700, 720), seconds=900)
    assert [it[:2] for it in longer] == [("cpu", 700)]


def test_a_boot_is_neither_a_spike_nor_a_leak():
    boot = [work("init", f"boot:step_{it}/0", it / 2, it / 2 + 0.5) for it in range(8)]
    memory = gauge("memory.resident", [40 * MB, 200 * MB, 300 * MB, 300 * MB])
    assert len(found(*boot, memory)) == 2
    assert found(*boot, memory, event("code_load", 3, modules=400)) == []


def test_growth_is_named_once_and_with_its_node():
    table = gauge("table.memory", [MB, 300 * MB], name="sessions")
    totals = [gauge(it, [MB, 300 * MB]) for it in ("memory.ets", "memory.resident")]
    other = [gauge("atoms.count", [9000], resource=it) for it in (node(), node("cart", 43))]
    ((_, _, text),) = found(table, *totals, *other)
    assert text.startswith("On shop@host: The memory of the ETS table sessions")


def test_a_merge_keeps_peaks_ends_and_the_longest_events():
    def hour(number):
        values = [number + it % 7 for it in range(1800)]
        values[1000] = 10**6 if number == 5 else 3
        gauges = [gauge("ports.count", values, 3600 * number, name=str(it)) for it in range(9)]
        stalls = [
            Event(kind="stall", start_ns=at(3600 * number + it), duration_ns=it + 1)
            for it in range(100)
        ]
        lasting = Event(kind="deadlock", start_ns=at(0), duration_ns=number)
        return night(*gauges, *stalls, lasting, start=3600 * number, seconds=3600)

    merged = beamprof.Profile.merge(map(hour, range(24)))
    timeline = timeline_of(tables_of(merged))
    assert 50_000 < sum(len(it.readings) for it in timeline.gauges) <= 200_000
    readings = timeline.gauges[0].readings
    assert (readings[0][0], readings[-1][0]) == (at(0), at(24 * 3600 - 2))
    assert max(readings, key=lambda it: it[1]) == (at(5 * 3600 + 2000), 10**6)
    durations = {kind: [] for kind in ("stall", "deadlock")}
    for it in timeline.events:
        durations[it.kind].append(it.duration_ns)
    assert (len(durations["stall"]), min(durations["stall"])) == (2000, 17)
    assert durations["deadlock"] == [23]
    assert any(it.startswith("400 events of the kind stall are left out") for it in merged.warnings)


def test_a_filter_narrows_stalls_and_leaves_other_events():
    samples = [work(it, f"{it}:run/0", 0, 1) for it in ("job", "web")]
    stalls = [
        Event(kind="stall", start_ns=at(0), labels=it.labels, stack=it.stack) for it in samples
    ]
    profile = night(*samples, *stalls, event("exit", 9))
    for narrowed in (profile.filter(process="job"), profile.filter(function="job:*")):
        kept = timeline_of(tables_of(narrowed)).events
        assert [(it.kind, it.labels.get("beam.process.name")) for it in kept] == [
            ("stall", "job"),
            ("exit", None),
        ]


def test_a_process_is_dumped_once_and_dumps_are_rationed():
    def flood(pid, second, length=50_000):
        alarms.note("process.mailbox", {"beam.process.pid": pid}, [(at(second), length)])

    alarms = Alarms()
    for second in range(30):
        flood("<0.1.0>", second)
    assert alarms.take() == ["<0.1.0>"]
    flood("<0.1.0>", 30, 0)
    flood("<0.1.0>", 31)
    assert alarms.take() == ["<0.1.0>"]
    for number in range(2, 100):
        flood(f"<0.{number}.0>", 40)
    assert len(alarms.take()) == 8


def test_what_a_processor_drops_from_samples_is_dropped_from_the_state():
    parts = [gauge("process.mailbox", [20], name=it) for it in ("secret", "plain")]
    profile = night(*parts, event("exit", 1, status=2))

    def process(profile):
        kept = profile.filter(lambda it: it.labels.get("beam.process.name") != "secret")
        return replace(kept, samples=tuple(replace(it, labels={}) for it in kept.samples))

    state = stand_ins.processed(timeline_of(tables_of(profile)), profile, process)
    assert [(it.name, it.labels) for it in state.gauges] == [
        ("process.mailbox", {}),
        ("atoms.count", {}),
    ]
    assert state.events[0].labels == {"beamprof.status": 2}
    assert stand_ins.processed(state, profile, lambda _: None).gauges == ()


@pytest.mark.parametrize(
    ("number", "own", "machines", "labels"),
    [
        (signal.SIGKILL, 4, 8, {"beamprof.signal": 9, "beamprof.out_of_memory": 1}),
        (signal.SIGKILL, None, 8, {"beamprof.signal": 9, "beamprof.out_of_memory": 1}),
        (signal.SIGKILL, 3, 8, {"beamprof.signal": 9}),
        (signal.SIGTERM, 4, 8, {"beamprof.signal": 15}),
    ],
)
def test_a_kill_is_for_memory_only_if_the_kernel_counted_it(
    tmp_path, monkeypatch, number, own, machines, labels
):
    group, vmstat = {"memory.events": "oom 9\noom_kill 3\noom_group_kill 0\n"}, tmp_path / "vmstat"
    vmstat.write_text("pgfault 1\noom_kill 7\n")
    monkeypatch.setattr(cgroup, "_MACHINES_COUNTERS", vmstat)
    with subprocess.Popen(["sleep", "600"]) as victim:
        lifetime = Lifetime(victim.pid, MadeUpGroups([group]))
        running = lifetime.ending()
        victim.send_signal(number)
        group["memory.events"] = f"oom 9\noom_kill {own}\n" if own else ""
        vmstat.write_text(f"oom_kill {machines}\n")
        while (ending := lifetime.ending()) is None:
            pass
        lifetime.close()
    assert (running, ending) == (None, labels)
