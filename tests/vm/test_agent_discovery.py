"""The agent among VMs that come and go, in a pid namespace that has only the test's own."""

import contextlib
import subprocess

import pytest
from support import otlp
from support.host import Host
from support.vm import RELEASES

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


@pytest.fixture
def host(code_for):
    with contextlib.ExitStack() as stack:
        yield Host(stack, code_for)


def test_ten_vms_that_start_and_stop_each_have_their_own_resource(host, tmp_path):
    def start(*numbers):
        return [host.start_vm(f"node{it}", RELEASES[it % len(RELEASES)]) for it in numbers]

    vms = start(0, 1, 2)
    bystander = [*host.enter, "sh", "-c", "while read -r _; do :; done"]
    with subprocess.Popen(bystander, stdin=subprocess.PIPE) as other:
        host.start_agent()
        other.stdin.write(b"\n" * 200_000)
    host.see_working(*vms)
    for numbers in [(3, 4, 5), (6, 7), (8, 9)]:
        for vm in vms[-2:]:
            vm.close()
        vms += start(*numbers)
        host.see_working(*vms[-len(numbers) :])
    host.see_working(vms[0], process="still_there")
    host.wait_for_message(f"node7@localhost (pid {vms[7].pid}) has exited")
    said = host.stop_agent()

    resources = host.resources()
    for vm in vms:
        (resource,) = resources[vm.name]
        keys = ["service.name", "beam.node.name", "process.pid", "process.runtime.version"]
        facts = [vm.name, f"{vm.name}@localhost", vm.pid, str(vm.release)]
        assert [resource[key] for key in keys] == facts
    assert resources["still_there"] == resources["node0"]
    everything = host.receiver.rows()
    assert len({row.resource["service.instance.id"] for row in everything}) == 10
    assert {row.resource["process.pid"] for row in everything} == {vm.pid for vm in vms}
    assert said.count("has exited") == 6
    fullest = max(
        (it.request for it in host.receiver.calls), key=lambda it: len(it.resource_profiles)
    )
    otlp.assert_conforms(fullest, tmp_path)


def test_a_vm_that_is_refused_while_its_boot_hangs_is_sampled_later(host):
    host.start_agent()
    hang = ["strace", "-o", "/dev/null", "-e", "inject=timerfd_create:delay_enter=7s:when=1"]
    vm = host.start_vm("slow", through=hang)
    host.wait_for_message("failed the check")
    host.see_working(vm)
    assert "slow@localhost" in host.stop_agent()


def test_a_vm_with_the_pid_of_an_earlier_one_is_another(host):
    # The next process of the namespace gets the pid 5000, unless a new thread comes between.
    attempt = """sh -c '[ $$ = 5000 ] || exit 77; exec "$@"' - "$@\""""
    script = f"while echo 4999 > $0; {attempt}; [ $? = 77 ]; do :; done"
    as_5000 = ["sh", "-c", script, "/proc/sys/kernel/ns_last_pid"]
    host.start_agent()
    for name, release in [("first", 28), ("second", 27)]:
        with host.start_vm(name, release, through=as_5000) as vm:
            host.see_working(vm)
    host.stop_agent()
    (first,), (second,) = host.resources()["first"], host.resources()["second"]
    assert first["process.pid"] == second["process.pid"] == 5000
    assert first["service.instance.id"] != second["service.instance.id"]
    assert (second["service.name"], second["process.runtime.version"]) == ("second", "27")


def test_it_goes_on_when_every_vm_is_refused(host):
    # Without the capability, it may read only the processes that lack it too.
    limited = ["setpriv", "--bounding-set=-sys_ptrace"]
    refused = host.start_vm("refused")
    host.start_agent(through=limited)
    host.wait_for_message(f"process {refused.pid} needs CAP_SYS_PTRACE")
    host.see_working(host.start_vm("allowed", through=limited))
    assert host.stop_agent().count("needs CAP_SYS_PTRACE") == 1


def test_a_node_is_waited_for_and_followed_across_a_restart(host):
    host.start_vm("other").start("chain", "run")
    host.start_agent("--node", "shop")
    host.wait_for_message("waiting for the node 'shop'")
    for process in ("before", "later"):
        with host.start_vm("shop") as vm:
            host.see_working(vm, process=process)
    host.stop_agent()
    assert {row.resource["service.name"] for row in host.receiver.rows()} == {"shop"}
    assert host.resources()["before"] != host.resources()["later"]
