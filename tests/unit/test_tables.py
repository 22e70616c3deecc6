"""Every view agrees on whose a sample is and what it is charged to, and a profile is a value."""

import copy
import dataclasses
import json
import pickle

import pytest
from beamprof import Config, Counters, Frame, Profile, Sample, UsageError
from beamprof._agent.pipeline import Processors
from beamprof._model.profile import tables_of
from support import cli, profiles
from support.profiles import made_up

FAILED = Frame("[unwind failed: no rule]", "marker")
SPIN, IDLE = Frame("w:spin/1", "beam"), Frame("erts_schedule", "native")
FUN = {"beam.process.initial_call": "erlang:apply/2", "beam.activity": "erlang"}


def of(*samples, **changes):
    counters = Counters(samples=sum(it.count for it in samples))
    return dataclasses.replace(made_up({}), samples=samples, counters=counters, **changes)


def in_vm(name, count, **resource):
    labels = {"process.pid": 1, "beam.process.pid": "<0.90.0>", "beam.process.name": name}
    return of(Sample((SPIN,), labels, count, {"process.pid": 1} | resource))


def groups(profile):
    return {(it["vm"], it["name"]): it["count"] for it in tables_of(profile).groups()}


def test_a_process_filter_keeps_what_the_summary_calls_so():
    profile = of(
        Sample((SPIN,), FUN | {"beam.process.pid": "<0.1.0>"}, 900),
        Sample((SPIN, FAILED), FUN | {"beam.process.pid": "<0.1.0>"}, 50),
        Sample((SPIN,), FUN | {"beam.process.name": "code_server"}, 7),
    )
    expected = {"fun in w:spin/1": 900, "erlang:apply/2": 50, "code_server": 7}
    assert {name: count for (_, name), count in groups(profile).items()} == expected
    assert {name: profile.filter(process=name).counters.samples for name in expected} == expected
    assert profile.filter(process="0.1.0").counters.samples == 950


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ({"host.name": "a"}, {"host.name": "b"}, ["1 on a", "1 on b"]),
        ({"container.id": "a" * 64}, {"container.id": "b"}, [f"1 in {'a' * 12}", "1 in b"]),
        ({"service.instance.id": "a"}, {"service.instance.id": "b"}, ["1 #1", "1 #2"]),
    ],
)
def test_vms_with_the_same_os_pid_stay_apart(first, second, names):
    merged = Profile.merge([in_vm("cart", 60, **first), in_vm("billing", 40, **second)])
    assert groups(merged) == {(names[0], "cart"): 60, (names[1], "billing"): 40}
    assert [it["count"] for it in tables_of(merged).processes()] == [60, 40]
    assert not merged.warnings


def test_a_vm_that_becomes_a_node_is_still_one():
    vm = {"service.instance.id": "a"}
    later = dataclasses.replace(
        in_vm("cart", 4, **vm, **{"beam.node.name": "n@h"}), start_ns=10**10
    )
    assert groups(Profile.merge([in_vm("cart", 6, **vm), later])) == {("1", "cart"): 10}


def test_a_processor_that_drops_failed_samples_counts_as_a_filter_does():
    class DropFailed:
        def process(self, profile):
            kept = tuple(it for it in profile.samples if FAILED not in it.stack)
            return dataclasses.replace(profile, samples=kept)

    profile = dataclasses.replace(
        made_up({(SPIN,): 5, (SPIN, FAILED): 3}),
        counters=Counters(samples=8, lost=2, failed={"no rule": 3}),
    )
    processors = Processors(Config(), {"drop": DropFailed()})
    processed = processors.apply(profile)
    processors.close()
    filtered = profile.filter(lambda it: FAILED not in it.stack)
    assert processed.counters == filtered.counters == Counters(samples=5, lost=2)


@pytest.mark.parametrize("native", [False, True])
def test_a_filter_keeps_each_function_that_top_lists(native):
    profile = of(
        Sample((IDLE,), {"beam.activity": "scheduler"}, 69),
        Sample((), {"beam.activity": "other"}, 2),
        Sample((IDLE, SPIN), {"beam.activity": "scheduler"}, 5),
    )
    top = profile.top(None, native=native)
    assert top[0].function == ("erts_schedule" if native else "[scheduler]")
    for function, _, total in top:
        assert profile.filter(function=function).counters.samples == total


