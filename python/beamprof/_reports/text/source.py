"""Functions line by line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beamprof._analysis.source.listing import Listing

_MOST_FUNCTIONS = 20


def lines(listings: Sequence[Listing], samples: int) -> Iterator[str]:
    def share(count: int) -> str:
        return f"{count / samples:6.1%}" if count else " " * 6

    for listing in listings[:_MOST_FUNCTIONS]:
        shares = f"{listing.own / samples:.1%} self, {listing.total / samples:.1%} total"
        yield f"{listing.function}: {shares}{f', in {listing.file}' if listing.file else ''}"
        if listing.note:
            yield f"Warning: {listing.note}"
        if listing.file.endswith(".gleam"):
            yield "Gleam gives the VM no lines within a function, so its first stands for all."
        yield f"{'Self':>6} {'Total':>6} {'Line':>6}"
        previous = 0
        for line in listing.lines:
            if previous and line.text is not None and line.number > previous + 1:
                yield f"{'...':>20}"
            figures = f"{share(line.own)} {share(line.total)} {line.number or 'none':>6}"
            yield f"{figures}  {line.text or ''}"
            previous = line.number
        yield ""
    if others := len(listings[_MOST_FUNCTIONS:]):
        yield f"{others:,} more functions match."
    yield f"Shares are of {samples:,} samples."
