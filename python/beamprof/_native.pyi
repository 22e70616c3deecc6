from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict, final, type_check_only

FILE_FORMAT: int
MAX_RATE: int
VERSION: str

Attributes: TypeAlias = dict[str, str | int]
FrameKind: TypeAlias = Literal["beam", "native", "kernel", "marker"]
# "native" has `[unknown]` for an empty stack. In "erlang", native code counts as its Erlang caller,
# or without one as its activity.
StackView: TypeAlias = Literal["recorded", "native", "erlang"]

@type_check_only
class RawVm(TypedDict):
    pid: int
    instance_id: str
    node: str | None
    otp_release: int | None
    executable: str | None
    cgroups: str | None

@type_check_only
class RawFrame(TypedDict):
    function: str
    kind: FrameKind
    file: str | None
    line: int | None
    inlined: bool
    binary: str | None
    build_id: str | None
    address: int | None
    binary_hash: str | None

@type_check_only
class RawCounters(TypedDict):
    samples: int
    lost: int
    truncated: int
    unknown: int
    folded: int
    failed: dict[str, int]

@type_check_only
class RawSnapshot(TypedDict):
    tables: Tables  # Each resource has only `beamprof.vm`, which is a key of `vms`.
    vms: dict[int, RawVm]

@type_check_only
class RawMapping(TypedDict):
    kind: FrameKind
    binary: str | None
    build_id: str | None
    binary_hash: str | None

# Frames and stacks in the form that pprof and OTLP share. Functions and locations count from 1.
@type_check_only
class RawCode(TypedDict):
    strings: list[str]  # The first is empty.
    mappings: list[RawMapping]
    function_names: list[int]
    function_files: list[int]
    line_functions: list[int]  # The lines of one location after those of another.
    line_numbers: list[int]
    location_mappings: list[int]
    location_addresses: list[int]
    location_line_counts: list[int]
    stacks: list[list[int]]  # Of locations. The first is empty.
    row_stacks: list[int]

@type_check_only
class RawTimes(TypedDict):
    count: int
    first_ms: int
    checksum: int
    gaps: bytes
    rows: bytes
    weights: bytes

@type_check_only
class FunctionSum(TypedDict):
    function: str
    kind: FrameKind
    own: int
    total: int
    lines: dict[str, int]  # Own samples by "shop.erl:36" or "from shop.erl:36".

@type_check_only
class ProcessSum(TypedDict):
    vm: str  # Its OS pid, and more if two VMs have the same.
    pid: str  # Empty or "[other]" for samples that have lost theirs.
    name: str
    label: str
    count: int
    rows: list[int]

@type_check_only
class GroupSum(TypedDict):
    vm: str
    name: str
    count: int
    activities: dict[str, int]
    members: list[ProcessSum]

# It never changes. In every sum, the largest come first.
@final
class Tables:
    @staticmethod
    def load(path: str | PathLike[str]) -> Tables: ...
    @staticmethod
    def of_samples(profile: object) -> Tables: ...
    @property
    def mode(self) -> Literal["cpu", "wall", "growth"]: ...
    @property
    def unit(self) -> Literal["nanoseconds", "bytes"]: ...
    @property
    def period(self) -> int: ...
    @property
    def start_ns(self) -> int: ...
    @property
    def duration_ns(self) -> int: ...
    @property
    def end_ns(self) -> int: ...
    @property
    def has_gaps(self) -> bool: ...
    @property
    def total(self) -> int: ...
    @property
    def counters(self) -> RawCounters: ...
    @property
    def warnings(self) -> list[str]: ...
    @property
    def timeline(self) -> str: ...  # JSON, or empty.
    @property
    def has_state(self) -> bool: ...  # Events or gauges.
    def __len__(self) -> int: ...
    def select(
        self,
        *,
        process: list[str] | None = None,
        activity: list[str] | None = None,
        function: list[str] | None = None,
        trace: list[str] | None = None,
        has_erlang_frame: bool | None = None,
        is_vms_own: bool | None = None,
    ) -> Tables: ...
    def has_state_of(self, processes: list[str]) -> bool: ...
    def take(self, rows: list[int]) -> Tables: ...
    def by_resource(self) -> list[Tables]: ...
    def between(self, since_ns: int | None, until_ns: int | None) -> Tables: ...
    def counts_by_time(self, step_ns: int) -> dict[int, int]: ...  # By the step's number, in order.
    def with_timeline(self, json: str) -> Tables: ...
    def all_resources(self) -> list[Attributes]: ...  # Also those of events and gauges.
    def of_resources(self, kept: list[Attributes]) -> Tables: ...
    def summed(self) -> Tables: ...
    def recounted(self) -> Tables: ...
    def without_label(self, key: str) -> Tables: ...
    def replace_labels(self, pairs: list[tuple[Attributes, Attributes]]) -> Tables: ...  # Old, new.
    def map_resources(self, change: Callable[[Attributes], Mapping[str, str | int]]) -> Tables: ...
    def rename_functions(self, rename: Callable[[RawFrame], str]) -> Tables: ...  # Not Erlang's.
    def functions(self, *, native: bool = False, limit: int | None = None) -> list[FunctionSum]: ...
    # By "activity", "process", "vm", a label or an attribute of the resource.
    def sum_by(self, key: str) -> dict[str | int | None, int]: ...
    def groups(self) -> list[GroupSum]: ...
    def processes(self) -> list[ProcessSum]: ...
    def resources(self) -> list[Attributes]: ...
    def builds(self) -> set[str]: ...
    def columns(self, view: StackView = "recorded") -> Columns: ...

