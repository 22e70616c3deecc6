"""Both ways to install, each into a new environment outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from support import cli
from support.paths import CHECKOUT


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installation_records_a_profile(source, new_vm, tmp_path):
    (wheel,) = (CHECKOUT / "target/wheels").glob("*.whl")
    requirement = wheel if source == "wheel" else f"git+file://{CHECKOUT}"
    # Stable Rust alone: no linker for BPF, and no way to unstable features.
    path = [it for it in os.get_exec_path() if not shutil.which("bpf-linker", path=it)]
    environment = {key: value for key, value in os.environ.items() if key != "RUSTC_BOOTSTRAP"}
    environment["PATH"] = os.pathsep.join(path)
    # Unoptimised, it builds in a third of the time.
    environment["CARGO_PROFILE_RELEASE_OPT_LEVEL"] = "0"
    assert "nightly" not in subprocess.check_output(["rustc", "-V"], env=environment, text=True)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv/bin"
    subprocess.run(
        [programs / "pip", "install", "--quiet", requirement], env=environment, check=True
    )

    vm = new_vm()
    vm.start("chain", "run")
    arguments = ["record", "-p", str(vm.pid), "-d", "1", "-o", "cpu.folded", "-o", "cpu.pb.gz"]
    subprocess.run([programs / "beamprof", *arguments], cwd=tmp_path, check=True)
    assert cli.samples_in(tmp_path / "cpu.folded", "chain:root/1") > 20
    assert cli.is_pprof(tmp_path / "cpu.pb.gz")
