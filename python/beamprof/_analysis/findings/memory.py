"""Which holders of a VM's memory deserve a look, and what to try for each."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

from beamprof._analysis import memory_holders
from beamprof._base.sizes import counted, size_text, time_text
from beamprof._model.finding import Finding
from beamprof._model.memory import (
    Growth,
    KindMemory,
    MemoryReport,
    NodeQueue,
    PortQueue,
    ProcessMemory,
    TableMemory,
)

if TYPE_CHECKING:
    from collections.abc import Iterator

    from beamprof._analysis.memory_holders import Holder

# A holder is large from this size on, if that is also this share of the VM's memory.
_LARGE_BYTES = 25_000_000
_LARGE_SHARE = 0.05
# A holder leaks if it grew steadily by this much, and by this share of the fastest one's growth.
_LEAK_BYTES = 1_000_000
_LEAK_SHARE = 0.01
_UNEXPLAINED_BYTES = 10_000_000
_HOLDERS_OF_A_SORT = 4
# Memory that is resident but holds nothing matters from this size on, and this share of it all.
_WASTED_BYTES = 100_000_000
_WASTED_SHARE = 0.3
_FULL_ATOM_TABLE = 0.5
_FULL_CGROUP = 0.9
_LEAKED_ATOMS = 100
# Loading a module makes atoms too, but never more than one for so many bytes of its code.
_CODE_BYTES_PER_ATOM = 20

_Row = TypeVar("_Row", ProcessMemory, KindMemory, TableMemory, PortQueue, NodeQueue)


def ranked(report: MemoryReport) -> MemoryReport:
    """After several readings: ranked by growth, and with the time that is left at that rate."""
    growth = report.growth
    if growth is None:
        return report

    def seconds_left(room: int, change: Growth | None) -> float | None:
        if change is None or not change.is_steady:
            return None
        return max(room, 0) * growth.seconds / change.amount

    limit, atoms_left = report.memory_limit, (report.atom_limit or 0) - (report.atom_count or 0)
    return replace(
        report,
        processes=_by_growth(report.processes),
        kinds=_by_growth(report.kinds),
        tables=report.tables and _by_growth(report.tables),
        ports=report.ports and _by_growth(report.ports),
        nodes=report.nodes and _by_growth(report.nodes),
        seconds_to_memory_limit=(
            None
            if limit is None
            else seconds_left(limit.limit_bytes - limit.used_bytes, growth.resident)
        ),
        seconds_to_atom_limit=seconds_left(atoms_left, growth.atom_count),
    )


def _by_growth(rows: tuple[_Row, ...]) -> tuple[_Row, ...]:
    return tuple(sorted(rows, key=lambda it: -(it.growth.amount if it.growth else 0)))


def findings(report: MemoryReport, *, is_narrowed: bool = False) -> tuple[Finding, ...]:
    """What grows comes first, then what is large. ``is_narrowed``: it has only some processes."""
    judge = _Judge(report)
    holders = list(memory_holders.processes(report))
    if is_narrowed:
        return tuple(judge.named(holders))
    holders += memory_holders.others(report, [it for it in holders if judge.is_notable(it)])
    holders += memory_holders.small_tables(report)
    whole = memory_holders.whole_vm(report)
    if judge.leaks(whole, _UNEXPLAINED_BYTES) and not any(map(judge.leaks, holders)):
        holders.append(whole)
    return (*judge.named(holders), *_limit(report), *_atoms(report), *_waste(report))


@dataclass(frozen=True)
class _Judge:
    report: MemoryReport

    def leaks(self, holder: Holder, least: int = _LEAK_BYTES) -> bool:
        growth = holder.growth
        return growth is not None and growth.is_steady and growth.amount >= least

    def is_notable(self, holder: Holder) -> bool:
        total = self.report.memory.total or 0
        return self.leaks(holder) or holder.bytes >= max(_LARGE_BYTES, _LARGE_SHARE * total)

    def named(self, holders: list[Holder]) -> list[Finding]:
        def rank(holder: Holder) -> tuple[int, int]:
            return (
                holder.growth.amount if holder.growth and self.leaks(holder) else 0
            ), holder.bytes

        notable = sorted(filter(self.is_notable, holders), key=rank, reverse=True)
        kept: list[Holder] = []
        for holder in notable:
            is_slight = 0 < rank(holder)[0] < _LEAK_SHARE * rank(notable[0])[0]
            alike = sum(it.sort == holder.sort for it in kept)
            if alike < _HOLDERS_OF_A_SORT and not (is_slight and alike):
                kept.append(holder)
        return [Finding(it.finding_kind, self._sentence(it)) for it in kept]

    def _sentence(self, holder: Holder) -> str:
        total, vm = self.report.memory.total, self.report.growth
        size = size_text(holder.bytes)
        if vm is not None and holder.growth is not None and self.leaks(holder):
            amount = holder.growth.amount
            rate = f"{size_text(amount / vm.seconds)}/s"
            figures = f"grew by {size_text(amount)} in {vm.seconds:.1f} s ({rate}) to {size}"
        else:
            share = f" ({min(holder.bytes / total, 1):.0%} of the VM's memory)" if total else ""
            figures = f"{'hold' if holder.is_plural else 'holds'} {size}{share}"
        return f"{holder.subject} {figures}{holder.detail}: {holder.advice}."


def _limit(report: MemoryReport) -> Iterator[Finding]:
    limit, seconds = report.memory_limit, report.seconds_to_memory_limit
    if limit is None:
        return
    use = f"uses {size_text(limit.used_bytes)} of its {size_text(limit.limit_bytes)}"
    growth = report.growth and report.growth.resident
    if seconds is not None and growth and growth.amount >= _LEAK_BYTES:
        left = f", and at this rate reaches that limit in {time_text(seconds)}"
    elif limit.used_bytes >= _FULL_CGROUP * limit.limit_bytes:
        left = ""
    else:
        return
    advice = "free memory or raise the limit before the kernel kills the VM"
    yield Finding("memory", f"The VM's cgroup {use}{left}: {advice}.")


def _atoms(report: MemoryReport) -> Iterator[Finding]:
    count, limit, growth = report.atom_count, report.atom_limit, report.growth
    if count is None or limit is None:
        return
    advice = "atoms are never freed, so stop making them from data (list_to_atom, String.to_atom)"
    if report.newest_atoms:
        advice += f", such as {report.newest_atoms[0].name}"
    else:
        advice += ", and see the newest with --peek"
    if growth is not None and growth.atom_count and report.seconds_to_atom_limit is not None:
        made = growth.atom_count.amount
        by_code = max(growth.code.amount, 0) // _CODE_BYTES_PER_ATOM if growth.code else 0
        if made - by_code >= _LEAKED_ATOMS:
            yield Finding(
                "atoms",
                f"The VM made {counted(made, 'atom')} in {growth.seconds:.1f} s, has {count:,}, "
                f"and at this rate dies at its limit of {limit:,} in "
                f"{time_text(report.seconds_to_atom_limit)}: {advice}.",
            )
            return
    if count >= _FULL_ATOM_TABLE * limit:
        yield Finding(
            "atoms", f"The VM has {count:,} atoms, and dies at its limit of {limit:,}: {advice}."
        )


def _waste(report: MemoryReport) -> Iterator[Finding]:
    """Resident memory that ``erlang:memory()`` does not count."""
    if not report.allocators:
        return
    used = sum(it.used_bytes for it in report.allocators)
    unused = sum(it.unused_bytes for it in report.allocators)
    # What an allocator has never touched is not resident. A core does not tell.
    resident = used + unused if report.anonymous_bytes is None else report.anonymous_bytes
    least = max(_WASTED_BYTES, _WASTED_SHARE * resident)
    if min(unused, resident - used) >= least:
        worst = report.allocators[0]
        yield Finding(
            "memory",
            f"The allocators hold {size_text(unused)} that they do not use, "
            f"{size_text(worst.unused_bytes)} of it in {worst.name}, which is fragmentation and "
            "not a leak: lower the peaks of load, or try smaller carriers (+Mulmbcs 1024).",
        )
    if resident - used - unused >= least:
        yield Finding(
            "memory",
            f"{size_text(resident - used - unused)} of resident memory is in no carrier of the "
            "VM's allocators: the VM keeps freed carriers for a while (+MMmcs 0 stops that), and "
            "if it stays, look for a NIF or a driver that calls malloc.",
        )
