"""Rotating pprof files."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import time
from pathlib import Path

from beamprof._agent.config import sources, values
from beamprof._base.errors import ExportError, OutputError
from beamprof._base.paths import why_not
from beamprof._formats import archive, files, pprof
from beamprof._model.profile import Profile

_DRAFT = re.compile(r"\.beamprof-[0-9a-f]{16}\.tmp")
_DRAFT_LIFETIME_SECONDS = 600


class DirectoryExporter:
    """Writes each profile to a file, and removes the oldest to stay within ``max_size`` bytes.

    :param max_age: in seconds. Older files are removed whenever one is written.
    """

    name = "directory"

    def __init__(
        self, path: str | os.PathLike[str], *, max_size: int = 10**9, max_age: float | None = None
    ) -> None:
        self._directory: Path = sources.parsed(values.path, path, "path")
        self._max_size: int = sources.parsed(values.size, max_size, "max_size")
        self._max_age = None if max_age is None else sources.parsed(values.age, max_age, "max_age")
        # Oldest first. There can be 100,000 files, too many to look at for each new one.
        self._sizes: dict[str, int] = {}
        self._changed_at: int | None = None
        try:
            self._directory = self._directory.absolute()
            self._directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OutputError(
                f"cannot make the directory {str(path)!r}: {why_not(path, error)}"
            ) from None
        if not os.access(self._directory, os.W_OK | os.X_OK, effective_ids=True):
            raise OutputError(f"cannot write in {str(path)!r}. Choose a place that this user may")

    def export(self, profile: Profile) -> None:
        content = pprof.encode(profile)
        if len(content) > self._max_size:
            raise ExportError(f"a profile has {len(content):,} bytes. Raise output_max_size")
        try:
            self._make_room(len(content))
            name = self._new_name(profile)
            files.write(self._directory / name, content)
            self._sizes[name] = len(content)
            self._changed_at = self._directory.stat().st_mtime_ns
        except OutputError as error:
            raise ExportError(str(error), retry=True) from None
        except OSError as error:
            raise ExportError(f"{error.filename}: {error.strerror}", retry=True) from None

    def _make_room(self, needed: int) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        if self._directory.stat().st_mtime_ns != self._changed_at:
            self._scan()
        excess = sum(self._sizes.values()) + needed - self._max_size
        too_old = (
            ""
            if self._max_age is None
            else archive.stem_at(time.time_ns() - int(self._max_age * 1e9))
        )
        while (oldest := next(iter(self._sizes), None)) and (excess > 0 or oldest < too_old):
            (self._directory / oldest).unlink(missing_ok=True)
            excess -= self._sizes.pop(oldest)

    def _scan(self) -> None:
        self._sizes = {}
        for path in sorted(self._directory.iterdir()):
            with contextlib.suppress(FileNotFoundError):
                # No other file is ever removed, not even one that `beamprof record` wrote.
                if archive.NAME.fullmatch(path.name) and path.is_file():
                    self._sizes[path.name] = path.lstat().st_size
                elif _DRAFT.fullmatch(path.name) and _is_abandoned(path):
                    path.unlink()

    def _new_name(self, profile: Profile) -> str:
        stem = archive.stem_at(profile.start_ns)
        suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
        names = (f"{stem}{suffix}.pb.gz" for suffix in suffixes)
        return next(name for name in names if not os.path.lexists(self._directory / name))


def _is_abandoned(draft: Path) -> bool:
    """Its writer was killed."""
    return time.time() - draft.lstat().st_mtime > _DRAFT_LIFETIME_SECONDS
