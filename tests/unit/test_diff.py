"""`beamprof diff`"""

import os
import random
import re
from collections import Counter
from xml.etree import ElementTree

import beamprof
import pytest
from beamprof._analysis.comparison import Comparison, is_significant
from support import builds, cli
from support.profiles import made_up
from support.vm import FIRST_IN_LINE, NO_SPINNING, wait_for_samples

NO_CHANGE = "No significant change in any function."
_ROW = re.compile(r"^ *([\d,.]+) +([\d,.]+) +[-+]\S+ +[-+]\S+  (\w+(?: \w+)*)  +(.+)$", re.M)


def diff(old, new, directory, *options):
    old.save(directory / "old.pb.gz")
    new.save(directory / "new.pb.gz")
    return cli.run(
        "diff", "old.pb.gz", "new.pb.gz", *options, cwd=directory, through=cli.NO_CAPABILITIES
    )


def table(result):
    """Function, verdict, and self time before and after."""
    assert result.returncode == 0
    return [
        (function, verdict, float(old.replace(",", "")), float(new.replace(",", "")))
        for old, new, verdict, function in _ROW.findall(result.stdout)
    ]


def record_service_twice(new_vm, second_from=None):
    """At once and on one CPU, since a machine's speed and its other work change over time."""
    one_cpu = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    vms = [new_vm("+S", "1", *NO_SPINNING, through=FIRST_IN_LINE + one_cpu) for _ in range(2)]
    if second_from:
        vms[1].eval(f'code:add_patha("{second_from}")')
    with (
        beamprof.Profiler(vms[0].pid, rate=3989) as first,
        beamprof.Profiler(vms[1].pid, rate=2711) as second,
    ):
        for vm in vms:
            vm.start("service", "run")
        first.snapshot(reset=True)
        second.snapshot(reset=True)
        wait_for_samples(first, 3000)
        return first.snapshot(), second.snapshot()


def test_a_function_made_twice_as_slow_is_first(new_vm, tmp_path):
    source = (builds.PROGRAMS / "service.erl").read_text()
    moved_and_slower = "\n" * 7 + source.replace("PRICE_STEPS, 10000", "PRICE_STEPS, 20000")
    (tmp_path / "service.erl").write_text(moved_and_slower)
    builds.compile_programs(28, tmp_path, sources=[tmp_path / "service.erl"])

    rows = table(diff(*record_service_twice(new_vm, tmp_path), tmp_path))
    assert rows[0][:2] == ("service:price/2", "more")
    assert not {"service:parse/2", "service:render/2"} & {it[0] for it in rows if it[1] == "more"}


def test_two_runs_of_the_same_program_show_no_significant_change(new_vm, tmp_path):
    result = diff(*record_service_twice(new_vm), tmp_path)
    assert result.stdout.endswith(f"{NO_CHANGE}\n")
    assert {"service:parse/2", "service:price/2"} <= {function for function, *_ in table(result)}


def test_chance_alone_is_seldom_significant_and_a_doubling_nearly_always():
    chance = random.Random(7)
    stacks = [(f"m:f{n}/0",) for n in range(200)]
    weights = [1 / (n + 1) for n in range(200)]

    def verdicts(new_weights):
        old, new = (
            made_up(Counter(chance.choices(stacks, it, k=round(700 * sum(it)))))
            for it in (weights, new_weights)
        )
        changes = Comparison(old, new, ("old", "new"), lambda it: it, native=False).changes
        return [it.function for it in changes if is_significant(it.verdict)]

    assert sum(bool(verdicts(weights)) for _ in range(100)) <= 1
    doubled = [weights[0], 2 * weights[1], *weights[2:]]
    assert sum(verdicts(doubled) == ["m:f1/0"] for _ in range(20)) >= 19


