"""Each kind of value, from TOML, from Python, or from the text of a flag or a variable.

A parser raises ``ValueError`` with what it wanted, and accepts what it has given itself.
"""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from beamprof._base import units

Parser = Callable[[Any], Any]

LONGEST_SECONDS = 86_400
_MAX_PID = 2**22
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
# What both HTTP and gRPC take.
_HEADER_NAME = re.compile(r"[a-z0-9_.-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid spelling, or else all of them."""
    valid = list(valid)
    close = difflib.get_close_matches(word.lower().replace("-", "_"), valid, n=1, cutoff=0.55)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(valid)}"


def whole_number(lowest: int, highest: int) -> Parser:
    def parse(value: object) -> int:
        is_digits = isinstance(value, str) and re.fullmatch(r"[0-9]{1,18}", value.strip())
        number = int(str(value)) if is_digits else value
        if type(number) is not int or not lowest <= number <= highest:
            raise ValueError(f"must be a whole number from {lowest} to {highest}, not {value!r}")
        return number

    return parse


def duration(shortest: float, longest: float = LONGEST_SECONDS) -> Parser:
    def parse(value: object) -> float:
        seconds = units.seconds(value)
        if seconds is None:
            raise ValueError(f"must be a duration such as 10, 500ms, 10s or 2m, not {value!r}")
        if not shortest <= seconds <= longest:
            limit = "24h" if longest == LONGEST_SECONDS else f"{longest / LONGEST_SECONDS:g}d"
            raise ValueError(f"must be from {shortest:g}s to {limit}, not {value!r}")
        return seconds

    return parse


age = duration(1, 3650 * LONGEST_SECONDS)


def size(value: object) -> int:
    number = units.byte_count(value)
    if number is None or not 1000 <= number < 2**63:
        raise ValueError(f"must be a size of at least 1kB, such as 500MB or 2GiB, not {value!r}")
    return int(number)


def boolean(value: object) -> bool:
    truth = _BOOLEANS.get(str(value).strip().lower())
    if truth is None:
        raise ValueError(f"must be true or false, not {value!r}")
    return truth


def choice(*valid: str) -> Parser:
    def parse(value: object) -> str:
        word = str(value).strip().lower()
        if word not in valid:
            raise ValueError(f"cannot be {value!r}. {nearest(word, valid)}")
        return word

    return parse


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise ValueError(f"must be a line of text, not {value!r}")
    return value.strip()


def path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "" or "\0" in str(value):
        raise ValueError(f"must be a path, not {value!r}")
    return Path(os.path.expanduser(value))  # noqa: PTH111 - pathlib raises for an unknown user


def pids(value: object) -> tuple[int, ...]:
    listed = value.split(",") if isinstance(value, str) else value
    each = listed if isinstance(listed, list | tuple) else [listed]
    if not each:
        raise ValueError("must be one pid or several")
    return tuple(map(whole_number(1, _MAX_PID), each))


def endpoint(value: object) -> str:
    """No message repeats it: it could hold a password."""
    wanted = "must be a URL such as http://localhost:4318"
    address = value.strip() if isinstance(value, str) else ""
    if not re.fullmatch(r"[!-~]+", address):
        raise ValueError(wanted)
    try:
        parts = url_of(address)
        is_valid = parts.scheme in ("", "http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError(wanted)
    if "@" in parts.netloc:
        raise ValueError("must not hold a user or a password. Give them in otlp_headers")
    return address


def url_of(endpoint: str) -> SplitResult:
    return urlsplit(endpoint if "://" in endpoint else f"//{endpoint}")


def port_of(url: SplitResult) -> int:
    """Only gRPC goes without a scheme."""
    return url.port or {"http": 80, "https": 443}.get(url.scheme, 4317)


def headers(value: object) -> dict[str, str]:
    """No message repeats a value, nor a bad name, which can be a value with a typing error."""
    result = {}
    for place, (name, content) in enumerate(_pairs(value).items(), 1):
        name = str(name).lower()
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError(f"has a bad name in entry {place}. Use letters, digits and - _ .")
        if type(content) not in (str, int) or not _HEADER_VALUE.fullmatch(str(content)):
            hint = ". Retype its no-break space" if "\N{NO-BREAK SPACE}" in str(content) else ""
            raise ValueError(f"has a value in entry {place} that is not printable ASCII{hint}")
        result[name] = str(content).strip()
    return result


def attributes(value: object) -> dict[str, str | int]:
    result: dict[str, str | int] = {}
    for key, content in _pairs(value).items():
        # In TOML, an unquoted `deployment.environment` is a table within the table.
        if isinstance(content, Mapping):
            result |= attributes({f"{key}.{inner}": it for inner, it in content.items()})
        elif is_attribute(key, content):
            result[key] = content
        else:
            raise ValueError(f"must have text or a whole number for {key!r}, not {content!r}")
    return result


def is_attribute(key: object, value: object) -> bool:
    """Whether both pprof and OTLP can hold it."""
    if not isinstance(key, str) or not key or not _is_unicode(key):
        return False
    if isinstance(value, str):
        return _is_unicode(value)
    return type(value) is int and -(2**63) <= value < 2**63


def _is_unicode(text: str) -> bool:
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def plugins(value: object) -> dict[str, dict[str, Any]]:
    if isinstance(value, Mapping) and all(isinstance(it, Mapping) for it in value.values()):
        return {str(name): dict(options) for name, options in value.items()}
    raise ValueError("must have a table of options for each plugin, as in [exporters.NAME]")


def _pairs(value: object) -> Mapping[Any, Any]:
    """A table, or OpenTelemetry's ``key=value,key=value`` with percent-encoded values."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, str):
        entries = [entry.partition("=") for entry in value.split(",") if entry.strip()]
        if all(equals for _, equals, _ in entries):
            return {unquote(key.strip()): unquote(it.strip()) for key, _, it in entries}
    raise ValueError("must be a table, or text such as key=value,other=value")
