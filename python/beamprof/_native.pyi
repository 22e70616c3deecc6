from typing import Literal, TypedDict, final, type_check_only

MAX_RATE: int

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
        ]
    ]
    stacks: list[list[int]]
    label_sets: list[dict[str, str | int]]
    samples: list[tuple[int, int, int]]
    counters: RawCounters
    warnings: list[str]

def vms_of(pid: int) -> list[int]: ...
def list_vms() -> list[tuple[int, str | None]]: ...

@final
class Preparation:
    def __new__(cls, rate: int, processes: list[str]) -> Preparation: ...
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
    def wait(self, seconds: float) -> bool: ...
    def stop(self) -> RawProfile: ...
