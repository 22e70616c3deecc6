"""The agent's messages. It runs for months, and must not say the same thing every interval."""

import logging
import threading
import time

log = logging.getLogger("beamprof")

_QUIET_SECONDS = 600


class Reporter:
    """Logs each distinct message at most once in ten minutes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._said: dict[str, float] = {}

    def report(self, message: str, level: int = logging.WARNING, *, kind: str = "") -> None:
        """Messages of one ``kind`` count as the same."""
        now, kind = time.monotonic(), kind or message
        with self._lock:
            self._said = {it: at for it, at in self._said.items() if now - at < _QUIET_SECONDS}
            if kind in self._said:
                return
            self._said[kind] = now
        log.log(level, "%s", message)

    def forget(self) -> None:
        with self._lock:
            self._said.clear()
