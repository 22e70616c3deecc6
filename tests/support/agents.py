"""What the tests of the agent share."""

import threading

import beamprof

from support.vm import wait_until

START_NS = 1_800_000_000 * 10**9


def quick_config(vm, **settings):
    return beamprof.Config(**{"pid": vm.pid, "rate": 499, "interval": 0.1} | settings)


class Keep:
    """An exporter that keeps what it gets."""

    def __init__(self):
        self.profiles, self.is_closed = [], False

    def export(self, profile):
        self.profiles.append(profile)

    def close(self):
        self.is_closed = True

    @property
    def samples(self):
        return [sample for profile in self.profiles for sample in profile.samples]

    @property
    def times(self):
        return sorted(time for sample in self.samples for time in sample.timestamps_ns)

    def wait_for_more(self, profiles):
        goal = len(self.profiles) + profiles
        wait_until(lambda: len(self.profiles) >= goal)


class Hang:
    """A plugin of any kind that returns only when it is released."""

    def __init__(self):
        self.release = threading.Event()

    def export(self, _):
        self.release.wait()

    process = detect = export


def times_of(rows):
    return sorted(time for row in rows for time in row.times)


def made_profile(stacks=1, count=3, start_ns=START_NS):
    """Every sample has a time of its own."""
    root = beamprof.Frame("shop:main/0", "beam", "shop.erl", 7)
    samples = tuple(
        beamprof.Sample(
            (beamprof.Frame(f"shop:step_{number}/1", "beam", "shop.erl", number + 1), root),
            {"process.pid": 42, "beam.activity": "erlang"},
            count,
            {"service.name": "shop", "process.pid": 42},
            tuple(start_ns + number * count + it for it in range(count)),
        )
        for number in range(stacks)
    )
    return beamprof.Profile(
        samples=samples,
        counters=beamprof.Counters(samples=stacks * count),
        start_ns=start_ns,
        duration_ns=10**9,
        period_ns=10**7,
    )
