"""`report DIRECTORY --since --until --node`"""

import json
import os
import shutil
import time

import beamprof
import pytest
from beamprof._base import typed_times
from beamprof._cli.main import main
from support.nights import SECOND, at, event, gauge, night, node, without_state, work, write
from support.paths import FIXTURES

HOUR = 3600
BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"


@pytest.fixture(autouse=True)
def in_berlin(monkeypatch):
    """The night begins at 04:00 there."""
    with monkeypatch.context() as patch:
        patch.setenv("TZ", BERLIN)
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def report(capsys):
    def run(*words, status=0):
        assert main(["report", *map(str, words)]) == status
        out, run.said = capsys.readouterr()
        return json.loads(out) if "--json" in words else out

    return run


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Five minutes, a gap of five, and five more."""
    path = tmp_path_factory.mktemp("night")
    parts = [
        work("web", "web:serve/1", 0, 300, 0.5),
        work("job", "job:export/1", 200, 290, 0.2),
        work("till", "cart:add/2", 0, 100, 0.1, node("cart", 43)),
        gauge("process.mailbox", [0, 20_000, 30_000], 130, name="mailer"),
        event("exit", 299, signal=9),
    ]
    write(path, night(*parts, seconds=300))
    return write(path, night(work("web", "web:serve/1", 600, 900, 0.5), start=600, seconds=300))


def window(since, until=None, hours=1):
    texts = {"--since": since, "--until": until}
    typed = [None if it is None else typed_times.parse(flag, it) for flag, it in texts.items()]
    ends = typed_times.window(*typed, lambda: (at(0), at(hours * HOUR)))
    return tuple(None if it is None else (it - at(0)) / SECOND for it in ends)


@pytest.mark.parametrize(
    "text",
    [
        *("04:12", "4:12", " 04:12:00 ", "4:12 AM", "4:12a.m.", "04:12 CET", "03:12Z", "3:12 utc"),
        *("2026-12-26 04:12", "2026-12-26T04:12", "2026/12/26  4:12", "2026-12-26, 04:12:00.0"),
        *("2026-12-26T03:12:00Z", "2026-12-26t05:12+02:00", "2026-12-25T22:12:00-0500"),
        *("20261226T031200.000Z", "2026-12-26 04:12:00 CET (UTC+01:00)", "05:12 UTC+2"),
        *("1798254720", "@1798254720", "1798254720000000000", "2026-12-26\N{NO-BREAK SPACE}04:12"),
    ],
)
def test_a_time_as_people_type_it(text):
    assert window(text) == (720, None)


@pytest.mark.parametrize("text", ["90m", "90 min ago", "1h30m", "1.5 Hours", "-90m", "now-5400s"])
def test_a_time_ago(text):
    before = time.time_ns()
    assert before <= typed_times.parse("--since", text).exact_ns + 5400 * SECOND <= time.time_ns()


@pytest.mark.parametrize(
    ("since", "until", "hours", "expected"),
    [
        ("03:30", "04:10", 1, (-1800, 600)),
        ("03:30", None, 1, (-1800, None)),
        (None, "06:00", 1, (None, 2 * HOUR)),
        ("23:50", "00:10", 23, (20 * HOUR - 600, 20 * HOUR + 600)),
        ("02:00", None, 23, (22 * HOUR, None)),
        ("2026-12-27 04:12", "04:13", 60, (24 * HOUR + 720, 24 * HOUR + 780)),
        ("04:12", "2026-12-27 04:13", 60, (24 * HOUR + 720, 24 * HOUR + 780)),
    ],
)
def test_a_bare_time_is_on_the_day_that_was_recorded(since, until, hours, expected):
    assert window(since, until, hours) == expected


@pytest.mark.parametrize(
    ("since", "until", "words"),
    [
        (
            "04:12",
            "04:13",
            "ambiguous, as the recording runs from 2026-12-26 04:00:00 to 2026-12-28",
        ),
        ("2027-10-31 02:30", None, r"02:30:00\+02:00 or 2027-10-31T02:30:00\+01:00"),
        ("2027-03-28 02:30", None, "clocks were put forward"),
        ("04:15", "04:12", "is not after"),
        ("5m", "10m", "is not after"),
        ("25:00", None, "hour must be"),
        ("2026-02-30", None, "day is out of range"),
        ("04:12 PST", None, "'pst' is no zone"),
        *((it, None, "is not a time") for it in ("15", "", "last night", "12/26/2026", "9" * 400)),
    ],
)
def test_a_time_that_cannot_be_meant_says_why(since, until, words):
    with pytest.raises(beamprof.UsageError, match=words):
        window(since, until, hours=8000 if "10-31" in since else 48)


def test_a_window_is_cut_at_the_samples_times(directory, report):
    found = report(directory, "--since", "04:02:03", "--until", "04:02:27", "--json")
    assert (found["samples"], found["start_ns"], found["duration_ns"]) == (
        240,
        at(123),
        24 * SECOND,
    )
    assert found["functions"] == [{"function": "web:serve/1", "own": 240, "total": 240}]
    assert [(it["name"], it["samples"]) for it in found["processes"]] == [("web", 240)]
    assert [(it["kind"], it["time"]) for it in found["findings"]] == [
        ("mailbox", "2026-12-26T04:02:12.000+01:00")
    ]
    assert (found["mode"], found["gaps"], found["stalls"]) == ("cpu", [], [])


def test_findings_come_first_with_their_times_and_gaps_are_shown(directory, report):
    lines = report(directory).splitlines()
    assert lines[0] == "2026-12-26 04:00:00 to 04:15:00 CET (UTC+01:00), shop@host"
    assert lines[2] == "Findings"
    assert lines[3].startswith("  04:02:12  The mailbox of mailer grew from 0 to 30,000 messages")
    assert any(it.startswith("  04:04:59  shop@host was killed by SIGKILL") for it in lines[4:7])
    assert "  04:05:00 to 04:10:00  5 minutes" in lines


def test_a_process_that_never_ran_is_reported_by_its_state(directory, report):
    assert "mailer" in report(directory, "--process", "mailer")
    for filters in (["--process", "nobody"], ["--process", "mailer", "--function", "web:serve"]):
        report(directory, *filters, status=1)
        assert "no sample matches" in report.said


def test_what_did_not_run_before_is_a_finding(directory, report):
    (new,) = report(directory, "--since", "04:03", "--until", "04:04", "--json")["findings"]
    assert (new["kind"], new["time_ns"]) == ("new_work", at(200))
    assert new["text"].startswith("job:export/1 (shop.erl:7) took 8.0 s of CPU time in job")
    assert report(directory, "--since", "04:11", "--json")["findings"] == []


def test_a_tight_window_still_has_the_spike_and_the_jump(report, tmp_path):
    table = gauge("table.memory", [10**6] * 3 + [10**8] * 9, name="sessions")
    write(tmp_path, night(work("job", "job:sum/1", 5.5, 7.5), table, seconds=20))
    found = report(tmp_path, "--since", "04:00:05", "--until", "04:00:09", "--json")["findings"]
    assert [(it["kind"], it["time_ns"]) for it in found] == [
        ("new_work", at(5.5)),
        ("memory", at(6)),
    ]


def test_a_window_without_data_gives_the_range(directory, report):
    for times in (["--since", "05:00"], ["--since", "04:06", "--until", "04:08"]):
        report(directory, *times, status=1)
        assert "runs from 2026-12-26 04:00:00 to 04:15:00 CET" in report.said
    assert "with a gap then" in report.said
    report(directory, "--until", "-9999w", status=1)
    assert "nothing was recorded before 1970" in report.said


def test_a_node_is_chosen_by_name(directory, report):
    for name in ("cart", "Cart@host", "43"):
        found = report(directory, "--node", name, "--json")
        assert (found["samples"], found["findings"], found["gauges"]) == (200, [], [])
    report(directory, "--node", "shp", status=1)
    assert "Choose from cart@host, shop@host" in report.said


def test_damaged_files_are_named_and_old_ones_mix_in(directory, report, tmp_path):
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    files = sorted(tmp_path.iterdir())
    files[0].write_bytes(files[0].read_bytes()[:-40])
    files[-1].write_bytes(b"")
    os.mkfifo(tmp_path / "pipe.pb.gz")
    shutil.copy(FIXTURES / "released/wall.pb.gz", tmp_path)
    (tmp_path / ".beamprof-0123456789abcdef.tmp").write_bytes(b"\x1f")
    old = night(work("web", "web:old/1", 400, 410), start=400, seconds=10)
    beamprof.DirectoryExporter(tmp_path).export(without_state(old))

    skipped = {it["path"] for it in report(tmp_path, "--json")["skipped"]}
    strangers = tmp_path / "pipe.pb.gz", tmp_path / "wall.pb.gz"
    assert skipped == {str(it) for it in (files[0], files[-1], *strangers)}
    assert all(it in report.said for it in skipped)
    found = report(tmp_path, "--since", "04:06:45", "--until", "04:10:01", "--json")
    assert {it["function"]: it["own"] for it in found["functions"]} == {
        "web:old/1": 100,
        "web:serve/1": 10,
    }
    assert "have no time" in report.said


def test_files_far_from_the_window_are_not_opened(directory, report, tmp_path):
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    for far in sorted(tmp_path.iterdir())[20:-1]:
        far.write_bytes(b"damaged")
    assert report(tmp_path, "--since", "04:01", "--until", "04:02", "--json")["skipped"] == []


def test_files_are_removed_by_age(tmp_path):
    now = (time.time_ns() - at(0)) // SECOND
    exporter = beamprof.DirectoryExporter(tmp_path, max_age="1d")
    for hours in (30, 25, 23, 0):
        exporter.export(night(start=now - hours * HOUR))
    starts = [beamprof.Profile.load(it).start_ns for it in sorted(tmp_path.iterdir())]
    assert starts == [at(now - 23 * HOUR), at(now)]
    assert beamprof.Config(output_max_age="7D").output_max_age == 7 * 24 * HOUR
