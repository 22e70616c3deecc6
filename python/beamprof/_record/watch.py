"""The last few seconds of running VMs, again and again."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from beamprof._analysis import grouping
from beamprof._analysis.grouping import Process
from beamprof._base.errors import BeamprofError
from beamprof._model.profile import Profile, Sample
from beamprof._record.mailboxes import Mailbox, Mailboxes
from beamprof._record.profiler import Profiler
from beamprof._targets.vm import Vm

_POLL_SECONDS = 0.1
# A process that reaches none of these shares a row with the others of its initial call, if they
# are a crowd.
_OWN_ROW_SAMPLES = 5
_OWN_ROW_SHARE = 0.02
_OWN_ROW_MESSAGES = 10
_CROWD = 5

# The VM's pid and the process's.
_Key = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Row:
    """One process, or several alike. Without a reading, mailbox and growth are ``None``."""

    key: tuple[str, str]
    name: str
    which: str
    samples: list[Sample]
    count: int
    mailbox: int | None
    growth: float | None
    """In messages per second."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    title: str
    profile: Profile
    rows: list[Row]
    notes: list[str]

    def cpu(self, samples: int) -> float:
        """As a share of one core."""
        return samples * self.profile.period_ns / max(self.profile.duration_ns, 1)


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
        self._read_mailboxes()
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
            self._read_mailboxes()
            profile = Profile.merge(self._profiles)
            notes = [*self._notes, *profile.warnings]
            yield Snapshot(_title(self._profiler.vms), profile, self._rows(profile), notes)

    def _read_mailboxes(self) -> None:
        earlier, self._readers, self._notes = self._readers, {}, []
        mailboxes: dict[_Key, Mailbox] = {}
        for vm in self._profiler.vms:
            try:
                reader = earlier.get(vm) or Mailboxes(vm.pid)
                mailboxes.update(((str(vm.pid), it.pid), it) for it in reader.read())
                self._readers[vm] = reader
            except BeamprofError as error:
                self._notes.append(f"no mailbox lengths: {error}")
        vms = {str(vm.pid) for vm in self._readers}
        self._readings.append(_Reading(time.monotonic(), mailboxes, vms))

    def _rows(self, profile: Profile) -> list[Row]:
        processes = grouping.processes(profile.samples)
        sampled = {(process.vm, process.pid) for process in processes}
        # A stuck process is in no sample.
        processes += [
            Process(vm, pid, it.name or it.initial_call or "", it.label or "", [], 0)
            for (vm, pid), it in self._readings[-1].mailboxes.items()
            if (vm, pid) not in sampled
        ]
        busy = max(_OWN_ROW_SAMPLES, math.ceil(_OWN_ROW_SHARE * profile.counters.samples))
        groups: defaultdict[_Key, list[Process]] = defaultdict(list)
        for it in processes:
            is_notable = it.count >= busy or _length(self._readings[-1], it) >= _OWN_ROW_MESSAGES
            has_own_row = is_notable and it.pid != grouping.OTHER
            groups[it.vm, it.pid if has_own_row else it.name].append(it)
        has_several_vms = len({vm for vm, _ in groups}) > 1
        return [
            self._row(members, has_several_vms)
            for group in groups.values()
            for members in ([group] if len(group) >= _CROWD else [[it] for it in group])
        ]

    def _row(self, group: list[Process], has_several_vms: bool) -> Row:
        first, newest = group[0], self._readings[-1]
        mailbox = growth = None
        if first.vm in newest.vms:
            mailbox = sum(_length(newest, process) for process in group)
            oldest = next(reading for reading in self._readings if first.vm in reading.vms)
            if oldest is not newest:
                before = sum(_length(oldest, process) for process in group)
                growth = (mailbox - before) / (newest.time - oldest.time)
        name = f"{first.name} {first.label}".rstrip() if len(group) == 1 else first.name
        return Row(
            key=(first.vm, first.pid if len(group) == 1 else first.name),
            name=f"{name} (VM {first.vm})" if has_several_vms else name,
            which=first.pid if len(group) == 1 else f"{len(group):,} procs",
            samples=[sample for process in group for sample in process.samples],
            count=sum(process.count for process in group),
            mailbox=mailbox,
            growth=growth,
        )


def _length(reading: _Reading, process: Process) -> int:
    mailbox = reading.mailboxes.get((process.vm, process.pid))
    return mailbox.length if mailbox else 0


def _title(vms: list[Vm]) -> str:
    if len(vms) == 1:
        node = vms[0].node
        return f"VM {vms[0].pid}" if node in (None, "nonode@nohost") else f"{node} ({vms[0].pid})"
    return f"{len(vms)} VMs" if vms else "no VM"
