"""Folded stacks: one line per stack, outermost frame first, then its count."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING

from beamprof._base.text import printable
from beamprof._model.profile import Profile, tables_of

if TYPE_CHECKING:
    from beamprof._analysis.comparison import Comparison
    from beamprof._native import StackView, Tables

# A separator, a comment's start, and a space that would be trimmed or would start a count.
_SYNTAX = re.compile(r";|^[# ]| (?=[\d.]*$)")


def encode(profile: Profile) -> bytes:
    return "".join(f"{line}\n" for line in lines(profile)).encode()


def encode_comparison(comparison: Comparison) -> bytes:
    return "".join(f"{stack} {old} {new}\n" for stack, old, new in pairs(comparison)).encode()


def lines(profile: Profile) -> list[str]:
    found = counts(tables_of(profile), "native")
    return [f"{stack} {count}" for stack, count in sorted(found.items())]


def pairs(comparison: Comparison) -> list[tuple[str, int, int]]:
    """Each stack's counts, the old one scaled to the new recording's length and rate."""
    view: StackView = "native" if comparison.native else "erlang"
    old, new = (counts(tables_of(it), view) for it in (comparison.before, comparison.after))
    scale = comparison.yardstick.periods[1] / comparison.yardstick.periods[0]
    result, exact, given = [], 0.0, 0
    for stack in sorted(old.keys() | new.keys()):
        # Rounded one by one, the many stacks with a single sample would all err the same way.
        exact += old[stack] * scale
        result.append((stack, round(exact) - given, new[stack]))
        given = round(exact)
    return result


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
