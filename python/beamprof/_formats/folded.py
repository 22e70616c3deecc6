"""Folded stacks: one line per stack, outermost frame first, then its count."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from beamprof._text import printable

if TYPE_CHECKING:
    from beamprof._profile import Profile


def encode(profile: Profile) -> bytes:
    counts: Counter[str] = Counter()
    for sample in profile.samples:
        names = (frame.function.replace(";", r"\x3B") for frame in reversed(sample.stack))
        counts[printable(";".join(names))] += sample.count
    return "".join(f"{stack} {count}\n" for stack, count in sorted(counts.items())).encode()
