"""A dump as text for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from beamprof._base.text import printable
from beamprof._model.dump import Crash, Digest, Dump, ProcessInfo, SchedulerInfo
from beamprof._model.profile import Frame

# A digest shows the two ends of a deeper stack.
_INNER_FRAMES = 16
_OUTER_FRAMES = 4
_KINDS = {"normal": "Scheduler", "dirty_cpu": "Dirty CPU", "dirty_io": "Dirty IO"}
_STOPS = {"signal": "by a signal", "debugger": "by a debugger", "freezer": "in a frozen cgroup"}


def overview(dump: Dump, digest: Digest) -> Iterator[str]:
    """What to look at first in an incident."""
    statuses = Counter(digest.status_counts)
    split = ", ".join(
        f"{count:,} {_status(dump, status)}" for status, count in statuses.most_common()
    )
    lines = [_title(dump), f"{_counted(statuses.total(), 'process')}: {split}"]
    if dump.crash is not None:
        lines += ["", *_crash(dump.crash)]
    lines += ["", *_schedulers(dump.schedulers)]
    waiting = digest.longest_mailboxes
    lines += [
        "",
        "Longest mailboxes",
        *(_table(dump, waiting) if waiting else ["  None has a message"]),
    ]
    lines += ["", "Largest heaps", *_table(dump, digest.largest)]
    lines += ["", *_groups(digest)]
    return map(printable, lines)


def listing(dump: Dump) -> Iterator[str]:
    """Each of its processes in full."""
    yield printable(_title(dump))
    for process in dump.processes:
        facts = [
            _status(dump, process.status),
            _counted(process.message_queue_len, "message"),
            f"heap {_size(process.heap_bytes)}",
            _counted(process.reductions, "reduction"),
        ]
        names = [process.pid, process.name, process.label, process.initial_call]
        lines = ["", "  ".join(filter(None, names)), f"  {', '.join(facts)}"]
        yield from map(printable, lines + _stack(process.stack))


def _title(dump: Dump) -> str:
    node = "" if dump.node is None else f"{dump.node}, "
    partial = " (PARTIAL: see the warnings)" if dump.partial else ""
    stopped = "" if dump.stopped is None else f", stopped {_STOPS[dump.stopped]}"
    return f"{node}pid {dump.os_pid}, Erlang/OTP {dump.otp_release}{stopped}{partial}"


def _status(dump: Dump, status: str) -> str:
    return "stopped mid-run" if dump.stopped and status == "running" else status


def _crash(crash: Crash) -> list[str]:
    where = "" if crash.pid is None else f" in {_running(crash)}"
    return [f"Killed by {crash.signal}{where}", *_stack(crash.stack)]


def _running(thread: SchedulerInfo | Crash) -> str:
    return " ".join(filter(None, [thread.pid, thread.name]))


def _schedulers(schedulers: Sequence[SchedulerInfo]) -> Iterator[str]:
    kinds: Counter[str] = Counter(it.kind for it in schedulers)
    busy = [it for it in schedulers if it.activity != "idle"]
    shares = (f"{sum(it.kind == kind for it in busy)} of {kinds[kind]}" for kind in _KINDS)
    yield "Busy schedulers: {} normal, {} dirty CPU, {} dirty IO".format(*shares)
    alike: dict[tuple[Frame, ...] | None, list[SchedulerInfo]] = {}
    for scheduler in busy:
        alike.setdefault(scheduler.stack, []).append(scheduler)
    for stack, group in alike.items():
        for it in group:
            yield f"  {_KINDS[it.kind]} {it.number}: {it.activity or '?'}  {_running(it)}".rstrip()
        yield from _stack(_ends(stack))


def _table(dump: Dump, processes: Sequence[ProcessInfo]) -> list[str]:
    rows = [("Messages", "Heap", "Status", "Process", "Now in")] + [
        (
            _number(it.message_queue_len),
            _size(it.heap_bytes),
            _status(dump, it.status),
            printable(_short_name(it)),
            _place(it.stack[0]) if it.stack else "?",
        )
        for it in processes
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        f"  {row[0]:>{widths[0]}}  {row[1]:>{widths[1]}}  {row[2]:{widths[2]}}"
        f"  {row[3]:{widths[3]}}  {row[4]}"
        for row in rows
    ]


def _groups(digest: Digest) -> Iterator[str]:
    yield f"Commonest stacks: {len(digest.commonest_stacks):,} of {digest.stack_count:,}"
    for group in digest.commonest_stacks:
        count, examples = group.count, group.examples
        more = ", ..." if count > len(examples) else ""
        named = ", ".join(" ".join(filter(None, [it.pid, it.name or it.label])) for it in examples)
        yield f"  {_counted(count, 'process')}: {named}{more}"
        yield from _stack(_ends(examples[0].stack))


def _short_name(process: ProcessInfo) -> str:
    name = process.name or process.label or process.initial_call
    return process.pid if name is None else f"{process.pid} {name}"


def _ends(stack: tuple[Frame, ...] | None) -> tuple[Frame, ...] | None:
    if stack is None or len(stack) <= _INNER_FRAMES + _OUTER_FRAMES + 1:
        return stack
    gap = Frame(f"[{len(stack) - _INNER_FRAMES - _OUTER_FRAMES} more frames]", "marker")
    return (*stack[:_INNER_FRAMES], gap, *stack[-_OUTER_FRAMES:])


def _stack(stack: tuple[Frame, ...] | None) -> list[str]:
    if stack is None:
        return ["      [stack not known]"]
    return [f"      {_place(frame, is_whole=True)}" for frame in stack]


def _place(frame: Frame, *, is_whole: bool = False) -> str:
    if frame.file is None or frame.line is None:
        return frame.function
    file = frame.file if is_whole else frame.file.rpartition("/")[2]
    return f"{frame.function} ({file}:{frame.line})"


def _number(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def _counted(number: int | None, noun: str) -> str:
    plural = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{_number(number)} {noun}{plural}"


def _size(size: int | None) -> str:
    if size is None:
        return "?"
    unit, name = next((it for it in [(10**9, "GB"), (10**6, "MB")] if size >= it[0]), (10**3, "kB"))
    return f"{size / unit:.1f} {name}"
