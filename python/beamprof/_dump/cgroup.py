"""The memory limit that the kernel holds a process to, and its count of kills for memory."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from beamprof._model.memory import MemoryLimit

# Version 1 writes "no limit" as a number just below 2**63.
_NO_LIMIT = 2**62


class _Version(NamedTuple):
    mount: str
    limit: str
    usage: str
    file_cache: tuple[str, str]
    events: str


_VERSION_1 = _Version(
    "sys/fs/cgroup/memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
    "memory.oom_control",
)
_VERSION_2 = _Version(
    "sys/fs/cgroup",
    "memory.max",
    "memory.current",
    ("active_file", "inactive_file"),
    "memory.events",
)


def memory_limit(pid: int, root: Path = Path("/")) -> MemoryLimit | None:
    """``None`` if there is none, or it cannot be read."""
    limits = [it for version, groups in _groups(pid, root) for it in _limits(groups, version)]
    return min(limits, key=lambda it: it.limit_bytes - it.used_bytes, default=None)


def kill_counters(pid: int, root: Path = Path("/")) -> list[Path]:
    """The files that would count its kill: its own cgroup's, the next wider, and the machine's."""
    counters = [
        group / version.events
        for version, groups in _groups(pid, root)
        # Version 1 counts a kill only in the victim's own group.
        for group in groups[: 1 if version is _VERSION_1 else 2]
    ]
    return [it for it in (*counters, root / "proc/vmstat") if kills(it) is not None]


def kills(counter: Path) -> int | None:
    try:
        return int(_read(counter).partition("oom_kill ")[2].split()[0])
    except (OSError, ValueError, IndexError):
        return None


def _groups(pid: int, root: Path) -> Iterator[tuple[_Version, list[Path]]]:
    """The directory of its group, and those above it."""
    process = root / "proc" / str(pid)
    try:
        lines = (process / "cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in lines if line.count(":") >= 2):
        if controllers and "memory" not in controllers.split(","):
            continue
        version = _VERSION_1 if controllers else _VERSION_2
        group = PurePosixPath(path.lstrip("/"))
        if ".." not in group.parts and (root / version.mount / group).is_dir():
            directories = [root / version.mount / it for it in (group, *group.parents)]
        else:
            # From another container its group cannot be seen, but it sees its own as the root.
            directories = [process / "root" / version.mount]
        yield version, directories


def _limits(directories: list[Path], version: _Version) -> Iterator[MemoryLimit]:
    for directory in directories:
        try:
            if (limit := int(_read(directory / version.limit))) >= _NO_LIMIT:
                continue
            used = int(_read(directory / version.usage))
            counters = dict(line.split() for line in _read(directory / "memory.stat").splitlines())
            cache = sum(int(counters.get(name, 0)) for name in version.file_cache)
        except (OSError, ValueError):
            # Version 2 writes "max", and its root has no such files.
            continue
        yield MemoryLimit(limit_bytes=limit, used_bytes=max(used - cache, 0))


def _read(path: Path) -> str:
    """The path can be in the target's own file system, where it could be a pipe or be endless."""
    if not path.is_file():
        raise FileNotFoundError(path)
    with path.open() as file:
        return file.read(1 << 16)
