"""The verdicts on a dump, without a VM."""

from dataclasses import replace

import pytest
from beamprof import Dump, Frame, ProcessInfo, SchedulerInfo
from beamprof._analysis.findings.dump import findings
from beamprof._model.waits import ChainEnd, Waits

STACK = tuple(
    Frame(function, "beam", file, 7)
    for function, file in [("gen:do_call/4", "gen.erl"), ("shop:buy/1", "src/shop.erl")]
)
QUIET = Dump(os_pid=1, node=None, otp_release=28, processes=(), schedulers=())


def process(number, **fields):
    plain = ProcessInfo(f"<0.{number}.0>", f"p{number}", None, None, "waiting", 0, 0, 0, STACK)
    return replace(plain, **fields)


def found(dump=QUIET, **waits):
    return findings(dump, Waits(**waits), None)


@pytest.mark.parametrize(
    ("timeouts", "saying"),
    [
        ([False, False], "no timeout will end it"),
        ([None, True], "the timeout of <0.1.0> will end it"),
        ([False, None], "whether a timeout will end it is not known"),
    ],
)
def test_a_deadlock_says_whether_it_will_end(timeouts, saying):
    cycle = tuple(process(number, has_timeout=it) for number, it in enumerate(timeouts))
    (finding,) = found(deadlocks=(cycle,))
    assert "p0 <0.0.0> in shop:buy/1 (shop.erl:7) waits for p1 <0.1.0>" in finding.text
    assert saying in finding.text


def test_many_and_long_deadlocks_stay_a_few_sentences():
    cycles = tuple(tuple(process(n, waiters=size) for n in range(size)) for size in range(1, 101))
    first, *_, last = texts = [it.text for it in found(deadlocks=cycles)]
    assert len(texts) == 5
    assert first.startswith("Deadlock of 100 processes, with 10,000 callers behind it")
    assert "a chain of 94 more" in first
    assert "96 more deadlocks" in last


@pytest.mark.parametrize(
    ("requests", "stuck", "kinds"),
    [(0, 9, []), (9, 0, []), (3, 3, []), (3, 4, ["bottleneck"]), (10, 0, ["bottleneck"])],
)
def test_a_bottleneck_has_a_queue_that_lasts(requests, stuck, kinds):
    server = process(1, waiters=40)
    end = ChainEnd(process=server, crowded=server, callers=(), requests=requests, stuck=stuck)
    assert [it.kind for it in found(ends=(end,))] == kinds


def test_requests_that_a_server_has_taken_count_only_if_their_callers_are_in_a_hurry():
    server = process(1, stack=(Frame("gen_server:loop/5", "beam"),))
    for has_timeout, kinds in [(True, ["bottleneck"]), (False, [])]:
        callers = (process(2, has_timeout=has_timeout),) * 10
        end = ChainEnd(process=server, crowded=server, callers=callers, requests=0, stuck=10)
        assert [it.kind for it in found(ends=(end,))] == kinds


def test_a_long_mailbox_is_told_once_and_a_burst_not_at_all():
    resting, working = (
        process(1, message_queue_len=2000, status=it) for it in ("waiting", "running")
    )
    assert [it.kind for it in found(longest_mailboxes=(resting,))] == ["mailbox"]
    assert found(longest_mailboxes=(working,)) == ()
    both = found(longest_mailboxes=(resting,), deadlocks=((resting,),))
    assert [it.kind for it in both] == ["deadlock"]


def test_one_instant_shows_no_stall_and_a_free_dirty_scheduler_no_shortage():
    kinds = ["normal", "dirty_cpu", "dirty_cpu"]
    busy = [SchedulerInfo(kind, 1, "nif", "<0.1.0>", "worker", STACK) for kind in kinds]
    dump = replace(QUIET, schedulers=tuple(busy))
    assert found(dump, held=(0, 1)) == ()
    watched = found(dump, held=(0, 1, 2), watched_ns=200_000_000)
    assert [it.kind for it in watched] == ["stall", "dirty_schedulers"]
