"""Notes in a finished profile what later reports cannot find out."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from beamprof._model import origin
from beamprof._model.profile import Profile, profile_of, tables_of

_Facts = dict[str, str | int]


class Origins:
    """They are read at the start, since a VM may be gone at the end."""

    def __init__(
        self, pids: Sequence[int], command: Sequence[str | os.PathLike[str]] | None
    ) -> None:
        self._of_vms: dict[object, _Facts] = {}
        self._of_command: _Facts = {}
        for pid in pids:
            with contextlib.suppress(OSError):
                words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
                self._of_vms[pid] = _places(Path(f"/proc/{pid}/cwd").readlink(), words)
        if command is not None:
            with contextlib.suppress(OSError):
                self._of_command = _places(Path.cwd(), [os.fspath(it) for it in command])

    def added_to(self, profile: Profile, *, is_whole_run: bool) -> Profile:
        run = {origin.RUN_START: profile.start_ns, origin.RUN_DURATION: profile.duration_ns}

        def described(resource: Mapping[str, str | int]) -> _Facts:
            places = self._of_vms.get(resource.get("process.pid"), self._of_command)
            return {**resource, **places, **(run if is_whole_run else {})} if resource else {}

        return profile_of(tables_of(profile).map_resources(described))


def _places(directory: Path, words: Sequence[str]) -> _Facts:
    folders = dict.fromkeys(str(directory / it) for it in _code_path(words))
    places = {origin.WORKING_DIRECTORY: str(directory), origin.CODE_PATH: ":".join(folders)}
    # A path can hold bytes that are no text.
    return {key: it.encode(errors="replace").decode() for key, it in places.items() if it}


def _code_path(words: Sequence[str]) -> Iterator[str]:
    flag = ""
    for word in words:
        if word.startswith(("-", "+")):
            flag = word
        elif flag in ("-pa", "-pz") and word:
            yield word
