"""`--spans`: the trace and the span of each sample."""

import json

import beamprof
from support import cli
from support.spans import check_nested_spans, record
from support.stacks import count, labelled, within
from support.vm import NO_SPINNING, wait_for_samples, wait_until


def ids(samples):
    return {it.labels["trace_id"] for it in samples if "trace_id" in it.labels}


def test_nested_spans_have_their_ids_in_each_layout(new_vm, variant):
    check_nested_spans(new_vm(*NO_SPINNING, variant=variant))


def test_a_context_that_is_not_understood_gives_no_id(new_vm, build):
    vm = new_vm(*NO_SPINNING, variant=build)
    vm.start("spans", "not_understood")
    samples = within(record(vm, 2000), "spans:outer/0")
    assert (count(samples) > 1500, ids(samples)) == (True, set())


def test_ids_are_read_only_when_asked_for_also_of_a_library_that_is_loaded_later(new_vm):
    vm = new_vm(*NO_SPINNING)
    with beamprof.Profiler(vm.pid, rate=vm.rate, spans=True) as profiler:
        vm.start("spans", "serve", "'1.5'")
        wait_for_samples(profiler, 100)
        wait_until(lambda: ids(profiler.snapshot().samples))
    assert ids(vm.record(500).samples) == set()


def test_a_waiting_request_has_its_ids_in_wall_mode(new_vm):
    vm = new_vm()
    vm.start("spans", "wait")
    wait_until(lambda: beamprof.dump(vm.pid, process="waiter").processes)
    vm.rate = 99
    last = record(vm, 5, mode="wall", process="waiter").samples[-1]
    assert (last.labels["trace_id"], last.labels["span_id"]) == ("abc".zfill(32), "2af1".zfill(16))


def test_report_gives_one_requests_profile(new_vm, tmp_path):
    vm, path = new_vm(*NO_SPINNING), tmp_path / "spans.pb.gz"
    vm.start("spans", "serve", "'1.4'")
    cli.run("record", "--pid", vm.pid, "--spans", "--rate", 4999, "-d", 1, "-o", path)
    profile = beamprof.Profile.load(path)
    trace = max(ids(profile.samples))
    expected = count(labelled(profile, "trace_id", trace))

    for typed in (trace, f" {trace.upper()}", f"00-{trace}-{'1' * 16}-01"):
        report = json.loads(cli.run("report", path, "--trace", typed, "--json").stdout)
        assert report["samples"] == expected < profile.counters.samples
    missing, wrong = (cli.run("report", path, "--trace", it) for it in ("f" * 32, "request-7"))
    assert (missing.returncode, "no sample matches --trace" in missing.stderr) == (1, True)
    assert (wrong.returncode, "has 32 hex digits" in wrong.stderr) == (2, True)
