"""States that last for a few instructions, met by stepping through them."""

import pytest
from support.builds import line_of
from support.call_graph import CallGraph
from support.stacks import count
from support.stepping import step_through
from support.vm import NO_SPINNING, wait_until


@pytest.fixture
def vm(new_vm, variant):
    vm = new_vm("+S", "1", *NO_SPINNING, variant=variant)
    vm.eval("[code:ensure_loaded(It) || It <- [corners, traps]]")
    return vm


def step_workload(vm, pid, instructions):
    """Without the VM's own, older processes, which wake now and then."""
    number = lambda it: int(it.split(".")[1])  # noqa: E731
    return [it for it in step_through(vm, instructions) if number(it.pid) >= number(pid)]


def assert_right_or_marked(states, is_right, at_most_failed):
    wrong = [it for it in states if not it.has_failed and not is_right(it.functions)]
    assert wrong == []
    failed = [it for it in states if it.has_failed]
    print(f"{count(failed)} of {count(states)} instructions failed")
    assert count(failed) <= at_most_failed * count(states), failed


def test_a_heap_that_is_being_resized(vm):
    pid = vm.start("corners", "resize")
    vm.await_cpu(0.05)
    collect = ["erts_internal:garbage_collect/1", "erlang:garbage_collect/0", "corners:collect/1"]
    stacks = [
        ["corners:descend/1", "corners:descend/1", "corners:grow/1"],
        ["lists:seq_loop/3", "corners:shrink/0"],
        [*collect, "corners:with_garbage/1", "corners:shrink/0"],
    ]
    # A round of the workload has about 150,000 instructions. This goes through all of one.
    in_gc = []
    for _ in range(3):
        in_gc += [it for it in step_workload(vm, pid, 200_000) if it.activity == "gc"]
        if all(any(it.functions == stack for it in in_gc) for stack in stacks):
            break
    else:
        pytest.fail(f"not all of its collections were met: {in_gc}")
    of_workers = [it for it in in_gc if "corners:forever/1" not in it.functions]
    assert_right_or_marked(of_workers, stacks.__contains__, 0.01)


def test_hibernation(vm):
    vm.start("corners", "hibernate")
    sleeper = wait_until(lambda: vm.eval("[It || It <- [whereis(sleeper)], is_pid(It)]"))
    states = [it for it in step_through(vm, 20_000) if [it.pid] == sleeper]
    assert count(it for it in states if it.activity == "gc") > 1000

    def is_right(functions):
        callees = functions[:-1] if functions[-1:] == ["corners:sleeper/0"] else functions
        return all(it.startswith("erlang:") for it in callees)

    assert_right_or_marked(states, is_right, 0.005)


@pytest.mark.parametrize("workload", ["raise", "stale_fun"])
def test_exceptions_and_calls_of_funs_that_fail(vm, workload):
    pid = vm.start("corners", workload)
    wait_until(lambda: vm.eval(f'workloads:has_begun("{pid}")'))
    states = [it for it in step_through(vm, 20_000) if it.pid == pid and it.activity != "gc"]
    raising = [it for it in states if "corners:fail/2" in it.functions]
    assert count(raising) > 1000

    def is_right(functions):
        callers = functions[functions.index("corners:fail/2") + 1 :]
        return callers[0] == "corners:caught/2" and callers[-1] == "corners:forever/1"

    assert_right_or_marked(raising, is_right, 0)
    assert [it for it in states if it.has_failed] == []


def test_a_process_that_is_being_scheduled_out(vm):
    pid = vm.start("stallers", "yielder")
    vm.await_cpu(0.02)
    states = [it for it in step_through(vm, 5000) if it.pid == pid]
    assert count(it for it in states if it.activity == "scheduler") > 300
    assert [it for it in states if it.has_failed] == []


def test_entering_a_fun(vm):
    pid = vm.start("corners", "closure")
    vm.await_cpu(0.02)
    states = [it for it in step_workload(vm, pid, 5000) if it.activity == "erlang" and it.frames]
    in_fun = [it for it in states if it.frames[0][1] == line_of("corners.erl", "Fun = fun(Key)")]
    assert count(in_fun) > 100
    assert_right_or_marked(in_fun, lambda it: it[1] == "corners:call_closure/1", 0)


def test_each_instruction_that_counts_a_call_is_the_counted_functions(vm):
    pid = vm.start("corners", "traced", "loop")
    assert vm.eval("erlang:trace_pattern({corners, count_down, 1}, true, [call_count])") == 1
    states = [it for it in step_workload(vm, pid, 5000) if it.activity == "erlang"]
    in_loop = [it for it in states if it.functions[:1] == ["corners:count_down/1"]]
    # The loop is so long that these steps hardly ever meet the rest of the workload.
    assert count(in_loop) > 0.98 * count(states)
    assert_right_or_marked(in_loop, lambda it: len(it) == 3, 0)


def test_the_byte_code_allows_each_stack_of_a_mixed_load(vm, variant, code_for):
    pid = vm.start("corners", "mixed")
    wait_until(lambda: vm.eval(f'workloads:has_begun("{pid}")'))
    vm.await_cpu(0.1)
    states = [it for it in step_workload(vm, pid, 60_000) if it.frames]
    stacks = [(it.pid, "erlang:apply/2", it.count, it.frames) for it in states]
    verdicts, faults = CallGraph(variant, code_for(variant.release), stacks).verdicts(stacks)
    assert not faults
    assert verdicts[True] > 20_000
    assert count(it for it in states if it.has_failed) < 0.01 * count(states)
