"""A flame graph that inferno draws."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING

from beamprof import _native
from beamprof._analysis import names
from beamprof._formats import captions, folded
from beamprof._model.profile import Profile, frames_of, tables_of
from beamprof._reports import wording
from beamprof._reports.folded import pairs

if TYPE_CHECKING:
    from beamprof._analysis.comparison import Comparison

# Those of the HTML report's light theme.
_COLORS = {
    "erlang": (244, 164, 150),
    "elixir": (198, 174, 238),
    "gleam": (245, 176, 226),
    "native": (238, 208, 128),
    "kernel": (140, 203, 208),
    "marker": (200, 204, 212),
}
_SHADES = 20
# inferno refuses to draw nothing.
_EMPTY = b"""<?xml version="1.0"?>
<svg xmlns="http://www.w3.org/2000/svg" width="400" height="40">
<text x="10" y="25" font-family="sans-serif">No samples</text>
</svg>
"""


def encode(profile: Profile) -> bytes:
    tables = tables_of(profile)
    if not tables.total:
        return _EMPTY
    colors = {
        folded.field(frame.function): _color(frame.function, names.language(frame))
        for frame in frames_of(tables.columns("native"))
    }
    title = f"{captions.amount_sampled(profile)}, sampled for {profile.duration_ns / 1e9:.1f} s"
    colors[""] = _COLORS["marker"]
    return _native.flame_graph_svg(folded.lines(profile), title, "samples", colors).encode()


def encode_comparison(comparison: Comparison) -> bytes:
    if not tables_of(comparison.after).total:
        return _EMPTY
    # inferno colours a frame by its own samples. Noise is to stay white.
    changed = {
        folded.field(it.function) for it in comparison.changes if it.own_verdict in ("more", "less")
    }
    lines = [
        f"{stack} {old if stack.rpartition(';')[2] in changed else new} {new}"
        for stack, old, new in pairs(comparison)
    ]
    noun = wording.of_unit(comparison.after).noun
    title = f"Widths: after. Red: more self {noun}, blue: less, white: no significant change"
    return _native.flame_graph_svg(lines, title, "samples", {}).encode()


def _color(function: str, language: str) -> tuple[int, int, int]:
    """Neighbours differ a little, so that they can be told apart."""
    shade = zlib.crc32(function.encode(errors="replace")) % _SHADES
    red, green, blue = _COLORS[language]
    return red - shade, green - shade, blue - shade
