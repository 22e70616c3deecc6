"""The source of functions, in the form that page/source.js reads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from beamprof._base.text import printable


class _Line(Protocol):
    @property
    def number(self) -> int: ...
    @property
    def text(self) -> str | None: ...


class Listing(Protocol):
    """A function's lines in one file. The page counts their samples itself, under its filters."""

    @property
    def function(self) -> str: ...
    @property
    def file(self) -> str: ...
    @property
    def note(self) -> str: ...
    @property
    def lines(self) -> Sequence[_Line]: ...


def sources(listings: Iterable[Listing]) -> list[dict[str, object]]:
    return [
        {
            "name": printable(listing.function),
            "file": printable(listing.file.rpartition("/")[2]),
            "note": printable(listing.note),
            "lines": [
                (line.number, printable(line.text.expandtabs()))
                for line in listing.lines
                if line.text is not None
            ],
        }
        for listing in listings
    ]
