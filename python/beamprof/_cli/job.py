"""The command after ``--``, which must not notice that beamprof is between it and its caller."""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from beamprof._cli.signals import Signals
from beamprof._record.command import Command, spawn

_POLL_SECONDS = 0.1


class Job(Command):
    """A command that gets what our caller gave us, and each ending signal once."""

    def __init__(self, words: list[str], signals: Signals) -> None:
        super().__init__(words)
        self._signals = signals
        self.output: IO[bytes] | None = None
        self.was_terminated = False

    def start(self) -> subprocess.Popen[bytes]:
        _restore_locale_variable()
        self._group = _GroupSignals(self._signals.caught)
        # A handler of ours would become the default action in the command.
        handlers = {it: signal.signal(it, signal.SIG_IGN) for it in self._signals.ignored_by_caller}
        try:
            self._process = spawn(self, self.output)
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return self._process

    def terminate(self) -> None:
        if self._process.poll() is None:
            self.was_terminated = True
            self._process.terminate()

    def wait(self) -> int:
        """Its exit status, as a shell would give it. A signal that only we got ends it."""
        received = self._signals.received
        while True:
            while received:
                if not self._group.has_reached(self._process.pid, received.pop()):
                    self.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = self._process.wait(_POLL_SECONDS)
                return status if status >= 0 else 128 - status


class _GroupSignals:
    """Tells the signals that went to our process group, as Ctrl-C does, from those for us alone.

    A signal does not say to whom it was sent. So an idle ``cat`` joins the group with these signals
    blocked, and those that it gets stay pending.
    """

    def __init__(self, numbers: Iterable[int]) -> None:
        self._witness = None
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        with contextlib.suppress(OSError):
            nowhere = subprocess.DEVNULL
            self._witness = subprocess.Popen(
                ["cat"], stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere
            )
            atexit.register(self._witness.wait)
            atexit.register(self._witness.kill)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def has_reached(self, pid: int, number: int) -> bool:
        with contextlib.suppress(OSError):
            if self._witness is not None and os.getpgid(pid) == os.getpgrp():
                status = Path(f"/proc/{self._witness.pid}/status").read_text()
                pending = int(re.findall(r"^ShdPnd:\s*(\w+)", status, re.M)[0], 16)
                return bool(pending >> (number - 1) & 1)
        return False


def _restore_locale_variable() -> None:
    """In the C locale Python sets LC_CTYPE, by which a VM would encode file names differently."""
    with contextlib.suppress(OSError):
        given = Path("/proc/self/environ").read_bytes().split(b"\0")
        os.environ.pop("LC_CTYPE", None)
        for name, _, value in (entry.partition(b"=") for entry in given):
            if name == b"LC_CTYPE":
                os.environb[name] = value
