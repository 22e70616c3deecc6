"""CPU time added to the target. The VMs share one CPU and do equal work at the same time."""

import contextlib
import statistics
import time
from collections import defaultdict

import beamprof
import pika
from support.proc import cpu_seconds, pin

from benchmarks.bench import (
    FOR_PERF,
    ONE_SCHEDULER,
    OTHER_CPU,
    ROUNDS,
    VM_CPU,
    on_cpu,
    perf_record,
    show,
)

PLAIN_ROLES = [("unprofiled", 0), ("control", 0), ("beamprof", 99), ("beamprof", 999)]
PERF_ROLES = [("perf", 99), ("perf", 999)]
FLAGS = [ONE_SCHEDULER] * len(PLAIN_ROLES) + [ONE_SCHEDULER + FOR_PERF] * len(PERF_ROLES)


def on_a_compile_job(bench):
    def one_round():
        with contextlib.ExitStack() as stack:
            vms = [stack.enter_context(bench.vm(*flags)) for flags in FLAGS]

            def work(times):
                for vm in vms:
                    vm.send(f"workloads:compile_times({times})")
                assert all(vm.answer() == "ok" for vm in vms)

            work(1)
            return _measure(bench, [vm.pid for vm in vms], lambda: work(1))

    _report(bench, [one_round() for _ in range(ROUNDS)])


def on_rabbitmq(bench):
    with contextlib.ExitStack() as stack:
        brokers = [stack.enter_context(bench.broker(*flags)) for flags in FLAGS]
        channels = [stack.enter_context(_channel(port)) for _, port in brokers]

        def work():
            for _ in range(150):
                for channel in channels:
                    _publish_and_consume(channel)

        work()
        plain, for_perf = brokers[: len(PLAIN_ROLES)], brokers[len(PLAIN_ROLES) :]
        rounds = []
        # They are slow to start, so they take the roles in turn instead.
        for turn in range(2 * len(plain)):
            pids = [pid for pid, _ in _rotated(plain, turn) + _rotated(for_perf, turn)]
            rounds.append(_measure(bench, pids, work))
    _report(bench, rounds)


def _rotated(items, steps):
    return items[steps % len(items) :] + items[: steps % len(items)]


@contextlib.contextmanager
def _channel(port):
    parameters = pika.ConnectionParameters("127.0.0.1", port, heartbeat=0)
    with pika.BlockingConnection(parameters) as connection:
        channel = connection.channel()
        channel.queue_declare("orders", durable=True)
        yield channel


def _publish_and_consume(channel, messages=40):
    for _ in range(messages):
        channel.basic_publish("", "orders", b"x" * 1000)
    deliveries = channel.consume("orders")
    for _ in range(messages):
        channel.basic_ack(next(deliveries)[0].delivery_tag)


def _measure(bench, pids, work):
    """Each role's CPU time over that of the unprofiled VM."""
    roles = dict(zip(PLAIN_ROLES + PERF_ROLES, pids, strict=True))
    with contextlib.ExitStack() as stack:
        stack.enter_context(on_cpu(OTHER_CPU))
        for (tool, rate), pid in roles.items():
            pin(pid, VM_CPU)
            if tool == "beamprof":
                stack.enter_context(bench.record("--pid", pid, "--rate", rate))
            elif tool == "perf":
                stack.enter_context(perf_record(pid, rate, bench.scratch() / "perf.data"))
        before = {role: cpu_seconds(pid) for role, pid in roles.items()}
        work()
        spent = {role: cpu_seconds(pid) - before[role] for role, pid in roles.items()}
    unprofiled = spent.pop(PLAIN_ROLES[0])
    return {role: seconds / unprofiled for role, seconds in spent.items()}


def _seconds_per_tick(bench, rate=10_000):
    """Our clock also interrupts the unprofiled VM, so the ratios lack this cost."""

    def spin():
        started = time.process_time()
        for _ in range(3_000_000):
            pass
        return time.process_time() - started

    costs = []
    with bench.vm() as idle, on_cpu(VM_CPU):
        for _ in range(31):
            with beamprof.Profiler(idle.pid, rate=rate):
                interrupted = spin()
            costs.append((1 - spin() / interrupted) / rate)
    return costs


def _report(bench, rounds):
    ticks = _seconds_per_tick(bench)
    show("one tick of our clock in any process, added below", [it * 1e6 for it in ticks], " us")
    added = defaultdict(list)
    for ratios in rounds:
        for (tool, rate), ratio in ratios.items():
            unseen = statistics.median(ticks) * rate if tool == "beamprof" else 0
            added[f"{tool} at {rate} Hz" if rate else tool].append(100 * (ratio - 1 + unseen))
    for role, percentages in added.items():
        show(f"CPU time added: {role}", percentages, "%")
