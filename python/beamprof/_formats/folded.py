"""Folded stacks: one line per stack, outermost frame first, then its count."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING

from beamprof._base.text import printable
from beamprof._model.profile import Profile, tables_of

if TYPE_CHECKING:
    from beamprof._native import StackView, Tables

# A separator, a comment's start, and a space that would be trimmed or would start a count.
_SYNTAX = re.compile(r";|^[# ]| (?=[\d.]*$)")


def encode(profile: Profile) -> bytes:
    return "".join(f"{line}\n" for line in lines(profile)).encode()


def lines(profile: Profile) -> list[str]:
    found = counts(tables_of(profile), "native")
    return [f"{stack} {count}" for stack, count in sorted(found.items())]


@lru_cache(1 << 16)
def field(function: str) -> str:
    return _SYNTAX.sub(lambda found: rf"\x{ord(found[0]):02X}", printable(function))


def counts(tables: Tables, view: StackView) -> Counter[str]:
    """By the text of each stack."""
    columns = tables.columns(view)
    fields = [field(frame["function"]) for frame in columns.frames()]
    stacks = [";".join(map(fields.__getitem__, reversed(it))) for it in columns.stacks()]
    found: Counter[str] = Counter()
    for stack, count in zip(columns.row_stacks(), columns.row_counts(), strict=True):
        found[stacks[stack]] += count
    return found
