"""The waits and the queues of a dump, as text."""

from collections.abc import Iterator, Sequence

from beamprof._analysis import places
from beamprof._base.sizes import counted, number_text, size_text
from beamprof._model.dump import Dump, ProcessInfo, RunQueues
from beamprof._model.waits import ChainEnd, Outlet, Waits
from beamprof._reports.columns import aligned

_EXAMPLES = 2


def sections(dump: Dump, waits: Waits, rows: int) -> Iterator[list[str]]:
    """Only those that have something to show."""
    for cycle in waits.deadlocks[:rows]:
        yield _deadlock(cycle)
    ends = [it for it in waits.ends if not _is_a_prompt(it)]
    if ends or waits.outlets:
        yield _most_awaited(ends, waits.outlets, rows)
    if dump.nodes:
        yield _nodes(dump, rows)


def run_queues(queues: RunQueues | None) -> str:
    if queues is None:
        return "Run queues: ?"
    longest = f" (the longest {max(queues.normal):,})" if sum(queues.normal[1:]) else ""
    return (
        f"Run queues: {sum(queues.normal):,} normal{longest}, {queues.dirty_cpu:,} dirty CPU, "
        f"{queues.dirty_io:,} dirty IO"
    )


def of_process(process: ProcessInfo) -> Iterator[str]:
    if process.waiting_for is not None:
        timeout = {True: ", with a timeout", False: ", without a timeout", None: ""}
        request = f", request {process.request}" if process.request else ""
        yield f"  Waits for {places.awaited(process)}{timeout[process.has_timeout]}{request}"
    if process.waiters:
        yield f"  Waited for by {counted(process.waiters, 'process')}"
    if process.message_tags:
        yield f"  Mailbox: {tags(process)}"


def tags(process: ProcessInfo) -> str:
    """Of a long mailbox, only the oldest messages are counted."""
    counts = [(it.count or 0, it.name) for it in process.message_tags or ()]
    rest = (process.message_queue_len or 0) - sum(count for count, _ in counts)
    parts = [f"{count:,} x {name}" for count, name in counts]
    return ", ".join(parts + [f"{rest:,} more"] * (rest > 0))


def _deadlock(cycle: Sequence[ProcessInfo]) -> list[str]:
    timeouts = {True: "yes", False: "no", None: "?"}
    rows = [
        (
            number_text(it.waiters),
            number_text(it.message_queue_len),
            timeouts[it.has_timeout],
            places.title(it),
            places.own_place(it.stack) + (f", request {it.request}" if it.request else ""),
        )
        for it in cycle
    ]
    headings = ("Behind", "Messages", "Timeout", "Process", "Waits in")
    return ["Deadlock: each waits for the next", *aligned([headings, *rows], 2)]


def _examples(processes: Sequence[ProcessInfo]) -> str:
    named = (
        " ".join(filter(None, [it.name, it.pid, it.request and f"with {it.request}"]))
        for it in processes[:_EXAMPLES]
    )
    return ", ".join([*named, *["..."] * (len(processes) > _EXAMPLES)])


def _is_a_prompt(end: ChainEnd) -> bool:
    """Each node with a shell has a process that waits for a line of input."""
    functions = (frame.function for it in end.callers for frame in it.stack or ())
    return end.process.waiters == 1 and next(functions, "").startswith("io:")


def _most_awaited(ends: Sequence[ChainEnd], outlets: Sequence[Outlet], rows: int) -> list[str]:
    processes = [
        (
            it.process.waiters or 0,
            number_text(it.process.message_queue_len),
            f"{places.title(it.process)}, {places.doing(it.process)}",
            _examples(it.callers),
        )
        for it in ends
    ]
    others = [
        (it.count, "", " ".join(filter(None, [it.name, it.party])), _examples(it.examples))
        for it in outlets
    ]
    most = sorted(processes + others, key=lambda it: -it[0])[:rows]
    table = [(f"{count:,}", *cells) for count, *cells in most]
    return ["Most waited for", *aligned([("Waiting", "Messages", "For", "Such as"), *table], 2)]


def _nodes(dump: Dump, rows: int) -> list[str]:
    nodes = sorted(dump.nodes or (), key=lambda it: -it.queued_bytes)
    table = [
        (size_text(it.queued_bytes), f"{len(it.suspended):,}", it.state, it.name)
        for it in nodes[:rows]
    ]
    headings = ("Queued", "Suspended", "State", "Node")
    return [f"Nodes: {len(table):,} of {len(nodes):,}", *aligned([headings, *table], 2)]
