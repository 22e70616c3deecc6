"""Names and lines of native code, and code that comes and goes during a recording."""

import lzma
import os
import re
import shutil
import subprocess
from pathlib import Path

import beamprof
import pytest
from support import builds, proc
from support.stacks import (
    Oracle,
    assert_share,
    count,
    has_failed,
    is_subsequence,
    labelled,
    names,
    of_process,
    within,
)
from support.vm import RATE, Variant, wait_for_samples, wait_until

NIF_CALLERS = ["native:burn/0", "workloads:nif_caller/1", "workloads:root/1"]


@pytest.fixture
def library(nif_library, tmp_path):
    """A copy that the test can change."""
    return Path(shutil.copy(nif_library, tmp_path))


def record_nif(vm, library, function="burn"):
    vm.load_nif(library)
    vm.start("workloads", "nif", function)
    return vm.record(1000)


def in_library(profile):
    return [it for it in profile.samples if (it.stack[0].binary or "").endswith("/native.so")]


def has_debug_information(sample):
    def at(marker):
        return str(builds.PROGRAMS / "native.cpp"), builds.line_of("native.cpp", f"// {marker}")

    stir, cook, serve = sample.stack[:3]
    return (
        ("stir" in stir.function and stir.inlined and (stir.file, stir.line) == at("stir"))
        and (cook.function, cook.inlined) == ("kitchen::cook(unsigned long)", False)
        and (cook.file, cook.line) == at("cook")
        and (serve.function, serve.file, serve.line) == ("serve", *at("serve"))
    )


def split_debug_information(library, into, *strip_options):
    into.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", library, into], check=True)
    subprocess.run(["objcopy", "--strip-all", *strip_options, library], check=True)


def test_debug_information_in_the_file(new_vm, library):
    assert_share(in_library(record_nif(new_vm(), library)), has_debug_information, 0.98)


@pytest.mark.parametrize("options", [[], ["-Wl,--build-id=none", "-gz"]], ids=["id", "checksum"])
def test_debug_information_by_link(new_vm, tmp_path, options):
    library, debug = builds.compile_nif(tmp_path, *options), tmp_path / ".debug/native.debug"
    split_debug_information(library, debug, f"--add-gnu-debuglink={debug}")
    assert_share(in_library(record_nif(new_vm(), library)), has_debug_information, 0.98)


def test_debug_information_by_build_id_in_the_vms_own_file_system(new_vm, library, tmp_path):
    notes = subprocess.run(["readelf", "-n", library], capture_output=True, text=True).stdout
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    overlay = tmp_path / "lib"
    split_debug_information(
        library, overlay / f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    )
    mount = f'mount -t overlay -o lowerdir={overlay}:/usr/lib overlay /usr/lib && exec "$@"'
    vm = new_vm(through=["unshare", "--mount", "sh", "-c", mount, "sh"])

    samples = in_library(record_nif(vm, library))
    assert_share(samples, has_debug_information, 0.98)
    assert {sample.stack[0].build_id for sample in samples} == {build_id}


@pytest.mark.parametrize("options", [["-flto"], ["-gdwarf-4"], ["-gdwarf64"]], ids=str)
def test_debug_information_of_other_shapes(new_vm, tmp_path, options):
    library = builds.compile_nif(tmp_path, *options)
    subprocess.run(["objcopy", "--compress-debug-sections=zstd", library], check=True)
    assert_share(in_library(record_nif(new_vm(), library)), has_debug_information, 0.98)


def test_debug_information_without_an_index_of_addresses(new_vm, library):
    subprocess.run(["objcopy", "--remove-section=.debug_aranges", library], check=True)
    assert_share(in_library(record_nif(new_vm(), library)), has_debug_information, 0.98)