# Only the entries that rows use. The rows are those of the tables, in their order.
@final
class Columns:
    def frames(self) -> list[RawFrame]: ...
    def stacks(self) -> list[list[int]]: ...
    # Without markers, each takes the kind of the frame before it.
    def code(self, *, has_markers: bool) -> RawCode: ...
    def label_sets(self) -> list[Attributes]: ...
    def resources(self) -> list[Attributes]: ...
    def row_stacks(self) -> list[int]: ...
    def row_label_sets(self) -> list[int]: ...
    def row_resources(self) -> list[int]: ...
    def row_counts(self) -> list[int]: ...
    def row_activities(self) -> list[str]: ...
    def row_times(self) -> list[list[int]]: ...
    def saved_times(self) -> RawTimes: ...

@final
class Merger:
    def __new__(cls, *, keeps_times: bool = True) -> Merger: ...
    def add(self, tables: Tables) -> None: ...
    def finish(self) -> Tables: ...

@type_check_only
class EbpfProblem(TypedDict):
    message: str
    verifier_log: str | None

@type_check_only
class VmFacts(TypedDict):
    is_stripped: bool
    has_frame_pointers: bool
    stopped: str | None
    unreadable: dict[str, str]
    without_rules: list[str]

def vms_of(pid: int) -> list[int]: ...
def list_vms() -> list[RawVm]: ...
def describe_vm(pid: int) -> RawVm | None: ...
def keep_less_free_memory() -> None: ...
def encode_message(fields: dict[int, Any]) -> bytes: ...
def encode_rows(
    *, field: int, columns: dict[int, list[Any]], fixed: list[int], runs: list[int]
) -> list[bytes]: ...
def missing_capabilities() -> list[str]: ...
def try_ebpf() -> EbpfProblem | None: ...
def examine(pid: int) -> VmFacts: ...
def flame_graph_svg(
    lines: list[str], title: str, unit: str, colors: dict[str, tuple[int, int, int]]
) -> str: ...

@final
class Preparation:
    def __new__(
        cls,
        *,
        rate: int,
        processes: list[str],
        mode: str,
        sampler: str,
        starts_target: bool,
        stall_threshold: float,
        spans: bool,
    ) -> Preparation: ...
    def attach(self, pid: int) -> None: ...
    def follow(self, ancestor: int | None) -> None: ...
    def start(self) -> Recording: ...
    def close(self) -> None: ...

@final
class Recording:
    @property
    def samples(self) -> int: ...
    @property
    def attached(self) -> int: ...
    @property
    def vms(self) -> list[RawVm]: ...
    def fileno(self) -> int: ...
    def wait_for_change(self, seconds: float) -> bool: ...
    def interrupt_wait(self) -> None: ...
    def snapshot(self, reset: bool) -> RawSnapshot: ...
    def stop(self) -> None: ...

@type_check_only
class RawWork(TypedDict):
    activity: str
    pid: str | None
    name: str | None
    stack: int

