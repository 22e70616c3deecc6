"""What every process and scheduler of a VM is doing."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from beamprof._model.finding import Finding
from beamprof._model.memory import CODE_NOTE, MemorySplit, Part
from beamprof._model.profile import Frame


@dataclass(frozen=True, slots=True)
class ProcessInfo:
    """An Erlang process. What it does not have, or what could not be read, is ``None``."""

    pid: str
    name: str | None
    label: str | None
    initial_call: str | None
    status: str
    message_queue_len: int | None
    heap_bytes: int | None
    reductions: int | None
    stack: tuple[Frame, ...] | None
    """Innermost first, without native frames."""
    memory_bytes: int | None = None
    """As ``process_info(memory)``: with its mailbox, and without reference-counted binaries."""
    binary_bytes: int | None = None
    """The reference-counted binaries that it keeps alive, also those in its mailbox."""
    application: str | None = None
    supervisor: str | None = None
    """The nearest among its ancestors, by its name or else its initial call."""
    waiting_for: str | None = None
    """A pid, a port, a node or ``socket``, if it is in a known wait."""
    waiting_for_name: str | None = None
    """The name, else the label or the initial call, of that process; the driver of that port."""
    has_timeout: bool | None = None
    """Whether a timeout will end that wait."""
    waiters: int | None = None
    """The processes that wait for it, directly or through others, but not in a cycle with it."""
    request: str | None = None
    """With a peek, the tag of the request whose answer it waits for."""
    message_tags: tuple[Part, ...] | None = None
    """With a peek, its oldest messages counted by tag."""


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeInfo:
    """A connection to another node."""

    name: str
    state: Literal["connecting", "connected", "closing"]
    queued_bytes: int
    """The output that its socket has not taken yet."""
    suspended: tuple[str, ...]
    """The pids of the senders that wait for that queue to shrink."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunQueues:
    """The processes and ports that wait for a scheduler. The dirty ones share their queues."""

    normal: tuple[int, ...]
    dirty_cpu: int
    dirty_io: int


@dataclass(frozen=True, slots=True, kw_only=True)
class TableInfo:
    """An ETS table."""

    name: str
    owner: str
    type: str
    size: int | None
    memory_bytes: int | None
    """As ``ets:info(memory)``: without reference-counted binaries."""


@dataclass(frozen=True, slots=True)
class SchedulerInfo:
    """A scheduler, with the ``pid`` and ``name`` of the process that it runs."""

    kind: Literal["normal", "dirty_cpu", "dirty_io"]
    number: int
    activity: str | None
    """``idle``, a value of the label ``beam.activity``, or ``None`` if it could not be read."""
    pid: str | None = None
    name: str | None = None
    stack: tuple[Frame, ...] | None = None
    """Innermost first, with native frames."""


@dataclass(frozen=True, slots=True)
class Crash:
    """The thread that took a fatal signal, with the process that it ran."""

    signal: str
    pid: str | None
    name: str | None
    stack: tuple[Frame, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Dump:
    """The processes and schedulers of one VM."""

    os_pid: int
    node: str | None
    otp_release: int
    processes: tuple[ProcessInfo, ...] = field(repr=False)
    schedulers: tuple[SchedulerInfo, ...] = field(repr=False)
    crash: Crash | None = None
    warnings: tuple[str, ...] = ()
    """What is missing, and why."""
    stopped: Literal["signal", "debugger", "freezer"] | None = None
    """What keeps the whole VM from running. Each status is then that of the moment it stopped."""
    memory: MemorySplit = field(default_factory=MemorySplit, repr=False)
    atom_count: int | None = None
    atom_limit: int | None = None
    tables: tuple[TableInfo, ...] | None = field(default=None, repr=False)
    """Largest first."""
    notes: tuple[str, ...] = field(default=(CODE_NOTE,), repr=False)
    """The figures that are not as close as the others."""
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    """This and the rest are of the whole VM, whichever processes were asked for."""
    deadlocks: tuple[tuple[str, ...], ...] | None = field(default=None, repr=False)
    """The pids of each cycle. Each waits for the next."""
    nodes: tuple[NodeInfo, ...] | None = field(default=None, repr=False)
    run_queues: RunQueues | None = field(default=None, repr=False)

    @property
    def partial(self) -> bool:
        return bool(self.warnings)


@dataclass(frozen=True, slots=True)
class StackGroup:
    """The processes that have one stack."""

    count: int
    examples: tuple[ProcessInfo, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Digest:
    """What to look at first in a dump."""

    status_counts: dict[str, int]
    longest_mailboxes: tuple[ProcessInfo, ...]
    largest: tuple[ProcessInfo, ...]
    stack_count: int
    commonest_stacks: tuple[StackGroup, ...]
