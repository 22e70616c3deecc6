"""Signals end a recording in good order."""

import math
import os
import select
import signal
import threading
import time
from collections.abc import Callable

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_LONGEST_SLEEP_SECONDS = 86_400
# `timeout` sends its signal twice, to its command and to the whole process group.
_ECHO_SECONDS = 0.5


class Signals:
    """From :meth:`catch` on, signals are only noted, so that none can cut a write short."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self.caught: list[signal.Signals] = []
        self.ignored_by_caller = [
            it for it in (*_ENDING, signal.SIGCHLD) if signal.getsignal(it) == signal.SIG_IGN
        ]
        self._woken, self._wake = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)

    def catch(self, *, has_command: bool) -> None:
        # A script's background job starts with SIGINT ignored, and is still stopped by it.
        self.caught = [signal.SIGINT, signal.SIGTERM]
        # A command may outlive Ctrl-\, and then we must too.
        others = [signal.SIGHUP, signal.SIGQUIT] if has_command else [signal.SIGHUP]
        # Under nohup, a hangup is meant to be ignored.
        self.caught += [it for it in others if it not in self.ignored_by_caller]
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        for number in self.caught:
            signal.signal(number, lambda number, _: self.received.append(number))
        # While it is ignored, the kernel throws a child's exit status away.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)

    def give_up_at_another_ctrl_c(self) -> None:
        """One that comes right after the first is taken for its echo."""
        earliest = time.monotonic() + _ECHO_SECONDS

        def give_up(*_: object) -> None:
            if time.monotonic() >= earliest:
                raise KeyboardInterrupt

        signal.signal(signal.SIGINT, give_up)

    def wake_after(self, wait: Callable[[], object]) -> None:
        """End :meth:`sleep` when ``wait`` returns."""

        def run() -> None:
            wait()
            os.write(self._wake, b"\0")

        threading.Thread(target=run, daemon=True).start()

    def sleep(self, seconds: float = math.inf) -> None:
        """A signal ends it, also one that came just before."""
        if select.select([self._woken], [], [], min(seconds, _LONGEST_SLEEP_SECONDS))[0]:
            os.read(self._woken, 4096)
