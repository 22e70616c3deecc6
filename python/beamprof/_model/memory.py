"""What holds a VM's memory. Sizes are in bytes, and what is not known is ``None``."""

from __future__ import annotations

from dataclasses import dataclass, field

from beamprof._model.finding import Finding

CODE_NOTE = (
    "memory.code is the machine code alone: about a fifth less than erlang:memory(code), which "
    "has the tables of exports and funs too"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class MemorySplit:
    """As ``erlang:memory()`` gives it, with the VM's resident memory."""

    total: int | None = None
    processes: int | None = None
    binary: int | None = None
    ets: int | None = None
    code: int | None = None
    """The machine code alone, which is about a fifth less than the VM's own figure."""
    resident: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Growth:
    """The change from the first reading to the last."""

    amount: int
    is_steady: bool
    """Whether it rose by more than it ever fell, and stayed there."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Part:
    """So many of one sort of thing."""

    name: str
    count: int | None
    bytes: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessMemory:
    pid: str
    name: str | None
    label: str | None
    initial_call: str | None
    kind: str
    function: str | None
    """The one that it is in."""
    total_bytes: int | None
    """Its own memory and its binaries. A shared one is divided among its holders."""
    memory_bytes: int | None
    mailbox_bytes: int | None
    message_queue_len: int | None
    binary_bytes: int | None
    shared_binary_bytes: int | None
    growth: Growth | None
    is_in_kind: bool
    """False for one so much larger than the others of its kind that their row leaves it out."""
    contents: tuple[Part, ...] | None
    records: tuple[Part, ...] | None
    message_tags: tuple[Part, ...] | None

    @property
    def title(self) -> str:
        return f"{self.name or self.label or self.kind} {self.pid}"


@dataclass(frozen=True, slots=True, kw_only=True)
class KindMemory:
    """The processes that have one initial call."""

    kind: str
    count: int
    total_bytes: int
    memory_bytes: int
    mailbox_bytes: int
    message_queue_len: int
    binary_bytes: int
    shared_binary_bytes: int
    growth: Growth | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TableMemory:
    name: str
    owner: str
    owner_name: str | None
    type: str
    size: int | None
    total_bytes: int | None
    memory_bytes: int | None
    binary_bytes: int | None
    shared_binary_bytes: int | None
    growth: Growth | None


@dataclass(frozen=True, slots=True, kw_only=True)
class PersistentTerms:
    count: int
    total_bytes: int
    memory_bytes: int
    binary_bytes: int
    growth: Growth | None
    keys: tuple[Part, ...] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class PortQueue:
    port: str
    name: str | None
    owner: str
    owner_name: str | None
    queued_bytes: int
    growth: Growth | None


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeQueue:
    node: str
    queued_bytes: int
    growth: Growth | None


@dataclass(frozen=True, slots=True, kw_only=True)
class AllocatorUse:
    name: str
    used_bytes: int
    unused_bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Binaries:
    """Those that processes, tables and persistent terms hold, each counted once."""

    count: int
    held_bytes: int
    shared_bytes: int
    elsewhere_bytes: int | None
    """The rest of the VM's binaries, which NIFs or drivers hold."""


@dataclass(frozen=True, slots=True, kw_only=True)
class VmGrowth:
    duration_ns: int
    readings: int
    total: Growth | None
    processes: Growth | None
    binary: Growth | None
    ets: Growth | None
    code: Growth | None
    resident: Growth | None
    atom_count: Growth | None

    @property
    def seconds(self) -> float:
        return self.duration_ns / 1e9


@dataclass(frozen=True, slots=True, kw_only=True)
class MemoryLimit:
    """Of the cgroups that the VM is in, the one with the least room."""

    limit_bytes: int
    used_bytes: int
    """By all of the cgroup's processes, without the file cache, which the kernel can drop."""


@dataclass(frozen=True, slots=True, kw_only=True)
class MemoryReport:
    """The holders of one VM's memory: of each sort the largest, and those that grew most."""

    os_pid: int
    node: str | None
    otp_release: int
    findings: tuple[Finding, ...] = ()
    memory: MemorySplit
    anonymous_bytes: int | None
    """The resident memory without mapped files and shared memory."""
    memory_limit: MemoryLimit | None
    atom_count: int | None
    atom_limit: int | None
    growth: VmGrowth | None
    seconds_to_memory_limit: float | None = None
    seconds_to_atom_limit: float | None = None
    process_count: int
    table_count: int | None
    processes: tuple[ProcessMemory, ...] = field(repr=False)
    kinds: tuple[KindMemory, ...] = field(repr=False)
    tables: tuple[TableMemory, ...] | None = field(repr=False)
    persistent_terms: PersistentTerms | None = field(repr=False)
    ports: tuple[PortQueue, ...] | None = field(repr=False)
    nodes: tuple[NodeQueue, ...] | None = field(default=None, repr=False)
    allocators: tuple[AllocatorUse, ...] | None = field(repr=False)
    binaries: Binaries = field(repr=False)
    newest_atoms: tuple[Part, ...] | None = field(repr=False)
    warnings: tuple[str, ...] = ()
    """What is missing, and why."""
    notes: tuple[str, ...] = field(default=(CODE_NOTE,), repr=False)
    """The figures that are not as close as the others."""

    @property
    def partial(self) -> bool:
        return bool(self.warnings)
