"""The agent's files: their names, which sort by their starts, and reading a window of them.

Only the files near a window are opened, so its cost does not depend on how many others there are.
"""

from __future__ import annotations

import bisect
import functools
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from beamprof._base import clock
from beamprof._base.errors import InputError, UsageError
from beamprof._base.paths import why_not
from beamprof._model.profile import Profile, load_tables, profile_of
from beamprof._native import Merger, Tables

NAME = re.compile(r"beamprof-\d{8}T\d{6}\.\d{3}Z(_\d+)?\.pb\.gz")

# A window is compared with as long a time just before it, within these limits.
_SHORTEST_BEFORE_NS, _LONGEST_BEFORE_NS = 60 * 10**9, 120 * 10**9
# A name does not tell a file's length, and several agents can share a directory. And what is
# noticed late, such as a deadlock, is in a file that begins after it.
_FILES_BEFORE, _FILES_AFTER = 4, 2


def stem_at(start_ns: int) -> str:
    seconds, milliseconds = divmod(max(start_ns, 0) // 10**6, 1000)
    return time.strftime(f"beamprof-%Y%m%dT%H%M%S.{milliseconds:03}Z", time.gmtime(seconds))


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """A window of saved profiles."""

    profile: Profile
    before: Profile | None = None
    """The time just before it, if that was recorded."""
    since_ns: int | None = None
    until_ns: int | None = None
    skipped: Mapping[str, str]
    """The files that could not be used, each with the reason."""
    is_history: bool
    """Whether a directory, a window or a node was asked for."""


class Archive:
    """Files, and directories of them. One that is damaged is an error only if it was named."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._title = " and ".join(map(repr, paths)) if len(paths) < 3 else "these files"
        self._named = {it for it in paths if not Path(it).is_dir()}
        found = [it for path in paths for it in ([path] if path in self._named else _listed(path))]
        self._has_directory = len(self._named) < len(set(paths))
        by_time = [(it.rpartition("/")[2], it) for it in found]
        self._dated = sorted(it for it in by_time if NAME.fullmatch(it[0]))
        self._others = [path for name, path in by_time if not NAME.fullmatch(name)]
        self.skipped: dict[str, str] = {}
        self.warnings: list[tuple[str, str]] = []
        """Those of the files that were named, each after its path."""

    @property
    def is_the_agents(self) -> bool:
        return bool(self._dated) or self._has_directory

    @functools.cached_property
    def extent(self) -> tuple[int, int]:
        """From when to when there is data."""
        paths = [path for _, path in self._dated]
        ends = [next(self._loaded(it), None) for it in (paths, reversed(paths))]
        spans = [_span(it) for _, it in (*filter(None, ends), *self._loaded(self._others))]
        if not spans:
            raise InputError(f"no file of {self._title} can be read")
        return min(start for start, _ in spans), max(end for _, end in spans)

    def read(
        self, since_ns: int | None, until_ns: int | None, node: str | None, keeps_times: bool
    ) -> Recorded:
        is_cut = since_ns is not None or until_ns is not None
        before_ns = since_ns
        if since_ns is not None:
            length = (until_ns or time.time_ns()) - since_ns
            before_ns = max(since_ns - min(max(length, _SHORTEST_BEFORE_NS), _LONGEST_BEFORE_NS), 0)
        inside, before, nodes = _Sum(keeps_times), _Sum(False), _Nodes(node)
        for path, whole in self._near(before_ns, until_ns):
            if path in self._named:
                self.warnings += ((path, it) for it in whole.warnings)
            if (tables := nodes.narrow(whole)) is None:
                continue
            try:
                inside.add(tables.between(since_ns, until_ns) if is_cut else tables, is_cut)
                if since_ns is not None and tables.start_ns < since_ns:
                    before.add(tables.between(before_ns, since_ns), is_cut)
            except UsageError as error:
                if path in self._named:
                    raise
                self.skipped[path] = f"cannot use {path!r}: {error}"
        if (profile := inside.finish()) is None:
            raise InputError(nodes.complaint() or self._nothing_in(since_ns, until_ns))
        return Recorded(
            profile=profile,
            before=before.finish(),
            since_ns=since_ns,
            until_ns=until_ns,
            skipped=self.skipped,
            is_history=self._has_directory or is_cut or node is not None,
        )

    def _near(self, since_ns: int | None, until_ns: int | None) -> Iterator[tuple[str, Tables]]:
        names, paths = [it[0] for it in self._dated], [it[1] for it in self._dated]
        first = 0 if since_ns is None else bisect.bisect(names, stem_at(since_ns))
        end = len(names) if until_ns is None else bisect.bisect(names, stem_at(until_ns))
        yield from self._loaded(paths[max(first - _FILES_BEFORE, 0) : end + _FILES_AFTER])
        yield from self._loaded(self._others)

    def _loaded(self, paths: Iterable[str]) -> Iterator[tuple[str, Tables]]:
        for path in paths:
            try:
                if path not in self._named and not Path(path).is_file():
                    raise InputError(f"cannot read {path!r}: it is not a regular file")
                yield path, load_tables(path)
            except InputError as error:
                if path in self._named:
                    raise
                # A running agent removes its oldest files.
                if os.path.lexists(path):
                    self.skipped[path] = str(error)

    def _nothing_in(self, since_ns: int | None, until_ns: int | None) -> str:
        first, last = self.extent
        if since_ns is not None and until_ns is not None:
            window = f"from {clock.range_text(since_ns, until_ns)}"
        elif since_ns is not None:
            window = f"since {clock.moment_text(since_ns)}"
        else:
            window = f"before {clock.moment_text(until_ns or 0)}"
        gap = ", with a gap then" if first < (since_ns or 0) < (until_ns or 0) < last else ""
        return (
            f"nothing was recorded {window}. "
            f"The recording runs from {clock.range_text(first, last)}{gap}"
        )


def _listed(directory: str) -> list[str]:
    try:
        names = os.listdir(directory)  # noqa: PTH208 - a day has thousands, and paths are slow
    except OSError as error:
        raise InputError(f"cannot read {directory!r}: {why_not(directory, error)}") from None
    names = sorted(it for it in names if it.endswith(".pb.gz") and not it.startswith("."))
    if not names:
        raise InputError(
            f"{directory!r} has no .pb.gz file. Give the agent's --output-dir, or a saved profile"
        )
    return [f"{directory.rstrip('/')}/{it}" for it in names]


def _span(tables: Tables) -> tuple[int, int]:
    return tables.start_ns, tables.end_ns


class _Sum:
    """One file is in memory at a time. Without times, the result grows only with new stacks."""

    def __init__(self, keeps_times: bool) -> None:
        self._merger = Merger(keeps_times=keeps_times)
        self._first: Tables | None = None
        self._count = 0
        self._has_data = False

    def add(self, tables: Tables, is_cut: bool) -> None:
        is_inside = bool(tables.duration_ns or tables) or not is_cut
        if is_inside or tables.has_state:
            if self._count == 1 and self._first is not None:
                self._merger.add(self._first)
                self._first = None
            if self._count:
                self._merger.add(tables)
            else:
                self._first = tables
            self._count += 1
            self._has_data |= is_inside

    def finish(self) -> Profile | None:
        if not self._has_data:
            return None
        return profile_of(self._merger.finish() if self._first is None else self._first)


class _Nodes:
    def __init__(self, wanted: str | None) -> None:
        self._wanted = wanted
        self._names: set[str] = set()
        self._was_found = False

    def narrow(self, tables: Tables) -> Tables | None:
        """None if it has nothing of the node."""
        if self._wanted is None:
            return tables
        kept, wanted = [], self._wanted.strip().casefold()
        for resource in tables.all_resources():
            node, pid = str(resource.get("beam.node.name", "")), resource.get("process.pid")
            self._names.add(node or f"{pid} (a pid)")
            names = node, node.partition("@")[0], resource.get("service.name"), pid
            if wanted in (str(it).casefold() for it in names if it):
                kept.append(resource)
        self._was_found |= bool(kept)
        return tables.of_resources(kept) if kept else None

    def complaint(self) -> str | None:
        if self._wanted is None or self._was_found or not self._names:
            return None
        names = ", ".join(sorted(self._names, key=lambda it: ("@" not in it, it))[:20])
        return f"no node named {self._wanted!r} was recorded in that time. Choose from {names}"
