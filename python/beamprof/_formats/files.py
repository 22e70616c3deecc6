"""Writing a profile to a file: all of it, or nothing."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from beamprof._base.errors import OutputError
from beamprof._base.paths import why_not
from beamprof._model import formats

ENDINGS = formats.SAVERS.keys()

_CURES = {
    errno.ENOENT: "Create its directory first",
    errno.ENOSPC: "Free some space, or choose another disk",
    errno.EDQUOT: "Free some space, or choose another disk",
    errno.EACCES: "Choose a place that this user may write to",
}


def check(path: str | os.PathLike[str], endings: Collection[str] = ENDINGS) -> None:
    """Raise now what saving there would raise later, and change nothing."""
    formats.ending_of(path, endings)
    with _draft(path) as (draft, _):
        # An empty file fits even on a full disk.
        draft.write(b"\0")
        draft.flush()


def write(path: str | os.PathLike[str], content: bytes) -> None:
    with _draft(path) as (draft, destination):
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        Path(draft.name).replace(destination)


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
