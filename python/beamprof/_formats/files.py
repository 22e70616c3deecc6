"""Writing a profile to a file: all of it, or nothing."""

from __future__ import annotations

import contextlib
import errno
import importlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO

from beamprof._base.errors import OutputError, UsageError
from beamprof._base.paths import why_not

if TYPE_CHECKING:
    from beamprof._model.profile import Profile

# Each module of ``_formats`` has ``encode(profile)``, and is imported only when it is needed.
_FORMATS = {
    ".pb.gz": "_formats.pprof",
    ".html": "_reports.html",
    ".svg": "_reports.svg",
    ".speedscope.json": "_formats.speedscope",
    ".folded": "_formats.folded",
    ".otlp.pb": "_formats.otlp",
}
ENDINGS = tuple(_FORMATS)

_CURES = {
    errno.ENOENT: "Create its directory first",
    errno.ENOSPC: "Free some space, or choose another disk",
    errno.EDQUOT: "Free some space, or choose another disk",
    errno.EACCES: "Choose a place that this user may write to",
}


def check(path: str | os.PathLike[str], endings: Sequence[str] = ENDINGS) -> None:
    """Raise now what :func:`save` would raise later, and change nothing."""
    _ending(path, endings)
    with _draft(path) as (draft, _):
        # An empty file fits even on a full disk.
        draft.write(b"\0")
        draft.flush()


def save(profile: Profile, path: str | os.PathLike[str]) -> None:
    write(path, format_of(path).encode(profile))


def write(path: str | os.PathLike[str], content: bytes) -> None:
    with _draft(path) as (draft, destination):
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        Path(draft.name).replace(destination)


def format_of(path: str | os.PathLike[str]) -> ModuleType:
    return importlib.import_module(f"beamprof.{_FORMATS[_ending(path, ENDINGS)]}")


def _ending(path: str | os.PathLike[str], endings: Sequence[str]) -> str:
    name = os.fspath(path)
    for ending in endings:
        if name.lower().endswith(ending):
            return ending
    choice = f"{', '.join(endings[:-1])} or {endings[-1]}"
    raise UsageError(f"cannot tell the format of {name!r}. End it in {choice}")


@contextlib.contextmanager
def _draft(path: str | os.PathLike[str]) -> Iterator[tuple[BinaryIO, Path]]:
    """A new file beside the destination, which is removed unless it is moved there."""
    try:
        destination = Path(os.path.realpath(path))
        old = _replaceable(destination)
        name = destination.with_name(f".beamprof-{os.urandom(8).hex()}.tmp")
        try:
            with name.open("xb") as draft:
                if old is not None:
                    os.fchmod(draft.fileno(), stat.S_IMODE(old.st_mode))
                    # Under sudo, the user's file stays the user's.
                    with contextlib.suppress(OSError):
                        os.fchown(draft.fileno(), old.st_uid, old.st_gid)
                yield draft, destination
        finally:
            with contextlib.suppress(OSError):
                name.unlink()
    except OSError as error:
        cure = _CURES.get(error.errno or 0, "Choose another path")
        raise OutputError(
            f"cannot write {os.fspath(path)!r}: {why_not(path, error, cure)}"
        ) from None


def _replaceable(destination: Path) -> os.stat_result | None:
    """The file that is there now, if any."""
    try:
        old = destination.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "It is not a regular file")
    if not os.access(destination, os.W_OK, effective_ids=True):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return old
