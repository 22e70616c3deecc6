"""A small file can describe gigabytes. Each gets its answer within 5 s of CPU and 600 MB."""

import gzip
import resource
import zlib

import beamprof
import pytest
from beamprof import Profile
from support import cli
from support.paths import FIXTURES
from support.pprof_schema import profile_message

FORMAT_1 = (FIXTURES / "format-1.pb.gz").read_bytes()
FORMAT_2 = (FIXTURES / "format-2.pb.gz").read_bytes()


def pprof(*, strings=(), lines=1, **fields):
    """A valid profile with one location, and these fields."""
    message = profile_message()(
        string_table=["", "samples", "count", "cpu", "nanoseconds", *(strings or ["f"])],
        sample_type=[{"type": 1, "unit": 2}, {"type": 3, "unit": 4}],
        period=1,
        function=[{"id": 1, "name": 5}],
        location=[{"id": 1, "line": [{"function_id": 1}] * lines}],
    )
    message.MergeFrom(profile_message()(**fields))
    return message.SerializeToString()


def sample(**fields):
    return {"location_id": [1], "value": [1, 1]} | fields


def repeated(piece, times, start=b""):
    """As gzip members, so that the test never holds it inflated."""
    at_once = min(times, 1_000_000)
    return gzip.compress(start) + gzip.compress(piece * at_once, 1) * (times // at_once)


def only(**fields):
    return profile_message()(**fields).SerializeToString()


CASES = {
    "empty samples": (lambda: repeated(b"\x12\x00", 50_000_000), "more samples than"),
    "a location of many lines, named many times": (
        lambda: pprof(lines=8000, sample=[sample(location_id=[1] * 8000)]),
        "more frames in one stack than",
    ),
    "many deep stacks": (
        lambda: pprof(lines=8000, sample=[sample(location_id=[1] * 12)] * 2000),
        "more frames in its stacks than",
    ),
    "empty strings": (lambda: repeated(b"\x32\x00", 50_000_000), "more names than"),
    "empty locations": (lambda: repeated(b"\x22\x00", 50_000_000), "more entries than"),
    "a long name in many frames": (
        lambda: pprof(strings=["f" * 1_000_000], lines=100_000, sample=[sample()]),
        "more names than",
    ),
    "one long comment many times": (
        lambda: pprof(strings=["f" * 1_000_000], comment=[5] * 100_000),
        "more names than",
    ),
    "labels": (
        lambda: pprof(sample=[sample(label=[{"key": 5, "num": 1}] * 1000)]),
        "more labels on one sample than",
    ),
    "times": (
        lambda: pprof(
            sample=[sample(value=[2**40, 2**40])],
            times={"count": 2**40, "checksum": zlib.crc32((2**40).to_bytes(8, "little"))},
        ),
        "more times than",
    ),
    "events": (
        lambda: pprof(timeline=b'{"events":[' + b"{}," * 10_000_000),
        "more events, gauges or attributes than",
    ),
}


def report(path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = cli.run("report", path, through=["prlimit", f"--data={600_000_000}"])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime < 5
    return result


@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_before_it_is_built(case, tmp_path):
    make, cause = CASES[case]
    (tmp_path / "hostile.pb.gz").write_bytes(make())
    result = report(tmp_path / "hostile.pb.gz")
    assert (result.returncode, result.stdout) == (1, "")
    assert f"it holds {cause} beamprof can load" in result.stderr


def test_four_times_the_rows_of_the_largest_recording_open(tmp_path):
    (tmp_path / "large.pb.gz").write_bytes(repeated(only(sample=[sample()]), 1_000_000, pprof()))
    assert Profile.load(tmp_path / "large.pb.gz").top(1) == [("f", 1_000_000, 1_000_000)]


@pytest.mark.parametrize("unpack", [bytes, gzip.decompress])
@pytest.mark.parametrize("parts", [(FORMAT_1, FORMAT_1), (FORMAT_2, FORMAT_1)], ids=["1+1", "2+1"])
def test_files_joined_by_cat_are_refused(parts, unpack, tmp_path):
    (tmp_path / "both.pb.gz").write_bytes(b"".join(map(unpack, parts)))
    with pytest.raises(beamprof.InputError, match=r"joined as by `cat`. Give them as separate"):
        Profile.load(tmp_path / "both.pb.gz")


def test_one_profile_in_several_gzip_members_opens(tmp_path):
    content = gzip.decompress(FORMAT_2)
    (tmp_path / "two.pb.gz").write_bytes(gzip.compress(content[:99]) + gzip.compress(content[99:]))
    assert Profile.load(tmp_path / "two.pb.gz") == Profile.load(FIXTURES / "format-2.pb.gz")
