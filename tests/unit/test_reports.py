"""The reports say what the tables and the filters say, in the words of the profile's values."""

import dataclasses
import re

import beamprof
import pytest
from beamprof import Frame, Profile
from support import cli, profiles
from support.diffs import diff, table
from support.profiles import made_up, of_process


def report(directory, *given, options=()):
    paths = [directory / f"{number}.pb.gz" for number in range(len(given))]
    for profile, path in zip(given, paths, strict=True):
        profile.save(path)
    return cli.run("report", *paths, *options)


def process_shares(summary):
    """By the name in the summary's table of processes."""
    rows = summary.split("  Mostly\n")[1].split("\n\n")[0]
    found = re.findall(r"^ *([\d.]+)%  (.+?)  ", rows, re.M)
    return {name: float(share) for share, name in found}


def test_each_process_of_the_summary_is_what_its_filter_keeps(tmp_path):
    """As in Dialyzer, whose workers are all funs: only a few samples lack a root to go by."""
    apply = {"initial_call": "erlang:apply/2"}
    profile = Profile.merge(
        [
            of_process({("w:step/1", "w:spin/1"): 700}, "<0.90.0>", **apply),
            of_process({("w:other/0",): 250}, "<0.91.0>", **apply),
            of_process({(Frame("erts_schedule", "native"),): 50}, "<0.90.0>", **apply),
        ]
    )
    shares = process_shares(report(tmp_path, profile).stdout)
    assert shares == {"fun in w:spin/1": 70, "fun in w:other/0": 25, "erlang:apply/2": 5}
    for name, share in shares.items():
        kept = report(tmp_path, profile, options=["--process", name])
        assert f"kept {10 * share:.0f} of 1,000 samples" in kept.stderr
        assert process_shares(kept.stdout) == {name: 100}


def test_vms_of_two_hosts_with_the_same_pid_keep_their_processes(tmp_path):
    cart = of_process({("m:a/0",): 60}, "<0.90.0>", host="web1", name="cart")
    billing = of_process({("m:b/0",): 40}, "<0.90.0>", host="web2", name="billing")
    shares = process_shares(report(tmp_path, cart, billing).stdout)
    assert shares == {"cart (VM 1 on web1)": 60, "billing (VM 1 on web2)": 40}


def test_without_the_failed_samples_none_is_reported_as_failed(tmp_path):
    failed = Frame("[unwind failed: no rule]", "marker")
    profile = dataclasses.replace(
        made_up({("m:whole/0",): 7, ("m:cut/0", failed): 3}),
        counters=beamprof.Counters(samples=10, failed={"no rule": 3}),
    )
    assert "3 failed (3 no rule)" in report(tmp_path, profile).stdout
    assert ", 0 failed\n" in report(tmp_path, profile, options=["--function", "m:whole"]).stdout


def test_the_vms_own_work_can_be_chosen_by_the_name_that_reports_give_it(tmp_path):
    idle = made_up({(Frame("poll", "native"),): 30}, labels={"beam.activity": "scheduler"})
    result = report(
        tmp_path, idle, made_up({("m:a/0",): 70}), options=["--function", "[scheduler]"]
    )
    assert "kept 30 of 100 samples" in result.stderr


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_a_mistyped_activity_is_an_error_in_each_mode(mode, tmp_path):
    result = report(tmp_path, made_up({("m:a/0",): 1}, mode=mode), options=["--activity", "wating"])
    assert (result.returncode, result.stdout) == (2, "")
    assert re.search(r"'wating' is not .*Choose from", result.stderr)


@pytest.mark.parametrize(("samples", "has_hint"), [(4, False), (5, True), (80, True)])
def test_a_notable_share_of_literals_gets_a_hint_with_the_cause(samples, has_hint, tmp_path):
    scans = made_up({(Frame("scan", "native"),): samples}, labels={"beam.activity": "literals"})
    summary = report(tmp_path, scans, made_up({("m:a/0",): 100 - samples})).stdout
    assert f"literals {samples}.0%" in summary
    for words in ("Hint: literals", "persistent_term:put/2", "purge", "ETS"):
        assert (words in summary) == has_hint


def test_a_profile_of_bytes_is_never_called_time(tmp_path):
    def growth(samples):
        stacks = {("m:hoard/0",): samples, ("m:steady/0",): 1000}
        return dataclasses.replace(made_up(stacks, mode="growth"), period_ns=4096)

    comparison = diff(growth(1000), growth(3000), tmp_path)
    assert table(comparison)[0] == ("m:hoard/0", "more", 409.6, 1228.8)
    assert "kilobytes of memory growth per second" in comparison.stdout
    summary = report(tmp_path, growth(1000)).stdout
    assert summary.startswith("Activity: ")
    assert "8.2 MB" in summary
    assert not re.search(r"(?i)\btime\b|wall|ms/s|Hz", summary + comparison.stdout)


def test_no_report_makes_the_samples(tmp_path, monkeypatch):
    from beamprof._analysis.comparison import Comparison
    from beamprof._reports import folded, html, svg, text

    def refuse(*_):
        raise AssertionError("a Sample was made")

    monkeypatch.setattr(beamprof.Sample, "__init__", refuse)
    profile = Profile.load(profiles.MIXED)
    comparison = Comparison(profile, profile, ("a", "b"), lambda it: it, native=False)
    for reporter in (text, html, svg, folded):
        assert "chain:leaf/1" in str(reporter.encode(profile))
        assert reporter.encode_comparison(comparison)
    with pytest.raises(AssertionError, match="a Sample was made"):
        assert profile.samples
