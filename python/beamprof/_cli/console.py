"""What the user reads. A closed pipe or terminal must not cost the profile."""

import contextlib
import os
import sys
from typing import TextIO

from beamprof._base.text import printable

_CLEAR_LINE = "\r\x1b[K"


def say(message: str) -> None:
    _write(sys.stderr, f"beamprof: {printable(message)}\n")


def show(data: str) -> bool:
    """False if nobody is there to read it."""
    return _write(sys.stdout, f"{data}\n")


def is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def progress(line: str) -> None:
    """Replace the progress line, which only a terminal gets."""
    if is_terminal():
        _write(sys.stderr, _CLEAR_LINE + line)


def _write(stream: TextIO | None, text: str) -> bool:
    if stream is None:
        return False
    try:
        stream.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding))
        stream.flush()
    except OSError:
        # Or Python would fail again when it flushes at exit.
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True
