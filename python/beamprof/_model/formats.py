"""The table of formats through which a profile is saved. ``beamprof._writers`` fills it."""

import os
from collections.abc import Callable, Collection
from typing import Any

from beamprof._base.errors import UsageError

# By the ending of a file's name. Each takes a profile and a path.
SAVERS: dict[str, Callable[[Any, str | os.PathLike[str]], None]] = {}


def ending_of(path: str | os.PathLike[str], endings: Collection[str] = SAVERS) -> str:
    name = os.fspath(path)
    for ending in endings:
        if name.lower().endswith(ending):
            return ending
    *others, last = endings
    raise UsageError(f"cannot tell the format of {name!r}. End it in {', '.join(others)} or {last}")
