"""Tells a program's own work from that of the VM's boot, the compiler and the test framework."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beamprof._native import Tables

LOADING = "boot and code loading"

_BOOT = ["init:eval_script", "init:do_load_module", "kernel:start"]
# Not `init:do_boot` and its like, under which `erl -eval` runs the user's code.
_LOADS = re.compile(
    r"(code|code_server|erl_prim_loader|erts_code_purger|erts_literal_area_collector"
    r"|application_controller|error_handler|kernel):|init:(eval_script|boot_loop|do_load_module)/"
    r"|(erlang|erts_internal):(prepare|finish)_loading/"
)
_TOOLS = {
    LOADING: _LOADS,
    "compiler": re.compile(
        r"(compile|epp|erl_lint|erl_parse|sys_core_\w+|v3_\w+|beam_\w+|elixir_\w+):"
        r"|(anonymous fn\S* in )?(Kernel\.ParallelCompiler|Module|Mix\.Compilers|Protocol)\."
    ),
    "test framework": re.compile(
        r"(eunit\w*|ct_\w+|ct|test_server\w*|cover|gleeunit\w*):|gleeunit[./]"
        r"|(anonymous fn\S* in )?ExUnit\."
    ),
    "build tool": re.compile(r"(rebar\w*|escript):|(anonymous fn\S* in )?(Mix|Hex)\."),
}


def has_boot(tables: Tables) -> bool:
    return tables.select(function=_BOOT).total > 0


def loading_rows(tables: Tables) -> set[int]:
    columns = tables.columns("erlang")
    frames = {n for n, it in enumerate(columns.frames()) if _LOADS.match(it["function"])}
    loads = [not frames.isdisjoint(stack) for stack in columns.stacks()]
    return {row for row, stack in enumerate(columns.row_stacks()) if loads[stack]}


def tool_of(function: str) -> str | None:
    return next((name for name, it in _TOOLS.items() if it.match(function)), None)
