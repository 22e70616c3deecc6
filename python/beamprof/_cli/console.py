"""What the user reads. A closed pipe or terminal must not cost the profile."""

import atexit
import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterable
from typing import TextIO

from beamprof._base.errors import OutputError
from beamprof._base.text import printable

_CLEAR_LINE = "\r\x1b[K"


def say(message: str) -> None:
    _tell(f"beamprof: {printable(message)}\n")


def show(data: str) -> bool:
    """A line or several, as :func:`write` does."""
    return write([data, "\n"])


def write(pieces: Iterable[str | bytes]) -> bool:
    """To standard output. False if nobody is there to read it, and an error on a full disk."""
    if sys.stdout is None:
        return False
    try:
        _write(sys.stdout, pieces)
    except OSError as error:
        is_device = stat.S_ISCHR(os.fstat(sys.stdout.fileno()).st_mode)
        _discard(sys.stdout)
        # A terminal that has hung up gives EIO.
        if isinstance(error, ConnectionError) or (is_device and error.errno == errno.EIO):
            return False
        raise OutputError(
            f"cannot write to standard output: {error.strerror}. Send it somewhere else"
        ) from None
    return True


def is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def progress(line: str) -> None:
    """Replace the progress line, which only a terminal gets."""
    if is_terminal():
        _tell(_CLEAR_LINE + line)


def _tell(text: str) -> None:
    if sys.stderr is not None:
        try:
            _write(sys.stderr, [text])
        except OSError:
            # Not sooner, as an agent goes on logging once its disk has room again.
            atexit.unregister(_discard)
            atexit.register(_discard, sys.stderr)


def _write(stream: TextIO, pieces: Iterable[str | bytes]) -> None:
    for piece in pieces:
        rest = (
            piece.encode(stream.encoding, "backslashreplace") if isinstance(piece, str) else piece
        )
        # With PYTHONUNBUFFERED, a disk that fills up takes a part without an error.
        while rest:
            rest = rest[stream.buffer.write(rest) :]
    stream.flush()


def _discard(stream: TextIO) -> None:
    """Or Python would fail again when it flushes at exit."""
    with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())