@type_check_only
class RawScheduler(TypedDict):
    kind: Literal["normal", "dirty_cpu", "dirty_io"]
    number: int
    is_idle: bool
    work: RawWork | None

@type_check_only
class RawCrash(TypedDict):
    signal: int
    work: RawWork

@type_check_only
class RawTable(TypedDict):
    name: str
    owner: str
    type: str
    size: int | None
    memory_bytes: int | None

@type_check_only
class DumpFacts(TypedDict):
    os_pid: int
    node: str | None
    otp_release: int
    schedulers: list[RawScheduler]
    crash: RawCrash | None
    stopped: Literal["signal", "debugger", "freezer"] | None
    atom_count: int | None
    atom_limit: int | None
    tables: list[RawTable] | None
    warnings: list[str]

# A list for each field of `ProcessInfo`. Stacks are given by their indices.
ProcessColumns: TypeAlias = dict[str, list[Any]]

@type_check_only
class RawGroup(TypedDict):
    count: int
    examples: ProcessColumns

@type_check_only
class RawGroups(TypedDict):
    total: int
    largest: list[RawGroup]

@type_check_only
class RawMailbox(TypedDict):
    pid: str
    name: str | None
    label: str | None
    initial_call: str | None
    length: int
    held_bytes: int | None

@final
class Dump:
    @staticmethod
    def of_vm(pid: int, processes: list[str], peek: bool) -> Dump: ...
    @staticmethod
    def of_core(
        path: str | PathLike[str],
        executable: str | PathLike[str] | None,
        processes: list[str],
        peek: bool,
    ) -> Dump: ...
    def facts(self) -> DumpFacts: ...
    def memory(self) -> dict[str, int | None]: ...
    def holders(self) -> dict[str, Any]: ...
    def waits(self) -> dict[str, Any]: ...
    def longest_mailboxes(self) -> ProcessColumns: ...
    def status_counts(self) -> dict[str, int]: ...
    def stack(self, index: int) -> list[RawFrame]: ...
    def select(self, order: str | None, limit: int) -> ProcessColumns: ...
    def groups(self, limit: int) -> RawGroups: ...

@final
class MemoryWatch:
    @staticmethod
    def of_vm(pid: int) -> MemoryWatch: ...
    @staticmethod
    def of_core(
        path: str | PathLike[str], executable: str | PathLike[str] | None
    ) -> MemoryWatch: ...
    def read_again(self) -> None: ...
    # The fields of `MemoryReport`, with a dict for each record.
    def report(self, processes: list[str], peek: bool) -> dict[str, Any]: ...

@type_check_only
class RawFigure(TypedDict):
    name: str
    labels: Attributes
    value: int
    earlier: tuple[int, int] | None  # A time and a value, for what has only now become large.

@type_check_only
class RawCodeLoad(TypedDict):
    count: int
    names: list[str]

@type_check_only
class RawCloseup(TypedDict):
    labels: Attributes
    stack: list[dict[str, Any]]  # As in a timeline.

# A process's group at level 0, and those above it.
@final
class Cgroups:
    @staticmethod
    def of(pid: int, controller: str) -> Cgroups | None: ...
    @property
    def version(self) -> Literal[1, 2]: ...
    @property
    def levels(self) -> int: ...
    def read(self, level: int, name: str) -> str: ...  # Empty if it cannot be read.

# Readings are None once the VM has gone.
@final
class StateReader:
    def __new__(cls, pid: int) -> StateReader: ...
    @property
    def warnings(self) -> list[str]: ...
    def counts(self) -> list[RawFigure] | None: ...
    def memory(self) -> list[RawFigure] | None: ...
    def tables(self) -> list[RawFigure] | None: ...
    def code_load(self) -> RawCodeLoad | None: ...
    def list_processes(self) -> None: ...
    def sweep(self, nanoseconds: int) -> None: ...
    def leaders(self) -> list[RawFigure] | None: ...
    def deadlocks(self) -> list[list[RawCloseup]] | None: ...
    def dump_process(self, pid: str) -> RawCloseup | None: ...

@final
class Mailboxes:
    def __new__(cls, pid: int) -> Mailboxes: ...
    def read(self, pids: list[str]) -> list[RawMailbox]: ...
