"""Time in BIFs, NIFs, GC and system calls keeps its Erlang callers, on every release and flag."""

import pytest
from support.stacks import (
    assert_share,
    count,
    has_failed,
    is_subsequence,
    names,
    of_process,
    within,
)
from support.vm import wait_until

ROOT = "workloads:root/1"


def record_workload(vm, name, arguments=""):
    """The profile, once the process's samples have been seen to reach its root."""
    pid = vm.start("workloads", name, arguments)
    wait_until(lambda: vm.eval(f'workloads:has_begun("{pid}")'))
    profile = vm.record(2000)
    reaches_root = lambda it: names(it)[-1] == ROOT and not has_failed(it)  # noqa: E731
    assert_share(of_process(profile, pid), reaches_root, 0.98, of_at_least=500)
    return profile


def assert_called_through(samples, *functions):
    assert_share(samples, lambda it: is_subsequence([*functions, ROOT], names(it)), 0.98)


def test_ets(vm):
    profile = record_workload(vm, "ets")
    in_ets = within(profile, "ets:lookup/2") + within(profile, "ets:insert/2")
    assert_called_through(in_ets, "workloads:ets_caller/2")
    assert count(in_ets) > profile.counters.samples / 2


def test_ets_match_specifications_run_in_a_pseudo_process(vm, variant):
    profile = record_workload(vm, "ets_match")
    assert_called_through(within(profile, "workloads:match_caller/1"))
    if not variant.stripped:
        assert_called_through(within(profile, "db_prog_match"), "workloads:match_caller/1")


def test_a_bif_is_named_once_even_without_symbols(vm):
    profile = record_workload(vm, "bif")
    callers = ["erlang:phash/2", "workloads:bif_caller/1"]
    in_c = [it for it in within(profile, ROOT) if it.stack[0].kind == "native"]
    assert_share(in_c, lambda it: names(it, "beam")[:2] == callers, 0.95)


def test_crypto(vm):
    profile = record_workload(vm, "crypto")
    in_openssl = [it for it in profile.samples if "libcrypto" in (it.stack[0].binary or "")]
    assert_called_through(in_openssl, "crypto:hash_nif/2", "workloads:crypto_caller/1")


@pytest.mark.parametrize(
    ("function", "threads"), [("burn", ("sched",)), ("dirty", ("dirty_cpu", "dcpus"))]
)
def test_nifs_without_frame_pointers(vm, function, threads):
    samples = within(record_workload(vm, "nif", function), "serve")
    assert_called_through(
        samples, "serve", function, f"native:{function}/0", "workloads:nif_caller/1"
    )
    for sample in samples:
        assert any(thread in sample.labels["thread.name"] for thread in threads)
        assert "start_thread" not in names(sample)


def test_gc_while_it_moves_the_stack(vm, variant):
    profile = record_workload(vm, "gc")
    # Without symbols, GC is the native code that the workload runs.
    in_gc = [
        it
        for it in profile.samples
        if it.stack[0].kind == "native" and "beam.process.pid" in it.labels
    ]
    if not variant.stripped:
        in_gc = within(profile, "garbage_collect")
    assert_called_through(in_gc, "workloads:under_stack/2")


def test_a_stack_that_gc_moves_onto_itself_is_never_taken_for_whole(new_vm, variant):
    vm = new_vm(variant=variant)
    vm.start("zoo", "churn")
    # About one sample in a thousand meets such a move.
    profile = vm.record(20_000, rate=9999)
    deep = within(profile, "zoo:left/1") + within(profile, "zoo:right/1")
    is_whole = lambda it: names(it)[-1] in ("zoo:grower/1", "zoo:brief/0")  # noqa: E731
    assert_share(deep, lambda it: is_whole(it) or has_failed(it), 1, of_at_least=8000)
    assert_share(deep, is_whole, 0.95)


def test_file_writes_have_kernel_native_and_erlang_frames(vm, tmp_path):
    profile = record_workload(vm, "file_write", f'"{tmp_path}/written"')
    samples = [
        it for it in profile.samples if any("pwrite" in name for name in names(it, "kernel"))
    ]
    assert_called_through(samples, "prim_file:pwrite_nif/3", "workloads:file_caller/2")
    for sample in samples:
        kinds = [frame.kind for frame in sample.stack if frame.kind != "marker"]
        assert kinds == sorted(kinds, key=["kernel", "native", "beam"].index)
        assert "native" in kinds
        assert sample.labels["beam.activity"] == "nif"


def test_the_compiler(vm):
    vm.start("workloads", "compile")
    profile = vm.record(8000)
    assert_share(profile.samples, lambda sample: not has_failed(sample), 0.99)
    assert count(within(profile, "compile:fold_comp/4")) > profile.counters.samples / 2
    failed = [it for it in profile.samples if "[unwind failed" in "".join(names(it, "marker"))]
    assert sum(profile.counters.failed.values()) == count(failed)
