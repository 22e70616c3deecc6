"""One exporter's queue and thread: its retries, and the count of what it never got."""

from __future__ import annotations

import logging
import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from beamprof._agent.config.model import Config
from beamprof._agent.guard import watched
from beamprof._agent.log import Reporter, log
from beamprof._agent.plugins import Exporter, describe
from beamprof._base.errors import ExportError
from beamprof._model.profile import Profile

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30
_LONGEST_RETRY_AFTER_SECONDS = 3600


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportStats:
    """What became of the samples for one exporter."""

    exported: int
    waiting: int
    dropped: int


class Delivery:
    def __init__(self, name: str, exporter: Exporter, config: Config) -> None:
        self._title = f"exporter {name!r}"
        self._exporter = exporter
        self._config = config
        self._reporter = Reporter()
        self._changed = threading.Condition()
        self._queue: deque[Profile] = deque()
        self._in_flight = self._exported = self._dropped = 0
        self._deadline = math.inf
        self._is_abandoned = False
        self.has_lost_the_latest = False
        self._thread = threading.Thread(target=self._run, name=f"beamprof {name}", daemon=True)
        self._thread.start()

    @property
    def stats(self) -> ExportStats:
        with self._changed:
            waiting = self._in_flight + sum(map(_size, self._queue))
            return ExportStats(exported=self._exported, waiting=waiting, dropped=self._dropped)

    def put(self, profile: Profile) -> None:
        with self._changed:
            self._queue.append(profile)
            self._trim()
            self._changed.notify()

    def drop(self, samples: int, reason: str) -> None:
        with self._changed:
            self._dropped += samples
            self.has_lost_the_latest = True
            counts = f"{samples:,} samples, {self._dropped:,} in all"
            log.error("%s dropped %s: %s", self._title, counts, reason)

    def begin_flush(self) -> None:
        with self._changed:
            self._deadline = time.monotonic() + self._config.flush_timeout
            self._changed.notify()

    def end_flush(self) -> None:
        self._thread.join(max(0, self._deadline - time.monotonic()))
        with self._changed:
            if waiting := self.stats.waiting:
                self.drop(waiting, "they were not delivered within flush_timeout")
            elif self._thread.is_alive() and self._config.flush_timeout:
                log.error("%s has not closed within flush_timeout", self._title)
            self._queue.clear()
            self._in_flight, self._is_abandoned = 0, True
            self._changed.notify()

    def _trim(self) -> None:
        while len(self._queue) > self._config.queue_size:
            self.drop(_size(self._queue.popleft()), "its queue is full")

    def _run(self) -> None:
        failures = 0
        while (profile := self._next()) is not None:
            error = self._attempt(lambda: self._exporter.export(profile))
            self._settle(profile, error)
            if error is None:
                if failures:
                    self._reporter.forget()
                    log.info("%s works again", self._title)
                failures = 0
            elif error.retry:
                self._reporter.report(f"{self._title} will try again: {error}", logging.ERROR)
                failures += 1
                if not self._pause(failures, error.retry_after):
                    break
        if error := self._attempt(getattr(self._exporter, "close", lambda: None)):
            log.error("%s failed to close: %s", self._title, error)

    def _next(self) -> Profile | None:
        """None once there will be no more."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._deadline < math.inf)
            if not self._queue:
                return None
            profile = self._queue.popleft()
            self._in_flight = _size(profile)
            return profile

    def _attempt(self, call: Callable[[], object]) -> ExportError | None:
        timeout = self._config.plugin_timeout
        complaint = f"{self._title} has not returned after {timeout:g} s. Its profiles wait"
        try:
            with watched(timeout, lambda: self._reporter.report(complaint, logging.ERROR)):
                call()
        except ExportError as error:
            return error
        except BaseException as error:
            return ExportError(describe(error))
        return None

    def _settle(self, profile: Profile, error: ExportError | None) -> None:
        with self._changed:
            if self._is_abandoned:
                return
            self._exported += self._in_flight
            self._in_flight = 0
            if error is None:
                self.has_lost_the_latest = False
                return
            unsent = error.unsent if isinstance(error.unsent, Profile) else profile
            self._exported -= _size(unsent)
            if error.retry:
                self._queue.appendleft(unsent)
                self._trim()
            else:
                self.drop(_size(unsent), str(error))

    def _pause(self, failures: int, retry_after: float | None) -> bool:
        """False if the time for the flush would be up before the next attempt."""
        now = time.monotonic()
        # With short intervals the queue is short too, and must not run over during a pause.
        longest = min(_LONGEST_BACKOFF_SECONDS, 3 * self._config.interval)
        backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** min(failures - 1, 16), longest)
        backoff *= random.uniform(0.5, 1)
        asked = min(retry_after or 0, _LONGEST_RETRY_AFTER_SECONDS)
        with self._changed:
            # A flush cuts our own backoff short, but not the wait that the receiver asked for.
            if self._changed.wait_for(lambda: self._deadline < math.inf, max(asked, backoff)):
                resume = now + max(asked, min(backoff, _FIRST_BACKOFF_SECONDS))
                if resume >= self._deadline:
                    return False
                self._changed.wait_for(lambda: self._is_abandoned, resume - time.monotonic())
        return True


def _size(profile: Profile) -> int:
    return sum(sample.count for sample in profile.samples)
