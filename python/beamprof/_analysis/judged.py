"""Which samples a comparison judges. The others say more about the machine than the program."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from beamprof._analysis import breakdown, tooling

if TYPE_CHECKING:
    from beamprof._native import Tables

_IDLE_SHARE = 0.99


class Judged:
    def __init__(self, sides: Sequence[Tables], native: bool, has_command: bool) -> None:
        self._native = native
        # How much of a boot is caught depends on how soon the recording attaches.
        self.leaves_out_loading = has_command or any(map(tooling.has_boot, sides))
        self.idle_processes = _idle_processes(sides) if sides[0].mode == "wall" else set()

    def of(self, tables: Tables) -> Tables:
        work = breakdown.program_work(tables, self._native)
        left_out = self._left_out(work)
        return (
            work.take([it for it in range(len(work)) if it not in left_out]) if left_out else work
        )

    def others(self, tables: Tables) -> tuple[Tables, Tables]:
        """What is left out for `reason`, and the VM's own work."""
        work = breakdown.program_work(tables, self._native)
        of_vm = tables.take([]) if self._native else tables.select(is_vms_own=True)
        return work.take(sorted(self._left_out(work))), of_vm

    @property
    def reason(self) -> str:
        reasons = {tooling.LOADING: self.leaves_out_loading, "idle processes": self.idle_processes}
        return ", and ".join(name for name, applies in reasons.items() if applies)

    def _left_out(self, tables: Tables) -> set[int]:
        rows = tooling.loading_rows(tables) if self.leaves_out_loading else set()
        for group in tables.groups() if self.idle_processes else ():
            if group["name"] in self.idle_processes:
                rows.update(*(it["rows"] for it in group["members"]))
        return rows


def _idle_processes(sides: Sequence[Tables]) -> set[str]:
    """Those that only wait, in the same place on both sides. They measure nothing but time."""
    places: defaultdict[str, Counter[object]] = defaultdict(Counter)
    seen: Counter[str] = Counter()
    for tables in sides:
        columns = tables.columns("erlang")
        names = [it["function"] for it in columns.frames()]
        paths = [tuple(map(names.__getitem__, it)) for it in columns.stacks()]
        rows = list(zip(columns.row_stacks(), columns.row_activities(), strict=True))
        counts, groups = columns.row_counts(), tables.groups()
        seen.update({it["name"] for it in groups})
        for group in groups:
            for row in (row for it in group["members"] for row in it["rows"]):
                stack, status = rows[row]
                place = paths[stack] if status == "waiting" else None
                places[group["name"]][place] += counts[row]
    idle = {
        name
        for name, it in places.items()
        for place, count in it.most_common(1)
        if place and count >= _IDLE_SHARE * it.total() and seen[name] == len(sides)
    }
    return idle if idle != places.keys() else set()
