"""A deadline for a whole HTTP request. urllib3's timeouts start anew with each byte."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Callable
from concurrent import futures
from typing import TypeVar

import urllib3

from beamprof._agent.guard import fulfil

_Result = TypeVar("_Result")


class TimedPool:
    """The connection to one URL, which can be cut at any stage of a request."""

    def __init__(self, manager: urllib3.PoolManager, url: str) -> None:
        self._manager = manager
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._is_closed = False
        pool, hold = manager.connection_from_url(url), self._hold

        class Connection(pool.ConnectionCls):  # type: ignore[name-defined, misc]
            def _new_conn(self) -> socket.socket:
                return hold(super()._new_conn())

        pool.ConnectionCls = Connection

    def run(self, request: Callable[[urllib3.PoolManager], _Result], seconds: float) -> _Result:
        """After a ``TimeoutError``, :meth:`close` ends the request."""
        outcome: futures.Future[_Result] = futures.Future()
        # Looking a name up cannot be interrupted, so it is left behind on a thread of its own.
        arguments = outcome, lambda: request(self._manager)
        threading.Thread(target=fulfil, args=arguments, name="beamprof HTTP", daemon=True).start()
        if not futures.wait([outcome], seconds).done:
            raise TimeoutError
        return outcome.result()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._socket is not None:
                with self._socket, contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
        self._manager.clear()

    def _hold(self, connected: socket.socket) -> socket.socket:
        """Keeps a duplicate, since TLS takes the socket itself over."""
        with self._lock:
            if self._is_closed:
                connected.close()
                raise TimeoutError
            if self._socket is not None:
                self._socket.close()
            self._socket = connected.dup()
        return connected
