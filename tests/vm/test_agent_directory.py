"""`--output-dir`"""

import subprocess

import beamprof
import pytest
from support import cli
from support.agents import Keep, quick_config
from support.stacks import count
from support.vm import BUSY, Variant, wait_until

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


@pytest.fixture
def small_disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_leaves_no_file_and_loses_nothing(shop, small_disk, caplog):
    filler, directory, keep = small_disk / "filler", small_disk / "profiles", Keep()
    filler.write_bytes(bytes(2**20))
    with beamprof.Agent(quick_config(shop, output_dir=directory), [keep]):
        wait_until(lambda: "No space left on device" in caplog.text)
        keep.wait_for_more(3)
        assert not list(directory.glob("*.pb.gz"))
        filler.unlink()
    assert caplog.text.count("No space left on device") == 1
    saved = [beamprof.Profile.load(path) for path in directory.iterdir()]
    assert sum(count(profile.samples) for profile in saved) == count(keep.samples)


def test_a_command_is_followed_to_its_end_and_gives_the_status(code_for, tmp_path):
    work = f"{BUSY}, halt(3)."
    command = [*Variant(28).erl, "-noshell", "-pa", code_for(28), "-eval", work]
    options = ["--output-dir", tmp_path, "--interval", "300ms", "--pid-label", "-r", 199]
    assert cli.run("agent", *options, "--", *command).returncode == 3
    files = sorted(tmp_path.iterdir())
    assert len(files) >= 2
    assert "chain:root/1" in cli.pprof(files[0], "-traces", *files[1:])
    assert "beam.process.pid" in cli.pprof(files[0], "-tags", *files[1:])


def test_a_directory_that_cannot_be_made_is_an_error_at_once(shop):
    result = cli.run("agent", "--pid", shop.pid, "--output-dir", f"{__file__}/profiles")
    assert result.returncode == 1
    assert "Not a directory" in result.stderr
