"""Keeps recurring work within a share of the CPU."""

from __future__ import annotations

import time
from collections.abc import Callable


class Pace:
    """Earns its allowance at each turn, and pays for work with the CPU time that it took.

    Work that costs more than that is done less often, so a larger VM does not cost more. It is
    told how much it may spend, in case it can stop halfway.
    """

    def __init__(self, work: Callable[[int], object], allowance_us: int, savings_us: int) -> None:
        self._work, self._allowance_ns = work, 1000 * allowance_us
        self._credit_ns = self._savings_ns = 1000 * savings_us

    def take_turn(self) -> None:
        self._credit_ns = min(self._credit_ns + self._allowance_ns, self._savings_ns)
        if self._credit_ns > 0:
            started = time.thread_time_ns()
            self._work(self._credit_ns)
            self._credit_ns -= time.thread_time_ns() - started
