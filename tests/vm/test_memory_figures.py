"""Memory figures against the VM's own answers, live and from a core."""

import beamprof
import pytest
from support import fuzz
from support.memory import MB, Answers, core_of, is_close, named, resident, small_vm
from support.vm import Variant, wait_until


@pytest.mark.every_build
def test_each_figure_is_the_vms_own(new_vm, build, tmp_path):
    vm = new_vm("+S", "4:4", "+sbwt", "none", variant=build)
    vm.eval("holders:variety()")
    answers = Answers(vm, tmp_path)
    before, dump, after = resident(vm.pid), beamprof.dump(vm.pid), resident(vm.pid)
    answers.check_dump(dump)
    answers.check_report(beamprof.memory(vm.pid))
    assert 0.97 * min(before, after) < dump.memory.resident < 1.03 * max(before, after)

    heap = vm.eval("holders:mixed_heap()")
    processes = named(beamprof.memory(vm.pid, process=["mixed", "large_map"], peek=True).processes)
    contents, records = named(processes["mixed"].contents), named(processes["mixed"].records)
    counts = {name: contents[name].count for name in ("lists", "maps", "funs", "binaries", "other")}
    assert counts == {"lists": 6000, "maps": 1000, "funs": 1000, "binaries": 1000, "other": 1000}
    assert records["{secret_record,_,_}"].count == records["%Secret.User{}"].count == 1000
    (mixed,) = beamprof.dump(vm.pid, process="mixed").processes
    assert sum(it.bytes for it in contents.values()) == mixed.heap_bytes
    contents = named(processes["large_map"].contents)
    assert contents["maps"].bytes + contents["lists"].bytes == heap


@pytest.mark.soak
def test_a_damaged_core_never_gives_a_hang_or_a_panic(new_vm, tmp_path):
    vm = small_vm(new_vm, Variant(28))
    vm.eval("holders:variety()")
    vm.eval("holders:mixed_heap(), holders:blocked_port(1), ok")
    core = core_of(vm, tmp_path)
    try:
        outcomes = fuzz.outcomes("memory", core, cases=40)
    finally:
        core.unlink()
    assert min(outcomes["opened"], outcomes["refused"]) >= 5


def test_a_core_has_the_same_figures(new_vm, build, tmp_path):
    vm = small_vm(new_vm, build)
    vm.eval("holders:variety()")
    answers = Answers(vm, tmp_path)
    core = core_of(vm, tmp_path)
    try:
        dump, report = beamprof.dump(core=core), beamprof.memory(core=core)
    finally:
        core.unlink()
    answers.check_dump(dump)
    answers.check_report(report)
    assert dump.memory.resident is None


@pytest.mark.parametrize("flags", [["+S", "1"], ["+Muatags", "true"], ["+Mut", "false"]], ids=str)
def test_other_settings_of_the_allocators(new_vm, flags, tmp_path):
    vm = new_vm(*flags)
    vm.eval("holders:variety()")
    Answers(vm, tmp_path).check_dump(beamprof.dump(vm.pid))


def test_without_allocators_only_their_figures_are_missing(new_vm):
    vm = new_vm("+Mea", "min")
    vm.eval("holders:variety()")
    dump = beamprof.dump(vm.pid)
    assert (dump.memory.total, dump.memory.binary) == (None, None)
    assert dump.warnings == (
        "the totals of the VM's allocators are left out: this VM failed their check",
    )
    assert named(dump.tables)["counted_set"].size == 3000
    assert named(beamprof.memory(vm.pid).processes)["with_binaries"].binary_bytes == 3 * MB


def test_the_mailbox_of_a_process_that_never_rests(new_vm, build):
    vm = new_vm("+S", "2:2", variant=build)
    vm.eval("holders:backlog(50000)")
    (_, truth) = vm.eval("process_info(whereis(behind), memory)")
    for _ in range(5):
        (process,) = beamprof.dump(vm.pid, process="behind").processes
        assert is_close(process.memory_bytes, truth)


def test_tables_that_come_and_go(new_vm, build):
    vm = new_vm("+S", "2:2", variant=build)
    vm.eval("holders:churn_tables()")
    for _ in range(5):
        report = beamprof.memory(vm.pid)
        busy = named(report.tables)["busy_table"]
        assert busy.size == 5000
        # On a busy machine its rows are replaced faster than they can be read.
        is_marked = any("ETS tables whose binaries are left out" in it for it in report.warnings)
        assert is_marked if busy.binary_bytes is None else is_close(busy.binary_bytes, 5 * MB)
        assert sum(it.name == "lasting" for it in beamprof.dump(vm.pid).tables) == 500


def test_a_port_with_queued_output(new_vm, build):
    vm = new_vm(variant=build)
    text = vm.eval("put(port, holders:blocked_port(40)), list_to_binary(port_to_list(get(port)))")

    def agreed():
        report = beamprof.memory(vm.pid)
        _, queued = vm.eval("erlang:port_info(get(port), queue_size)")
        return [it.queued_bytes for it in report.ports] == [queued] and report

    report = wait_until(agreed, 10)
    vm.process.kill()
    assert (report.ports[0].port, report.ports[0].name) == (text, "tcp_inet")
    assert report.findings[0].text.startswith(f"{text} (tcp_inet) of ")
