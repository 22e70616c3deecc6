"""One exporter's queue and thread: its retries, and the count of what it never got."""

from __future__ import annotations

import functools
import logging
import math
import random
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from beamprof._agent.config.model import Config
from beamprof._agent.exporters import otlp
from beamprof._agent.guard import watched
from beamprof._agent.log import Reporter, log
from beamprof._agent.plugins import Exporter, describe
from beamprof._base.errors import ExportError
from beamprof._model.profile import Profile, tables_of

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30
_LONGEST_RETRY_AFTER_SECONDS = 3600
# After so many failures in a row the fault may be the part's, so the others get their turns.
_PATIENCE = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportStats:
    """What became of the samples for one exporter."""

    exported: int
    waiting: int
    dropped: int


@dataclass(slots=True, eq=False)
class _Part:
    """Samples that are delivered by one call, and so are counted together."""

    samples: int
    send: Callable[[], object]
    failures: int = 0
    deliveries_at_failure: int = 0
    is_set_aside: bool = False
    """It failed before and after another was delivered, so it waits for all that are not."""


@dataclass(slots=True, eq=False)
class _Pending:
    """What is left of one interval's profile."""

    number: int
    parts: deque[_Part]
    unsplit: Profile | None

    @property
    def samples(self) -> int:
        return sum(part.samples for part in self.parts)


