"""VMs that are stuck in the NIFs of stuck.cpp."""

import subprocess

import beamprof

from support import builds
from support.vm import wait_until

# Two normal schedulers, and little memory that is only reserved: gcore writes it all.
SMALL_VM = ["+S", "2:2", "+SDcpu", "1:1", "+SDio", "2", "+MIscs", "64", "+P", "32768"]
CALLERS = [
    ("stuck:call/1", builds.line_of("stuck.erl", "% call")),
    ("stuck:enter/1", builds.line_of("stuck.erl", "call(Nif)}")),
]


def compile_library(into):
    library = into / "stuck.so"
    flags = ["-O2", "-g", "-fPIC", "-shared", "-Wl,--build-id", f"-I{builds.erts(25)}/include"]
    subprocess.run(["g++", *flags, builds.PROGRAMS / "stuck.cpp", "-o", library], check=True)
    return library


def load(vm, library):
    assert vm.eval(f'stuck:load("{library.with_suffix("")}")') == "ok"


def wait_until_in(vm, *nifs):
    def are_all_there():
        processes = beamprof.dump(vm.pid, process=nifs).processes
        return {it.stack[0].function for it in processes if it.stack} == {
            f"stuck:{nif}/0" for nif in nifs
        }

    wait_until(are_all_there)


def places(stack):
    return [(frame.function, frame.line) for frame in stack]


def by_name(records):
    return {record.name: record for record in records}
