"""Calls into a plugin that may raise or never return."""

from __future__ import annotations

import contextlib
import logging
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, TypeVar

from beamprof._agent.log import Reporter
from beamprof._agent.plugins import describe

_Result = TypeVar("_Result")


class PluginFailed(Exception):
    """It was reported already."""


@contextlib.contextmanager
def watched(seconds: float, complain: Callable[[], None]) -> Iterator[None]:
    """For a call that has to be waited for, however long it takes."""
    timer = threading.Timer(seconds, complain)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


class Guard:
    """Runs one plugin's calls on one thread.

    An executor would not do: Python waits for its threads at exit, also for one that hangs.
    """

    def __init__(self, title: str, timeout: float, consequence: str) -> None:
        self._title, self._timeout, self._consequence = title, timeout, consequence
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], futures.Future[Any]] | None]
        self._calls = queue.SimpleQueue()
        self._last: futures.Future[Any] | None = None
        self._reporter = Reporter()
        self._thread = threading.Thread(target=self._serve, name=f"beamprof {title}", daemon=True)
        self._thread.start()

    def call(self, function: Callable[[], _Result]) -> _Result:
        """Fails at once while an earlier call still hangs."""
        problem = f"has not returned after {self._timeout:g} s"
        if not self._is_busy():
            call: futures.Future[_Result] = futures.Future()
            self._last = call
            self._calls.put((function, call))
            if futures.wait([call], self._timeout).done:
                if (error := call.exception()) is None:
                    return call.result()
                problem = f"failed: {describe(error)}"
        self._reporter.report(f"{self._title} {problem}. {self._consequence}", logging.ERROR)
        raise PluginFailed

    def close(self) -> None:
        self._calls.put(None)
        if not self._is_busy():
            self._thread.join()

    def _is_busy(self) -> bool:
        return self._last is not None and not self._last.done()

    def _serve(self) -> None:
        for function, call in iter(self._calls.get, None):
            fulfil(call, function)


def fulfil(outcome: futures.Future[_Result], function: Callable[[], _Result]) -> None:
    try:
        outcome.set_result(function())
    except BaseException as error:
        outcome.set_exception(error)
