"""Times of samples, events and gauges, through saving, filtering, merging and cutting."""

import collections
import dataclasses
import gzip
import itertools
import json
import pickle
import random

import pytest
from beamprof import Counters, Frame, Profile, Sample
from beamprof._model.profile import profile_of, tables_of
from support.paths import FIXTURES
from support.pprof_schema import profile_message

# Never write this file again: it stands for those that users keep. It has the samples of
# format-1.pb.gz, one every 2 ms in their order, with an event and a gauge.
FORMAT_2 = FIXTURES / "format-2.pb.gz"
MS, SECOND = 10**6, 10**9
START = 1_800_000_000 * SECOND + 123_456


def timed(stacks, start=START, rate=99, weights=None, count=None, **changes):
    """`count` samples at `rate`, with some jitter, spread over so many stacks."""
    chance, period = random.Random(start), SECOND // rate
    times = collections.defaultdict(list)
    for place, stack in enumerate(chance.choices(range(stacks), weights, k=count)):
        times[stack].append(start + place * period + chance.randrange(period // 10))
    samples = tuple(
        Sample((Frame(f"m:f{stack}/0", "beam"),), {"beam.activity": "gc"}, len(it), {}, tuple(it))
        for stack, it in times.items()
    )
    return Profile(
        samples=samples,
        counters=Counters(samples=count),
        start_ns=start,
        duration_ns=count * period,
        period_ns=period,
        **changes,
    )


def milliseconds(*profiles):
    samples = (sample for profile in profiles for sample in profile.samples)
    return sorted((time // MS, it.stack[0].function) for it in samples for time in it.timestamps_ns)


def reloaded(profile, directory):
    profile.save(directory / "again.pb.gz")
    return Profile.load(directory / "again.pb.gz")


def between(profile, since, until):
    return profile_of(tables_of(profile).between(since, until))


def test_times_survive_saving_filtering_and_merging_across_a_gap(tmp_path):
    monday, tuesday = (timed(20, START + day * 86_400 * SECOND, count=500) for day in (0, 1))
    merged = Profile.merge(reloaded(it, tmp_path) for it in (tuesday, monday))
    merged = reloaded(merged, tmp_path)
    assert milliseconds(merged) == milliseconds(monday, tuesday)
    assert min(min(it.timestamps_ns) for it in merged.samples) >= START
    assert milliseconds(merged.filter(function="m:f7")) == [
        it for it in milliseconds(monday, tuesday) if it[1] == "m:f7/0"
    ]
    # It still knows of its gap.
    assert between(merged, START + 3600 * SECOND, None).duration_ns == tuesday.duration_ns


@pytest.mark.parametrize(("stacks", "rate"), [(1, 19), (2000, 19), (2000, 999), (10**5, 99)])
def test_a_time_takes_at_most_three_bytes(stacks, rate, tmp_path):
    profile = timed(stacks, rate=rate, count=20_000)
    shuffled = random.Random(1).sample(profile.samples, len(profile.samples))
    without = [dataclasses.replace(it, timestamps_ns=()) for it in shuffled]
    for name, samples in (("with", shuffled), ("without", without)):
        dataclasses.replace(profile, samples=samples).save(tmp_path / f"{name}.pb.gz")
    sizes = [(tmp_path / f"{name}.pb.gz").stat().st_size for name in ("with", "without")]
    assert 0 < sizes[0] - sizes[1] <= 3 * 20_000


def test_past_the_limit_times_are_thinned_evenly_and_totals_stay_exact(tmp_path):
    first = timed(50, count=20_000, weights=[1 / (it + 1) ** 2 for it in range(50)])
    first.save(tmp_path / "first.pb.gz")
    message = profile_message().FromString(gzip.decompress((tmp_path / "first.pb.gz").read_bytes()))
    length = 300 * SECOND

    def parts():
        for _ in range(40):
            (tmp_path / "part.pb").write_bytes(message.SerializeToString())
            yield Profile.load(tmp_path / "part.pb")
            message.time_nanos += length
            message.times.first_ms += length // MS

    merged = reloaded(Profile.merge(parts()), tmp_path)
    assert merged.top(None) == [(name, 40 * own, 40 * own) for name, own, _ in first.top(None)]
    assert 250_000 <= sum(len(it.timestamps_ns) for it in merged.samples) <= 500_000
    edges = [START + it * 5 * length for it in range(9)]
    eighths = [between(merged, *it) for it in itertools.pairwise(edges)]
    assert sum(it.counters.samples for it in eighths) == 800_000
    for eighth in eighths:
        assert eighth.counters.samples == pytest.approx(100_000, rel=0.001)
        kept = sum(len(it.timestamps_ns) for it in eighth.samples)
        assert kept == pytest.approx(50_000, rel=0.01)


def test_samples_that_are_thinned_to_a_lower_rate_keep_their_times():
    fast = timed(5, rate=1000, count=10_000)
    merged = Profile.merge([fast, timed(1, START - 100 * SECOND, rate=100, count=10)])
    thinned = between(merged, START, None)
    assert thinned.counters.samples == len(milliseconds(thinned)) == 1000
    assert set(milliseconds(thinned)) <= set(milliseconds(fast))
    assert between(merged, START, START + 5 * SECOND).counters.samples == pytest.approx(500, abs=5)


def test_a_cut_goes_by_the_samples_own_times():
    profile, window = timed(30, count=1000), range(START + 2 * SECOND, START + 3 * SECOND)
    cut = between(profile, window.start, window.stop)
    inside = [time for it in profile.samples for time in it.timestamps_ns if time in window]
    assert sorted(time for it in cut.samples for time in it.timestamps_ns) == sorted(inside)
    assert (cut.counters.samples, cut.start_ns, cut.duration_ns) == (99, window.start, SECOND)
    assert not cut.warnings


def test_a_file_of_the_first_format_has_no_times_and_a_cut_says_so():
    old = Profile.load(FIXTURES / "format-1.pb.gz")
    assert not milliseconds(old)
    assert between(old, old.start_ns, None) == old
    half = between(old, None, old.start_ns + old.duration_ns // 2)
    assert half.counters.samples == 244
    assert "488 samples have no time" in half.warnings[0]


def test_a_file_of_the_second_format_still_opens():
    profile = Profile.load(FORMAT_2)
    assert profile == Profile.load(FIXTURES / "format-1.pb.gz")
    times = [time // MS for it in profile.samples for time in it.timestamps_ns]
    assert times == [profile.start_ns // MS + 2 * it for it in range(488)]
    timeline = json.loads(tables_of(profile).timeline)
    assert [(it["kind"], it["stack"][0]["function"]) for it in timeline["events"]] == [
        ("stall", "shop:price/2")
    ]
    assert [value for _, value in timeline["gauges"][0]["readings"]] == [0, 40]


def test_times_are_dropped_if_another_program_has_changed_the_samples(tmp_path):
    message = profile_message().FromString(gzip.decompress(FORMAT_2.read_bytes()))
    del message.sample[0]
    (tmp_path / "changed.pb").write_bytes(message.SerializeToString())
    changed = Profile.load(tmp_path / "changed.pb")
    assert changed.samples == Profile.load(FORMAT_2).samples[1:]
    assert not milliseconds(changed)


def test_events_and_gauges_are_saved_merged_and_cut(tmp_path):
    def with_timeline(second):
        start, owner = START + second * SECOND, {"resource": {"host.name": "a"}, "labels": {}}
        event = {"kind": "stall", "start_ns": start, "duration_ns": SECOND, "stack": []}
        gauge = {"name": "mailbox", "unit": "messages", "readings": [[start, second]]}
        in_a_nif = {"labels": {"beam.activity": "nif"}}
        timeline = {"events": [event | owner | in_a_nif], "gauges": [gauge | owner]}
        return timed(1, start, count=990, _timeline=json.dumps(timeline))

    def seconds(profile):
        timeline = json.loads(tables_of(profile).timeline)
        events = [(it["start_ns"] - START) // SECOND for it in timeline["events"]]
        return events, [[value for _, value in it["readings"]] for it in timeline["gauges"]]

    merged = Profile.merge(reloaded(with_timeline(it), tmp_path) for it in (20, 0, 10, 10))
    assert seconds(merged) == ([0, 10, 20], [[0, 10, 20]])
    for same in (
        reloaded(merged, tmp_path),
        merged.filter(activity="nif"),
        dataclasses.replace(merged, samples=()),
        pickle.loads(pickle.dumps(merged)),
    ):
        assert seconds(same) == seconds(merged)
    assert seconds(merged.filter(activity="bif")) == ([], [[0, 10, 20]])
    assert seconds(between(merged, START + 10 * SECOND + 1, None)) == ([10, 20], [[20]])