def test_debug_information_that_dwz_has_moved_to_a_shared_file(new_vm, library, tmp_path):
    twin, shared = shutil.copy(library, tmp_path / "twin.so"), tmp_path / ".dwz/shared.debug"
    shared.parent.mkdir()
    subprocess.run(["dwz", "-m", shared, "-r", library, twin], check=True)
    assert b"stir" in shared.read_bytes()
    assert b"stir" not in library.read_bytes()
    assert_share(in_library(record_nif(new_vm(), library)), has_debug_information, 0.98)


def test_symbols_that_are_compressed_into_the_file_as_on_fedora(new_vm, library, tmp_path):
    symbols, packed = tmp_path / "symbols", tmp_path / "symbols.xz"
    split_debug_information(library, symbols)
    subprocess.run(["objcopy", "--strip-debug", symbols], check=True)
    packed.write_bytes(lzma.compress(symbols.read_bytes()))
    subprocess.run(["objcopy", f"--add-section=.gnu_debugdata={packed}", library], check=True)
    samples = in_library(record_nif(new_vm(), library))
    assert_share(samples, lambda it: names(it)[1:3] == ["serve", "burn"], 0.98)


def test_a_library_with_more_unwind_rows_than_there_is_room_for_at_first(new_vm, tmp_path):
    source = tmp_path / "large.s"
    steps = ".rept 150000\npush %rax\n.cfi_adjust_cfa_offset 8\npop %rax\n.cfi_adjust_cfa_offset -8"
    source.write_text(f".cfi_startproc\n{steps}\n.endr\n.cfi_endproc\n")
    library, vm = builds.compile_nif(tmp_path, "-Wa,--noexecstack", source), new_vm()
    with beamprof.Profiler(vm.pid, rate=RATE) as profiler:
        before = proc.map_megabytes(os.getpid())
        vm.load_nif(library)
        vm.start("workloads", "nif", "burn")
        wait_until(lambda: proc.map_megabytes(os.getpid()) > before + 1)
        wait_for_samples(profiler, 1)
        profiler.snapshot(reset=True)
        wait_for_samples(profiler, 1000)
    assert_share(
        in_library(profiler.profile),
        lambda it: is_subsequence(NIF_CALLERS, names(it)) and not has_failed(it),
        0.98,
    )


def test_the_debug_file_of_another_build_is_ignored(new_vm, library, tmp_path):
    symbols = subprocess.run(["nm", library], capture_output=True, text=True).stdout
    start = int(re.search(r"(\w+) T _ZN7kitchen4cook", symbols)[1], 16)
    serve = int(re.search(r"(\w+) t \w*serve", symbols)[1], 16)
    debug = tmp_path / "native.debug"
    split_debug_information(library, debug, f"--add-gnu-debuglink={debug}")
    (tmp_path / "other").mkdir()
    shutil.copy(builds.compile_nif(tmp_path / "other", "-O0"), debug)

    # An exported function keeps its name. Any other is named by where it starts.
    samples = in_library(record_nif(new_vm(), library))
    expected = ["kitchen::cook(unsigned long)", f"native.so+{serve:#x}"]
    assert_share(samples, lambda it: names(it)[:2] == expected and it.stack[0].line is None, 0.98)
    assert all(
        0 <= it.stack[0].address - start < 100 for it in samples if names(it)[:2] == expected
    )


def test_a_library_that_was_deleted(new_vm, library):
    vm = new_vm()
    vm.load_nif(library)
    library.unlink()
    vm.start("workloads", "nif", "burn")
    assert_share(in_library(vm.record(1000)), has_debug_information, 0.98)


def test_a_library_without_unwind_information_is_marked_and_keeps_its_callers(new_vm, tmp_path):
    library = builds.compile_nif(tmp_path, "-fno-asynchronous-unwind-tables", "-fno-exceptions")
    profile = record_nif(new_vm(), library)
    expected = [
        "kitchen::cook(unsigned long)",
        "[unwind failed: no unwind information]",
        *NIF_CALLERS,
    ]
    assert_share(in_library(profile), lambda it: is_subsequence(expected, names(it)), 0.98)
    assert profile.counters.failed["no unwind information"] >= count(in_library(profile))


