"""What changed between two profiles, function by function."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from beamprof._analysis import breakdown
from beamprof._analysis.significance import SignificanceTest, Verdict, is_significant, threshold_for
from beamprof._base.errors import InputError
from beamprof._model.profile import Profile, profile_of, tables_of

if TYPE_CHECKING:
    from beamprof._native import RawFrame, Tables

_ADDRESS = re.compile(r"\+0x[0-9a-f]+$")
_COMPILER_SUFFIXES = re.compile(r"(\.(isra|constprop|part|cold|llvm|lto_priv)(\.\d+)?)+$")


class Judgement(NamedTuple):
    """The one verdict on a function, from those on its own samples and on its total."""

    verdict: Verdict
    is_in_callees: bool

    @staticmethod
    def of(own: Verdict, total: Verdict) -> Judgement:
        is_in_callees = not is_significant(own) and is_significant(total)
        return Judgement(total if is_in_callees or own == "noise" else own, is_in_callees)

    @property
    def text(self) -> str:
        return f"{self.verdict} in callees" if self.is_in_callees else self.verdict

    @property
    def rank(self) -> tuple[int, int]:
        """Growth comes first, and a function before the callers that inherit its change."""
        return {"more": 0, "less": 1}.get(self.verdict, 2), int(self.is_in_callees)


@dataclass(frozen=True)
class Change:
    """Each pair is the samples before and after."""

    function: str
    own: tuple[int, int]
    total: tuple[int, int]
    own_verdict: Verdict
    judgement: Judgement

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict


class Comparison:
    def __init__(
        self,
        before: Profile,
        after: Profile,
        names: tuple[str, str],
        narrow: Callable[[Profile], Profile],
        native: bool,
    ) -> None:
        _check(before, after, names)
        self.names = names
        self.native = native
        old, new = tables_of(before), tables_of(after)
        same_builds = old.builds() & new.builds()
        self.before, self.after = (_renamed(narrow(it), same_builds) for it in (before, after))
        exposures = old.duration_ns / old.period, new.duration_ns / new.period

        earlier, later = self._functions(self.before), self._functions(self.after)
        functions = earlier.keys() | later.keys()
        # Of the whole VM: what is left after narrowing could only be in step with itself.
        old_total, new_total = (breakdown.program_work(it, native).total for it in (old, new))
        # Each function is judged twice: by its own samples, and by its total.
        threshold = threshold_for(2 * max(1, len(functions)))
        self.test = SignificanceTest((old_total, new_total), exposures, threshold)
        changes = (
            self._change(name, earlier.get(name, (0, 0)), later.get(name, (0, 0)))
            for name in functions
        )
        self.changes = sorted(changes, key=self._rank)

    def rates(self, before: int, after: int) -> tuple[float, float]:
        """What the samples stand for, in the profiles' unit per second of recording."""
        old, new = self.test.exposures
        return 1e9 * before / old, 1e9 * after / new

    def parts(self, profile: Profile) -> dict[bool, Tables]:
        """The samples of one side, by whether they are judged."""
        tables = tables_of(profile)
        judged = {True: breakdown.program_work(tables, self.native)}
        return judged if self.native else judged | {False: tables.select(is_vms_own=True)}

    def number_of_functions(self, verdict: Verdict) -> int:
        judgements = [it.judgement for it in self.changes if it.verdict == verdict]
        # Callers that only inherit a change would swell the number.
        return sum(not it.is_in_callees for it in judgements) or len(judgements)

    def verdict_limits(self) -> list[tuple[int, ...]]:
        return self.test.limits(count for it in self.changes for count in (it.own[0], it.total[0]))

    def _functions(self, profile: Profile) -> dict[str, tuple[int, int]]:
        """Own and total samples."""
        # The VM's spinning varies with the machine's other work, and would skew all shares.
        work = breakdown.program_work(tables_of(profile), self.native)
        return {
            it["function"]: (it["own"], it["total"]) for it in work.functions(native=self.native)
        }

    def _change(self, function: str, old: tuple[int, int], new: tuple[int, int]) -> Change:
        own, total = zip(old, new, strict=True)
        verdict = self.test.verdict(*own)
        return Change(
            function, own, total, verdict, Judgement.of(verdict, self.test.verdict(*total))
        )

    def _rank(self, change: Change) -> tuple[int, int, float, str]:
        before, after = self.rates(
            *(change.total if change.judgement.is_in_callees else change.own)
        )
        return *change.judgement.rank, -abs(after - before), change.function


def _check(before: Profile, after: Profile, names: tuple[str, str]) -> None:
    if before.mode != after.mode:
        raise InputError(
            f"{names[0]!r} is a {before.mode} profile and {names[1]!r} a {after.mode} profile. "
            "Compare two of the same mode"
        )
    for profile, name in zip((before, after), names, strict=True):
        if not profile.duration_ns:
            raise InputError(f"{name!r} does not say how long it took. Record it again")


def _renamed(profile: Profile, same_builds: set[str]) -> Profile:
    """Without the parts of native names that another build of the same code would change."""

    def rename(frame: RawFrame) -> str:
        name = _COMPILER_SUFFIXES.sub("", frame["function"])
        is_same_build = (frame["build_id"] or frame["binary_hash"]) in same_builds
        return name if is_same_build else _ADDRESS.sub("+?", name)

    return profile_of(tables_of(profile).rename_functions(rename))
