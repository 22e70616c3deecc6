"""A dump as text for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from beamprof._analysis.places import place
from beamprof._base.sizes import counted, number_text, size_text
from beamprof._base.text import printable
from beamprof._model.dump import Crash, Digest, Dump, ProcessInfo, SchedulerInfo
from beamprof._model.profile import Frame
from beamprof._model.waits import Waits
from beamprof._reports import dump_waits, memory_text
from beamprof._reports.columns import aligned

# A digest shows the two ends of a deeper stack.
_INNER_FRAMES = 16
_OUTER_FRAMES = 4
_KINDS = {"normal": "Scheduler", "dirty_cpu": "Dirty CPU", "dirty_io": "Dirty IO"}
_STOPS = {"signal": "by a signal", "debugger": "by a debugger", "freezer": "in a frozen cgroup"}


def overview(dump: Dump, digest: Digest, waits: Waits, rows: int) -> Iterator[str]:
    """What to look at first in an incident."""
    statuses = Counter(digest.status_counts)
    split = ", ".join(
        f"{count:,} {_status(dump, status)}" for status, count in statuses.most_common()
    )
    lines = [
        _title(dump),
        *memory_text.bullets(dump),
        f"{counted(statuses.total(), 'process')}: {split}",
    ]
    lines += [memory_text.split(dump.memory), _tables_and_atoms(dump)]
    if dump.crash is not None:
        lines += ["", *_crash(dump.crash)]
    for section in dump_waits.sections(dump, waits, rows):
        lines += ["", *section]
    lines += ["", dump_waits.run_queues(dump.run_queues), *_schedulers(dump.schedulers)]
    waiting = digest.longest_mailboxes
    lines += [
        "",
        "Longest mailboxes",
        *(_table(dump, waiting) if waiting else ["  None has a message"]),
    ]
    lines += [f"  Messages of {it.pid}: {dump_waits.tags(it)}" for it in waiting if it.message_tags]
    lines += ["", "Most memory", *_table(dump, digest.largest)]
    lines += ["", *_groups(digest)]
    return map(printable, lines)


def listing(dump: Dump) -> Iterator[str]:
    """Each of its processes in full."""
    yield from map(printable, [_title(dump), *memory_text.bullets(dump)])
    for process in dump.processes:
        facts = [
            _status(dump, process.status),
            counted(process.message_queue_len, "message"),
            f"memory {size_text(process.memory_bytes)}",
            f"binaries {size_text(process.binary_bytes)}",
            f"heap {size_text(process.heap_bytes)}",
            counted(process.reductions, "reduction"),
        ]
        names = [process.pid, process.name, process.label, process.initial_call]
        owners = (
            f"application {process.application}" if process.application else "no application",
            f"supervisor {process.supervisor}" if process.supervisor else "no supervisor",
        )
        lines = [
            "",
            "  ".join(filter(None, names)),
            f"  {', '.join(facts)}",
            f"  {', '.join(owners)}",
        ]
        yield from map(printable, [*lines, *dump_waits.of_process(process), *_stack(process.stack)])


def _title(dump: Dump) -> str:
    stopped = "" if dump.stopped is None else f", stopped {_STOPS[dump.stopped]}"
    return memory_text.title(dump, stopped)


def _status(dump: Dump, status: str) -> str:
    return "stopped mid-run" if dump.stopped and status == "running" else status


def _tables_and_atoms(dump: Dump) -> str:
    tables = counted(None if dump.tables is None else len(dump.tables), "ETS table")
    if dump.tables:
        tables += f", the largest {dump.tables[0].name} ({size_text(dump.tables[0].memory_bytes)})"
    return f"{tables}; {number_text(dump.atom_count)} of {counted(dump.atom_limit, 'atom')}"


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
    rows = [("Messages", "Memory", "Binaries", "Status", "Process", "Now in")] + [
        (
            number_text(it.message_queue_len),
            size_text(it.memory_bytes),
            size_text(it.binary_bytes),
            _status(dump, it.status),
            _short_name(it),
            place(it.stack[0]) if it.stack else "?",
        )
        for it in processes
    ]
    return aligned(rows, 3)


def _groups(digest: Digest) -> Iterator[str]:
    yield f"Commonest stacks: {len(digest.commonest_stacks):,} of {digest.stack_count:,}"
    for group in digest.commonest_stacks:
        count, examples = group.count, group.examples
        more = ", ..." if count > len(examples) else ""
        named = ", ".join(" ".join(filter(None, [it.pid, it.name or it.label])) for it in examples)
        yield f"  {counted(count, 'process')}: {named}{more}"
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
    return [f"      {place(frame, is_whole=True)}" for frame in stack]
