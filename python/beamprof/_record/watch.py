"""The last few seconds of running VMs, again and again."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from beamprof._analysis.breakdown import OTHER_PIDS
from beamprof._analysis.findings.profile import findings
from beamprof._analysis.snapshot import ProcessRow, Snapshot
from beamprof._base.errors import BeamprofError
from beamprof._model.profile import Profile, tables_of
from beamprof._record.mailboxes import Mailbox, Mailboxes
from beamprof._record.profiler import Profiler
from beamprof._targets.vm import Vm

if TYPE_CHECKING:
    from beamprof._native import ProcessSum

_POLL_SECONDS = 0.1
# A process that reaches none of these shares a row with the others of its initial call, if they
# are a crowd.
_OWN_ROW_SAMPLES = 5
_OWN_ROW_SHARE = 0.02
_OWN_ROW_MESSAGES = 10
_OWN_ROW_BYTES = 10_000_000
_CROWD = 5
_LISTED_BYTES = 1_000_000

# The VM's pid and the process's.
_Key = tuple[str, str]


@dataclass(frozen=True, slots=True)
class _Reading:
    time: float
    mailboxes: dict[_Key, Mailbox]
    vms: set[str]


class Watch:
    def __init__(self, profiler: Profiler, interval: float, window: float) -> None:
        self._profiler = profiler
        self._interval = interval
        kept = max(1, round(window / interval))
        self._profiles: deque[Profile] = deque(maxlen=kept)
        self._readings: deque[_Reading] = deque(maxlen=kept + 1)
        self._readers: dict[Vm, Mailboxes] = {}
        self._notes: list[str] = []
        self.has_ended = False

    def snapshots(self, duration: float, is_stopped: Callable[[], bool]) -> Iterator[Snapshot]:
        end = time.monotonic() + duration
        due = time.monotonic()
        self._read_mailboxes([])
        while not self.has_ended and due < end:
            due = max(due + self._interval, time.monotonic())
            # Rather than leave a sliver of an interval for last.
            due = end if due > end - self._interval / 2 else due
            while not self.has_ended and (left := due - time.monotonic()) > 0:
                if is_stopped():
                    return
                self.has_ended = self._profiler.wait(min(left, _POLL_SECONDS))
            if is_stopped():
                return
            self._profiles.append(self._profiler.snapshot(reset=True))
            profile = Profile.merge(self._profiles)
            processes = tables_of(profile).processes()
            self._read_mailboxes(processes)
            rows = self._rows(profile, processes)
            notes = [*self._notes, *profile.warnings]
            yield Snapshot(_title(self._profiler.vms), profile, rows, notes, findings(profile))

    def _read_mailboxes(self, sampled: list[ProcessSum]) -> None:
        earlier, self._readers, self._notes = self._readers, {}, []
        mailboxes: dict[_Key, Mailbox] = {}
        for vm in self._profiler.vms:
            try:
                reader = earlier.get(vm) or Mailboxes(vm.pid)
                pids = (it["pid"] for it in sampled if it["vm"] == str(vm.pid))
                mailboxes.update(((str(vm.pid), it.pid), it) for it in reader.read(pids))
                self._readers[vm] = reader
            except BeamprofError as error:
                self._notes.append(f"no mailbox lengths: {error}")
        vms = {str(vm.pid) for vm in self._readers}
        self._readings.append(_Reading(time.monotonic(), mailboxes, vms))

    def _rows(self, profile: Profile, processes: list[ProcessSum]) -> list[ProcessRow]:
        newest = self._readings[-1]
        sampled = set(map(_key, processes))
        # A stuck process is in no sample.
        processes = processes + [
            _unsampled(key, it)
            for key, it in newest.mailboxes.items()
            if key not in sampled and (it.length or (it.held_bytes or 0) >= _LISTED_BYTES)
        ]
        busy = max(_OWN_ROW_SAMPLES, math.ceil(_OWN_ROW_SHARE * profile.counters.samples))
        groups: defaultdict[_Key, list[ProcessSum]] = defaultdict(list)
        for it in processes:
            is_notable = (
                it["count"] >= busy
                or _length(newest, it) >= _OWN_ROW_MESSAGES
                or (_held_bytes(newest, [it]) or 0) >= _OWN_ROW_BYTES
            )
            has_own_row = is_notable and it["pid"] != OTHER_PIDS
            groups[it["vm"], it["pid"] if has_own_row else it["name"]].append(it)
        has_several_vms = len({vm for vm, _ in groups}) > 1
        return [
            self._row(members, has_several_vms)
            for group in groups.values()
            for members in ([group] if len(group) >= _CROWD else [[it] for it in group])
        ]

    def _row(self, group: list[ProcessSum], has_several_vms: bool) -> ProcessRow:
        first, newest, is_one = group[0], self._readings[-1], len(group) == 1
        vm = first["vm"]
        mailbox = growth = None
        if vm in newest.vms:
            mailbox = sum(_length(newest, process) for process in group)
            oldest = next(reading for reading in self._readings if vm in reading.vms)
            if oldest is not newest:
                before = sum(_length(oldest, process) for process in group)
                growth = (mailbox - before) / (newest.time - oldest.time)
        name = f"{first['name']} {first['label']}".rstrip() if is_one else first["name"]
        return ProcessRow(
            key=(vm, first["pid"] if is_one else first["name"]),
            name=f"{name} (VM {vm})" if has_several_vms else name,
            which=first["pid"] if is_one else f"{len(group):,} procs",
            table_rows=[row for process in group for row in process["rows"]],
            count=sum(process["count"] for process in group),
            mailbox=mailbox,
            growth=growth,
            held_bytes=_held_bytes(newest, group),
        )


def _key(process: ProcessSum) -> _Key:
    return process["vm"], process["pid"]


def _unsampled(key: _Key, mailbox: Mailbox) -> ProcessSum:
    name, label = mailbox.name or mailbox.initial_call or "", mailbox.label or ""
    return {"vm": key[0], "pid": key[1], "name": name, "label": label, "count": 0, "rows": []}


def _length(reading: _Reading, process: ProcessSum) -> int:
    mailbox = reading.mailboxes.get(_key(process))
    return mailbox.length if mailbox else 0


def _held_bytes(reading: _Reading, group: list[ProcessSum]) -> int | None:
    found = (reading.mailboxes.get(_key(process)) for process in group)
    sizes = [it.held_bytes for it in found if it and it.held_bytes is not None]
    return sum(sizes) if sizes else None


def _title(vms: list[Vm]) -> str:
    if len(vms) == 1:
        node = vms[0].node
        return f"VM {vms[0].pid}" if node in (None, "nonode@nohost") else f"{node} ({vms[0].pid})"
    return f"{len(vms)} VMs" if vms else "no VM"
