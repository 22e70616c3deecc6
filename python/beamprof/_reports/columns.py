"""Rows of text in aligned columns."""

from collections.abc import Sequence

from beamprof._base.text import printable


def aligned(rows: Sequence[Sequence[str]], figures: int) -> list[str]:
    """Indented. The first ``figures`` columns are aligned to the right."""
    cells = [[printable(it) for it in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "".join(
            f"  {cell:>{width}}" if index < figures else f"  {cell:{width}}"
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]
