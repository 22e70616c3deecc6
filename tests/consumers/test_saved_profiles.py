"""A new recording through files, and through pprof."""

import dataclasses
import gzip

import beamprof
from beamprof import Profile
from support import cli
from support.paths import FIXTURES
from support.profiles import made_up
from support.stacks import count, within


def reloaded(profile, directory):
    profile.save(directory / "again.pb.gz")
    return Profile.load(directory / "again.pb.gz")


def test_a_recording_loads_whole_compressed_or_not(profile, saved, tmp_path):
    (tmp_path / "cpu.pb").write_bytes(gzip.decompress(saved.read_bytes()))
    assert Profile.load(saved) == profile == Profile.load(tmp_path / "cpu.pb")
    assert any(frame.binary_hash for sample in profile.samples for frame in sample.stack)
    assert profile.samples[0].resource["process.runtime.version"] == "28"


def test_mode_counters_warnings_and_each_resource_load(tmp_path):
    wall = made_up({("a:b/0",): 3}, mode="wall", labels={"zero": 0, "empty": "", "n": -1})
    vms = [{"service.name": "one"}, {}, {"service.name": "two", "process.pid": 2}]
    original = dataclasses.replace(
        wall,
        samples=tuple(dataclasses.replace(wall.samples[0], resource=vm) for vm in vms),
        counters=beamprof.Counters(samples=9, lost=1, truncated=2, folded=3, failed={"why": 4}),
        warnings=("mind this",),
    )
    assert reloaded(original, tmp_path) == original
    assert "samples/count wall/nanoseconds" in cli.pprof(tmp_path / "again.pb.gz", "-raw")


def test_what_pprof_itself_wrote_loads(profile, saved, tmp_path):
    cli.pprof(saved, "-proto", f"-output={tmp_path}/focused.pb.gz", "-focus=^chain:leaf")
    focused = Profile.load(tmp_path / "focused.pb.gz")
    assert focused.counters.samples == count(within(profile, "chain:leaf/1"))
    assert focused.top(None) == profile.filter(function="chain:leaf").top(None)


def test_merging_the_parts_gives_the_whole(profile):
    activities = {sample.labels["beam.activity"] for sample in profile.samples}
    merged = Profile.merge(profile.filter(activity=name) for name in activities)
    assert (merged.counters, merged.duration_ns) == (profile.counters, profile.duration_ns)
    assert merged.top(None, native=True) == profile.top(None, native=True)
    assert sum(len(sample.timestamps_ns) for sample in merged.samples) == profile.counters.samples


def test_pprof_sees_the_same_totals_and_tags_in_both_formats():
    old, new = (FIXTURES / f"format-{it}.pb.gz" for it in (1, 2))
    for view in ("-top", "-tags", "-traces"):
        assert cli.pprof(new, view) == cli.pprof(old, view) != ""
