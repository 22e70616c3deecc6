"""What is wrong in a dump. Queues and waits count only if they lasted while it watched."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from beamprof._analysis import places
from beamprof._analysis.findings import memory
from beamprof._base.sizes import counted, size_text
from beamprof._model.finding import Finding

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from beamprof._model.dump import Dump, ProcessInfo, SchedulerInfo
    from beamprof._model.memory import MemoryReport
    from beamprof._model.waits import ChainEnd, Waits

# A process is a bottleneck with so many requests queued throughout, or so many callers stuck.
_MANY_REQUESTS = 10
_FEW_REQUESTS = 3
_STUCK_CALLERS = 4
# A process that is at work may only be taking a burst, so its mailbox must be longer.
_LONG_MAILBOX = 1000
_LONG_MAILBOX_AT_WORK = 10_000
_LONG_RUN_QUEUES = 100
_RUNNABLE_PER_SCHEDULER = 10
_OF_A_KIND = 4
_NAMED = 3
_NAMED_MEMBERS = 6
_SERVERS = ("gen_server:", "gen_server2:", "gen_statem:", "erlang:hibernate/")
_DIRTY = {"dirty_cpu": ("dirty CPU", "+SDcpu"), "dirty_io": ("dirty IO", "+SDio")}


def findings(dump: Dump, waits: Waits, holders: MemoryReport | None) -> tuple[Finding, ...]:
    """What stops work comes first, then what slows it, then memory."""
    ends = [it for it in waits.ends if _is_bottleneck(it)][:_OF_A_KIND]
    of_memory = () if holders is None else memory.findings(holders)
    # A mailbox that one of these explains needs no sentence of its own.
    explained = [it.crowded for it in ends] + [it for cycle in waits.deadlocks for it in cycle]
    mailboxes = [
        process
        for process in waits.longest_mailboxes
        if _has_long_mailbox(process)
        and all(it.pid != process.pid for it in explained)
        and not any(it.kind == "mailbox" and process.pid in it.text for it in of_memory)
    ]
    return (
        *_crash(dump),
        *_deadlocks(waits.deadlocks),
        *_full_nodes(dump, waits),
        *_held_schedulers(dump, waits),
        *_dirty_schedulers(dump, waits),
        *map(_bottleneck, ends),
        *map(_mailbox, mailboxes[:_OF_A_KIND]),
        *_run_queues(dump, waits),
        *of_memory,
    )


def _some(names: Sequence[str], count: int) -> str:
    more = f" and {count - _NAMED:,} more" if count > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _details_of(pid: str) -> str:
    return f"`beamprof dump --process {pid.strip('<>')} --peek`"


def _crash(dump: Dump) -> Iterator[Finding]:
    if crash := dump.crash:
        process = " ".join(filter(None, [crash.name, crash.pid]))
        where = f" in {places.own_place(crash.stack)}" + (f", run by {process}" if process else "")
        yield Finding("exit", f"The VM was killed by {crash.signal}{where}: see that stack.")


def _deadlocks(cycles: Sequence[Sequence[ProcessInfo]]) -> Iterator[Finding]:
    def behind(cycle: Sequence[ProcessInfo]) -> int:
        return sum(it.waiters or 0 for it in cycle)

    for cycle in sorted(cycles, key=behind, reverse=True)[:_OF_A_KIND]:
        members = [f"{places.title(it)} in {places.own_place(it.stack)}" for it in cycle]
        if len(members) > _NAMED_MEMBERS:
            members[_NAMED_MEMBERS:] = [f"a chain of {len(members) - _NAMED_MEMBERS:,} more"]
        first, *others = [*members, "the first" if cycle[1:] else "itself"]
        yield Finding(
            "deadlock",
            f"Deadlock of {counted(len(cycle), 'process')}, with "
            f"{counted(behind(cycle), 'caller')} behind it: {first} waits for "
            f"{', which waits for '.join(others)}; {_outlook(cycle)}.",
        )
    if (more := len(cycles) - _OF_A_KIND) > 0:
        text = f"The VM has {counted(more, 'more deadlock')}: `beamprof dump --json` lists all."
        yield Finding("deadlock", text)


def _outlook(cycle: Sequence[ProcessInfo]) -> str:
    advice = "make one of these calls asynchronous"
    for member in cycle:
        if member.has_timeout:
            return f"the timeout of {member.pid} will end it, but {advice}"
    if all(it.has_timeout is False for it in cycle):
        return f"no timeout will end it, so kill one of them, and {advice}"
    return f"whether a timeout will end it is not known, so {advice}"


def _full_nodes(dump: Dump, waits: Waits) -> Iterator[Finding]:
    nodes = [it for it in dump.nodes or () if it.name in waits.full_nodes]
    for node in sorted(nodes, key=lambda it: -len(it.suspended))[:_OF_A_KIND]:
        outlet = next((it for it in waits.outlets if it.party == node.name), None)
        titles = {it.pid: places.title(it) for it in (outlet.examples if outlet else ())}
        senders = _some([titles.get(it, it) for it in node.suspended[:_NAMED]], len(node.suspended))
        callers = (outlet.count if outlet else 0) - len(node.suspended)
        yield Finding(
            "node",
            f"Node {node.name} does not keep up, with {size_text(node.queued_bytes)} queued for "
            f"it, {counted(len(node.suspended), 'sender')} suspended ({senders})"
            f"{f' and {callers:,} more waiting for an answer' if callers > 0 else ''}: "
            "take a dump of that node, and look at the network between them.",
        )


def _native_call(scheduler: SchedulerInfo) -> str:
    """The NIF or BIF, and its caller."""
    erlang = [it for it in scheduler.stack or () if it.kind == "beam"]
    return " under ".join(map(places.place, erlang[:2])) or "an unknown place"


def _held_schedulers(dump: Dump, waits: Waits) -> Iterator[Finding]:
    """One instant cannot tell a long call from a short one."""
    held = [dump.schedulers[it] for it in waits.held if waits.watched_ns]
    normal = [it for it in held if it.kind == "normal"]
    total = sum(it.kind == "normal" for it in dump.schedulers)
    for call, count in Counter(map(_native_call, normal)).most_common(_OF_A_KIND):
        alike = [it for it in normal if _native_call(it) == call]
        names = _some([" ".join(filter(None, [it.name, it.pid])) for it in alike], count)
        yield Finding(
            "stall",
            f"{names} held {count} of {counted(total, 'normal scheduler')} in {call} for all of "
            f"the {waits.watched_ns / 1e6:.0f} ms that beamprof watched: let that call yield, or "
            "move it to a dirty scheduler.",
        )


def _dirty_schedulers(dump: Dump, waits: Waits) -> Iterator[Finding]:
    for kind, (words, flag) in _DIRTY.items():
        alike = {index: it for index, it in enumerate(dump.schedulers) if it.kind == kind}
        queued = waits.runnable.get(kind, 0)
        # Those that were taken offline are idle even while work is queued.
        busy = [it for it in alike.values() if it.pid]
        if not busy or not (queued >= len(busy) or alike.keys() <= set(waits.held)):
            continue
        calls = Counter(map(_native_call, busy))
        takers = [
            f"{_some([it.name or it.pid or '?' for it in busy if _native_call(it) == call], count)}"
            f" in {call}"
            for call, count in calls.most_common(_NAMED)
        ]
        waiting = f", with {counted(queued, 'process')} waiting for one" if queued else ""
        yield Finding(
            "dirty_schedulers",
            f"All {words} schedulers are taken ({len(busy)}){waiting}, by {'; '.join(takers)}: "
            f"shorten those calls, make fewer at once, or add schedulers with {flag}.",
        )


def _is_bottleneck(end: ChainEnd) -> bool:
    if end.requests >= _MANY_REQUESTS:
        return True
    if end.requests >= _FEW_REQUESTS:
        return end.stuck >= _STUCK_CALLERS
    return end.stuck >= _MANY_REQUESTS and not _is_long_polling(end)


def _is_long_polling(end: ChainEnd) -> bool:
    """The server has taken the requests, and their callers are in no hurry."""
    functions = (it.function for it in end.crowded.stack or ())
    is_server = any(it.startswith(_SERVERS) for it in functions)
    return is_server and not all(it.has_timeout for it in end.callers)


def _bottleneck(end: ChainEnd) -> Finding:
    process, crowded = end.process, end.crowded
    through = ""
    if crowded.pid != process.pid:
        through = (
            f" ({crowded.waiters or 0:,} of them through {places.title(crowded)}, with "
            f"{counted(crowded.message_queue_len, 'message')} unread)"
        )
    return Finding(
        "bottleneck",
        f"{counted(process.waiters, 'process')} wait for {places.title(process)}{through}, which "
        f"has {counted(process.message_queue_len, 'message')} unread and is "
        f"{places.doing(process)}: see where its time goes with `beamprof record --mode wall "
        f"--process {process.pid.strip('<>')}`.",
    )


def _has_long_mailbox(process: ProcessInfo) -> bool:
    is_resting = process.status in ("waiting", "suspended")
    least = _LONG_MAILBOX if is_resting else _LONG_MAILBOX_AT_WORK
    return (process.message_queue_len or 0) >= least


def _mailbox(process: ProcessInfo) -> Finding:
    return Finding(
        "mailbox",
        f"Process {places.title(process)} has {counted(process.message_queue_len, 'message')} "
        f"unread and is {places.doing(process)}: see what they are with "
        f"{_details_of(process.pid)}.",
    )


def _run_queues(dump: Dump, waits: Waits) -> Iterator[Finding]:
    runnable = waits.runnable.get("normal", 0)
    schedulers = sum(it.kind == "normal" for it in dump.schedulers)
    if runnable >= max(_LONG_RUN_QUEUES, _RUNNABLE_PER_SCHEDULER * schedulers):
        yield Finding(
            "run_queue",
            f"At least {runnable:,} processes and ports wait for "
            f"{counted(schedulers, 'normal scheduler')}: see where the CPU time goes with "
            "`beamprof record`.",
        )
