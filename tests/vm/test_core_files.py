"""Dumps from the cores of busy VMs, as the kernel and gcore write them."""

import gzip
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import beamprof
import pytest
from support import builds, cli, fuzz, stuck
from support.stuck import by_name, places
from support.vm import Variant, Vm

WAITING = [("zoo:wait/0", builds.line_of("zoo.erl", "% wait"))]
CHAIN = ["chain:leaf/1", "chain:loop/2", "chain:middle/1", "chain:root/1", "chain:forever/1"]


def allow_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)


def only_core_in(directory):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    assert "/" not in pattern, "these tests need `sysctl kernel.core_pattern=core`"
    (core,) = directory.iterdir()
    return core


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return stuck.compile_library(tmp_path_factory.mktemp("stuck"))


@pytest.fixture(scope="module")
def make_core(code_for, library, tmp_path_factory):
    """Gives the path of a new core, which is removed with the next."""
    made = []

    def make(variant, writer, *, keep=False):
        while made:
            made.pop().unlink()
        directory = tmp_path_factory.mktemp("core")
        options = {"env": os.environ | {"MALLOC_ARENA_MAX": "1"}, "preexec_fn": allow_cores}
        with Vm(variant.erl, code_for(variant.release), *stuck.SMALL_VM, **options) as vm:
            try:
                stuck.load(vm, library)
                vm.eval(f'zoo:populate(), file:set_cwd("{directory}")')
                vm.start("chain", "run")
                vm.eval("stuck:start(dirty_spin, 1), stuck:start(dirty_block, 1)")
                stuck.wait_until_in(vm, "dirty_spin", "dirty_block")
                if writer == "gcore":
                    gcore = ["gcore", "-o", directory / "core", str(vm.pid)]
                    subprocess.run(gcore, check=True, capture_output=True)
                else:
                    vm.send("stuck:start(crash, 1)")
                    assert vm.process.wait(60) == -signal.SIGSEGV
            finally:
                vm.process.kill()
        core = only_core_in(directory)
        made.extend([] if keep else [core])
        return core

    yield make
    for core in made:
        core.unlink()


@pytest.fixture(scope="module")
def core(make_core):
    path = make_core(Variant(28), "kernel", keep=True)
    yield path
    path.unlink()


def assert_known_stacks(dump):
    assert not dump.partial, dump.warnings
    processes, schedulers = by_name(dump.processes), by_name(dump.schedulers)
    for data in ("on_heap", "off_heap"):
        ignoring = processes[f"ignoring_{data}"]
        assert (ignoring.message_queue_len, places(ignoring.stack)) == (137, WAITING)
    assert processes["labelled"].label == '{job,7,<<"seven">>}'
    for nif, native in [("dirty_spin", "spin_forever"), ("dirty_block", "wait_forever")]:
        erlang = [(f"stuck:{nif}/0", None), *stuck.CALLERS]
        assert places(processes[nif].stack) == places(schedulers[nif].stack)[-3:] == erlang
        assert native in [frame.function for frame in schedulers[nif].stack]

    (busy,) = [it for it in dump.processes if it.initial_call == "chain:run/0"]
    functions = [frame.function for frame in busy.stack if frame.file == "chain.erl"]
    assert busy.status in ("running", "runnable")
    assert functions == CHAIN[-len(functions) :]


def test_a_core_from_the_kernel(make_core, build):
    dump = beamprof.dump(core=make_core(build, "kernel"))
    assert_known_stacks(dump)
    assert dump.otp_release == build.release
    assert (dump.crash.signal, dump.crash.name) == ("SIGSEGV", "crash")
    stack = places(dump.crash.stack)
    assert stack[0] == ("write_to", builds.line_of("stuck.cpp", "// write_to"))
    assert stack[-3:] == [("stuck:crash/0", None), *stuck.CALLERS]


@pytest.mark.parametrize("variant", [Variant(25), Variant(29, stripped=True)], ids=str)
def test_a_core_from_gcore(make_core, variant):
    path = make_core(variant, "gcore")
    dump = beamprof.dump(core=path)
    assert_known_stacks(dump)
    assert dump.crash is None

    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(beamprof.InputError, match="is cut short, and its notes"):
        beamprof.dump(core=path)


