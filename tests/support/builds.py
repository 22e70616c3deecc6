"""The installed releases, and the test programs built for them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(__file__).parent.parent / "programs"


def tool(name):
    """A directory that `cargo xtask test` installs."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "beamprof-tools"
    path = Path(os.environ.get("BEAMPROF_TOOLS", cache)) / name
    assert path.exists(), f"{path} is missing: run the tests with `cargo xtask test`"
    return path


def erts(release):
    return next(tool(f"otp-{release}").glob("lib/erlang/erts-*"))


def compile_programs(release, into, *options, sources=None):
    into.mkdir(parents=True, exist_ok=True)
    sources = sources or sorted(path.name for path in PROGRAMS.glob("*.erl"))
    erlc = tool(f"otp-{release}") / "bin/erlc"
    subprocess.run([erlc, "-Werror", "-o", into, *options, *sources], cwd=PROGRAMS, check=True)
    return into


def compile_nif(into, *options, compiler="g++"):
    """Against the oldest release, so that all can load it."""
    library = into / "native.so"
    flags = ["-O2", "-g", "-fomit-frame-pointer", "-fPIC", "-shared", "-Wl,--build-id", *options]
    source, headers = PROGRAMS / "native.cpp", f"-I{erts(25)}/include"
    subprocess.run([compiler, *flags, headers, source, "-o", library], check=True)
    return library


def line_of(source, text):
    lines = (PROGRAMS / source).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def elixir_home(variant):
    """No Elixir on conda-forge runs on OTP 25. `cargo xtask test-matrix` installs Debian's."""
    return (
        tool("erlang-bookworm-amd64/usr" if variant.release == 25 else "elixir-1.19") / "lib/elixir"
    )


def write_elixir_project(directory, modules):
    """Modules with structs, protocols, macros and servers, which depend on each other."""
    template = (PROGRAMS / "store/lib/store.ex").read_text()
    (directory / "lib").mkdir()
    for number in range(modules):
        source = template.replace("Store", f"Store{number}")
        (directory / f"lib/store_{number}.ex").write_text(source)
    shutil.copy(PROGRAMS / "store/mix.exs", directory)


def elixir_environment(variant):
    """Runs the installed Elixir on that build of Erlang."""
    path = [variant.erl[0].parent, elixir_home(variant) / "bin", os.environ["PATH"]]
    return os.environ | {"PATH": os.pathsep.join(map(str, path)), "LANG": "C.UTF-8"}


if __name__ == "__main__":
    release, compiler, directory = sys.argv[1:]
    signing = ["-mbranch-protection=standard"] if compiler.startswith("aarch64") else []
    compile_nif(compile_programs(release, Path(directory)), *signing, compiler=compiler)
