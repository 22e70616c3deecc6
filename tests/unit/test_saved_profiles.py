"""Loading, filtering and merging, from Python and with `beamprof report`."""

import dataclasses
import gzip
import json
import random
import re
import subprocess
import zlib

import beamprof
import pytest
from beamprof import Profile
from support import cli, fuzz, profiles
from support.paths import FIXTURES
from support.pprof_schema import profile_message
from support.profiles import made_up
from support.stacks import count, within

# Never write this file again: it stands for those that users keep.
FORMAT_1 = FIXTURES / "format-1.pb.gz"


@pytest.fixture(scope="module")
def profile():
    return profiles.mixed()


@pytest.fixture
def saved():
    return profiles.MIXED


def test_a_file_of_the_first_format_still_opens():
    profile = Profile.load(FORMAT_1)
    assert profile.counters == beamprof.Counters(samples=488)
    assert (profile.mode, profile.period_ns, profile.duration_ns) == ("cpu", 2004008, 1012015547)
    assert profile.top(1) == [("lists:keyfind/3", 392, 392)]
    hottest = max(profile.samples, key=lambda it: it.count)
    assert (hottest.labels["beam.process.name"], hottest.labels["process.pid"]) == (
        "checkout",
        31694,
    )
    assert hottest.resource["process.runtime.version"] == "28"
    native, erlang = hottest.stack[0], hottest.stack[3]
    assert (native.function, native.kind, native.address) == (
        "erts_cmp_compound",
        "native",
        3660399,
    )
    assert native.binary_hash == "4f11ec3ab9da2dcd7be038d504b90ad5"
    assert erlang == beamprof.Frame("shop:price/2", "beam", "examples/shop/shop.erl", 36)


def changed(content, change):
    message = profile_message().FromString(gzip.decompress(content))
    change(message)
    return message.SerializeToString()


