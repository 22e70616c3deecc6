"""VMs in containers, and the profiler beside them with the least privileges."""

import contextlib
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import beamprof
import pytest
from support import builds, cli
from support.containers import LEAST, PROFILER_USER, VM_USER, Container, in_cgroup, only
from support.namespace import Namespace
from support.receivers import HttpMock
from support.sandbox import SANDBOXED
from support.stacks import assert_share, has_failed, is_subsequence, labelled, names, within
from support.systemd import unit_setting
from support.vm import wait_until

AS_SERVICE = only(*LEAST, user=PROFILER_USER)
NIF_STACK = ["serve", "burn", "native:burn/0", "workloads:nif_caller/1", "workloads:root/1"]
EITHER_PROFILER = pytest.mark.parametrize("profiler", [(), AS_SERVICE], ids=["root", "least"])


@pytest.fixture
def stack():
    with contextlib.ExitStack() as exits:
        yield exits


@pytest.fixture
def container(stack, code_for, nif_library, tmp_path):
    def start(**options):
        vm = Container(tmp_path / "container", code_for(28), nif_library, **options)
        stack.enter_context(vm)
        worker = vm.start("workloads", "nif", "burn")
        vm.eval(f'register(worker, list_to_pid("{worker}"))')
        return vm

    return start


@pytest.fixture
def record(tmp_path):
    """Gives the command's result, and the profile if it made one."""
    output = tmp_path / "output/cpu.pb.gz"
    output.parent.mkdir()
    output.parent.chmod(0o777)

    def run(*target, through=()):
        result = cli.run("record", *target, "-d", 1, "-r", 4999, "-o", output, through=through)
        return result, beamprof.Profile.load(output) if output.exists() else None

    return run


def assert_whole(result, profile):
    assert result.returncode == 0, result.stderr
    samples = labelled(profile, "beam.process.name", "worker")
    assert_share(samples, lambda sample: not has_failed(sample), 0.99)
    assert_share(within(profile, "serve"), lambda it: is_subsequence(NIF_STACK, names(it)), 0.99)


@EITHER_PROFILER
@pytest.mark.parametrize("options", [{}, {"access": "ro"}, {"user": VM_USER}], ids=str)
def test_a_vm_whose_files_exist_only_in_its_container(container, record, options, profiler):
    vm = container(**options)
    assert vm.inner_pid == 1
    assert not Path("/app/erts").exists()
    can_write = vm.eval('file:write_file("/app/written", "")') == "ok"
    assert can_write == (not options)
    assert_whole(*record("--pid", vm.pid, through=profiler))


def test_a_sandbox_without_openat2(container, record):
    vm = container(user=VM_USER)
    granted = [it.removeprefix("CAP_").lower() for it in unit_setting("AmbientCapabilities")]
    as_the_unit = [*SANDBOXED, *only(*granted, user=PROFILER_USER)]
    result, profile = record("--pid", vm.pid, through=as_the_unit)
    assert_whole(result, profile)
    assert not profile.warnings


@pytest.mark.parametrize("how", [["--sampler", "ptrace"], ["--mode", "wall"]], ids=str)
def test_threads_are_paused_from_a_sandbox(container, record, how):
    vm = container(user=VM_USER)
    chosen = ["--pid", vm.pid, "--process", "worker"]
    result, profile = record(*chosen, *how, through=[*SANDBOXED, *AS_SERVICE])
    assert within(profile, "workloads:nif_caller/1"), result.stderr
    assert not any(map(has_failed, within(profile, "native:burn/0")))


def test_a_library_that_may_not_be_read_is_not_called_deleted(container, record):
    vm = container()
    library = vm.root / "app/native.so"
    library.chmod(0o600)
    os.chown(library, VM_USER, VM_USER)
    result, _ = record("--pid", vm.pid, through=only("bpf", "perfmon", "sys_ptrace"))
    assert '"/app/native.so": this user may not read it' in result.stderr
    assert "deleted" not in result.stderr


def sidecar_of(vm):
    """It shares the pid namespace, and has files of its own."""
    return ["nsenter", f"--target={vm.pid}", "--pid", "unshare", "--mount-proc"]


@EITHER_PROFILER
@pytest.mark.parametrize("target", [["--pid", 1], ["--all"]], ids=str)
def test_a_sidecar(container, record, target, profiler):
    vm = container(user=VM_USER)
    assert_whole(*record(*target, through=[*sidecar_of(vm), *profiler]))


@pytest.mark.parametrize("place", ["host", "between", "sidecar"])
def test_a_container_in_a_container(container, record, stack, code_for, place):
    outer = Namespace(stack, code_for, output=None)
    vm = container(through=outer.enter)
    depth, through = {
        "host": (0, ()),
        "between": (1, outer.enter),
        "sidecar": (2, sidecar_of(vm)),
    }[place]
    assert_whole(*record("--pid", vm.pid_at_depth(depth), through=through))


