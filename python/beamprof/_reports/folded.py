"""Folded stacks as a report, so that a comparison has them too: with two counts a line."""

from __future__ import annotations

from typing import TYPE_CHECKING

from beamprof._analysis import breakdown
from beamprof._formats import folded
from beamprof._formats.folded import encode as encode
from beamprof._model.profile import tables_of

if TYPE_CHECKING:
    from beamprof._analysis.comparison import Comparison


def encode_comparison(comparison: Comparison) -> bytes:
    return "".join(f"{stack} {old} {new}\n" for stack, old, new in pairs(comparison)).encode()


def pairs(comparison: Comparison) -> list[tuple[str, int, int]]:
    """Each stack's counts, the old one scaled to the new recording's work and rate."""
    view = breakdown.stack_view(comparison.native)
    old, new = (folded.counts(tables_of(it), view) for it in (comparison.before, comparison.after))
    scale = comparison.scale.shown
    result, exact, given = [], 0.0, 0
    for stack in sorted(old.keys() | new.keys()):
        # Rounded one by one, the many stacks with a single sample would all err the same way.
        exact += old[stack] * scale
        result.append((stack, round(exact) - given, new[stack]))
        given = round(exact)
    return result
