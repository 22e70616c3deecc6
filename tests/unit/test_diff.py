"""`beamprof diff`"""

import random
import re
from collections import Counter
from xml.etree import ElementTree

import beamprof
import pytest
from beamprof._analysis.comparison import Comparison
from beamprof._analysis.significance import is_significant
from support.diffs import NO_CHANGE, diff, table
from support.profiles import made_up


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
    assert table(result) == [("m:a/0", "noise", 300, 300), ("m:b/0", "noise", 200, 200)]
    assert "They ran 2.00 times as much per second after" in result.stdout
    assert NO_CHANGE in result.stdout


def test_idle_spinning_is_shown_but_moves_no_verdict(tmp_path):
    def with_spinning(samples):
        spin = (beamprof.Frame("sched_spin_wait", "native"),)
        idle = made_up({spin: samples}, labels={"beam.activity": "busy_wait"})
        return beamprof.Profile.merge([idle, made_up({("m:a/0",): 500, ("m:b/0",): 300})])

    result = diff(with_spinning(2000), with_spinning(1000), tmp_path)
    assert table(result) == [("m:a/0", "noise", 500, 500), ("m:b/0", "noise", 300, 300)]
    assert re.search(r"2,000.0 +1,000.0 +-1,000.0  busy_wait", result.stdout)


def test_a_caller_is_found_behind_a_shared_helper(tmp_path):
    def calling(*counts):
        return made_up({("m:spin/1", f"m:{it}/0"): n for it, n in zip("abc", counts, strict=True)})

    rows = table(diff(calling(1000, 1000, 1000), calling(1500, 750, 750), tmp_path))
    assert [it[:2] for it in rows] == [("m:spin/1", "more"), ("m:a/0", "more in callees")]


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
