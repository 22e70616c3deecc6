"""Why a path cannot be used."""

import errno
import os
from pathlib import Path


def why_not(path: str | os.PathLike[str], error: OSError, cure: str = "") -> str:
    """The cause, and then ``cure`` unless the cause has one of its own."""
    if error.errno == errno.ENOENT and not Path(path).is_absolute():
        try:
            Path.cwd()
        except FileNotFoundError:
            return "the working directory was deleted. Change to another, or give a full path"
    return ". ".join(filter(None, [error.strerror, cure]))
