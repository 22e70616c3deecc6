"""The user's own modules in a command's profile, apart from the tools that ran them."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from beamprof._analysis import tooling
from beamprof._model import origin

if TYPE_CHECKING:
    from beamprof._native import Tables

OWN = "your code"
_FETCHED = {"deps", "_build", "_checkouts", "packages"}


@dataclass(frozen=True)
class OwnCode:
    parts: Counter[str]
    """All samples, by whose work they are."""
    lines: dict[str, Counter[str]]
    """By the innermost of the user's functions and its line, with the libraries that it calls."""


def of(tables: Tables) -> OwnCode | None:
    """None unless it is a whole command's, and its project is on this machine."""
    vms = [it for it in tables.resources() if origin.RUN_START in it]
    folder = str(vms[0].get(origin.WORKING_DIRECTORY, "")) if vms else ""
    if not os.path.isdir(folder):  # noqa: PTH112 - pathlib raises where it may not look
        return None
    installation = Path(str(vms[0].get("process.executable.path", "/none/erts/bin/vm")))

    @cache
    def is_own(file: str) -> bool:
        path = Path(folder, file)
        if not os.path.isfile(path) or path.name == "mix.exs":  # noqa: PTH113
            return False
        # rebar3 compiles a project through links in _build.
        path = path.resolve()
        if path.is_relative_to(folder):
            return _FETCHED.isdisjoint(path.relative_to(folder).parts)
        return not path.is_relative_to(installation.parent.parent.parent)

    columns = tables.columns("erlang")
    frames, stacks = columns.frames(), columns.stacks()
    owners = [
        OWN if it["file"] and is_own(it["file"]) else tooling.tool_of(it["function"])
        for it in frames
    ]
    counts: Counter[int] = Counter()
    for stack, count in zip(columns.row_stacks(), columns.row_counts(), strict=True):
        counts[stack] += count
    result = OwnCode(Counter(), defaultdict(Counter))
    for stack, count in counts.items():
        known = [it for it in stacks[stack] if owners[it]]
        if known:
            owner = owners[known[0]] or ""
        else:
            is_erlang = any(frames[it]["kind"] == "beam" for it in stacks[stack])
            owner = "libraries" if is_erlang else "the VM"
        # Whoever asked for a module, loading it is not their work.
        if any(owners[it] == tooling.LOADING for it in known):
            owner = tooling.LOADING
        result.parts[owner] += count
        if owner == OWN:
            frame = frames[known[0]]
            place = f"{Path(frame['file'] or '').name}:{frame['line']}"
            result.lines[frame["function"]][place] += count
    return result
