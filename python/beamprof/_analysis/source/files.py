"""Finds the source files that a profile names. It is untrusted, so nothing else is read."""

from __future__ import annotations

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from beamprof._base.errors import InputError
from beamprof._model import origin

_SUFFIXES = {".erl", ".hrl", ".escript", ".xrl", ".yrl", ".ex", ".exs", ".eex", ".heex", ".gleam"}
_MOST_BYTES = 8 * 2**20
_MOST_FOLDERS = 1000
# Elixir's configuration is written in scripts, and holds secrets.
_CONFIGURATION = re.compile(r"^\s*(import\s+Config|use\s+Mix\.Config)\b", re.M)
_EBINS = (".", "ebin", "_build/*/lib/*/ebin", "build/*/erlang/*/ebin", "lib/*/ebin")
_ANCESTORS = 7


class SourceFile(NamedTuple):
    path: Path
    lines: list[str]
    modified_ns: int


def read(path: Path) -> SourceFile | None:
    """None unless it is source, wherever its links lead."""
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        real = path.resolve()
        facts = real.stat()
        if real.suffix in {*_SUFFIXES, ""} and real.is_file() and 0 < facts.st_size <= _MOST_BYTES:
            with real.open(encoding="utf-8", errors="replace", newline="\n") as file:
                first = file.readline(256)
                if real.suffix or re.match(r"#!.*\b(escript|elixir)\b", first):
                    text = first + file.read(_MOST_BYTES)
                    lines = [it.rstrip().expandtabs() for it in text.split("\n")]
                    is_secret = real.suffix == ".exs" and _CONFIGURATION.search(text)
                    return None if is_secret else SourceFile(real, lines, facts.st_mtime_ns)
    return None


class Places:
    """Where the code of a profile's VMs may be on this machine."""

    def __init__(self, resources: Iterable[Mapping[str, str | int]], given: Sequence[str]) -> None:
        for folder in given:
            if not os.path.isdir(folder):  # noqa: PTH112 - pathlib raises where it may not look
                raise InputError(f"{folder!r} is not a directory. Give --source a folder of code")
        self._given = [Path(it).absolute() for it in given]
        vms = list(resources)

        def paths(key: str) -> list[Path]:
            found = (it for vm in vms for it in str(vm.get(key, "")).split(":"))
            return [Path(it) for it in dict.fromkeys(found) if it][:_MOST_FOLDERS]

        self._working = paths(origin.WORKING_DIRECTORY)
        with contextlib.suppress(OSError):
            self._working.append(Path.cwd())
        self._code_path = paths(origin.CODE_PATH)
        # The VM is ROOT/erts-VERSION/bin/beam.smp, in an installation and in a release.
        self._roots = [it.parent.parent.parent for it in paths("process.executable.path")]

    def candidates(self, file: str, module: str) -> Iterator[Path]:
        """The likeliest come first."""
        recorded = PurePosixPath(file)

        def shared_ending(path: Path) -> int:
            pairs = zip(path.parts[::-1], recorded.parts[::-1], strict=False)
            return len(list(takewhile(lambda it: it[0] == it[1], pairs)))

        yield from sorted(self._by_name.get(recorded.name, []), key=shared_ending, reverse=True)
        if recorded.is_absolute():
            yield Path(recorded)
        for beam in self.beams(module):
            application = beam.parent.parent
            yield beam.parent / recorded
            yield application / recorded
            yield from _glob(application, "src/**/*", recorded.name)
            name = application.name.partition("-")[0]
            for above in list(application.parents)[:_ANCESTORS]:
                for project in (f"deps/{name}", f"apps/{name}", f"build/packages/{name}", "."):
                    yield above / project / recorded
        yield from (it / recorded for it in self._working)

    def beams(self, module: str) -> list[Path]:
        if not module or "/" in module:
            return []
        found = (ebin / f"{module}.beam" for ebin in self._ebins)
        return [it for it in found if os.path.isfile(it)]  # noqa: PTH113

    def is_installed(self, path: Path) -> bool:
        return any(path.is_relative_to(os.path.realpath(it / "lib")) for it in self._roots)

    @cached_property
    def _ebins(self) -> list[Path]:
        folders = [*self._working, *self._roots, *self._given]
        found = (it for folder in folders for pattern in _EBINS for it in _glob(folder, pattern))
        return list(dict.fromkeys([*self._code_path, *found]))

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for folder, folders, names in (it for top in self._given for it in os.walk(top)):
            folders[:] = sorted(it for it in folders if it not in (".git", "node_modules"))
            for name in names:
                found[name].append(Path(folder, name))
        return found


def _glob(folder: Path, pattern: str, name: str | None = None) -> list[Path]:
    try:
        found = [folder] if pattern == "." else sorted(folder.glob(pattern))
    except (OSError, ValueError):
        return []
    return [it for it in found if name in (None, it.name)]