class Delivery:
    def __init__(self, name: str, exporter: Exporter, config: Config) -> None:
        self._title = f"exporter {name!r}"
        self._exporter = exporter
        self._client = otlp.client_of(exporter)
        self._config = config
        self._reporter = Reporter()
        self._changed = threading.Condition()
        self._queue: deque[_Pending] = deque()
        # It stays in the queue, but is not dropped from it.
        self._current: _Pending | None = None
        self._deliveries = 0
        self._exported = self._dropped = self._unanswered = 0
        self._profiles = 0
        self._latest_lost = -1
        self._answer_seconds: deque[float] = deque(maxlen=3)
        self._deadline = math.inf
        self._is_abandoned = False
        self._thread = threading.Thread(target=self._run, name=f"beamprof {name}", daemon=True)
        self._thread.start()

    @property
    def stats(self) -> ExportStats:
        with self._changed:
            waiting = sum(it.samples for it in self._queue)
            return ExportStats(exported=self._exported, waiting=waiting, dropped=self._dropped)

    @property
    def has_lost_the_latest(self) -> bool:
        """Whether any part of the last profile was dropped."""
        return self._latest_lost == self._profiles

    def put(self, profile: Profile) -> None:
        with self._changed:
            self._profiles += 1
            self._queue.append(_Pending(self._profiles, deque([self._whole(profile)]), profile))
            self._trim()
            self._changed.notify()

    def put_dropped(self, profile: Profile, reason: str) -> None:
        with self._changed:
            self._profiles += 1
            self._drop(self._profiles, _size(profile), reason)

    def begin_flush(self) -> None:
        with self._changed:
            self._deadline = time.monotonic() + self._config.flush_timeout
            self._changed.notify()

    def end_flush(self) -> None:
        self._thread.join(max(0, self._deadline - time.monotonic()))
        with self._changed:
            if waiting := self.stats.waiting:
                reason = "they were not delivered within flush_timeout"
                if self._unanswered:
                    reason += f". {self._unanswered:,} were on their way, and may still arrive"
                self._drop(self._profiles, waiting, reason)
            elif self._thread.is_alive() and self._config.flush_timeout:
                log.error("%s has not closed within flush_timeout", self._title)
            self._queue.clear()
            self._current, self._is_abandoned = None, True
            self._changed.notify()

    def _whole(self, profile: Profile) -> _Part:
        return _Part(_size(profile), lambda: self._exporter.export(profile))

    def _drop(self, number: int, samples: int, reason: str) -> None:
        self._dropped += samples
        self._latest_lost = max(self._latest_lost, number)
        counts = f"{samples:,} samples, {self._dropped:,} in all"
        log.error("%s dropped %s: %s", self._title, counts, reason)

    def _trim(self) -> None:
        while len(self._queue) - (self._current is not None) > self._config.queue_size:
            oldest = next(it for it in self._queue if it is not self._current)
            self._queue.remove(oldest)
            self._drop(oldest.number, oldest.samples, "its queue is full")

    def _run(self) -> None:
        failures = 0
        while (pending := self._next(failures)) is not None:
            error = self._attempt(functools.partial(self._send_one_part, pending))
            part = self._settle(pending, error)
            if error is None:
                if failures:
                    self._reporter.forget()
                    log.info("%s works again", self._title)
                failures = 0
            elif error.retry:
                later = ", after the profiles that it does take" if part.is_set_aside else ""
                message = f"{self._title} will try again{later}: {error}"
                # A file's name or a request's id would make each message a new one.
                self._reporter.report(message, logging.ERROR, kind=re.sub(r"\d+", "", message))
                failures += not part.is_set_aside
                if not self._pause(part, failures, error.retry_after):
                    break
        if error := self._attempt(getattr(self._exporter, "close", lambda: None)):
            log.error("%s failed to close: %s", self._title, error)

    def _next(self, failures: int) -> _Pending | None:
        """The one whose first part is to be sent. None once there will be no more."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._deadline < math.inf)
            if not self._queue or not self._has_time_for_an_answer():
                return None
            turn = next(self._turns(is_set_aside=False), None)
            if turn is None or failures >= _PATIENCE:
                turns = self._turns(is_set_aside=turn is None)
                turn = min(turns, key=lambda it: (it[1].failures, it[1].samples))
            self._current, part = turn
            self._current.parts.remove(part)
            self._current.parts.appendleft(part)
            return self._current

    def _turns(self, *, is_set_aside: bool) -> Iterator[tuple[_Pending, _Part]]:
        every = ((pending, part) for pending in self._queue for part in pending.parts)
        return (it for it in every if it[1].is_set_aside == is_set_aside)

    def _has_time_for_an_answer(self) -> bool:
        """A request whose answer we do not stay for can be counted neither way."""
        if self._client is None or not self._answer_seconds:
            return True
        with_margin = 1.2 * min(self._answer_seconds) + 0.05
        return time.monotonic() + with_margin < self._deadline

    def _send_one_part(self, pending: _Pending) -> None:
        if self._client and pending.unsplit is not None:
            parts = deque(
                _Part(_size(it.profile), functools.partial(self._client.send, it.content))
                for it in self._client.requests(pending.unsplit)
            )
            pending.parts, pending.unsplit = parts or deque([_Part(0, lambda: None)]), None
        with self._changed:
            if self._is_abandoned:
                raise ExportError("the agent has stopped")
            self._unanswered = pending.parts[0].samples
        started = time.monotonic()
        pending.parts[0].send()
        self._answer_seconds.append(time.monotonic() - started)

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

    def _settle(self, pending: _Pending, error: ExportError | None) -> _Part:
        with self._changed:
            self._unanswered = 0
            failed = part = pending.parts.popleft()
            if error is not None and isinstance(error.unsent, Profile):
                rest = self._whole(error.unsent)
                failed = replace(part, samples=rest.samples, send=rest.send)
            delivered = part.samples - (0 if error is None else failed.samples)
            self._exported += delivered
            if self._is_abandoned:
                # The end of the flush counted them as dropped.
                self._dropped -= delivered
                return failed
            if error is None:
                self._deliveries += 1
            elif error.retry:
                self._put_back(pending, failed, error)
            else:
                self._drop(pending.number, failed.samples, str(error))
            if not pending.parts:
                self._queue.remove(pending)
            if not pending.parts or (error is not None and error.retry):
                self._current = None
                self._trim()
            return failed

    def _put_back(self, pending: _Pending, part: _Part, error: ExportError) -> None:
        if part.failures and part.deliveries_at_failure < self._deliveries:
            part.is_set_aside = True
        part.failures += 1
        part.deliveries_at_failure = self._deliveries
        # It gets as long as it would in a queue that did not move.
        if part.is_set_aside and self._profiles - pending.number >= self._config.queue_size:
            self._drop(pending.number, part.samples, f"it took later ones, but not these: {error}")
        else:
            pending.parts.appendleft(part)

    def _pause(self, part: _Part, failures: int, retry_after: float | None) -> bool:
        """False if the time for the flush would be up before the next attempt."""
        now = time.monotonic()
        failures = part.failures if part.is_set_aside else failures
        # With short intervals the queue is short too, and must not run over during a pause.
        longest = min(_LONGEST_BACKOFF_SECONDS, 3 * self._config.interval)
        backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** min(failures - 1, 16), longest)
        backoff *= random.uniform(0.5, 1)
        asked = min(retry_after or 0, _LONGEST_RETRY_AFTER_SECONDS)
        with self._changed:
            while True:
                # Our own backoff can be cut short, but not the wait that the receiver asked for.
                if part.is_set_aside and any(self._turns(is_set_aside=False)):
                    backoff = 0
                elif self._deadline < math.inf:
                    backoff = min(backoff, _FIRST_BACKOFF_SECONDS)
                resume = now + max(asked, backoff)
                if resume >= self._deadline:
                    return False
                if resume <= time.monotonic():
                    return True
                self._changed.wait(resume - time.monotonic())


def _size(profile: Profile) -> int:
    return tables_of(profile).total
