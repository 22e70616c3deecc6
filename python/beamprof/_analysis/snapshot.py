"""The last few seconds of running VMs: what the recorder hands to the live view."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from beamprof._model.finding import Finding
from beamprof._model.profile import Profile, tables_of

if TYPE_CHECKING:
    from beamprof._native import Tables


@dataclass(frozen=True, slots=True)
class ProcessRow:
    """One process, or several alike. Without a reading, mailbox and growth are ``None``."""

    key: tuple[str, str]
    """The VM's pid, and the process's pid or the name that several share."""
    name: str
    which: str
    table_rows: list[int]
    count: int
    mailbox: int | None
    growth: float | None
    """In messages per second."""
    held_bytes: int | None
    """The memory and the binaries of those that are still alive. ``None`` if none is known."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    title: str
    profile: Profile
    rows: list[ProcessRow]
    notes: list[str]
    findings: list[Finding]

    @property
    def tables(self) -> Tables:
        return tables_of(self.profile)

    def tables_of(self, row: ProcessRow) -> Tables:
        return self.tables.take(row.table_rows)

    def cpu(self, samples: int) -> float:
        """As a share of one core."""
        return samples * self.profile.period_ns / max(self.profile.duration_ns, 1)
