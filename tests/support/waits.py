"""Checks of who waits for whom, for live VMs, cores and the guest."""

import contextlib
import itertools
import os
import signal

import beamprof

from support import builds
from support.memory import named
from support.vm import free_port, wait_until

REQUESTS = {
    "call": "{secret_job,_}",
    "call_with_timeout": "secret_atom",
    "call_by_name": "{secret_job,_,_}",
    "statem_call": "{secret_event,_}",
}
RING = ["ring_a", "ring_b", "ring_c"]
FROZEN = "frozen@127.0.0.1"


def edges(dump, names):
    processes = named(dump.processes)
    return {name: processes[name].waiting_for for name in names}


def settled(vm, expected):
    """A dump with these edges. Some cases need a while to fill a buffer."""
    with contextlib.suppress(AssertionError):
        wait_until(lambda: edges(beamprof.dump(vm.pid), expected) == expected, 30)
    dump = beamprof.dump(vm.pid, peek=True)
    found = edges(dump, expected)
    assert found == expected, {
        it: (found[it], expected[it]) for it in found if found[it] != expected[it]
    }
    return dump


@contextlib.contextmanager
def planted(vm):
    """Every local case and a ring. Gives the cases' edges and the ring's pids."""
    ring = vm.eval(f"waits:ring([{','.join(RING)}], infinity)")
    try:
        yield dict(vm.eval("waits:local()")), ring
    finally:
        # To halt, it would wait for its ports' output to be taken.
        vm.process.kill()


def check(dump, expected, ring):
    assert not dump.partial, dump.warnings
    assert edges(dump, expected) == expected
    processes = named(dump.processes)
    assert {name: processes[name].request for name in REQUESTS} == REQUESTS
    assert [processes[it].has_timeout for it in ("call", "call_with_timeout")] == [False, True]
    assert [processes[it].waiting_for_name for it in ("call", "tcp_recv")] == ["deaf", "tcp_inet"]

    assert dump.deadlocks == (tuple(ring),)
    assert [processes[it].waiters for it in RING] == [4, 3, 0]
    tags = {it.name: it.count for it in processes["ring_a"].message_tags}
    assert tags == {"{'$gen_call',_,later}": 4, "{'$gen_call',_,{secret_ring,_}}": 1}
    assert [it.kind for it in dump.findings] == ["deadlock", "bottleneck"], dump.findings
    text = dump.findings[0].text
    assert text.startswith("Deadlock of 3 processes, with 7 callers behind it: ring_a <0."), text
    assert text.count(f"(waits.erl:{builds.line_of('waits.erl', '% ring')})") == 3, text
    assert "no timeout will end it" in text


def check_the_run_queue(vm):
    """One of the 30 runs, and the VM's own processes come and go."""
    vm.eval("waits:spin(30)")
    wait_until(lambda: beamprof.dump(vm.pid).run_queues.normal[0] in (29, 30), 30)


def node_flags(name, port):
    """Two nodes that find each other without epmd. Only the frozen one listens, on loopback."""
    flags = ["-name", name, "-setcookie", "test", "-start_epmd", "false"]
    flags += ["-erl_epmd_port", str(port), "-kernel", "inet_dist_use_interface", "{127,0,0,1}"]
    return flags if name == FROZEN else [*flags, "-dist_listen", "false"]


@contextlib.contextmanager
def beside_a_frozen_node(start, *flags):
    """A VM that is connected to a stopped one, with `waits:remote`'s cases waiting."""
    port = free_port()
    with (
        start(*node_flags(FROZEN, port)) as frozen,
        start(*node_flags("awake@127.0.0.1", port), *flags) as vm,
    ):
        vm.eval(f"put(begin_waits, waits:remote('{FROZEN}')), ok")
        os.kill(frozen.pid, signal.SIGSTOP)
        try:
            yield vm, vm.eval("(get(begin_waits))()")
        finally:
            vm.process.kill()
            frozen.process.kill()


def check_a_frozen_node(start):
    with beside_a_frozen_node(start) as (vm, callers):
        dump = settled(vm, dict.fromkeys(callers, FROZEN))
        assert dump.nodes == (
            beamprof.NodeInfo(name=FROZEN, state="connected", queued_bytes=0, suspended=()),
        )
        assert dump.findings == ()

        senders = vm.eval(f"waits:flood('{FROZEN}', [sender_a, sender_b])")
        wait_until(lambda: beamprof.dump(vm.pid).findings)
        dump = settled(vm, dict.fromkeys(callers + senders, FROZEN))
        (node,), (finding,) = dump.nodes, dump.findings
        assert set(node.suspended) == {named(dump.processes)[it].pid for it in senders}
        assert finding.kind == "node"
        assert all(it in finding.text for it in [FROZEN, *senders, "5 more waiting"]), finding

        def adds_one_message():
            before = beamprof.dump(vm.pid).nodes[0].queued_bytes
            (late,) = vm.eval(f"waits:flood('{FROZEN}', [late_{next(numbers)}])")
            after = settled(vm, {late: FROZEN}).nodes[0].queued_bytes
            return 100_000 <= after - before < 101_000

        # The socket can still be growing.
        numbers = itertools.count()
        assert any(adds_one_message() for _ in range(5))
