"""The memory limit that the kernel holds a process to, and its counts of kills for memory."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import NamedTuple

from beamprof._model.memory import MemoryLimit
from beamprof._native import Cgroups

# Version 1 writes "no limit" as a number just below 2**63.
_NO_LIMIT = 2**62
_MACHINES_COUNTERS = Path("/proc/vmstat")


class _Version(NamedTuple):
    limit: str
    usage: str
    file_cache: tuple[str, str]


_VERSIONS = {
    1: _Version(
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
    2: _Version("memory.max", "memory.current", ("active_file", "inactive_file")),
}


def groups_of(pid: int) -> Cgroups | None:
    return Cgroups.of(pid, "memory")


def memory_limit(pid: int) -> MemoryLimit | None:
    """``None`` if there is none, or it cannot be read."""
    return limit_of(groups_of(pid))


def limit_of(groups: Cgroups | None) -> MemoryLimit | None:
    """That of the group with the least room."""
    limits = (_limit(groups, it) for it in range(groups.levels)) if groups else ()
    return min(filter(None, limits), key=lambda it: it.limit_bytes - it.used_bytes, default=None)


def _limit(groups: Cgroups, level: int) -> MemoryLimit | None:
    version = _VERSIONS[groups.version]
    try:
        if (limit := int(groups.read(level, version.limit))) >= _NO_LIMIT:
            return None
        used = int(groups.read(level, version.usage))
        counters = dict(line.split() for line in groups.read(level, "memory.stat").splitlines())
        cache = sum(int(counters.get(name, 0)) for name in version.file_cache)
    except ValueError:
        # Version 2 writes "max", and its root has no such files.
        return None
    return MemoryLimit(limit_bytes=limit, used_bytes=max(used - cache, 0))


def kills(groups: Cgroups | None) -> list[int | None]:
    """The counts that would have its kill: its own group's, the next wider, and the machine's."""
    texts = ["", "", ""]
    if groups and groups.version == 1:
        # It counts a kill only in the victim's own group.
        texts[0] = groups.read(0, "memory.oom_control")
    elif groups:
        texts[:2] = (groups.read(level, "memory.events") for level in (0, 1))
    with contextlib.suppress(OSError):
        texts[2] = _MACHINES_COUNTERS.read_text()
    counts = (it.partition("oom_kill ")[2].partition("\n")[0] for it in texts)
    return [int(it) if it.isdecimal() else None for it in counts]
