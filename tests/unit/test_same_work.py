"""The comparison and its gate, on counts that are drawn as a sampler would draw them."""

import dataclasses
import itertools
import json
import math
import random
import re

import beamprof
import pytest
from support import cli, nights
from support.diffs import diff, table
from support.paths import FIXTURES
from support.profiles import made_up, of_process

COSTS = {"price": 35, "parse": 22, "render": 17, "check": 12, "index": 8, "send": 4, "log": 2}
SETTINGS = ["steady", "closed_loop", "job"]
_starts = itertools.count(nights.NIGHT_NS // 10**9, 100)


def counted(counts, **options):
    return made_up({(f"m:{name}/0",): n for name, n in counts.items() if n}, **options)


def as_whole_command(profile):
    run = {
        "beamprof.run.start_ns": profile.start_ns,
        "beamprof.run.duration_ns": profile.duration_ns,
    }
    samples = tuple(dataclasses.replace(it, resource=run) for it in profile.samples)
    return dataclasses.replace(profile, samples=samples)


def job(counts, **options):
    return as_whole_command(counted(counts, start=next(_starts), **options))


def drawn(chance, setting, slower=None, work=1, speed=0.07):
    """Each has its own length, rate and speed of the machine, and of each function."""
    seconds, rate = chance.choice([(10, 1999), (30, 999), (20, 1999)])
    costs = {
        name: cost * (slower or {}).get(name, 1) * chance.lognormvariate(0, 0.02)
        for name, cost in COSTS.items()
    }
    machine = chance.lognormvariate(0, speed)
    if setting == "closed_loop":
        each = chance.choice([0.5, 1]) * seconds / sum(costs.values())
    else:
        each = machine * work * (0.08 if setting == "job" else 0.005 * seconds)
    means = {name: cost * each * rate for name, cost in costs.items()}
    counts = {name: round(chance.gauss(it, math.sqrt(it))) for name, it in means.items()}
    return (job if setting == "job" else counted)(counts, seconds=seconds, rate=rate)


def called(result):
    return {it.function: it.verdict for it in result.functions if it.verdict in ("more", "less")}


@pytest.mark.parametrize("setting", SETTINGS)
def test_unchanged_code_passes_and_one_slower_function_is_the_only_one_named(setting, is_soak):
    chance, rounds = random.Random(setting), 3000 if is_soak else 100

    def compared(slower):
        old, new = drawn(chance, setting), drawn(chance, setting, slower)
        return beamprof.diff(old, new, fail_on="10%")

    unchanged = [compared({}) for _ in range(rounds)]
    assert {it.basis for it in unchanged} == {"run" if setting == "job" else "proportions"}
    passed = sum(it.gate.passed and not called(it) for it in unchanged)
    slower = [compared({"price": 1.5}) for _ in range(rounds)]
    found = sum(called(it) == {"m:price/0": "more"} and not it.gate.passed for it in slower)
    print(f"{setting}: of {rounds}, {passed} unchanged passed, and {found} slower were found")
    assert min(passed, found) >= 0.99 * rounds


def test_a_doubled_function_is_found_while_the_load_halves():
    old = counted({name: 100 * cost for name, cost in COSTS.items()})
    new = counted({name: (100 if name == "price" else 50) * cost for name, cost in COSTS.items()})
    result = beamprof.diff(old, new)
    assert called(result) == {"m:price/0": "more"}
    assert (result.functions[0].factor, result.total.factor) == pytest.approx((2, 1.35))
    assert result.conclusion.startswith("m:price/0 takes 2.00 times the time: +35.0% of the total")


def test_a_function_and_its_many_callees_are_one_change():
    def profile(factor):
        sorting = {(f"lists:merge{n}/2", "m:price/0", "m:serve/0"): 500 * factor for n in range(4)}
        others = {(f"m:{name}/0", "m:serve/0"): 1500 for name in ("parse", "render", "check")}
        return made_up(sorting | others)

    found = called(beamprof.diff(profile(1), profile(2)))
    assert found == {f"lists:merge{n}/2": "more" for n in range(4)}


def test_a_job_that_does_three_times_its_work_fails(tmp_path):
    chance = random.Random(1)
    result = diff(drawn(chance, "job"), drawn(chance, "job", work=3), tmp_path, "--fail-on", "10%")
    assert result.returncode == 3
    assert "Basis: run." in result.stdout
    assert re.search(r"failed: .* which is over 10%, in m:price/0, m:parse/0", result.stderr)


def test_one_run_admits_what_several_can_tell():
    chance = random.Random(2)
    old, new = ([drawn(chance, "job", work=it, speed=0.02) for _ in range(5)] for it in (1, 1.25))
    one = beamprof.diff(old[0], new[0], fail_on=10)
    assert one.gate.passed
    assert "by up to 40% cannot be told from the machine's speed" in one.notes[1]
    assert re.match(r"They did change by \+2\d%", one.notes[2])
    several = beamprof.diff(old, new, fail_on=10)
    assert (several.runs, several.gate.passed) == ((5, 5), False)
    assert several.total.factor == pytest.approx(1.25, abs=0.04)
    merged = beamprof.diff(beamprof.Profile.merge(old), beamprof.Profile.merge(new), fail_on=10)
    assert (merged.basis, merged.runs, merged.gate.passed) == ("run", (5, 5), False)


def test_runs_that_differ_widely_are_no_evidence():
    def runs(*prices, machine=(1, 1, 1)):
        sizes = [{**COSTS, "price": it} for it in prices]
        return [
            job({name: round(100 * cost * speed) for name, cost in costs.items()})
            for costs, speed in zip(sizes, machine, strict=True)
        ]

    assert called(beamprof.diff(runs(30, 30, 30), runs(45, 45, 45))) == {"m:price/0": "more"}
    assert called(beamprof.diff(runs(10, 30, 50), runs(20, 45, 70))) == {}
    old, new = runs(30, 30, 30, machine=(1, 2, 1)), runs(30, 30, 30, machine=(2, 2, 2))
    assert beamprof.diff(old, new, fail_on=10).gate.passed


def test_a_part_of_a_command_is_no_whole_run(tmp_path):
    whole = job({name: 100 * cost for name, cost in COSTS.items()})
    whole.save(tmp_path / "whole.pb.gz")
    half = whole.start_ns + whole.duration_ns // 2
    cli.run("report", "whole.pb.gz", "--until", half, "-o", "half.pb.gz", cwd=tmp_path)
    assert beamprof.diff(whole, tmp_path / "whole.pb.gz").basis == "run"
    assert beamprof.diff(whole, tmp_path / "half.pb.gz").basis == "proportions"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({"a": 5000}, {"a": 7500}, "m:a/0 runs alone"),
        ({"a": 20, "b": 9}, {"a": 30, "b": 9}, "29 and 39 samples of the program's work are too"),
        ({"a": 6000, "b": 4000}, {"a": 6923, "b": 3077}, "whether m:a/0 got 1.50 times as costly"),
        ({"a": 5000, "b": 5000}, {"c": 5000, "d": 5000}, "no function kept its proportions"),
        ({}, {}, "0 and 0 samples"),
    ],
)
def test_where_the_profiles_cannot_tell_there_is_no_verdict_and_no_pass(old, new, words, tmp_path):
    result = beamprof.diff(counted(old), counted(new))
    assert words in result.conclusion
    assert {it.verdict for it in (result.total, *result.functions, *result.activities)} == {None}
    gated = diff(counted(old), counted(new), tmp_path, "--fail-on=10", "--json", "-o", "a.html")
    assert (gated.returncode, json.loads(gated.stdout)["gate"]["passed"]) == (1, None)


