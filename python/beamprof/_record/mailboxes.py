"""The mailboxes of a running VM."""

from typing import NamedTuple

from beamprof import _native


class Mailbox(NamedTuple):
    pid: str
    name: str | None
    label: str | None
    initial_call: str | None
    length: int


class Mailboxes:
    """Reads the lengths of a VM's mailboxes, as often as is wanted. It pauses no thread."""

    def __init__(self, pid: int) -> None:
        self._native = _native.Mailboxes(pid)

    def read(self) -> list[Mailbox]:
        """Those that are not empty."""
        return [Mailbox(**fields) for fields in self._native.read()]
