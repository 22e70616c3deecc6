from typing import Literal, TypeAlias, TypedDict, final, type_check_only

MAX_RATE: int

RawVm: TypeAlias = tuple[int, int, str | None, int | None, str | None, str | None]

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
    frames: list[
        tuple[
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
    ]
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
    def __new__(cls, rate: int, processes: list[str]) -> Preparation: ...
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
