"""A VM's stack after each of its instructions."""

import json
import subprocess
from dataclasses import dataclass

from support.paths import CHECKOUT

STEPPER = CHECKOUT / "target/debug/single-step"


@dataclass(frozen=True)
class State:
    """`frames` are (function, line), innermost first. `count` instructions gave them."""

    pid: str
    activity: str
    frames: list
    count: int
    addresses: list

    @property
    def functions(self):
        return [function for function, _ in self.frames]

    @property
    def has_failed(self):
        return any(name.startswith(("[unwind failed", "[unknown]")) for name in self.functions)


def step_through(vm, instructions):
    """The distinct states of a VM that has one scheduler."""
    lines = subprocess.check_output([STEPPER, str(vm.pid), str(instructions)]).splitlines()
    return [State(**unwound, **occurrences) for unwound, occurrences in map(json.loads, lines)]
