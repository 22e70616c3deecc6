"""`Profiler` inside another program: threads, asyncio, signals and long lives."""

import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise

import beamprof
import pytest
from support import proc
from support.agents import Keep, quick_config
from support.stacks import count, within
from support.vm import wait_for_samples

pytest_plugins = ["support.agent_fixtures"]


def times(*profiles):
    return sorted(it for each in profiles for sample in each.samples for it in sample.timestamps_ns)


def test_a_snapshot_takes_nothing_away_unless_it_resets(shop):
    with beamprof.Profiler(shop.pid, rate=999) as profiler:
        wait_for_samples(profiler, 50)
        early = profiler.snapshot()
        wait_for_samples(profiler, 50)
        first = profiler.snapshot(reset=True)
        wait_for_samples(profiler, 50)
    assert count(first.samples) >= count(early.samples) + 40 >= 90
    assert count(first.samples) + count(profiler.profile.samples) == profiler.sample_count
    with pytest.raises(beamprof.UsageError, match="is stopped"):
        profiler.snapshot()


def test_intervals_adjoin_and_end_with_the_vm(new_vm):
    vm = new_vm()
    vm.start("chain", "run")
    with beamprof.Profiler(vm.pid, rate=999) as profiler:
        intervals = profiler.intervals(0.1)
        profiles = list(islice(intervals, 3))
        vm.close()
        profiles += intervals
    assert sum(count(it.samples) for it in profiles) == profiler.sample_count > 0
    assert len(times(*profiles)) == profiler.sample_count
    for before, after in pairwise(profiles):
        assert after.start_ns == pytest.approx(before.start_ns + before.duration_ns, abs=5e7)


def test_two_profilers_at_once_each_in_its_thread(shop, new_vm):
    other = new_vm()
    other.start("last_function", "run")
    all_running = threading.Barrier(3, timeout=60)

    def record(vm, rate):
        with beamprof.Profiler(vm.pid, rate=rate) as profiler:
            all_running.wait()
            profiler.snapshot(reset=True)
            all_running.wait()
            wait_for_samples(profiler, rate)
            all_running.wait()
            return profiler.snapshot()

    with ThreadPoolExecutor(3) as pool:
        slow, fast, third = pool.map(record, [shop, shop, other], [499, 1999, 999])
    for profile in (slow, fast):
        assert count(within(profile, "chain:root/1")) > 0.8 * count(profile.samples)
    assert count(fast.samples) > 2 * count(slow.samples)
    assert within(third, "last_function:forever/2")
    assert not within(third, "chain:root/1")


def test_one_profiler_from_many_threads_loses_no_sample(shop):
    profiler = beamprof.Profiler(shop.pid, rate=1999)
    with ThreadPoolExecutor(6) as pool:
        pool.submit(profiler.start).result()
        waiter = pool.submit(profiler.wait)
        wait_for_samples(profiler, 20)
        cuts = list(pool.map(lambda _: profiler.snapshot(reset=True), range(40)))
        last, *others = pool.map(lambda _: profiler.stop(), range(4))
        assert waiter.result(60) is True
    assert all(it is last for it in others)
    assert sum(count(it.samples) for it in [*cuts, last]) == profiler.sample_count


def test_an_event_loop_runs_while_calls_block(shop):
    """With the GIL held, the loop would not get to end the wait."""

    async def main():
        profiler = beamprof.Profiler(shop.pid, rate=999)
        starting, turns = asyncio.create_task(asyncio.to_thread(profiler.start)), 0
        while not starting.done():
            turns += 1
            await asyncio.sleep(0.001)
        assert turns > 5
        waiting = asyncio.create_task(asyncio.to_thread(profiler.wait, 60))
        while profiler.sample_count < 50:
            await asyncio.sleep(0.01)
        assert not waiting.done()
        profile = await asyncio.to_thread(profiler.stop)
        assert await waiting is True
        return profile

    assert within(asyncio.run(main()), "chain:root/1")


@pytest.mark.parametrize("call", ["wait", "intervals", "agent"])
def test_ctrl_c_interrupts_a_wait_and_keeps_the_samples(call, shop):
    keep, is_agent = Keep(), call == "agent"
    config = quick_config(shop, interval=3600)
    sampler = beamprof.Agent(config, [keep]) if is_agent else beamprof.Profiler(shop.pid, rate=499)
    # A shell starts a background job with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with sampler, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            next(sampler.intervals(3600)) if call == "intervals" else sampler.wait()
    finally:
        signal.signal(signal.SIGINT, before)
    assert keep.samples if is_agent else sampler.profile.samples


def test_an_agent_leaves_nothing_behind(shop, tmp_path):
    class Idle:
        def process(self, profile):
            return profile

        def detect(self, vm):
            return {}

    config, keep = quick_config(shop, output_dir=tmp_path), Keep()
    with proc.nothing_left_behind(), beamprof.Agent(config, [keep], [Idle()], [Idle()]) as agent:
        keep.wait_for_more(2)
    assert agent.stats["Keep"].exported == count(keep.samples)


@pytest.mark.timeout(600)
def test_200_cycles_leak_no_descriptor_or_thread(module_vm):
    def cycle():
        with beamprof.Profiler(module_vm.pid) as profiler:
            profiler.snapshot(reset=True)
        return profiler

    cycle()
    # Stopping must be enough, without the help of the garbage collector.
    with proc.nothing_left_behind(), ThreadPoolExecutor(2) as pool:
        kept = list(pool.map(lambda _: cycle(), range(200)))
    assert [it.vm_count for it in kept] == [1] * 200
