"""Time goes to the function that caused it, also where the VM does the work under another name."""

import pytest
from support.stacks import (
    assert_share,
    count,
    has_failed,
    labelled,
    names,
    of_process,
    share_of_activity,
    within,
)
from support.vm import NO_SPINNING, wait_until


def start(vm, function, arguments=""):
    pid = vm.start("corners", function, arguments)
    wait_until(lambda: vm.eval(f'workloads:has_begun("{pid}")'))
    return pid


def test_functions_whose_entries_look_like_other_code(vm):
    pid = start(vm, "table_info")
    # A GC that moves the stack fails for another reason, and has tests of its own.
    samples = [it for it in of_process(vm.record(3000), pid) if it.labels["beam.activity"] != "gc"]
    assert_share(samples, lambda it: not has_failed(it), 0.998)


RETURN_TRACE = "[{'_', [], [{return_trace}]}]"
TRACING = {
    "call_count": ("local", "true", "[call_count]"),
    "call_time": ("local", "true", "[call_time]"),
    "call_memory": ("local", "true", "[call_memory]"),
    "local": ("local", "[{'_', [], [{message, false}]}]", "[local]"),
    "return_trace": ("local", RETURN_TRACE, "[local]"),
    "exception_trace": ("local", "[{'_', [], [{exception_trace}]}]", "[local]"),
    "meta": ("local", "[{'_', [], [{message, false}]}]", "[meta]"),
    "global": ("global", "[{'_', [], [{message, false}]}]", "[global]"),
    "global return_trace": ("global", RETURN_TRACE, "[global]"),
}


def is_in_the_leaf(sample):
    functions = names(sample, "beam")
    return functions[:1] == ["corners:leaf/1"] and len(functions) == 4


def test_a_traced_function_has_the_time_of_its_tracing(vm, variant):
    for kind, (calls, pattern, flags) in TRACING.items():
        if kind == "call_memory" and variant.release < 26:
            continue
        # That VM leaks and stops answering when a loop runs match specifications, profiled or not.
        if pattern != "true" and variant.name == "25.0":
            continue
        pid = start(vm, "traced", calls)
        assert vm.eval(f"erlang:trace_pattern({{corners, leaf, 1}}, {pattern}, {flags})") == 1
        vm.eval(f'erlang:trace(list_to_pid("{pid}"), true, [call, silent])')
        samples = of_process(vm.record(1000), pid)
        vm.eval(f"erlang:trace_pattern({{corners, leaf, 1}}, false, {flags}), harness:stop()")

        # The callers run no C code of their own but GC and scheduling.
        in_c = [
            it
            for it in samples
            if it.stack[0].binary and it.labels["beam.activity"] not in ("gc", "scheduler")
        ]
        print(kind)
        assert_share(in_c, is_in_the_leaf, 0.99, of_at_least=100)
        assert_share(samples, lambda it: not has_failed(it), 0.99)


YIELDING = {
    "re": "re:run/2",
    "re_global": "re:run/3",
    "match_object": "ets:match_object/2",
    "select_count": "ets:select_count/2",
    "select_reverse": "ets:select_reverse/2",
    "encode": "erlang:term_to_binary/1",
    "decode": "erlang:binary_to_term/1",
    "matches": "binary:matches/2",
    "to_list": "erlang:binary_to_list/1",
    "from_list": "erlang:list_to_binary/1",
    "unicode": "unicode:characters_to_list/2",
    "md5": "erlang:md5/1",
    "processes": "erlang:processes/0",
}


def test_a_bif_that_yields_stays_under_its_own_name(vm):
    for workload, bif in YIELDING.items():
        pid = start(vm, "yielding", workload)
        samples = of_process(vm.record(600), pid)
        vm.eval("harness:stop()")

        def is_under_the_bif(sample, bif=bif):
            functions = names(sample, "beam")
            is_internal = any("_trap" in it or "_continue" in it for it in functions)
            return functions[-4:-2] == [bif, "corners:call_bif/2"] and not is_internal

        print(workload)
        in_bif = [it for it in samples if it.labels["beam.activity"] == "bif"]
        assert_share(in_bif, is_under_the_bif, 0.99, of_at_least=50)


def keepers(profile):
    return labelled(profile, "beam.process.initial_call", "erlang:apply/2")


@pytest.mark.parametrize(
    "workload",
    ["{persistent_term, 2000, 1000}", "{persistent_term, 2, 2000000}", "{purge, 2000, 4000}"],
    ids=["many", "large", "purge"],
)
def test_scans_for_literals_are_an_activity(new_vm, variant, workload):
    vm = new_vm(*NO_SPINNING, variant=variant)
    start(vm, "literals", workload)
    profile = vm.record(3000)
    scans = labelled(profile, "beam.activity", "literals")
    # What the collector pays to ask each process varies with the CPU, and is not a scan.
    assert count(scans) > count(keepers(profile)) / 2 > 300
    assert count(within(profile, "corners:keep/2")) < count(scans) / 4
    assert all(names(it, "beam") == [] and "beam.process.pid" in it.labels for it in scans)


def test_other_signals_are_no_scans_and_spare_the_function_that_waits(new_vm, variant):
    vm = new_vm(*NO_SPINNING, variant=variant)
    start(vm, "literals", "{none, 2000, 1000}")
    profile = vm.record(2000)
    assert count(keepers(profile)) > 100
    assert count(within(profile, "corners:keep/2")) < count(keepers(profile)) / 2
    assert share_of_activity(profile, "literals") == 0
