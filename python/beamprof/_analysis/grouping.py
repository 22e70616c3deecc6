"""What every view of a profile agrees on: whose a sample is, and which function it is charged to.

The HTML report's script follows the same rules, and the tests compare the two.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from beamprof._model.profile import Frame, Sample

OTHER = "[other]"
_ERLANG_NAME = re.compile(r"([^\W\dA-Z_][\w@]*|'.*'):", re.DOTALL)

Stack = tuple[Frame, ...]


def activity(sample: Sample) -> str:
    """A process that waits has no activity, so a wall-clock profile is split by status."""
    labels = sample.labels
    return str(labels.get("beam.process.status") or labels.get("beam.activity", "other"))


def split(samples: Iterable[Sample]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for sample in samples:
        counts[activity(sample)] += sample.count
    return counts


def language(frame: Frame) -> str:
    """``erlang``, ``elixir`` or ``gleam``, or else the frame's kind."""
    if frame.kind != "beam":
        return frame.kind
    if (frame.file or "").endswith(".gleam"):
        return "gleam"
    return "erlang" if _ERLANG_NAME.match(frame.function) else "elixir"


def whole_stack(sample: Sample) -> Stack:
    return sample.stack or (_marker("unknown"),)


def erlang_stack(sample: Sample) -> Stack:
    """The stack with native code folded into its Erlang caller, or else into its activity."""
    # A marker before any Erlang frame can be about the native part, so look past it.
    for start, frame in enumerate(sample.stack):
        if frame.kind == "beam":
            return tuple([it for it in sample.stack[start:] if it.kind in ("beam", "marker")])
    marker = stand_in(sample)
    return (marker,) if marker else whole_stack(sample)


def stand_in(sample: Sample) -> Frame | None:
    """For a stack without an Erlang frame. Another program's profile has no activities."""
    is_ours = "beam.activity" in sample.labels or "beam.process.status" in sample.labels
    return _marker(activity(sample)) if is_ours else None


def is_the_vms_own(sample: Sample) -> bool:
    return stand_in(sample) is not None and all(frame.kind != "beam" for frame in sample.stack)


@lru_cache(64)
def _marker(name: str) -> Frame:
    return Frame(f"[{name}]", "marker")


@dataclass(slots=True)
class Function:
    name: str
    own: int = 0
    total: int = 0
    lines: Counter[str] = field(default_factory=Counter)

    @property
    def hottest_line(self) -> str:
        return "".join(line for line, _ in self.lines.most_common(1))


def functions(samples: Iterable[Sample], stack_of: Callable[[Sample], Stack]) -> list[Function]:
    """Those with the most samples of their own come first."""
    found: dict[str, Function] = {}
    for sample in samples:
        stack = stack_of(sample)
        for name in {frame.function for frame in stack}:
            if name not in found:
                found[name] = Function(name)
            found[name].total += sample.count
        if stack:
            innermost = found[stack[0].function]
            innermost.own += sample.count
            if line := _guilty_line(stack):
                innermost.lines[line] += sample.count
    return sorted(found.values(), key=lambda it: (-it.own, -it.total, it.name))


def _guilty_line(stack: Stack) -> str | None:
    """A BIF, a NIF or a preloaded module has no lines, so the nearest caller's stands in."""
    if line := place(stack[0]):
        return line
    if stack[0].kind == "beam" and (line := next(filter(None, map(place, stack)), None)):
        return f"from {line}"
    return None


def place(frame: Frame) -> str | None:
    return f"{frame.file.rpartition('/')[2]}:{frame.line}" if frame.file and frame.line else None


@dataclass(slots=True)
class Process:
    """One Erlang process, under the name and label that most of its samples have."""

    vm: str
    pid: str
    name: str
    label: str
    samples: list[Sample]
    count: int


def process_name(sample: Sample) -> str:
    """An unnamed process goes by its initial call."""
    if name := sample.labels.get("beam.process.name"):
        return str(name)
    initial_call = str(sample.labels.get("beam.process.initial_call", "(no initial call)"))
    # All that were spawned with a fun have this one, and their outermost function says more.
    if initial_call == "erlang:apply/2" and sample.stack and sample.stack[-1].kind == "beam":
        return f"fun in {sample.stack[-1].function}"
    return initial_call


def has_process(sample: Sample) -> bool:
    """The agent can leave pids out, and keep names."""
    keys = ("beam.process.pid", "beam.process.name", "beam.process.initial_call")
    return any(key in sample.labels for key in keys)


def vm_of(sample: Sample) -> str:
    return str(sample.labels.get("process.pid", ""))


def processes(samples: Iterable[Sample]) -> list[Process]:
    """The busiest come first."""
    found: defaultdict[tuple[str, str, str], list[Sample]] = defaultdict(list)
    for sample in filter(has_process, samples):
        pid = str(sample.labels.get("beam.process.pid", ""))
        # Samples without a pid of their own are not one process.
        found[vm_of(sample), pid, process_name(sample) if pid in ("", OTHER) else ""].append(sample)
    result = []
    for (vm, pid, _), own in found.items():
        typical = max(own, key=lambda it: it.count)
        label = str(typical.labels.get("beam.process.label", ""))
        result.append(Process(vm, pid, process_name(typical), label, own, total(own)))
    return sorted(result, key=lambda it: -it.count)


def groups(members: Iterable[Process]) -> dict[str, list[Process]]:
    """Processes of the same name or initial call in one VM. The busiest groups come first."""
    found: defaultdict[tuple[str, str], list[Process]] = defaultdict(list)
    for process in members:
        found[process.vm, process.name].append(process)
    has_several_vms = len({vm for vm, _ in found}) > 1
    ranked = sorted(found.items(), key=lambda group: -sum(it.count for it in group[1]))
    return {f"{name} (VM {vm})" if has_several_vms else name: it for (vm, name), it in ranked}


def which(group: list[Process]) -> str:
    if any(process.pid == OTHER for process in group):
        return f"over {len(group) - 1:,} processes"
    if len(group) > 1:
        return f"{len(group):,} processes"
    return f"{group[0].pid} {group[0].label}".strip()


def total(samples: Iterable[Sample]) -> int:
    return sum(sample.count for sample in samples)


def resources(samples: Iterable[Sample]) -> list[Mapping[str, str | int]]:
    """The attributes of each VM, once."""
    objects = {id(sample.resource): sample.resource for sample in samples}
    return list({frozenset(it.items()): it for it in objects.values()}.values())


def vm_name(resource: Mapping[str, str | int]) -> str:
    host = f" on {resource['host.name']}" if "host.name" in resource else ""
    return str(resource.get("beam.node.name") or f"VM {resource.get('process.pid', '?')}{host}")
