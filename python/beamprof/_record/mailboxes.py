"""The mailboxes of a running VM."""

from collections.abc import Iterable
from typing import NamedTuple

from beamprof import _native


class Mailbox(NamedTuple):
    pid: str
    name: str | None
    label: str | None
    initial_call: str | None
    length: int
    held_bytes: int | None
    """The process's own memory and its binaries."""


class Mailboxes:
    """Reads the mailboxes and sizes of a VM's processes, again and again. It pauses no thread."""

    def __init__(self, pid: int) -> None:
        self._native = _native.Mailboxes(pid)

    def read(self, pids: Iterable[str] = ()) -> list[Mailbox]:
        """Of the processes that have messages, hold about 1 MB or more, or are in ``pids``."""
        return [Mailbox(**fields) for fields in self._native.read(list(pids))]
