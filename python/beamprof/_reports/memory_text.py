"""What holds a VM's memory, as text for a terminal."""

from collections.abc import Iterator, Sequence

from beamprof._base.sizes import change_text, counted, number_text, size_text, time_text
from beamprof._base.text import printable
from beamprof._model.dump import Dump
from beamprof._model.memory import (
    Growth,
    KindMemory,
    MemoryReport,
    MemorySplit,
    Part,
    ProcessMemory,
)
from beamprof._reports.columns import aligned

_PROCESS_ROWS = 6
_ROWS = 3
_PART_ROWS = 8
_CATEGORIES = ("total", "processes", "binary", "ets", "code", "resident")
_HOLDER_HEADINGS = ("Total", "Heap", "Mailbox", "Messages", "Binaries", "Shared")


def title(vm: Dump | MemoryReport, state: str = "") -> str:
    node = "" if vm.node is None else f"{vm.node}, "
    partial = " (PARTIAL: see the warnings)" if vm.partial else ""
    return f"{node}pid {vm.os_pid}, Erlang/OTP {vm.otp_release}{state}{partial}"


def bullets(vm: Dump | MemoryReport) -> list[str]:
    return [f"* {it.text}" for it in vm.findings]


def split(memory: MemorySplit) -> str:
    code = "?" if memory.code is None else f"at least {size_text(memory.code)}"
    resident = "" if memory.resident is None else f"; resident {size_text(memory.resident)}"
    return (
        f"Memory: {size_text(memory.total)} (processes {size_text(memory.processes)}, binaries "
        f"{size_text(memory.binary)}, ETS {size_text(memory.ets)}, code {code}){resident}"
    )


def overview(report: MemoryReport) -> Iterator[str]:
    sections = [
        [title(report), *_findings(report)],
        list(_vm(report)),
        _processes(report, report.processes[:_PROCESS_ROWS]),
        _kinds(report),
        _tables(report),
        _ports(report),
        _nodes(report),
        list(_rest(report)),
        list(_peeked(report)),
    ]
    return _joined(sections)


def listing(report: MemoryReport) -> Iterator[str]:
    """Each of its processes, with what is in it."""
    sections = [[title(report), *bullets(report)]]
    if report.processes:
        sections.append(_processes(report, report.processes))
    return _joined(sections + [list(_inside(it)) for it in report.processes])


def _joined(sections: list[list[str]]) -> Iterator[str]:
    lines = [line for section in sections if section for line in ["", *section]]
    return map(printable, lines[1:])


def _findings(report: MemoryReport) -> list[str]:
    if report.findings:
        return bullets(report)
    if report.growth is not None:
        return [
            f"No finding: no holder is large, or grew steadily in {report.growth.seconds:.1f} s"
        ]
    largest = (
        f" The largest process is {it.title}, with {size_text(it.total_bytes)}."
        for it in report.processes[:1]
    )
    return [f"No finding: no holder is large.{''.join(largest)} --duration shows what grows."]


def _vm(report: MemoryReport) -> Iterator[str]:
    yield split(report.memory)
    atoms = f"Atoms: {number_text(report.atom_count)} of {number_text(report.atom_limit)}"
    if growth := report.growth:
        changes = (f"{name} {_growth(getattr(growth, name))}" for name in _CATEGORIES)
        yield f"Growth in {growth.seconds:.1f} s: {', '.join(changes)}"
        atoms += f", {growth.atom_count.amount:+,}" if growth.atom_count else ""
    if limit := report.memory_limit:
        use = f"{size_text(limit.used_bytes)} of {size_text(limit.limit_bytes)}"
        yield f"Cgroup: {use}{_time_left(report.seconds_to_memory_limit)}"
    yield atoms + _time_left(report.seconds_to_atom_limit)


def _time_left(seconds: float | None) -> str:
    return "" if seconds is None else f"; at this rate full in {time_text(seconds)}"


def _growth(growth: Growth | None) -> str:
    return change_text(growth.amount if growth else None)


def _table(
    report: MemoryReport,
    headings: Sequence[str],
    rows: Sequence[tuple[Growth | None, Sequence[str]]],
    texts: int,
) -> list[str]:
    """The last ``texts`` columns are not figures."""
    if report.growth is None:
        return aligned([headings, *(cells for _, cells in rows)], len(headings) - texts)
    # Garbage comes and goes, so growth that was not steady is marked.
    marked = (
        [("~" if it and it.amount > 0 and not it.is_steady else "") + _growth(it), *cells]
        for it, cells in rows
    )
    return aligned([["Growth", *headings], *marked], len(headings) + 1 - texts)


def _size(size: int | None) -> str:
    return "-" if size == 0 else size_text(size)