def test_two_containers_whose_vms_both_have_pid_1(container, code_for, nif_library, tmp_path):
    first = container()
    with Container(tmp_path / "second", code_for(28), nif_library) as second:
        second.start("chain", "run")
        profiles = first.record(), second.record()
    seen = [(bool(within(it, "serve")), bool(within(it, "chain:root/1"))) for it in profiles]
    assert seen == [(True, False), (False, True)]


def delete(path):
    path.unlink()


def replace(path):
    """With another VM, whose symbols and unwind rules would all be wrong."""
    path.unlink()
    shutil.copy(builds.erts(27) / "bin/beam.smp", path)


CHANGES = pytest.mark.parametrize("change", [delete, replace])


@CHANGES
@EITHER_PROFILER
def test_an_executable_that_changed_since_it_started(container, record, change, profiler):
    vm = container()
    change(vm.root / "app/erts/beam.smp")
    assert_whole(*record("--pid", vm.pid, through=profiler))


@CHANGES
def test_a_library_that_changed_needs_one_more_capability(container, record, change):
    vm = container()
    change(vm.root / "app/native.so")
    with_it = only(*LEAST, "checkpoint_restore", user=PROFILER_USER)
    assert_whole(*record("--pid", vm.pid, through=with_it))

    result, profile = record("--pid", vm.pid, through=AS_SERVICE)
    assert "/app/native.so" in result.stderr
    assert "CAP_CHECKPOINT_RESTORE" in result.stderr
    assert_share(labelled(profile, "beam.process.name", "worker"), has_failed, 0.9)


@pytest.mark.parametrize("climb", ["", "../" * 20], ids=["absolute", "relative"])
@pytest.mark.parametrize("sandbox", [[], SANDBOXED], ids=["openat2", "without"])
def test_a_link_is_not_followed_out_of_the_container(container, record, tmp_path, climb, sandbox):
    """The link leads to the very file that is mapped, so only staying inside can miss it."""
    vm = container()
    app = vm.root / "app"
    (app / "native.so").unlink()
    (app / "native.so").symlink_to(f"{climb}{tmp_path}/container/image/app/native.so")
    result, profile = record("--pid", vm.pid, through=[*sandbox, *AS_SERVICE])
    assert result.returncode == 0
    assert labelled(profile, "beam.process.name", "worker")
    assert not within(profile, "serve")


@pytest.mark.parametrize(("version", "name"), [(1, "{}"), (2, "docker-{}.scope")], ids=["v1", "v2"])
def test_the_container_id_is_exported(container, stack, tmp_path, version, name):
    wanted = secrets.token_hex(32)
    group = f"beamprof-test-{secrets.token_hex(4)}/{name.format(wanted)}"
    vm = container(through=in_cgroup(version, group, tmp_path / "cgroup"))
    receiver = stack.enter_context(HttpMock())
    options = ["--pid", vm.pid, "--interval", "500ms", "--otlp-endpoint", receiver.endpoint]
    agent = cli.start("agent", *options)
    try:
        rows = wait_until(receiver.rows)
    finally:
        agent.terminate()
    assert cli.finish(agent).returncode == 0
    assert {row.resource["container.id"] for row in rows} == {wanted}


@pytest.mark.parametrize("missing", LEAST)
def test_each_of_the_least_capabilities_is_needed(container, record, missing):
    vm = container(user=VM_USER)
    result, profile = record("--pid", vm.pid, through=only(*set(LEAST) - {missing}))
    assert (result.returncode, profile) == (1, None)
    (message,) = result.stderr.splitlines()
    assert f"CAP_{missing.upper()}" in message


def test_kernel_names_need_one_more_capability(new_vm, record, tmp_path):
    vm = new_vm()
    vm.start("workloads", "file_write", f'"{tmp_path / "written"}"')
    for capabilities in (LEAST, (*LEAST, "syslog")):
        profiler = only(*capabilities, user=PROFILER_USER)
        result, profile = record("--pid", vm.pid, through=profiler)
        # Whether CAP_SYSLOG is needed depends on the machine's settings.
        symbols = subprocess.check_output([*profiler, "tail", "-1", "/proc/kallsyms"], text=True)
        has_addresses = int(symbols.split()[0], 16) != 0
        has_names = bool(within(profile, "vfs_writev") or within(profile, "vfs_write"))
        assert has_names == has_addresses == ("CAP_SYSLOG" not in result.stderr)
        assert within(profile, "workloads:file_caller/2")
    assert has_names
