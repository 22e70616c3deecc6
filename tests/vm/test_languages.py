"""Elixir and Gleam frames read as their users know them."""

import shutil
import subprocess

import beamprof
from support import builds
from support.stacks import assert_share, count, labelled, names, within
from support.vm import RATE, Variant, wait_for_samples

ELIXIR = builds.elixir_environment(Variant(28))


def record_program(command, environment=ELIXIR):
    """The fields of the first line that it prints, and then its profile."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as program:
        printed = program.stdout.readline().rstrip("\n").split("\t")
        with beamprof.Profiler(program.pid, rate=RATE) as profiler:
            wait_for_samples(profiler, 1500)
    return printed, profiler.profile


def test_modules_in_an_elixir_script():
    expected, profile = record_program(["elixir", builds.PROGRAMS / "shop.exs"])

    assert "anonymous fn/2 in Shop.Cart.total/1" in expected
    samples = within(profile, "Shop.Cart.spin/2")
    assert_share(samples, lambda sample: names(sample, "beam") == expected, 0.99)
    root = max(samples, key=lambda sample: sample.count).stack[-1]
    assert root.file.endswith("shop.exs")
    assert root.line == builds.line_of("shop.exs", "    total(items)")


def test_code_that_runs_in_the_body_of_an_elixir_script():
    _, profile = record_program(["elixir", builds.PROGRAMS / "script.exs"])

    samples = within(profile, "anonymous fn/1 in (module)")
    line = builds.line_of("script.exs", "Enum.each")

    def is_called_by_the_body(sample):
        bodies = [
            (it.file.rpartition("/")[2], it.line)
            for it in sample.stack
            if it.function == "(module)"
        ]
        return bodies == [("script.exs", line)]

    assert_share(samples, is_called_by_the_body, 0.99)


def test_a_mix_release_with_protocols_operators_and_comprehensions(tmp_path):
    project = shutil.copytree(builds.PROGRAMS / "store", tmp_path / "store")
    environment = ELIXIR | {"MIX_ENV": "prod", "RELEASE_DISTRIBUTION": "none"}
    # A release copies the VM, which then no longer finds the libraries beside it.
    environment["LD_LIBRARY_PATH"] = str(builds.tool("otp-28") / "lib")
    subprocess.run(["mix", "release", "--quiet"], cwd=project, env=environment, check=True)
    expected, profile = record_program(
        [project / "_build/prod/rel/store/bin/store", "start"], environment
    )

    assert expected[:3] == [
        "Store.Book.spin/2",
        "Store.Book.<~>/2",
        "Store.Priced.Store.Book.price/1",
    ]
    assert any(name.endswith(" in Store.Till.handle_continue/2") for name in expected)
    samples = within(profile, "Store.Book.spin/2")
    assert_share(samples, lambda sample: names(sample, "beam")[: len(expected)] == expected, 0.99)
    labels = max(samples, key=lambda sample: sample.count).labels
    assert labels["beam.process.initial_call"] == "Store.Till.init/1"
    assert labels["beam.process.label"] == '{till,<<"front">>}'
    assert count(labelled(profile, "beam.process.name", "Store.Till")) >= count(samples)


def test_gleam(new_vm, build, tmp_path):
    project = shutil.copytree(builds.PROGRAMS / "gleam_shop", tmp_path / "shop")
    environment = builds.elixir_environment(Variant(build.release))
    subprocess.run(
        [builds.tool("gleam-1.14") / "bin/gleam", "build"], cwd=project, env=environment, check=True
    )
    vm = new_vm("-pa", project / "build/dev/erlang/shop/ebin", variant=build)
    vm.start("shop", "main")

    samples = within(vm.record(), "shop/cart.price")
    expected = [
        ("shop/cart.price", "src/shop/cart.gleam"),
        ("anonymous fn in shop.main", "src/shop.gleam"),
        ("shop/cart.total", "src/shop/cart.gleam"),
    ]

    def reads_as_gleam(sample):
        frames = [(it.function, it.file) for it in sample.stack if it.kind == "beam"]
        return frames[:3] == expected and frames[-1] == ("shop.main", "src/shop.gleam")

    assert_share(samples, reads_as_gleam, 0.99)