def test_the_core_is_not_loaded_into_memory(core):
    code = (
        "import beamprof, re, sys; beamprof.dump(core=sys.argv[1]); "
        r"print(re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1])"
    )
    peak = 1024 * int(subprocess.check_output([sys.executable, "-c", code, core]))
    assert peak < min(100e6, core.stat().st_size / 2)


def test_the_digest_starts_with_the_crash(core):
    result = cli.run("dump", "--core", core)
    assert (result.returncode, result.stderr) == (0, "")
    crash = result.stdout.split("\n\n")[1].splitlines()
    assert crash[0].startswith("Killed by SIGSEGV in <0.")
    assert crash[1].split()[0] == "write_to"


def test_the_executable_must_be_the_same_build(core, tmp_path):
    moved = shutil.copy(builds.erts(28) / "bin/beam.smp", tmp_path / "moved")
    assert_known_stacks(beamprof.dump(core=core, exe=moved))

    for exe, saying in [
        (builds.erts(27) / "bin/beam.smp", "was not written by"),
        (tmp_path / "absent", "cannot be read"),
        (tmp_path, "not a regular file"),
    ]:
        result = cli.run("dump", "--core", core, "--exe", exe)
        assert (result.returncode, result.stdout) == (1, "")
        assert saying in result.stderr
        assert "with --exe" in result.stderr


def test_a_library_with_another_build_id_is_not_used(core, library):
    original = library.read_bytes()
    (frame, *_) = beamprof.dump(core=core).crash.stack
    try:
        library.write_bytes(original.replace(bytes.fromhex(frame.build_id), bytes(20)))
        dump = beamprof.dump(core=core)
    finally:
        library.write_bytes(original)
    assert "stuck.so" in dump.warnings[0]
    assert dump.crash.stack[0].kind == "marker"
    assert places(dump.crash.stack)[-2:] == stuck.CALLERS


def test_a_truncated_core_is_refused_or_partial(core, tmp_path):
    whole = {it.pid: it for it in beamprof.dump(core=core).processes}
    cut = tmp_path / "cut"
    subprocess.run(["cp", "--sparse=always", core, cut], check=True)
    size, outcomes = core.stat().st_size, set()
    for length in [size - 4096, *(size * part // 16 for part in range(15, 0, -1)), 5000, 100, 10]:
        os.truncate(cut, length)
        try:
            dump = beamprof.dump(core=cut)
        except beamprof.InputError as error:
            outcomes.add("refused" if "is cut short" in str(error) else str(error))
        else:
            outcomes.add("partial" if "cut short" in " ".join(dump.warnings) else "unmarked")
            assert all(it.stack in (None, whole[it.pid].stack) for it in dump.processes)
    assert outcomes == {"partial", "refused"}


def test_files_that_are_no_cores_of_a_vm(core, tmp_path):
    with core.open("rb") as file:
        header = file.read(4096)
    contents = {
        "is empty": b"",
        "is not a core file": Path(sys.executable).read_bytes(),
        "Give one that the kernel or gcore wrote": b"text",
        "is compressed": gzip.compress(header),
        "is an Erlang crash dump": b"=erl_crash_dump:0.5\n",
        "another kind of CPU": header[:18] + b"\xf3\x00" + header[20:],
    }
    paths = {"No such file": tmp_path / "absent", "not a regular file": tmp_path / "pipe"}
    os.mkfifo(tmp_path / "pipe")
    for number, (saying, content) in enumerate(contents.items()):
        paths[saying] = tmp_path / str(number)
        paths[saying].write_bytes(content)
    (tmp_path / "shell").mkdir()
    subprocess.run(["sh", "-c", "kill -ABRT $$"], cwd=tmp_path / "shell", preexec_fn=allow_cores)
    paths["which is not a BEAM VM"] = only_core_in(tmp_path / "shell")

    for saying, path in paths.items():
        with pytest.raises(beamprof.InputError, match=saying):
            beamprof.dump(core=path)
    with pytest.raises(beamprof.InputError, match=r"a program with build id [0-9a-f]{40}"):
        beamprof.dump(core=paths["which is not a BEAM VM"], exe=builds.erts(28) / "bin/beam.smp")


@pytest.mark.soak
def test_damaged_cores(make_core):
    outcomes = fuzz.outcomes("core", make_core(Variant(28), "kernel"), cases=150)
    assert min(outcomes["opened"], outcomes["refused"]) >= 10
