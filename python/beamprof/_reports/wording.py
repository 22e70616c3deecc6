"""The words and units that the reports share. Those of a value come from its type."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from beamprof._analysis.breakdown import OTHER_PIDS
from beamprof._analysis.changes_over_time import resident_change
from beamprof._base.sizes import change_text, size_text
from beamprof._model.profile import Counters, Profile, tables_of

if TYPE_CHECKING:
    from beamprof._analysis.comparison import Comparison
    from beamprof._native import GroupSum, ProcessSum


class ModeWords(NamedTuple):
    title: str
    quantity: str
    activity_heading: str


class UnitWords(NamedTuple):
    """A comparison shows ``rate_name`` per second. One of them is ``rate_size`` of the unit."""

    noun: str
    figures: str
    rate_name: str
    rate_symbol: str
    rate_size: int


_MODES = {
    "cpu": ModeWords("CPU profile", "CPU time", "Activity"),
    "wall": ModeWords("Wall-clock profile", "wall-clock time", "Status"),
    "growth": ModeWords("Memory growth profile", "memory growth", "Activity"),
}
_UNITS = {
    "nanoseconds": UnitWords("time", "Times", "milliseconds", "ms/s", 10**6),
    "bytes": UnitWords("memory", "Sizes", "kilobytes", "kB/s", 10**3),
}


def of_mode(profile: Profile) -> ModeWords:
    return _MODES[profile.mode]


def of_unit(profile: Profile) -> UnitWords:
    return _UNITS[tables_of(profile).unit]


def rates(comparison: Comparison, before: int, after: int) -> tuple[float, float]:
    """In ``rate_symbol``."""
    old, new = comparison.rates(before, after)
    size = of_unit(comparison.after).rate_size
    return old / size, new / size


def conclusion(comparison: Comparison) -> str:
    if comparison.scale.doubt:
        return f"No verdict: {comparison.scale.doubt}."
    noun = of_unit(comparison.after).noun
    parts = [
        f"{verdict} {noun} in {count:,} function{'' if count == 1 else 's'}"
        for verdict in ("more", "less")
        if (count := len(comparison.causes(verdict)))
    ]
    if not parts:
        return "No significant change in any function."
    return f"Significantly {', and '.join(parts)}."


def shares(counts: Mapping[str, int], digits: int, at_most: int | None = None) -> str:
    """Of counts that come largest first. Without what would be shown as zero."""
    total = sum(counts.values()) or 1
    parts = ((name, count / total) for name, count in islice(counts.items(), at_most))
    return ", ".join(f"{name} {it:.{digits}%}" for name, it in parts if round(100 * it, digits))


def growth_notes(profile: Profile) -> list[str]:
    """How far a growth profile can be trusted. Other profiles have none."""
    if profile.mode != "growth":
        return []
    notes = [
        "It shows who touched new memory: not memory that was reused, and not who keeps it "
        "(`beamprof memory` does)"
    ]
    if change := resident_change(profile):
        sampled, true = size_text(change.sampled_bytes), change_text(change.true_bytes)
        notes.insert(0, f"Sampled {sampled}, while resident memory changed by {true}")
        if change.is_mostly_missed:
            notes.append(
                "Most of that is in no sample: a filter left it out, or it came in huge pages, "
                "which count as small ones"
            )
    return notes


def failures(counters: Counters) -> str:
    """The reasons in brackets after a space, or nothing."""
    reasons = ", ".join(
        f"{count:,} {reason}" for reason, count in Counter(counters.failed).most_common()
    )
    return f" ({reasons})" if reasons else ""


def group_names(groups: list[GroupSum]) -> list[str]:
    has_several_vms = len({group["vm"] for group in groups}) > 1
    return [f"{it['name']} (VM {it['vm']})" if has_several_vms else it["name"] for it in groups]


def which(members: list[ProcessSum]) -> str:
    if any(process["pid"] == OTHER_PIDS for process in members):
        return f"over {len(members) - 1:,} processes"
    if len(members) > 1:
        return f"{len(members):,} processes"
    return pid_and_label(members[0])


def pid_and_label(process: ProcessSum) -> str:
    return f"{process['pid']} {process['label']}".strip()