def test_two_functions_are_told_apart_by_a_steady_load():
    result = beamprof.diff(counted({"a": 3000, "b": 2000}), counted({"a": 4500, "b": 2000}))
    assert called(result) == {"m:a/0": "more"}


def test_the_user_can_give_the_work_or_the_basis(tmp_path):
    old, new = counted({"a": 5000}), counted({"a": 5000})
    result = diff(old, new, tmp_path, "--work", "20,000", "10_000")
    assert table(result) == [("m:a/0", "more", 2.5, 5)]
    assert "ms/unit" in result.stdout
    assert beamprof.diff(old, new, basis="second", fail_on=10).gate.passed
    longer = counted({"a": 15000}, seconds=30)
    assert beamprof.diff(old, longer, basis="run").total.factor == pytest.approx(3)


@pytest.mark.parametrize("largest", [35, 900])
def test_too_few_samples_say_how_long_to_record_and_that_is_enough(largest):
    def recorded(seconds):
        costs = {**COSTS, "price": largest}
        counts = {
            name: round(30 * seconds * it / sum(costs.values())) for name, it in costs.items()
        }
        return counted(counts, seconds=seconds)

    with pytest.raises(beamprof.InputError, match="too few samples to see a rise of 10%") as error:
        beamprof.diff(recorded(10), recorded(10), fail_on="10%")
    seconds = int(re.search(r"each side for ([\d,]+) s", str(error.value))[1].replace(",", ""))
    assert beamprof.diff(recorded(seconds), recorded(seconds), fail_on="10%").gate.passed
    with pytest.raises(beamprof.InputError):
        beamprof.diff(recorded(seconds // 2), recorded(seconds // 2), fail_on="10%")


@pytest.mark.parametrize(("limit", "status"), [("10%", 3), (" 12,5 % ", 3), ("25", 0), (None, 0)])
def test_the_limit_decides_the_status_and_json_has_the_fields_of_python(limit, status, tmp_path):
    old = counted({name: 200 * cost for name, cost in COSTS.items()})
    new = counted({name: (300 if name == "price" else 200) * it for name, it in COSTS.items()})
    result = diff(old, new, tmp_path, "--json", *(["--fail-on", limit] if limit else []))
    assert result.returncode == status
    printed = json.loads(result.stdout)
    assert printed == json.loads(
        json.dumps(dataclasses.asdict(beamprof.diff(old, new, fail_on=limit)))
    )
    first = printed["functions"][0]
    assert (first["function"], first["verdict"]) == ("m:price/0", "more")
    assert (first["before"], first["after"]) == pytest.approx((7e9, 10.5e9))
    assert printed["total"]["factor"] == pytest.approx(1.175)


def test_processes_and_activities_are_judged_on_the_same_scale():
    def node(price, load):
        till = {("m:price/0",): price * load, ("m:parse/0",): 3000 * load}
        web = {("m:render/0",): 2000 * load, ("m:check/0",): 2000 * load}
        parts = of_process(till, "<0.1.0>", name="till"), of_process(web, "<0.2.0>", name="web")
        return beamprof.Profile.merge(parts)

    result = beamprof.diff(node(3000, 2), node(4500, 1))
    assert {it.name: it.verdict for it in result.processes} == {"till": "more", "web": "noise"}
    assert [(it.name, it.verdict) for it in result.activities] == [("erlang", "more")]
    narrowed = beamprof.diff(node(3000, 2), node(4500, 1), process="till", fail_on=20)
    assert (narrowed.total.factor, narrowed.gate.passed) == (pytest.approx(1.25), False)


def test_collections_that_only_move_are_no_change_but_more_of_them_are():
    def collecting(**counts):
        work = counted({name: 100 * cost for name, cost in COSTS.items()})
        return beamprof.Profile.merge([work, counted(counts, labels={"beam.activity": "gc"})])

    assert called(beamprof.diff(collecting(log=1000), collecting(send=1000))) == {}
    assert called(beamprof.diff(collecting(log=1000), collecting(log=3000))) == {"m:log/0": "more"}


def test_loading_code_is_left_out_of_a_commands_total():
    def run(loading):
        counts = {(f"m:{name}/0",): 50 * cost for name, cost in COSTS.items()}
        counts["erts_internal:prepare_loading/2", "code:ensure_loaded/1"] = loading
        return as_whole_command(made_up(counts, start=next(_starts)))

    result = beamprof.diff(run(1000), run(3000), fail_on=10)
    assert (result.gate.passed, called(result)) == (True, {})


def test_growth_is_compared_in_bytes(tmp_path):
    old, new = (
        dataclasses.replace(job({"cache": it, "parse": 2000}, mode="growth"), period_ns=4096)
        for it in (1000, 3000)
    )
    result = beamprof.diff(old, new)
    assert (result.unit, result.functions[0].after) == ("bytes", 3000 * 4096)
    assert table(diff(old, new, tmp_path))[0] == ("m:cache/0", "more", 4096, 12288)


def test_idle_processes_do_not_measure_the_work_of_a_wall_clock_profile():
    def node(**counts):
        def process(name, status, stacks):
            labels = {"beam.process.name": name, "beam.process.status": status}
            return counted(stacks, mode="wall", labels=labels)

        idle = [process(f"idle{n}", "waiting", {f"loop{n}": 9000}) for n in range(9)]
        return beamprof.Profile.merge([*idle, process("till", "running", counts)])

    result = beamprof.diff(node(a=3000, b=3000, c=3000), node(a=5400, b=1800, c=1800))
    assert called(result) == {"m:a/0": "more"}
    assert result.total.factor == pytest.approx(5 / 3)


def test_one_burst_is_no_change_but_the_same_samples_spread_evenly_are():
    def recording(*extra):
        steady = [nights.work("till", f"m:{it}/0", 0, 120, 2) for it in ("a", "b", "c")]
        return nights.night(*steady, *extra)

    burst, even = (
        nights.work("till", "m:a/0", 50, 55, 30),
        nights.work("till", "m:a/0", 0, 120, 1.25),
    )
    assert called(beamprof.diff(recording(), recording(burst))) == {}
    assert called(beamprof.diff(recording(), recording(even))) == {"m:a/0": "more"}


def test_two_windows_of_one_directory(tmp_path):
    steady = [nights.work("till", f"m:{it}/0", 0, 120, 2) for it in ("a", "b", "c")]
    nights.write(tmp_path, nights.night(*steady, nights.work("till", "m:a/0", 80, 120, 2)))

    def run(*words):
        times = [f"2026-12-26T03:{it}Z" if ":" in it else it for it in words]
        return cli.run("diff", tmp_path, *times)

    assert table(run("--since", "01:20"))[0] == ("m:a/0", "more", 2000, 4000)
    assert table(run("--since", "00:40", "--until", "01:00"))[0][1] == "noise"
    backwards = run(
        "--since", "00:00", "--until", "00:30", "--old-since", "01:30", "--old-until", "02:00"
    )
    assert table(backwards)[0] == ("m:a/0", "less", 4000, 2000)
    early = run("--since", "00:00")
    assert early.returncode == 1


def test_profiles_of_the_released_build_are_compared_by_proportions():
    saved = FIXTURES / "released/cpu.pb.gz"
    result = cli.run("diff", saved, saved)
    assert "Basis: proportions." in result.stdout
    assert {it[1] for it in table(result)} == {"noise"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--fail-on", "0"], "a percentage above 0"),
        (["--fail-on", "nan"], "a percentage above 0"),
        (["--work", "0", "5"], "two positive numbers"),
        (["--work", "1,5", "5"], "not a number such as"),
        (["--basis", "work"], "goes with the units of work"),
        (["--old", "old.pb.gz"], "give two profiles"),
    ],
)
def test_a_wrong_call_is_refused(options, words, tmp_path):
    result = diff(counted({"a": 1}), counted({"a": 1}), tmp_path, *options)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