def test_deep_native_recursion_is_cut_and_keeps_its_callers(new_vm, library):
    samples = within(record_nif(new_vm(), library, "recurse"), "serve")
    expected = ["descend", "[truncated]", "native:recurse/0", "workloads:nif_caller/1"]
    assert_share(samples, lambda it: is_subsequence(expected, names(it)), 0.99)


def test_a_signal_handler_leads_back_to_the_interrupted_code(new_vm, library):
    samples = within(record_nif(new_vm(), library, "in_handler"), "serve")
    expected = ["on_signal", "in_handler", "native:in_handler/0", "workloads:nif_caller/1"]
    assert_share(
        samples, lambda it: is_subsequence(expected, names(it)) and not has_failed(it), 0.99
    )


def wait_until_seen(profiler, function, samples):
    """New code is unknown until the profiler has had a CPU to read it."""
    wait_until(lambda: count(within(profiler.snapshot(), function)) >= samples)


def test_libraries_and_threads_that_come_during_the_recording(new_vm, library):
    vm = new_vm()
    with beamprof.Profiler(vm.pid, rate=RATE) as profiler:
        vm.load_nif(library)
        vm.start("workloads", "nif", "in_thread")
        wait_until_seen(profiler, "own_thread", 1)
        early = in_library(profiler.snapshot(reset=True))
        wait_for_samples(profiler, 2000)
    assert_share(early, lambda it: "own_thread" in names(it) or has_failed(it), 1, of_at_least=1)
    later = labelled(profiler.profile, "thread.name", "own_thread")
    assert_share(later, lambda it: "own_thread" in names(it) and not has_failed(it), 0.99)


def test_a_library_at_the_address_of_an_unloaded_one_has_its_own_names(new_vm, library, tmp_path):
    (tmp_path / "second").mkdir()
    second = builds.compile_nif(tmp_path / "second", "-Dserve=plate")
    vm = new_vm()
    vm.load_nif(library)
    with beamprof.Profiler(vm.pid, rate=RATE) as profiler:
        first_pid = vm.start("workloads", "nif", "burn")
        wait_until_seen(profiler, "serve", 500)
        vm.eval("harness:stop(), code:delete(native), code:purge(native)")
        vm.load_nif(second)
        second_pid = vm.start("workloads", "nif", "burn")
        wait_until_seen(profiler, "plate", 500)

    for function, pid in [("serve", first_pid), ("plate", second_pid)]:
        samples = within(profiler.profile, function)
        assert_share(samples, lambda it, pid=pid: it.labels["beam.process.pid"] == pid, 1)


@pytest.mark.parametrize("variant", [Variant(25), Variant(25, flag="JPperf")], ids=str)
def test_code_in_jit_memory_that_is_mapped_during_the_recording(new_vm, variant):
    vm = new_vm(variant=variant)

    def jit_bytes():
        lines = Path(f"/proc/{vm.pid}/maps").read_text().splitlines()
        ranges = [
            line.split()[0].split("-") for line in lines if line.split()[1] in ("r-xs", "rwxp")
        ]
        return sum(int(end, 16) - int(start, 16) for start, end in ranges)

    before = jit_bytes()
    with beamprof.Profiler(vm.pid, rate=RATE) as profiler:
        vm.eval(
            "[code:ensure_loaded(list_to_atom(M)) || {M, File, false} <- code:all_available(),"
            ' App <- ["stdlib", "compiler", "ssl", "snmp", "xmerl"],'
            " string:find(File, App) /= nomatch], ok"
        )
        pid = vm.start("chain", "run")
        wait_for_samples(profiler, 2000)
    assert jit_bytes() > before
    assert_share(of_process(profiler.profile, pid), Oracle(vm.stacks(pid)).agrees, 0.99)
