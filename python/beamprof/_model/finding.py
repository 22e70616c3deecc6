"""Something that is wrong with a node."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    text: str
    """One sentence with its figures, and what to try."""
    time_ns: int | None = None
    """When it began, since the Unix epoch, if it comes from a recording."""
