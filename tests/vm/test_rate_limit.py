"""The kernel's limit on the rate, as a private mount of its file shows it."""

import beamprof
import pytest
from support import cli

SETTING = "/proc/sys/kernel/perf_event_max_sample_rate"


@pytest.mark.parametrize(("last_limit", "is_warned"), [(500, True), (999, False)])
def test_a_limit_that_falls_below_the_rate_gives_a_warning(
    busy_vm, tmp_path, last_limit, is_warned
):
    limit, output = tmp_path / "limit", tmp_path / "cpu.pb.gz"
    limit.write_text("100000\n")
    mount = ["unshare", "--mount", "sh", "-c", f'mount --bind "$0" {SETTING} && exec "$@"', limit]
    profiler = cli.start("record", "--pid", busy_vm.pid, "-r", 999, "-o", output, through=mount)
    cli.wait_until_sampling(profiler.pid)
    limit.write_text(f"{last_limit}\n")
    busy_vm.await_cpu(0.1)
    profiler.terminate()

    result = cli.finish(profiler)
    assert ("kernel.perf_event_max_sample_rate" in result.stderr) == is_warned
    assert any("above 500 Hz" in it for it in beamprof.Profile.load(output).warnings) == is_warned
