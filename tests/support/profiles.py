"""Recordings that several test files read, and profiles that no VM would give on demand."""

import dataclasses
import functools

import beamprof

from support.paths import FIXTURES
from support.vm import Variant, Vm

HOSTILE_FUNCTION = r"hostile_names:'</script><img src=x onerror=alert(1)>;[/b]\n\e[2J'/2"
HOSTILE_PROCESS = "</script>[bold red];\n\x1b]0;owned\x07\x1b[2J"
HOSTILE_PROCESS_AS_TEXT = r"</script>[bold red];\n\x1b]0;owned\x07\x1b[2J"
MIXED = FIXTURES / "mixed.pb.gz"


@functools.cache
def mixed():
    """What `record_mixed` once gave. `cargo xtask record-fixtures` records it again."""
    return beamprof.Profile.load(MIXED)


def record_mixed(code, nif_library):
    """Erlang, native and kernel frames of several processes, two of them alike."""
    with Vm(Variant(28).erl, code) as vm:
        vm.load_nif(nif_library)
        for module in ("chain", "chain", "odd_names", "hostile_names"):
            vm.start(module, "run")
        vm.start("workloads", "nif", "burn")
        vm.start("workloads", "ets")
        return vm.record(6000)


def made_up(stacks, seconds=10, rate=100, mode="cpu", start=0, labels=None):
    """`stacks` gives counts by stack: frames or Erlang functions' names, innermost first."""
    frame = functools.cache(lambda it: beamprof.Frame(it, "beam") if isinstance(it, str) else it)
    labels = labels or {"beam.activity": "erlang"}
    return beamprof.Profile(
        samples=tuple(
            beamprof.Sample(tuple(map(frame, stack)), labels, count)
            for stack, count in stacks.items()
        ),
        counters=beamprof.Counters(samples=sum(stacks.values())),
        start_ns=start * 10**9,
        duration_ns=seconds * 10**9,
        period_ns=10**9 // rate,
        mode=mode,
    )


def of_process(stacks, pid, host="web1", **names):
    """`made_up`, for one Erlang process in the VM that has pid 1 on its host."""
    labels = {f"beam.process.{key}": value for key, value in (names | {"pid": pid}).items()}
    profile = made_up(stacks, labels=labels | {"beam.activity": "erlang", "process.pid": 1})
    vm = {"host.name": host, "process.pid": 1}
    samples = tuple(dataclasses.replace(sample, resource=vm) for sample in profile.samples)
    return dataclasses.replace(profile, samples=samples)
