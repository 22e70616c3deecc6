"""What each kind of report offers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from beamprof._analysis.comparison import Comparison
    from beamprof._analysis.snapshot import Snapshot
    from beamprof._model.profile import Profile

_Output = TypeVar("_Output", str, bytes, covariant=True)


class Reporter(Protocol[_Output]):
    """A module that lays out profiles: as text for a terminal, or as the bytes of a file."""

    def encode(self, profile: Profile) -> _Output: ...

    def encode_comparison(self, comparison: Comparison) -> _Output: ...


class SnapshotSource(Protocol):
    def __call__(self, is_stopped: Callable[[], bool], /) -> Iterator[Snapshot]:
        """Gives snapshots until they end, or until it is told to stop."""


class LiveView(Protocol):
    def __call__(self, source: SnapshotSource, /) -> None:
        """Draws each snapshot, until they end or the reader leaves."""
