"""Targets that beamprof has to look for. Each test has a pid namespace with only its own VMs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import cli
from support.namespace import UNREACHABLE
from support.vm import Variant, wait_until


@pytest.mark.parametrize("target", [[], ["--all"], ["--node", "shop"]], ids=str)
def test_no_vm_is_an_error(namespace, target):
    result = namespace.record(*target)
    assert result.returncode == 1
    assert "no BEAM VM is running" in result.stderr


def test_the_only_vm_is_the_default(namespace, busy_vm, tmp_path):
    namespace.busy_vm("last_function")
    impostor = shutil.copy(shutil.which("cat"), tmp_path / "beam.smp")
    with subprocess.Popen([*namespace.enter, impostor], stdin=subprocess.PIPE):
        assert namespace.record().returncode == 0
    # The busy VM outside the namespace is not sampled.
    assert namespace.modules() == {"last_function"}


def test_several_vms_are_listed_to_choose_from(namespace):
    named = namespace.busy_vm("chain", "-sname", "shop@localhost", *UNREACHABLE)
    unnamed = namespace.busy_vm("chain")
    result = namespace.record()
    assert result.returncode == 1
    assert f"{named.pid} (shop@localhost), {unnamed.pid} (nonode@nohost)" in result.stderr


@pytest.mark.parametrize("variant", [Variant(25), Variant(27), Variant(29, stripped=True)], ids=str)
def test_nodes_by_name(namespace, variant):
    namespace.busy_vm("chain", "-name", "shop-1@127.0.0.1", *UNREACHABLE, variant=variant)
    late = namespace.busy_vm("last_function", *UNREACHABLE, variant=variant)
    late.eval("net_kernel:start(rabbit@localhost, #{name_domain => shortnames}), ok")

    for node, module in [("shop-1@127.0.0.1", "chain"), ("rabbit", "last_function")]:
        assert namespace.record("--node", node).returncode == 0
        assert namespace.modules() == {module}
    assert "no running node is named 'shop'" in namespace.record("--node", "shop").stderr


def test_all_says_at_once_that_no_vm_may_be_read(namespace):
    namespace.busy_vm("chain")
    namespace.enter += ["setpriv", "--bounding-set=-sys_ptrace"]
    result = cli.finish(namespace.start_recording("--all"))
    assert result.returncode == 1
    assert "needs CAP_SYS_PTRACE" in result.stderr


def test_all_takes_the_vms_that_start_later_too(namespace):
    namespace.busy_vm("chain")
    namespace.busy_vm("odd_names", variant=Variant(25))
    recording = namespace.start_recording("--all")
    children = Path(f"/proc/{recording.pid}/task/{recording.pid}/children")
    inner = int(wait_until(lambda: children.read_text().strip()))
    cli.wait_until_sampling(inner)
    namespace.busy_vm("last_function", variant=Variant(29)).await_cpu(1.5)
    os.kill(inner, 15)
    assert cli.finish(recording).returncode == 0
    assert namespace.modules() == {"chain", "odd_names", "last_function"}
