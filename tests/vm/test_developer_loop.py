"""`report --list`, the summary of a short command, and the documented CI job, on real projects."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support import builds, cli
from support.paths import CHECKOUT
from support.vm import Variant

ELIXIR = builds.elixir_environment(Variant(28))
HOT = "next = rem(sum * 31 + left, 4001)"
CART = f"""defmodule Cart do
  def total(rounds) do
    for _ <- 1..rounds, do: {{price(10_000, 0), tax(10_000, 0), fee(10_000, 0)}}
    :ok
  end

  defp price(0, sum), do: sum

  defp price(left, sum) do
    {HOT}
    price(left - 1, next)
  end

  defp tax(0, sum), do: sum
  defp tax(left, sum), do: tax(left - 1, rem(sum * 37 + left, 4003))

  defp fee(0, sum), do: sum
  defp fee(left, sum), do: fee(left - 1, rem(sum * 41 + left, 4007))
end
"""
FILES = {
    "mix.exs": """defmodule Cart.MixProject do
  use Mix.Project
  def project, do: [app: :cart, version: "0.1.0", consolidate_protocols: false]
end
""",
    "lib/cart.ex": CART,
    "bench.exs": "Cart.total(4000)\n",
    "test/test_helper.exs": "ExUnit.start()\n",
    "test/cart_test.exs": """defmodule CartTest do
  use ExUnit.Case
  test "total", do: assert(Cart.total(1000) == :ok)
end
""",
}


@pytest.fixture
def project(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "cart" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "cart" / name).write_text(text)
    return tmp_path / "cart"


def record(directory, *command, rate=1999, **environment):
    words = "record", "-r", rate, "-o", directory.parent / "cpu.pb.gz", "--", *command
    result = cli.run(*words, cwd=directory, env=ELIXIR | environment)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_hottest_line(directory, function, text):
    """From another directory, as a later report would be."""
    shown = cli.run("report", directory.parent / "cpu.pb.gz", "--list", function, cwd="/").stdout
    assert "Warning" not in shown
    shares = re.findall(r"^ *([\d.]+)% +[\d.]+% +\d+  (.*)$", shown, re.M)
    share, line = max(shares, key=lambda it: float(it[0]))
    assert text in line, shown
    assert float(share) > 0.5 * float(re.search(r"([\d.]+)% self", shown)[1])


def test_a_script(project):
    (project / "script.exs").write_text(f"{CART}Cart.total(1000)\n")
    record(project, "elixir", "script.exs")
    assert_hottest_line(project, "Cart.price", HOT)


def test_mix_test_sets_the_users_code_apart_and_lists_it(project):
    summary = record(project, "mix", "test")
    whose = re.search(r"Whose work: (.*)", summary)[1]
    assert all(it in whose for it in ("your code", "boot and code loading", "compiler"))
    own = summary.partition("Your function")[2].partition("\n\n")[0]
    assert re.search(r"Cart.price/2 +cart.ex:10", own)
    assert "prepare_loading" not in own
    assert_hottest_line(project, "Cart.price", HOT)

    (project / "lib/cart.ex").write_text(CART.replace("31", "33"))
    listed = cli.run("report", "../cpu.pb.gz", "--list", "Cart.price", cwd=project)
    assert "has changed since" in listed.stdout


def test_a_release(project):
    environment = {"MIX_ENV": "prod", "LD_LIBRARY_PATH": str(builds.tool("otp-28") / "lib")}
    subprocess.run(["mix", "release", "--quiet"], cwd=project, env=ELIXIR | environment, check=True)
    (elsewhere := project.parent / "elsewhere").mkdir()
    program = project / "_build/prod/rel/cart/bin/cart"
    record(elsewhere, program, "eval", "Cart.total(1000)", **environment)
    assert_hottest_line(project, "Cart.price", HOT)


def test_a_module_of_otp(project):
    loop = "lists:foreach(fun(_) -> lists:sum(lists:seq(1, 100000)) end, lists:seq(1, 400)), halt()"
    summary = record(project, "erl", "-noshell", "-eval", loop, rate=999)
    assert_hottest_line(project, "lists:sum/2", "sum(T, Sum + H)")
    assert "Too few samples in your code to go by: 0. Record with --rate" in summary


def test_gleam(tmp_path):
    project = shutil.copytree(builds.PROGRAMS / "gleam_shop", tmp_path / "shop")
    gleam = builds.tool("gleam-1.14") / "bin/gleam"
    subprocess.run([gleam, "build"], cwd=project, env=ELIXIR, check=True)
    work = "spawn(shop, main, []), timer:sleep(500), halt()"
    record(project, "erl", "-noshell", "-pa", "build/dev/erlang/shop/ebin", "-eval", work)
    shown = cli.run("report", tmp_path / "cpu.pb.gz", "--list", "shop/cart.price", cwd="/").stdout
    assert "fn price(" in shown
    assert "Warning" not in shown


@pytest.mark.soak
@pytest.mark.timeout(600)
def test_the_documented_ci_job(project, tmp_path, is_soak):
    """The short form has fewer runs."""
    script = re.search(r"```sh\n(.*?)```", (CHECKOUT / "docs/ci.md").read_text(), re.S)[1]
    script = script if is_soak else script.replace("1 2 3", "1")
    (tmp_path / "beamprof").write_text(f'#!/bin/sh\nexec {sys.executable} -m beamprof "$@"\n')
    (tmp_path / "beamprof").chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{ELIXIR['PATH']}"
    git = "git -c user.name=a -c user.email=a@example.com"
    commit = f"git init -qb main && git add . && {git} commit -qm cart"
    subprocess.run(commit, shell=True, cwd=project, check=True)

    def job():
        command = [*cli.NO_CAPABILITIES, "sh", "-c", script]
        environment = ELIXIR | {"PATH": path, "TMPDIR": str(tmp_path)}
        return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)

    if is_soak:
        assert (unchanged := job()).returncode == 0, unchanged.stdout + unchanged.stderr
    (project / "lib/cart.ex").write_text(CART.replace("price(10_000", "price(30_000"))
    slower = job()
    assert slower.returncode == 3, slower.stdout + slower.stderr
    assert slower.stderr.endswith("Cart.price/2\n")
