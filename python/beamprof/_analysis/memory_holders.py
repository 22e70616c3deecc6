"""Each holder of memory in the words of a finding: who it is, what it holds, what to try."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from beamprof._base.sizes import counted, size_text
from beamprof._model.memory import Growth, KindMemory, MemoryReport, ProcessMemory

if TYPE_CHECKING:
    from collections.abc import Iterator

# GC moves messages to the heap, so a mailbox this long is the cause wherever its bytes are.
_LONG_MAILBOX = 1000
_MAILBOX_SHARE = 0.1
# A crowd holds much by its number alone if each member has no more than this.
_SMALL_PROCESS_BYTES = 100_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Holder:
    sort: Literal["process", "kind", "table", "other"]
    subject: str
    bytes: int
    growth: Growth | None
    detail: str = ""
    advice: str
    is_plural: bool = False
    finding_kind: str = "memory"
    process: ProcessMemory | None = None


def processes(report: MemoryReport) -> Iterator[Holder]:
    for it in report.processes:
        finding_kind, detail, advice = _cause(it, it.pid.strip("<>"))
        yield Holder(
            sort="process",
            subject=f"Process {it.title}",
            bytes=it.total_bytes or 0,
            growth=it.growth,
            detail=detail,
            advice=advice,
            finding_kind=finding_kind,
            process=it,
        )


def _cause(it: ProcessMemory | KindMemory, wanted: str) -> tuple[str, str, str]:
    """The kind of finding, where its memory is, and what to try."""
    memory, mailbox, messages = it.memory_bytes or 0, it.mailbox_bytes or 0, it.message_queue_len
    binaries = (it.total_bytes or 0) - memory
    count = it.count if isinstance(it, KindMemory) else 1
    is_long = (messages or 0) >= _LONG_MAILBOX * count and mailbox >= _MAILBOX_SHARE * memory
    if is_long or mailbox > max(memory - mailbox, binaries):
        return (
            "mailbox",
            f", with {counted(messages, 'message')} unread",
            f"slow down the senders, or see what holds up the receiver with `beamprof dump "
            f"--process {wanted}`",
        )
    if binaries > memory:
        shared = f", {size_text(it.shared_binary_bytes)} of them shared"
        unread = f" and {counted(messages, 'message')} unread"
        return (
            "memory",
            f", with {size_text(it.binary_bytes)} of binaries"
            f"{shared if (it.shared_binary_bytes or 0) > binaries / 10 else ''}"
            f"{unread if messages else ''}",
            "if erlang:garbage_collect/1 frees them, hibernate when idle; if not, keep fewer, or "
            "binary:copy/1 the small parts of large ones",
        )
    return (
        "memory",
        ", mostly as heap",
        f"see what that consists of with `beamprof memory --process {wanted}`",
    )


def others(report: MemoryReport, named: list[Holder]) -> Iterator[Holder]:
    """``named`` are the processes that have findings of their own."""
    for kind in report.kinds:
        yield from _kind(kind, [it.process for it in named if it.process])
    for table in report.tables or ():
        binaries = table.binary_bytes or 0
        has_many = binaries > (table.memory_bytes or 0) / 10
        yield Holder(
            sort="table",
            subject=f"ETS table {table.name} of {_owner(table.owner_name, table.owner)}",
            bytes=table.total_bytes or 0,
            growth=table.growth,
            detail=f", with {counted(table.size, 'row')}"
            + (f" and {size_text(binaries)} of binaries" if has_many else ""),
            advice="delete or expire its rows, or make them smaller",
        )
    if terms := report.persistent_terms:
        yield Holder(
            sort="other",
            subject=counted(terms.count, "persistent term"),
            is_plural=terms.count != 1,
            bytes=terms.total_bytes,
            growth=terms.growth,
            advice="erase those that are not needed, and keep data that changes in ETS; --peek "
            "shows their keys",
        )
    for port in report.ports or ():
        driver = f" ({port.name})" if port.name else ""
        yield Holder(
            sort="other",
            subject=f"{port.port}{driver} of {_owner(port.owner_name, port.owner)}",
            bytes=port.queued_bytes,
            growth=port.growth,
            detail=" of queued output",
            advice="its peer reads too slowly, so lower its high_watermark, or set a send_timeout",
        )
    for node in report.nodes or ():
        yield Holder(
            sort="other",
            subject=f"The connection to node {node.node}",
            bytes=node.queued_bytes,
            growth=node.growth,
            detail=" of queued output",
            advice="that node reads too slowly, so take a dump of it, or lower +zdbbl",
        )
    yield Holder(
        sort="other",
        subject="Binaries outside all processes, tables and persistent terms",
        is_plural=True,
        bytes=report.binaries.elsewhere_bytes or 0,
        growth=None,
        advice="look at NIF resources, atomics, and the buffers of sockets",
    )


def _owner(name: str | None, pid: str) -> str:
    return f"{name} {pid}" if name else pid


def _kind(kind: KindMemory, named: list[ProcessMemory]) -> Iterator[Holder]:
    members = [it for it in named if it.kind == kind.kind and it.is_in_kind]
    size = kind.total_bytes - sum(it.total_bytes or 0 for it in members)
    growth = _without(kind.growth, [it.growth for it in members])
    if kind.count - len(members) < 2:
        return
    wanted = f"'{kind.kind}'" if "'" not in kind.kind else f'"{kind.kind}"'
    finding_kind, detail, advice = _cause(kind, wanted)
    count = kind.count - len(members)
    if size / count <= _SMALL_PROCESS_BYTES:
        finding_kind, detail = "memory", f", {size_text(size / count)} each"
        advice = "see whether they should have ended, or let them hibernate when idle"
    yield Holder(
        sort="kind",
        subject=f"{count:,} {'other ' if members else ''}processes of {kind.kind}",
        is_plural=True,
        bytes=size,
        growth=growth,
        detail=detail,
        advice=advice,
        finding_kind=finding_kind,
    )


def _without(whole: Growth | None, parts: list[Growth | None]) -> Growth | None:
    """The growth of the rest, which counts as steady only if it is most of the whole."""
    if whole is None:
        return None
    amount = whole.amount - sum(it.amount for it in parts if it)
    return Growth(amount=amount, is_steady=whole.is_steady and 2 * amount > whole.amount)


def small_tables(report: MemoryReport) -> Iterator[Holder]:
    """The ETS tables that are too small to be listed, together."""
    listed, growth = report.tables or (), report.growth.ets if report.growth else None
    count = (report.table_count or 0) - len(listed)
    if count > len(listed):
        yield Holder(
            sort="other",
            subject=f"{count:,} small ETS tables",
            is_plural=True,
            bytes=(report.memory.ets or 0) - sum(it.memory_bytes or 0 for it in listed),
            growth=_without(growth, [it.growth for it in listed]),
            advice="see whether their owners should have deleted them; `beamprof dump --json` "
            "lists them all",
        )


def whole_vm(report: MemoryReport) -> Holder:
    """For growth that no holder explains."""
    return Holder(
        sort="other",
        subject="The VM's memory",
        bytes=report.memory.total or 0,
        growth=report.growth.total if report.growth else None,
        detail=", and no one holder explains that",
        advice="see the code that allocates it with `beamprof record --mode growth`",
    )
