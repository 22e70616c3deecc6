import os
import subprocess

import beamprof
from support import builds
from support.stacks import assert_share, names, within
from support.vm import RATE, wait_for_samples


def test_frames_read_as_elixir_prints_them():
    environment = os.environ | {"PATH": f"{builds.tool('elixir')}/bin:{os.environ['PATH']}"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    script = builds.PROGRAMS / "shop.exs"
    with subprocess.Popen(["elixir", script], env=environment, **pipes) as elixir:
        expected = elixir.stdout.readline().rstrip("\n").split("\t")
        with beamprof.Profiler(elixir.pid, rate=RATE) as profiler:
            wait_for_samples(profiler, 1000)

    assert "anonymous fn/2 in Shop.Cart.total/1" in expected
    samples = within(profiler.profile, "Shop.Cart.spin/2")
    assert_share(samples, lambda sample: names(sample, "beam") == expected, 0.99)
    root = max(samples, key=lambda sample: sample.count).stack[-1]
    assert root.file.endswith("shop.exs")
    assert root.line == builds.line_of("shop.exs", "    total(items)")
