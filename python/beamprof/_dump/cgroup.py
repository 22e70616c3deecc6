"""The memory limit that the kernel holds a process to."""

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


_VERSION_1 = _Version(
    "sys/fs/cgroup/memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_VERSION_2 = _Version(
    "sys/fs/cgroup", "memory.max", "memory.current", ("active_file", "inactive_file")
)


def memory_limit(pid: int, root: Path = Path("/")) -> MemoryLimit | None:
    """``None`` if there is none, or it cannot be read."""
    process = root / "proc" / str(pid)
    try:
        lines = (process / "cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return None
    limits: list[MemoryLimit] = []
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
        limits += _limits(directories, version)
    return min(limits, key=lambda it: it.limit_bytes - it.used_bytes, default=None)


def _limits(directories: list[Path], version: _Version) -> Iterator[MemoryLimit]:
    for directory in directories:
        try:
            limit = int(_read(directory / version.limit))
            used = int(_read(directory / version.usage))
            counters = dict(line.split() for line in _read(directory / "memory.stat").splitlines())
            cache = sum(int(counters.get(name, 0)) for name in version.file_cache)
        except (OSError, ValueError):
            # Version 2 writes "max", and its root has no such files.
            continue
        if limit < _NO_LIMIT:
            yield MemoryLimit(limit_bytes=limit, used_bytes=max(used - cache, 0))


def _read(path: Path) -> str:
    """The path can be in the target's own file system, where it could be a pipe or be endless."""
    if not path.is_file():
        raise FileNotFoundError(path)
    with path.open() as file:
        return file.read(1 << 16)
