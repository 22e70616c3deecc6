"""The agent under code reloading, process churn and VM restarts."""

import contextlib
import statistics
import time

import beamprof
import pytest
from support import bpf, proc
from support.host import Host
from support.vm import wait_until


def churning_vm(host, name, release):
    vm = host.start_vm(name, release)
    vm.eval("reloader:versions(10)")
    vm.start("reloader", "run", 100)
    vm.start("crowd", "stream", 1000)
    return vm


@pytest.mark.soak
def test_it_stays_flat_and_accounts_for_every_sample(code_for, tmp_path, is_soak):
    seconds, interval = (1200, "5s") if is_soak else (10, "200ms")
    with contextlib.ExitStack() as stack:
        host = Host(stack, code_for)
        churning_vm(host, "lasting", 28)
        host.start_agent("--all", "--interval", interval, "--output-dir", tmp_path)
        taken = stack.enter_context(bpf.counter(host.agent_pid, "TAKEN"))

        def descriptors():
            return len(proc.descriptor_facts(host.agent_pid))

        wait_until(lambda: len(host.receiver.calls) >= 2)
        at_rest = descriptors()
        megabytes, deadline = [], time.monotonic() + seconds
        while time.monotonic() < deadline or len(megabytes) < 8:
            name = f"passing{len(megabytes)}"
            with churning_vm(host, name, 25 + len(megabytes) % 5):
                host.wait_for_message(f"{name}@localhost")
                time.sleep(seconds / 200)
            wait_until(lambda: descriptors() <= at_rest)
            megabytes.append(proc.megabytes(host.agent_pid, "VmRSS"))
        host.stop_agent()

        exported = sum(row.count for row in host.receiver.rows())
        counters = [beamprof.Profile.load(it).counters for it in tmp_path.glob("*.pb.gz")]
        lost = sum(it.lost for it in counters)
        print(f"{len(megabytes)} VMs; {taken()} samples taken, {exported} exported, {lost} lost")
        assert exported + lost == taken() > 1000

    quarter = len(megabytes) // 4
    second, last = map(statistics.median, (megabytes[quarter : 2 * quarter], megabytes[-quarter:]))
    print(f"{at_rest} descriptors; {second:.1f} MB in the second quarter, {last:.1f} in the last")
    assert last <= second + 5