def _holder(it: ProcessMemory | KindMemory) -> list[str]:
    is_known = it.memory_bytes is not None and it.mailbox_bytes is not None
    heap = (it.memory_bytes or 0) - (it.mailbox_bytes or 0) if is_known else None
    messages = "-" if it.message_queue_len == 0 else number_text(it.message_queue_len)
    sizes = [it.total_bytes, heap, it.mailbox_bytes]
    return [*map(_size, sizes), messages, _size(it.binary_bytes), _size(it.shared_binary_bytes)]


def _processes(report: MemoryReport, processes: Sequence[ProcessMemory]) -> list[str]:
    rows = [(it.growth, [*_holder(it), it.title]) for it in processes]
    table = _table(report, [*_HOLDER_HEADINGS, "Process"], rows, 1)
    return [f"Processes: {len(rows)} of {report.process_count:,}", *table]


def _kinds(report: MemoryReport) -> list[str]:
    def name(kind: KindMemory) -> str:
        apart = sum(it.kind == kind.kind and not it.is_in_kind for it in report.processes)
        more = f" (without the {apart} far larger)" if apart else ""
        return f"{kind.count:,} x {kind.kind}{more}"

    rows = [(it.growth, [*_holder(it), name(it)]) for it in report.kinds[:_ROWS]]
    return ["Kinds of process", *_table(report, [*_HOLDER_HEADINGS, "Kind"], rows, 1)] * bool(rows)


def _tables(report: MemoryReport) -> list[str]:
    rows = [
        (
            it.growth,
            [
                *map(_size, [it.total_bytes, it.memory_bytes]),
                number_text(it.size),
                *map(_size, [it.binary_bytes, it.shared_binary_bytes]),
                it.name,
                f"{it.owner_name or ''} {it.owner}".lstrip(),
            ],
        )
        for it in (report.tables or ())[:_ROWS]
    ]
    headings = ["Total", "Memory", "Rows", "Binaries", "Shared", "Table", "Owner"]
    heading = f"ETS tables: {len(rows)} of {number_text(report.table_count)}"
    return [heading, *_table(report, headings, rows, 2)] * bool(rows)


def _ports(report: MemoryReport) -> list[str]:
    rows = [
        (
            it.growth,
            [
                size_text(it.queued_bytes),
                f"{it.port} {it.name or ''}",
                f"{it.owner_name or ''} {it.owner}".lstrip(),
            ],
        )
        for it in (report.ports or ())[:_ROWS]
    ]
    table = _table(report, ["Queued", "Port", "Owner"], rows, 2)
    return ["Ports with queued output", *table] * bool(rows)


def _nodes(report: MemoryReport) -> list[str]:
    nodes = (report.nodes or ())[:_ROWS]
    rows = [(it.growth, [size_text(it.queued_bytes), it.node]) for it in nodes]
    return ["Nodes with queued output", *_table(report, ["Queued", "Node"], rows, 1)] * bool(rows)


def _rest(report: MemoryReport) -> Iterator[str]:
    binaries = report.binaries
    yield (
        f"Binaries: {size_text(binaries.held_bytes)} in {binaries.count:,}, of which "
        f"{size_text(binaries.shared_bytes)} shared; {size_text(binaries.elsewhere_bytes)} held "
        "by NIFs or drivers"
    )
    if terms := report.persistent_terms:
        growth = "" if terms.growth is None else f", {_growth(terms.growth)}"
        yield f"Persistent terms: {size_text(terms.total_bytes)} in {terms.count:,}{growth}"
    if report.ports == ():
        yield "Ports: none has queued output"
    if report.allocators:
        unused = sum(it.unused_bytes for it in report.allocators)
        most = (f"{it.name} {size_text(it.unused_bytes)}" for it in report.allocators[:_ROWS])
        yield f"Allocators: {size_text(unused)} held but not used ({', '.join(most)})"


def _peeked(report: MemoryReport) -> Iterator[str]:
    for process in report.processes[:_PROCESS_ROWS]:
        yield from _inside(process)
    terms = report.persistent_terms
    yield from _parts("Keys of persistent terms", terms.keys if terms else None, "Key")
    yield from _parts("Newest atoms", report.newest_atoms, "Prefix")


def _inside(process: ProcessMemory) -> Iterator[str]:
    yield from _parts(f"Heap of {process.title}, garbage included", process.contents, "Terms", 9)
    yield from _parts(f"Records and structs of {process.title}", process.records, "Name")
    looked_at = sum(it.count or 0 for it in process.message_tags or ())
    heading = f"Tags of {counted(looked_at, 'message')} for {process.title}"
    yield from _parts(heading, process.message_tags, "Tag")


def _parts(
    heading: str, parts: Sequence[Part] | None, what: str, most: int = _PART_ROWS
) -> list[str]:
    if not parts:
        return []
    rows = [
        [size_text(it.bytes), "" if it.count is None else f"{it.count:,}", it.name]
        for it in parts[:most]
    ]
    first = 0 if any(it.bytes is not None for it in parts) else 1
    table = [row[first:] for row in [["Size", "Count", what], *rows]]
    return [heading, *aligned(table, 2 - first)]
