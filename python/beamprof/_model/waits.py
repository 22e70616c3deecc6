"""What a dump saw of waits and queues, and how much of that lasted while it watched."""

from __future__ import annotations

from dataclasses import dataclass, field

from beamprof._model.dump import ProcessInfo


@dataclass(frozen=True, slots=True, kw_only=True)
class ChainEnd:
    """A process that others wait for, and that waits for no other process."""

    process: ProcessInfo
    crowded: ProcessInfo
    """Of all on the way to it, the one with the most requests in its mailbox."""
    callers: tuple[ProcessInfo, ...]
    """The first few that wait for that one."""
    requests: int
    """In that mailbox, at the look that had the fewest."""
    stuck: int
    """How many of ``callers`` stayed in one call."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Outlet:
    """A port that does not take output, or a node, and those that wait for it directly."""

    party: str | None
    name: str | None
    count: int
    examples: tuple[ProcessInfo, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Waits:
    """Of the whole VM, whichever processes were asked for."""

    watched_ns: int = 0
    """0 for a core and a stopped VM, of which all that was seen counts as lasting."""
    deadlocks: tuple[tuple[ProcessInfo, ...], ...] = ()
    """Each member waits for the next."""
    ends: tuple[ChainEnd, ...] = ()
    outlets: tuple[Outlet, ...] = ()
    longest_mailboxes: tuple[ProcessInfo, ...] = ()
    full_nodes: tuple[str, ...] = ()
    """Those that had suspended senders throughout."""
    runnable: dict[str, int] = field(default_factory=dict)
    """For each kind of scheduler, the fewest that waited for one."""
    held: tuple[int, ...] = ()
    """The indices of the schedulers that one process kept throughout, in a NIF or a BIF."""
