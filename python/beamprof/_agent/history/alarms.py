"""Notices that a finding has appeared, so that its processes are dumped while they still exist."""

from __future__ import annotations

import time
from collections.abc import Mapping

from beamprof._analysis.findings import rises

# A slow leak shows between a gauge's lowest reading and its last few.
_LAST_READINGS = 8
_MAX_GAUGES = 256
_DUMPS_AT_ONCE = 10
_SECONDS_PER_DUMP = 60


class Alarms:
    def __init__(self) -> None:
        # None once it has been dumped. The one that was read last comes last.
        self._readings: dict[tuple[str | int | None, ...], list[tuple[int, int]] | None] = {}
        self._pids: list[str] = []
        self._dumps_left, self._counted_at = float(_DUMPS_AT_ONCE), time.monotonic()

    def note(self, name: str, labels: Mapping[str, str | int], new: list[tuple[int, int]]) -> None:
        pid = labels.get("beam.process.pid") or labels.get("beam.table.owner")
        if (rule := rises.OF_HOLDERS.get(name)) is None or pid is None:
            return
        key = name, pid, labels.get("beam.table.name")
        readings = self._readings.pop(key, [])
        if readings is not None:
            readings += new
            if len(readings) > _LAST_READINGS + 1:
                readings[:2] = [min(readings[:2], key=lambda it: it[1])]
            if readings[-1][1] >= rule.least and rule.rise(readings) and self._may_dump():
                self._pids.append(str(pid))
                readings = None
        # One that has recovered can have a new finding.
        if readings is not None or new[-1][1] >= rule.least / 10:
            self._readings[key] = readings
        if len(self._readings) > _MAX_GAUGES:
            del self._readings[next(iter(self._readings))]

    def take(self) -> list[str]:
        """The pids of the processes to dump now."""
        pids, self._pids = self._pids, []
        return pids

    def _may_dump(self) -> bool:
        now = time.monotonic()
        earned = (now - self._counted_at) / _SECONDS_PER_DUMP
        self._dumps_left, self._counted_at = min(self._dumps_left + earned, _DUMPS_AT_ONCE), now
        if self._dumps_left < 1:
            return False
        self._dumps_left -= 1
        return True
