from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict, final, type_check_only

MAX_RATE: int
VERSION: str

RawVm: TypeAlias = tuple[int, int, str | None, int | None, str | None, str | None]
RawFrame: TypeAlias = tuple[
    str,
    Literal["beam", "native", "kernel", "marker"],
    str | None,
    int | None,
    bool,
    str | None,
    str | None,
    int | None,
    str | None,
]

@type_check_only
class RawCounters(TypedDict):
    samples: int
    lost: int
    truncated: int
    unknown: int
    folded: int
    failed: dict[str, int]

@type_check_only
class RawProfile(TypedDict):
    start_ns: int
    duration_ns: int
    period_ns: int
    is_wall: bool
    frames: list[RawFrame]
    stacks: list[list[int]]
    label_sets: list[tuple[int, dict[str, str | int]]]
    samples: list[tuple[int, int, int]]
    times: list[list[int]]
    vms: dict[int, RawVm]
    counters: RawCounters
    warnings: list[str]

def vms_of(pid: int) -> list[int]: ...
def list_vms() -> list[RawVm]: ...
def describe_vm(pid: int) -> RawVm | None: ...
def try_ebpf() -> tuple[str, str | None] | None: ...
def examine(pid: int) -> tuple[bool, bool, list[str], list[str]]: ...
def flame_graph_svg(
    lines: list[str], title: str, unit: str, colors: dict[str, tuple[int, int, int]]
) -> str: ...

@final
class Preparation:
    def __new__(
        cls, rate: int, processes: list[str], is_wall: bool, sampler: str, starts_target: bool
    ) -> Preparation: ...
    def attach(self, pid: int) -> bool: ...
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
    def wait_for_change(self, seconds: float) -> None: ...
    def interrupt_wait(self) -> None: ...
    def snapshot(self, reset: bool) -> RawProfile: ...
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
class DumpFacts(TypedDict):
    os_pid: int
    node: str | None
    otp_release: int
    schedulers: list[RawScheduler]
    crash: RawCrash | None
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

@final
class Dump:
    @staticmethod
    def of_vm(pid: int, processes: list[str]) -> Dump: ...
    @staticmethod
    def of_core(
        path: str | PathLike[str], executable: str | PathLike[str] | None, processes: list[str]
    ) -> Dump: ...
    def facts(self) -> DumpFacts: ...
    def status_counts(self) -> dict[str, int]: ...
    def stack(self, index: int) -> list[RawFrame]: ...
    def select(self, order: str | None, limit: int) -> ProcessColumns: ...
    def groups(self, limit: int) -> RawGroups: ...

@final
class Mailboxes:
    def __new__(cls, pid: int) -> Mailboxes: ...
    def read(self) -> list[RawMailbox]: ...
