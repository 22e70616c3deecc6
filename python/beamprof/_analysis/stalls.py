"""The turns in which one process held a scheduler for long, grouped by their cause."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

from beamprof._analysis.events import number_in, process_title
from beamprof._analysis.names import place
from beamprof._base.sizes import counted
from beamprof._model.profile import Frame
from beamprof._model.timeline import Event, Timeline

_SCHEDULERS = {"dirty_cpu": "dirty CPU", "dirty_io": "dirty I/O"}


@dataclass(frozen=True, slots=True)
class Cause:
    """The stalls of one kind of process at one place, in the order of time."""

    stalls: tuple[Event, ...]

    @property
    def longest(self) -> Event:
        return max(self.stalls, key=lambda it: it.duration_ns)

    @property
    def total_ns(self) -> int:
        return sum(it.duration_ns for it in self.stalls)

    @property
    def activity(self) -> str:
        return str(self.stalls[0].labels.get("beam.activity", "other"))

    @property
    def scheduler(self) -> str:
        """``normal``, ``dirty CPU`` or ``dirty I/O``"""
        return _SCHEDULERS.get(str(self.stalls[0].labels.get("beam.scheduler.kind")), "normal")

    @property
    def who(self) -> str:
        pids = {it.labels.get("beam.process.pid") for it in self.stalls}
        labels = self.stalls[0].labels
        if len(pids) == 1:
            return process_title(labels)
        return f"{counted(len(pids), 'process')} of {_kind_of_process(self.stalls[0])}"

    @property
    def where(self) -> str:
        """Such as ``erlang:phash/2 from shop.erl:36``, or nothing."""
        frames = _telling_frames(self.longest)
        if not frames:
            return ""
        first, last = frames[0], frames[-1]
        if last is first:
            return f"{first.function} ({place(first)})" if place(first) else first.function
        return f"{first.function} from {place(last) or last.function}"


def of(timeline: Timeline) -> list[Event]:
    return sorted((it for it in timeline.events if it.kind == "stall"), key=lambda it: it.start_ns)


def cpu_ns(stall: Event) -> int | None:
    return number_in(stall, "beamprof.cpu_ns")


def causes(timeline: Timeline) -> list[Cause]:
    """Those on normal schedulers come first, and then those that took longest in all."""
    alike: defaultdict[object, list[Event]] = defaultdict(list)
    for it in of(timeline):
        facts = (it.labels.get(key) for key in ("beam.activity", "beam.scheduler.kind"))
        frames = _telling_frames(it)
        where = tuple(frame.function for frame in frames), frames[-1].line if frames[1:] else None
        # A GC strikes wherever the heap happens to fill.
        if it.labels.get("beam.activity") == "gc":
            where = (), None
        key = (it.resource.get("process.pid"), _kind_of_process(it), where, *facts)
        alike[key].append(it)
    found = (Cause(tuple(it)) for it in alike.values())
    return sorted(found, key=lambda it: (it.scheduler != "normal", -it.total_ns))


def as_json(timeline: Timeline) -> list[dict[str, object]]:
    return [
        {
            "start_ns": it.start_ns,
            "duration_ns": it.duration_ns,
            "cpu_ns": cpu_ns(it),
            "pid": it.labels.get("beam.process.pid"),
            "name": it.labels.get("beam.process.name"),
            "initial_call": it.labels.get("beam.process.initial_call"),
            "activity": it.labels.get("beam.activity"),
            "scheduler": it.labels.get("beam.scheduler.kind"),
            "stack": [
                {"function": frame.function, "file": frame.file, "line": frame.line}
                for frame in it.stack
                if frame.kind != "native"
            ],
        }
        for it in of(timeline)
    ]


def _kind_of_process(stall: Event) -> str:
    labels = stall.labels
    return str(labels.get("beam.process.name") or labels.get("beam.process.initial_call", "?"))


def _telling_frames(stall: Event) -> list[Frame]:
    """The innermost Erlang function, with its caller if it is a BIF or a NIF: those lack lines."""
    frames = list(islice((it for it in stall.stack if it.kind == "beam"), 2))
    return frames[:1] if frames and frames[0].line else frames