def replace_string(start, new):
    def change(message):
        (index,) = [n for n, it in enumerate(message.string_table) if it.startswith(start)]
        message.string_table[index] = new

    return lambda good: changed(good, change)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda good: b"", "it is empty"),
        (lambda good: gzip.compress(b""), "it is empty"),
        (lambda good: good[: len(good) // 2], "it is truncated"),
        (lambda good: good[:-4], "it is truncated"),
        (lambda good: gzip.decompress(good)[:900], "it is truncated or damaged"),
        (lambda good: good[:200] + bytes(20) + good[220:], "compressed data is damaged"),
        (lambda good: b"a:b/0;c:d/1 12\n", "it is text, such as folded stacks"),
        (lambda good: b"<!DOCTYPE html><p>502", "it is an HTML page"),
        (lambda good: b'{"profiles": []}', "it is a JSON file"),
        (lambda good: gzip.compress(random.Random(1).randbytes(999)), "not a pprof file"),
        (lambda good: changed(good, lambda it: it.location.pop()), "truncated or damaged"),
        (replace_string("samples", "alloc_objects"), "a pprof file of 'alloc_objects', 'cpu'"),
        (replace_string("# beamprof", '# beamprof {"format": 3}'), "of a later beamprof"),
        (replace_string("# beamprof", "# beamprof [1]"), "truncated or damaged"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(spoil, cause, tmp_path):
    (tmp_path / "bad.pb.gz").write_bytes(spoil(FORMAT_1.read_bytes()))
    with pytest.raises(beamprof.InputError, match=rf"cannot read '.*bad.pb.gz': .*{cause}"):
        Profile.load(tmp_path / "bad.pb.gz")


def test_no_cut_of_an_uncompressed_file_passes_for_whole(tmp_path):
    made_up({("a:b/0", "c:d/1"): 3, ("e:f/2",): 1}).save(tmp_path / "small.pb.gz")
    whole = gzip.decompress((tmp_path / "small.pb.gz").read_bytes())
    for length in range(3, len(whole)):
        (tmp_path / "cut.pb").write_bytes(whole[:length])
        with pytest.raises(beamprof.InputError, match="truncated"):
            Profile.load(tmp_path / "cut.pb")


def test_inflation_stops_at_the_limit(tmp_path):
    deflate = zlib.compressobj(wbits=31)
    member = deflate.compress(bytes(16 << 20)) + deflate.flush()
    # 16 GiB in all. Reading on to the end would find the damage there.
    (tmp_path / "bomb.pb.gz").write_bytes(member * 1024 + b"damage")
    result = cli.run("report", tmp_path / "bomb.pb.gz", through=["prlimit", f"--data={1 << 30}"])
    assert result.returncode == 1
    assert "inflates to more than the limit of 256 MiB" in result.stderr


def test_filters_keep_exactly_the_matching_samples(profile):
    def labelled(key, *values):
        return [it for it in profile.samples if it.labels.get(key) in values]

    pid = within(profile, "chain:leaf/1")[0].labels["beam.process.pid"]
    for arguments, expected in [
        ({"process": pid}, labelled("beam.process.pid", pid)),
        ({"process": pid.strip("<>")}, labelled("beam.process.pid", pid)),
        ({"process": "chain:run/0"}, labelled("beam.process.initial_call", "chain:run/0")),
        ({"activity": ["nif", "bif"]}, labelled("beam.activity", "nif", "bif")),
        ({"function": "chain:leaf/1"}, within(profile, "chain:leaf/1")),
        ({"function": "chain:leaf"}, within(profile, "chain:leaf/1")),
        ({"function": "ch*:le*"}, within(profile, "chain:leaf/1")),
        ({"function": "kitchen::cook"}, within(profile, "kitchen::cook(unsigned long)")),
        ({"predicate": lambda it: it.count > 5}, [it for it in profile.samples if it.count > 5]),
    ]:
        kept = profile.filter(**arguments)
        assert list(kept.samples) == list(expected)
        assert 0 < kept.counters.samples == count(expected) < profile.counters.samples
    assert not profile.filter(function="chain:lea").samples
    assert not profile.filter(function="chain:leaf", activity="nif").samples


def test_a_filter_counts_the_marks_of_what_it_keeps():
    cut, failed = (beamprof.Frame(it, "marker") for it in ("[truncated]", "[unwind failed: x y]"))
    profile = made_up({("a:a/0", cut): 2, ("a:a/0", failed): 3, ("b:b/0", failed): 5})
    expected = beamprof.Counters(samples=5, truncated=2, failed={"x y": 3})
    assert profile.filter(function="a:a").counters == expected


def test_top_charges_each_sample_once(profile):
    for native in (False, True):
        top = profile.top(None, native=native)
        assert sum(it.own for it in top) == profile.counters.samples
        assert [it.own for it in top] == sorted((it.own for it in top), reverse=True)
        assert profile.top(3, native=native) == top[:3]
        assert ("kitchen::cook(unsigned long)" in {it.function for it in top}) == native
    in_nif = count(within(profile, "native:burn/0"))
    assert ("native:burn/0", in_nif, in_nif) in profile.top(None)


def test_merging_adds_up_time_at_the_lowest_rate():
    monday = made_up({("a:a/0",): 100}, rate=20)
    tuesday = made_up({("a:a/0",): 500, ("b:b/0",): 250}, rate=100, start=86_400)
    merged = Profile.merge([tuesday, monday])
    assert merged.top() == [("a:a/0", 200, 200), ("b:b/0", 50, 50)]
    assert (len(merged.samples), merged.counters.samples) == (2, 250)
    assert (merged.start_ns, merged.duration_ns, merged.period_ns) == (0, 20 * 10**9, 5 * 10**7)
    assert "100 Hz were thinned to 20 Hz" in merged.warnings[0]


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        (lambda it: it.filter("chain"), "Give a name as process="),
        (lambda it: it.filter(process=[]), "one name or several"),
        (lambda it: it.filter(activity="garbage"), "Choose from erlang, bif, nif, gc"),
        (lambda it: it.top(-1), "a limit is a number"),
        (lambda it: Profile.merge([]), "one or more profiles"),
        (lambda it: Profile.merge([it, made_up({}, mode="wall")]), "of one mode"),
    ],
)
def test_a_wrong_call_says_the_cure(call, cure):
    with pytest.raises(beamprof.UsageError, match=cure):
        call(made_up({("a:a/0",): 1}))


def test_report_merges_filters_and_converts_without_privileges(profile, saved, tmp_path):
    filters = ["--process", "chain:run/0", "--activity", "erlang", "--function", "chain:leaf"]
    outputs = ["-o", tmp_path / "leaf.folded", "-o", tmp_path / "leaf.speedscope.json"]
    result = cli.run("report", saved, saved, *filters, *outputs, through=cli.NO_CAPABILITIES)
    assert (result.returncode, result.stdout) == (0, "")
    in_leaf = within(profile, "chain:leaf/1")
    expected = 2 * count(it for it in in_leaf if it.labels["beam.activity"] == "erlang")
    assert cli.folded(tmp_path / "leaf.folded").total() == expected
    speedscope = json.loads((tmp_path / "leaf.speedscope.json").read_text())
    assert speedscope["profiles"][0]["endValue"] == expected


def test_the_summary_keeps_names_as_text(profile, saved):
    with subprocess.Popen(["cat", saved], stdout=subprocess.PIPE) as pipe:
        summary = cli.run("report", "/dev/stdin", stdin=pipe.stdout).stdout
    assert f"\n{profile.counters.samples:,} samples in " in summary
    assert profiles.HOSTILE_PROCESS_AS_TEXT in summary
    assert profiles.HOSTILE_FUNCTION in summary
    assert re.search(r"%  ets:lookup/2 +from workloads.erl:\d+", summary)
    assert summary.replace("\n", "").isprintable()


def test_the_summary_of_a_wall_clock_profile_is_by_status(tmp_path):
    labels = {"beam.process.pid": "<0.9.0>", "beam.process.status": "waiting"}
    made_up({("gen:do_call/4",): 300}, mode="wall", labels=labels).save(tmp_path / "wall.pb.gz")
    summary = cli.run("report", tmp_path / "wall.pb.gz", "--activity", "waiting").stdout
    assert summary.startswith("Status: waiting 100.0%")
    assert "3.0 s of wall-clock time" in summary


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.pb.gz", "-o", "out.html"], 1, "'missing.pb.gz': No such file"),
        (["in.pb.gz", "/proc", "-o", "out.html"], 1, "'/proc' has no .pb.gz file"),
        ([".", "-o", "in.pb.gz"], 2, "is also an input"),
        (["in.pb.gz", "--process", "nobody", "-o", "out.html"], 1, "matches --process 'nobody'"),
        (["in.pb.gz", "-o", "out.html", "-o", "out.png"], 2, "End it in .pb.gz, .html"),
        (["in.pb.gz", "--activity", "gc", "-o", "./in.pb.gz"], 2, "is also an input"),
    ],
)
def test_report_refuses_bad_input_and_changes_nothing(arguments, status, message, tmp_path):
    before = {"in.pb.gz": FORMAT_1.read_bytes(), "out.html": b"old"}
    for name, content in before.items():
        (tmp_path / name).write_bytes(content)
    result = cli.run("report", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.soak
def test_damaged_files(profile, tmp_path):
    in_ets = profile.filter(process="workloads:ets/0")
    dataclasses.replace(in_ets, samples=in_ets.samples[:30]).save(tmp_path / "cpu.pb.gz")
    outcomes = fuzz.outcomes("pprof", tmp_path / "cpu.pb.gz", cases=400)
    assert min(outcomes["opened"], outcomes["refused"]) >= 20
