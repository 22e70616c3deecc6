from os import PathLike
from typing import Literal, TypeAlias, TypedDict, final, type_check_only

MAX_RATE: int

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
RawProcess: TypeAlias = tuple[
    str, str | None, str | None, str | None, str, int | None, int | None, int | None, int | None
]
RawWork: TypeAlias = tuple[str, str | None, str | None, int]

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
    def snapshot(self, reset: bool) -> RawProfile: ...
    def stop(self) -> None: ...

@final
class Dump:
    @staticmethod
    def of_vm(pid: int, processes: list[str]) -> Dump: ...
    @staticmethod
    def of_core(
        path: str | PathLike[str], executable: str | PathLike[str] | None, processes: list[str]
    ) -> Dump: ...
    def vm(self) -> tuple[int, str | None, int]: ...
    def warnings(self) -> list[str]: ...
    def status_counts(self) -> dict[str, int]: ...
    def schedulers(
        self,
    ) -> list[tuple[Literal["normal", "dirty_cpu", "dirty_io"], int, bool, RawWork | None]]: ...
    def crash(self) -> tuple[int, RawWork] | None: ...
    def stack(self, index: int) -> list[RawFrame]: ...
    def select(self, order: str | None, limit: int) -> list[RawProcess]: ...
    def groups(self, limit: int) -> tuple[int, list[tuple[int, list[RawProcess]]]]: ...

@final
class Mailboxes:
    def __new__(cls, pid: int) -> Mailboxes: ...
    def read(self) -> list[tuple[str, str | None, str | None, str | None, int]]: ...