def test_times_are_per_second_whatever_the_length_and_rate(tmp_path):
    old = made_up({("m:same/0",): 200, ("m:gone/0",): 100}, seconds=10, rate=100)
    new = made_up({("m:same/0",): 6000, ("m:new/0",): 3000}, seconds=60, rate=500)
    assert table(diff(old, new, tmp_path)) == [
        ("m:new/0", "more", 0, 100),
        ("m:gone/0", "less", 100, 0),
        ("m:same/0", "noise", 200, 200),
    ]
    assert table(diff(old, new, tmp_path, "--function", "m:new")) == [("m:new/0", "more", 0, 100)]

    diff(old, new, tmp_path, "-o", "diff.folded", "-o", "diff.svg")
    folded = (tmp_path / "diff.folded").read_text()
    assert folded == "m:gone/0 3000 0\nm:new/0 0 3000\nm:same/0 6000 6000\n"
    boxes = ElementTree.parse(tmp_path / "diff.svg").findall(".//{*}g")
    fills = {box[0].text.split()[0]: box[1].get("fill") for box in boxes}
    assert (fills["m:new/0"], fills["m:same/0"]) == ("rgb(255,100,100)", "rgb(250,250,250)")


def test_more_load_is_told_from_slower_code(tmp_path):
    old = made_up({("m:a/0",): 300, ("m:b/0",): 200})
    result = diff(old, made_up({("m:a/0",): 600, ("m:b/0",): 400}), tmp_path)
    assert table(result) == [("m:a/0", "in step", 300, 600), ("m:b/0", "in step", 200, 400)]
    assert NO_CHANGE in result.stdout


def test_idle_spinning_is_shown_but_moves_no_verdict(tmp_path):
    def with_spinning(samples):
        spin = (beamprof.Frame("sched_spin_wait", "native"),)
        idle = made_up({spin: samples}, labels={"beam.activity": "busy_wait"})
        return beamprof.Profile.merge([idle, made_up({("m:a/0",): 900_000 // samples})])

    result = diff(with_spinning(2000), with_spinning(1000), tmp_path)
    assert table(result) == [("m:a/0", "in step", 450, 900)]
    assert re.search(r"2,000.0 +1,000.0 +-1,000.0  busy_wait", result.stdout)


def test_a_caller_is_found_behind_a_shared_helper(tmp_path):
    old = made_up({("m:spin/1", "m:a/0"): 500, ("m:spin/1", "m:b/0"): 500})
    new = made_up({("m:spin/1", "m:a/0"): 667, ("m:spin/1", "m:b/0"): 333})
    assert table(diff(old, new, tmp_path))[0][:2] == ("m:a/0", "more in callees")


def test_native_functions_match_across_builds(tmp_path):
    def build(name, address, suffix):
        frames = [
            beamprof.Frame(f"nif.so+{address:#x}", "native", binary="/nif.so", build_id=name),
            beamprof.Frame(f"cook{suffix}", "native", binary="/nif.so", build_id=name),
            beamprof.Frame("libc.so+0x10", "native", binary="/libc.so", build_id="same"),
        ]
        return made_up({(frame, "m:nif/0"): 300 for frame in frames})

    result = diff(build("a", 0x100, ""), build("b", 0x240, ".isra.0"), tmp_path, "--native")
    assert table(result) == [(it, "noise", 300, 300) for it in ("cook", "libc.so+0x10", "nif.so+?")]


@pytest.mark.parametrize(
    ("new", "options", "status", "message"),
    [
        (made_up({("m:a/0",): 1}, mode="wall"), [], 1, "Compare two of the same mode"),
        (made_up({("m:a/0",): 1}, seconds=0), [], 1, "does not say how long"),
        (made_up({}), ["--function", "m:b"], 1, "no sample matches --function 'm:b'"),
        (made_up({}), ["-o", "diff.pb.gz"], 2, "End it in .html, .svg or .folded"),
    ],
)
def test_what_cannot_be_compared_is_refused(new, options, status, message, tmp_path):
    result = diff(made_up({("m:a/0",): 1}), new, tmp_path, *options)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