@pytest.mark.parametrize("mode", ["cpu", "wall", "growth"])
def test_a_mistyped_activity_is_an_error_in_every_mode(mode):
    profile = made_up({(SPIN,): 1}, mode=mode, labels={"beam.activity": "busy_wait"})
    with pytest.raises(
        UsageError, match=r"'wating' is not an activity. Choose from erlang"
    ) as error:
        profile.filter(activity="wating")
    assert ("waiting" in str(error.value)) == (mode == "wall")
    assert profile.filter(activity=" Busy-Wait").counters.samples == 1
    assert profile.filter(activity="literals").counters.samples == 0


@pytest.mark.parametrize("member", ["labels", "resource"])
def test_labels_cannot_be_changed_but_their_copies_can(member):
    sample = profiles.mixed().samples[0]
    unpickled = pickle.loads(pickle.dumps(sample))
    for each in (sample, unpickled, Sample((), {"a": 1}, 1, {"b": 2})):
        attributes = getattr(each, member)
        with pytest.raises(TypeError, match="cannot be changed"):
            attributes["team"] = "mine"
        with pytest.raises(TypeError, match="cannot be changed"):
            attributes.update(team="mine")
        for changeable in (attributes.copy(), copy.copy(attributes), copy.deepcopy(attributes)):
            changeable["team"] = "mine"
        assert "team" not in json.dumps(attributes)


def test_samples_are_made_only_when_asked_for(tmp_path):
    loaded = Profile.load(profiles.MIXED)
    profile = Profile.merge([loaded, loaded]).filter(activity="erlang")
    profile.top()
    for ending in (".pb.gz", ".folded", ".speedscope.json", ".otlp.pb"):
        profile.save(tmp_path / f"saved{ending}")
    assert "samples" not in vars(loaded) | vars(profile)
    assert profile.samples is profile.samples
    assert pickle.loads(pickle.dumps(loaded)) == copy.deepcopy(loaded) == loaded


def test_a_label_that_no_code_knows_is_saved_merged_and_summed(tmp_path):
    for team, count in (("red", 3), ("blue", 1)):
        made_up({(SPIN,): count}, labels={"team": team}).save(tmp_path / f"{team}.pb.gz")
    merged = Profile.merge([*map(Profile.load, tmp_path.iterdir()), made_up({(SPIN,): 2})])
    assert list(tables_of(merged).sum_by("team").items()) == [("red", 3), (None, 2), ("blue", 1)]


def test_a_growth_profile_counts_bytes(tmp_path):
    growth = dataclasses.replace(made_up({(SPIN,): 3}, mode="growth"), period_ns=4096)
    growth.save(tmp_path / "growth.pb.gz")
    assert Profile.load(tmp_path / "growth.pb.gz") == growth
    assert tables_of(growth).unit == "bytes"
    with pytest.raises(UsageError, match="growth and CPU profiles cannot be merged"):
        Profile.merge([growth, made_up({})])


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (Sample((SPIN,), {"share": 0.5}, 1), "'share' must be text or a whole number, not float"),
        (Sample((SPIN,), {}, -1), "count"),
        (Sample(("w:spin/1",), {}, 1), "function"),
    ],
)
def test_a_sample_that_no_file_could_hold_is_named(sample, cause):
    with pytest.raises(UsageError, match=cause):
        of(sample).top()


def test_a_vm_that_overlaps_itself_is_warned_of(tmp_path):
    def at(seconds, name="cart"):
        return dataclasses.replace(in_vm(name, 10), start_ns=int(seconds * 10**9))

    (warning,) = Profile.merge([at(0), at(20), at(6)]).warnings
    assert "VM 1 overlap by 4.0 s, so that time is counted twice" in warning
    assert not Profile.merge([at(10), at(0), at(19.99)]).warnings
    assert not Profile.merge([at(0), at(0, "billing")]).warnings
    twice = cli.run("report", profiles.MIXED, profiles.MIXED, "-o", tmp_path / "twice.folded")
    assert (twice.returncode, twice.stderr.count("is counted twice")) == (0, 1)
