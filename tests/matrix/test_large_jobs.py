"""Stacks of large real jobs: nearly all are whole, and the byte code allows each of them."""

import dataclasses
import os

import beamprof
import pytest
from support import builds, call_graph, cli
from support.stacks import assert_share, has_failed, is_unwound
from support.vm import RATE

pytestmark = pytest.mark.timeout(600)


@dataclasses.dataclass
class Job:
    command: list
    typical_function: str
    environment: dict = dataclasses.field(default_factory=os.environ.copy)


def in_erlang(build, expression):
    return [*build.erl, "-noshell", "-eval", f"{expression}, halt()."]


def compiler(build, code, directory):
    command = [*in_erlang(build, "workloads:compile_times(2)"), "-pa", code]
    return Job(command, "compile:fold_comp/4")


def elixir(build, code, directory):
    builds.write_elixir_project(directory, 40)
    return Job(["mix", "compile"], "compile:fold_comp/4", builds.elixir_environment(build))


def dialyzer(build, code, directory):
    modules = "lists, sets, gb_trees, string, gen_server, proc_lib, io_lib_format, ets, dict, array"
    # Not every distribution keeps the abstract code in its modules.
    sources = f'[lists:concat([code:lib_dir(stdlib), "/src/", It, ".erl"]) || It <- [{modules}]]'
    includes = '[code:lib_dir(It) ++ "/include" || It <- [kernel, stdlib]]'
    erts = 'code:where_is_file("erts_internal.beam")'
    analysis = (
        f'dialyzer:run([{{analysis_type, plt_build}}, {{output_plt, "plt"}}, {{files, [{erts}]}}]),'
        f'dialyzer:run([{{init_plt, "plt"}}, {{from, src_code}}, {{files, {sources}}},'
        f" {{include_dirs, {includes}}}])"
    )
    return Job(in_erlang(build, analysis), "dialyzer_typesig:*")


@pytest.mark.parametrize("make_job", [compiler, elixir, dialyzer])
def test_stacks_are_whole_and_possible(build, make_job, code_for, tmp_path):
    code, saved = code_for(build.release), tmp_path / "cpu.pb.gz"
    job = make_job(build, code, tmp_path)
    arguments = ["record", "--rate", RATE, "-o", saved, "--", *job.command]
    with cli.start(*arguments, cwd=tmp_path, env=job.environment) as recording:
        output = recording.communicate()
    assert recording.returncode == 0, output
    profile = beamprof.Profile.load(saved)
    assert profile.filter(function=job.typical_function).counters.samples > 1000

    stacks = call_graph.stacks_of(profile)
    graph = call_graph.CallGraph(build, code, stacks, builds.elixir_home(build))
    verdicts, faults = graph.verdicts(stacks)
    print(f"calls and roots: {verdicts[True]} possible, {verdicts[None]} that cannot be judged")
    assert not faults, "\n".join(f"{number} x {it}" for it, number in faults.most_common(20))
    assert verdicts[True] > verdicts[None]
    assert_share(profile.samples, is_unwound, 0.998, of_at_least=10_000)
    # Code that is thrown away, or first runs just before the exit, is gone before it is named.
    assert_share(profile.samples, lambda it: not has_failed(it), 0.995)

    # The check can fail: it notices when each stack has lost one of its callers.
    deep = [(*rest, frames) for *rest, frames in stacks if len(frames) > 3]
    _, planted = graph.verdicts([(*rest, [frames[0], *frames[2:]]) for *rest, frames in deep])
    assert planted.total() > sum(number for _, _, number, _ in deep) / 5
