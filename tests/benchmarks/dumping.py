"""`beamprof dump` beside a `process_info` sweep of the same fields inside the VM."""

import time

from support import cli

from benchmarks.bench import show


def run(bench):
    for processes in (100_000, 1_000_000):
        with bench.vm("+P", "2000000", "+sbwt", "none") as vm:
            vm.eval(f"zoo:crowd({processes // 2}), zoo:populate(), zoo:crowd({processes // 2})")
            vm.eval("[ignoring_on_heap ! N || N <- lists:seq(1, 5000)], ok")
            rounds = [(_timed(_dump, vm), _timed(_sweep, vm)) for _ in range(5)]
        show(f"{processes:,} processes: the whole command", [it[0] for it in rounds], " s")
        show(f"{processes:,} processes: the sweep", [it[1] for it in rounds], " s")
        show(f"{processes:,} processes: ratio", [dump / sweep for dump, sweep in rounds], "x")


def _timed(longest_mailbox, vm):
    started = time.monotonic()
    assert longest_mailbox(vm) == 5137
    return time.monotonic() - started


def _dump(vm):
    digest = cli.run("dump", "--pid", vm.pid).stdout
    longest = digest.split("Longest mailboxes\n")[1].splitlines()[1]
    return int(longest.split()[0].replace(",", ""))


def _sweep(vm):
    return vm.eval("zoo:sweep()")
