"""A dump as one line of JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict, fields

from beamprof._model.dump import Crash, Dump, ProcessInfo, SchedulerInfo
from beamprof._model.profile import Frame

_PROCESSES_PER_PIECE = 1000
_encode = json.JSONEncoder(default=asdict).encode


def pieces(dump: Dump) -> Iterator[str]:
    """In pieces, because a million processes take most of a gigabyte."""
    facts = {
        "os_pid": dump.os_pid,
        "node": dump.node,
        "otp_release": dump.otp_release,
        "findings": list(map(asdict, dump.findings)),
        "stopped": dump.stopped,
        "partial": dump.partial,
        "warnings": dump.warnings,
        "notes": dump.notes,
        "memory": asdict(dump.memory),
        "atom_count": dump.atom_count,
        "atom_limit": dump.atom_limit,
        "tables": None if dump.tables is None else list(map(asdict, dump.tables)),
        "deadlocks": dump.deadlocks,
        "nodes": None if dump.nodes is None else list(map(asdict, dump.nodes)),
        "run_queues": None if dump.run_queues is None else asdict(dump.run_queues),
    }
    writer = _Writer()
    crash = "null" if dump.crash is None else writer.record(dump.crash)
    schedulers = ", ".join(map(writer.record, dump.schedulers))
    yield f'{json.dumps(facts)[:-1]}, "crash": {crash}, "schedulers": [{schedulers}], '
    yield '"processes": ['
    for start in range(0, len(dump.processes), _PROCESSES_PER_PIECE):
        some = dump.processes[start : start + _PROCESSES_PER_PIECE]
        yield (", " if start else "") + ", ".join(map(writer.record, some))
    yield "]}\n"


class _Writer:
    """Encodes each stack once. Equal stacks of a dump are one object."""

    def __init__(self) -> None:
        self._stacks = {id(None): "null"}
        self._keys = {
            kind: [it.name for it in fields(kind) if it.name != "stack"]
            for kind in (ProcessInfo, SchedulerInfo, Crash)
        }

    def record(self, record: ProcessInfo | SchedulerInfo | Crash) -> str:
        if id(record.stack) not in self._stacks:
            self._stacks[id(record.stack)] = json.dumps(list(map(_frame, record.stack or ())))
        others = _encode({key: getattr(record, key) for key in self._keys[type(record)]})
        return f'{others[:-1]}, "stack": {self._stacks[id(record.stack)]}}}'


def _frame(frame: Frame) -> dict[str, str | int | None]:
    return {"function": frame.function, "file": frame.file, "line": frame.line}
