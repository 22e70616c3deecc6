"""Erlang stacks against `process_info(Pid, current_stacktrace)`, on every release and flag."""

import pytest
from support import builds
from support.stacks import (
    Oracle,
    assert_share,
    count,
    erlang_frames,
    has_failed,
    names,
    of_process,
    within,
)
from support.vm import SINGLE_MAPPING, wait_until


def check_against_the_vm(vm, pid):
    """The process's samples, once they have matched the VM's own stacks."""
    oracle = Oracle(vm.stacks(pid))
    profile = vm.record()
    samples = of_process(profile, pid)
    assert_share(samples, oracle.agrees, 0.99, of_at_least=1000)
    assert (profile.counters.lost, profile.warnings) == (0, ())
    return samples


def running(samples, function):
    return [it for it in samples if [frame[0] for frame in erlang_frames(it)[:1]] == [function]]


@pytest.mark.every_build
def test_a_known_chain_has_its_callers_and_lines(vm):
    samples = check_against_the_vm(vm, vm.start("chain", "run"))

    # The caller of a function without a frame is in slot 0.
    in_leaf = [it for it in running(samples, "chain:leaf/1") if not has_failed(it)]
    assert count(in_leaf) > 500
    assert {erlang_frames(sample)[1][0] for sample in in_leaf} == {"chain:loop/2"}
    assert len({erlang_frames(sample)[1:] for sample in in_leaf}) == 4

    first = builds.line_of("chain.erl", "leaf(N) ->")
    lines = {erlang_frames(sample)[0][1:] for sample in in_leaf}
    assert {("chain.erl", first + 1), ("chain.erl", first + 2), ("chain.erl", first + 3)} <= lines
    assert {line for _, line in lines} <= set(range(first, first + 4))


@pytest.mark.parametrize(
    ("trap", "function"),
    [
        ("wide", "traps:spin/2"),
        ("stale", "traps:slow_to_fill/1"),
        ("compare", "traps:compare/3"),
        ("lines", "traps:spin/2"),
        ("catching", "traps:handle/1"),
        ("switch", "traps:switch/1"),
    ],
)
def test_code_that_misleads_a_plain_scan(vm, trap, function):
    samples = check_against_the_vm(vm, vm.start("traps", trap))
    assert count(running(samples, function)) > count(samples) / 5


@pytest.mark.parametrize("variant", SINGLE_MAPPING, ids=str)
def test_jit_memory_that_is_mapped_once(new_vm, variant):
    vm = new_vm(variant=variant)
    for module, function in [("chain", "run"), ("traps", "compare")]:
        check_against_the_vm(vm, vm.start(module, function))
        vm.eval("harness:stop()")


def test_the_last_function_of_a_module(vm):
    samples = check_against_the_vm(vm, vm.start("last_function", "run"))
    name, arity = vm.eval("lists:last(last_function:module_info(functions))")
    assert count(running(samples, f"last_function:'{name}'/{arity}")) > count(samples) / 2


def test_long_and_non_latin_names(vm):
    samples = check_against_the_vm(vm, vm.start("odd_names", "run"))
    frames = erlang_frames(max(running(samples, "odd_names:'Ωμέγα'/2"), key=lambda it: it.count))
    assert frames[3][0] == f"odd_names:'{'長い名前' * 20}'/1"
    assert {file for _, file, _ in frames} == {"源/ソース 𝛌.erl"}
    assert all(line > 70000 for _, _, line in frames)


def test_a_module_without_a_line_table(new_vm, variant, tmp_path):
    builds.compile_programs(variant.release, tmp_path, "+no_line_info", sources=["chain.erl"])
    vm = new_vm(variant=variant)
    assert vm.eval(f'code:load_abs("{tmp_path}/chain")') == ["module", "chain"]

    samples = check_against_the_vm(vm, vm.start("chain", "run"))
    assert {frame[1:] for sample in samples for frame in erlang_frames(sample)} == {(None, None)}


@pytest.mark.parametrize(
    ("pattern", "flags"),
    [("[{'_', [], [{return_trace}]}]", "[local]"), ("true", "[local, call_time]")],
    ids=["return_trace", "call_time"],
)
def test_traced_functions_appear_once(vm, pattern, flags):
    pid = vm.start("chain", "run")
    for function in ("{chain, root, 1}", "{chain, middle, 1}"):
        assert vm.eval(f"erlang:trace_pattern({function}, {pattern}, {flags})") == 1
    vm.eval(f'erlang:trace(list_to_pid("{pid}"), true, [call, silent])')
    try:
        check_against_the_vm(vm, pid)
    finally:
        vm.eval("erlang:trace_pattern({chain, '_', '_'}, false, [local, call_time])")


@pytest.mark.parametrize("depth", [5_000, 1_000_000])
def test_deep_recursion_keeps_leaf_and_root(vm, depth):
    pid = vm.start("traps", "deep", f"{depth}, mutual")
    wait_until(lambda: vm.stacks(pid, 1)[0][0][0] == "traps:spin/2")
    profile = vm.record(500)

    def has_both_ends(sample):
        stack = [name for name in names(sample) if name.startswith(("traps:", "["))]
        return (
            "traps:at_bottom/0" in stack[:3]
            and stack[-3:] == ["traps:pong/1", "traps:ping/1", "traps:deep/2"]
            and stack.count("[truncated]") == 1
            and len(stack) < 1000
        )

    assert_share(of_process(profile, pid), has_both_ends, 0.99)
    assert profile.counters.truncated == count(within(profile, "[truncated]"))


def test_direct_recursion_is_one_frame(vm):
    samples = check_against_the_vm(vm, vm.start("traps", "deep", "3000, direct"))
    expected = ["traps:spin/2", "traps:at_bottom/0", "traps:descend/1", "traps:deep/2"]
    assert names(max(samples, key=lambda sample: sample.count)) == expected
