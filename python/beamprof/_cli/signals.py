"""Signals end a recording in good order, and are then passed on to the command."""

import math
import os
import select
import signal
import subprocess
import threading
from collections.abc import Callable

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 0.1
_LONGEST_SLEEP_SECONDS = 86_400


class Signals:
    """From its creation on, signals are only noted, so that none can cut a write short."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self._woken, self._wake = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        for number in _ENDING:
            # Under nohup, a hangup is meant to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda number, _: self.received.append(number))

    def note_command_started(self) -> None:
        """A Ctrl-C from before it existed has not reached it."""
        self.received[:] = [signal.SIGTERM for _ in self.received]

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

    def wait_for(self, process: subprocess.Popen[bytes]) -> int:
        """The command's exit status, as a shell would give it."""
        while True:
            while self.received:
                # A terminal has already sent its Ctrl-C to the command too.
                if self.received.pop() != signal.SIGINT or not _is_in_foreground():
                    process.terminate()
            try:
                status = process.wait(_POLL_SECONDS)
            except subprocess.TimeoutExpired:
                continue
            return status if status >= 0 else 128 - status


def _is_in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False
