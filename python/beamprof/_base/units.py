"""Durations and sizes, as people write them."""

import re
from collections.abc import Mapping

_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9}
_BYTES |= {"kib": 2**10, "mib": 2**20, "gib": 2**30}


def seconds(value: object) -> float | None:
    """Of a number, or of text such as ``10``, ``500ms`` or ``2m``. None if it is neither."""
    return _quantity(value, _SECONDS)


def byte_count(value: object) -> float | None:
    """Of a number, or of text such as ``500MB`` or ``2GiB``. None if it is neither."""
    return _quantity(value, _BYTES)


def _quantity(value: object, units: Mapping[str, float]) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    text = value.strip().lower() if isinstance(value, str) else ""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([a-z]*)", text)
    return float(match[1]) * units[match[2]] if match and match[2] in units else None
