"""Checks of the ids of spans, which the guests run too."""

import beamprof

from support.stacks import assert_share, count, names, within
from support.vm import wait_for_samples

DEPTHS = {"spans:outer/0": 1, "spans:inner/0": 2}


def record(vm, samples, **options):
    with beamprof.Profiler(vm.pid, rate=vm.rate, spans=True, **options) as profiler:
        wait_for_samples(profiler, samples)
    return profiler.profile


def has_right_ids(sample):
    (depth,) = (DEPTHS[it] for it in names(sample) if it in DEPTHS)
    trace, span = sample.labels.get("trace_id", "0"), sample.labels.get("span_id")
    return len(trace) == 32 and span == f"{(int(trace, 16) * 4 + depth) % 2**64:016x}"


def check_nested_spans(vm, samples=9000):
    """Gives the profile."""
    for api in ("1.4", "1.5"):
        vm.start("spans", "serve", f"'{api}'")
    profile = record(vm, samples)
    in_spans = [it for function in DEPTHS for it in within(profile, function)]
    assert_share(in_spans, has_right_ids, 0.99)
    assert_share([it for it in in_spans if "span_id" in it.labels], has_right_ids, 1)
    outside = within(profile, "spans:bare/0")
    assert count(outside) > samples / 10
    assert not any("trace_id" in it.labels for it in outside)
    return profile
