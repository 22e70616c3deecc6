"""Findings and owners, on made-up profiles."""

import json

import beamprof
import pytest
from beamprof._analysis.findings.profile import findings
from beamprof._analysis.names import module_of
from support import cli, profiles

MS, SECOND = 10**6, 10**9


def with_timeline(**timeline):
    return beamprof.Profile(
        samples=(),
        counters=beamprof.Counters(),
        start_ns=0,
        duration_ns=60 * SECOND,
        period_ns=10 * MS,
        _timeline=json.dumps(timeline),
    )


def stall(cpu_ms, wall_ms=None, function="hash:all/1", activity="nif", scheduler="normal"):
    frame = dict.fromkeys(["file", "line", "binary", "address"])
    return {
        "kind": "stall",
        "start_ns": SECOND,
        "duration_ns": (wall_ms or cpu_ms) * MS,
        "resource": {},
        "labels": {
            "beam.process.name": "worker",
            "beam.activity": activity,
            "beam.scheduler.kind": scheduler,
            "beamprof.cpu_ns": cpu_ms * MS,
        },
        "stack": [{**frame, "kind": "beam", "function": function, "inlined": False}],
    }


@pytest.mark.parametrize(
    ("stalls", "is_found"),
    [
        ([stall(120)], True),
        ([stall(50)] * 3, True),
        ([stall(50)] * 2, False),
        ([stall(50, function=f"m:f/{it}") for it in range(3)], False),
        ([stall(30, wall_ms=900)] * 9, False),
        ([stall(900, scheduler="dirty_cpu")], False),
        ([stall(900, scheduler="dirty_cpu", activity="gc")], True),
        ([stall(300, function="erts_internal:prepare_loading/2", activity="bif")], False),
    ],
)
def test_which_stalls_are_a_finding(stalls, is_found):
    kinds = [it.kind for it in findings(with_timeline(events=stalls))]
    assert kinds == ["stall"] * is_found


def test_throttling_counts_where_it_is_dense_and_not_across_a_gap():
    def kinds(readings, spans=()):
        gauge = {"name": "cgroup.throttled", "unit": "nanoseconds", "resource": {}, "labels": {}}
        readings = [(time * SECOND, value * SECOND) for time, value in readings]
        spans = [{"start_ns": start * SECOND, "end_ns": end * SECOND} for start, end in spans]
        profile = with_timeline(gauges=[{**gauge, "readings": readings}], spans=spans)
        return [(it.kind, it.time_ns) for it in findings(profile)]

    assert kinds([(0, 50), (59, 51)]) == []
    assert kinds([(0, 50), (40, 50), (42, 51), (59, 51)]) == [("throttling", 40 * SECOND)]
    assert kinds([(0, 50), (9, 50), (51, 90), (59, 90)], [(0, 10), (50, 60)]) == []


@pytest.mark.parametrize(
    ("function", "module"),
    [
        ("lists:map/2", "lists"),
        ("'a:b.c':'-f/1-fun-0-'/1", "'a:b.c'"),
        ("receive in shop:loop/1", "shop"),
        ("Shop.Cart.total/1", "Shop.Cart"),
        ("anonymous fn/2 in Shop.Cart.total/1", "Shop.Cart"),
        ('Shop."Total"/1', "Shop"),
        ("gleam/list.map", "gleam/list"),
        ("anonymous fn in shop/cart.total", "shop/cart"),
        ("(file)", None),
    ],
)
def test_the_module_of_a_function(function, module):
    assert module_of(function) == module


def test_report_sums_by_any_key_as_it_is_typed(tmp_path):
    profile, path = profiles.mixed(), tmp_path / "mixed.pb.gz"
    profile.save(path)

    def rows(key):
        lines = cli.run("report", path, "--by", key).stdout.splitlines()[1:]
        cells = (it.split(maxsplit=2) for it in lines)
        return {name: int(count.replace(",", "")) for _, count, name in cells}

    in_bifs = sum(it.count for it in profile.samples if it.labels["beam.activity"] == "bif")
    assert rows("beam.activity")["bif"] == rows(" BEAM.Activity")["bif"] == in_bifs > 0
    for key in ("module", "process.pid", "service.name", "Supervisor"):
        assert sum(rows(key).values()) == profile.counters.samples, key

    refused = cli.run("report", path, "--by", "colour")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "no sample has the key 'colour'. Choose from module, " in refused.stderr


def test_a_stall_threshold_without_a_unit_is_not_guessed():
    refused = cli.run("record", "--pid", "1", "--stall-threshold", "50")
    assert refused.returncode == 2
    assert "such as 50ms, not '50'. A number without a unit is seconds" in refused.stderr
