"""Reads the state of all VMs at their turns, and adds it to each interval's profile."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from beamprof._agent.history.node import NodeHistory
from beamprof._base.errors import BeamprofError, TargetError
from beamprof._model.profile import Profile, profile_of, tables_of
from beamprof._model.timeline import Event, Gauge, with_more
from beamprof._targets.vm import Vm

_TURNS_PER_INTERVAL = 4
_SHORTEST_TURN_SECONDS, _LONGEST_TURN_SECONDS = 0.1, 2.5


class StateRecorder:
    def __init__(self, interval: float, warn: Callable[[str], None]) -> None:
        turn = interval / _TURNS_PER_INTERVAL
        self._turn_seconds = min(max(turn, _SHORTEST_TURN_SECONDS), _LONGEST_TURN_SECONDS)
        self._warn = warn
        self.due = time.monotonic()
        self._running: dict[str, NodeHistory] = {}
        self._unopened: list[NodeHistory] = []
        self._ended: list[NodeHistory] = []

    def follow(self, vms: Mapping[str, Vm]) -> None:
        for instance_id in self._running.keys() - vms.keys():
            self._ended.append(self._running.pop(instance_id))
            self._ended[-1].end()
        for instance_id, vm in vms.items():
            if instance_id in self._running:
                self._running[instance_id].vm = vm
                continue
            with contextlib.suppress(OSError):
                self._running[instance_id] = NodeHistory(vm)
                # Many VMs only run a script, and have gone before the next turn.
                self._unopened.append(self._running[instance_id])

    def read_if_due(self) -> None:
        if time.monotonic() < self.due:
            return
        self.due = max(self.due + self._turn_seconds, time.monotonic() + self._turn_seconds / 2)
        while self._unopened:
            if (node := self._unopened.pop()) in self._running.values():
                self._open(node)
        for node in self._running.values():
            node.read()

    def add_to(self, profile: Profile) -> Profile:
        events: list[Event] = []
        gauges: list[Gauge] = []
        for node in (*self._ended, *self._running.values()):
            its_events, its_gauges = node.take()
            events += its_events
            gauges += its_gauges
        self._ended = []
        # A recording ends with its last VM, a moment before we hear of that.
        last_ns = tables_of(profile).end_ns - 1
        events = [
            replace(it, start_ns=last_ns) if it.kind == "exit" and it.start_ns > last_ns else it
            for it in events
        ]
        return profile_of(with_more(tables_of(profile), events, gauges))

    def _open(self, node: NodeHistory) -> None:
        try:
            for warning in node.open():
                self._warn(f"in the state of VM {node.vm.pid}, {warning}")
        except TargetError:
            pass  # It has just exited.
        except BeamprofError as error:
            self._warn(f"the state of VM {node.vm.pid} is not recorded: {error}")
