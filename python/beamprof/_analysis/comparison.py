"""What the same work costs in two profiles: in all, and by function, process and activity."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from beamprof._analysis import basis as bases
from beamprof._analysis import breakdown, runs, spread
from beamprof._analysis.judged import Judged
from beamprof._analysis.significance import (
    STEADY,
    SignificanceTest,
    Unsteadiness,
    Verdict,
    deviation,
    is_significant,
    threshold_for,
)
from beamprof._analysis.yardstick import DEVIATIONS, Calls, Yardstick, moving_activity
from beamprof._base.errors import InputError
from beamprof._model.profile import Profile, profile_of, tables_of

if TYPE_CHECKING:
    from beamprof._native import RawFrame, Tables

NOT_JUDGED = "not judged"

_ADDRESS = re.compile(r"\+0x[0-9a-f]+$")
_COMPILER_SUFFIXES = re.compile(r"(\.(isra|constprop|part|cold|llvm|lto_priv)(\.\d+)?)+$")
# Fewer can reach no verdict, so they are no chance for a false one.
_SAMPLES_FOR_A_VERDICT = 8
_LEAST_OUTSIDE_GC = 1 / 3
_LARGE_PART = 0.1


class Judgement(NamedTuple):
    """The one verdict on a function, from those on its own samples and on its total."""

    verdict: Verdict | None
    is_in_callees: bool

    @staticmethod
    def of(own: Verdict | None, total: Verdict | None) -> Judgement:
        is_in_callees = not is_significant(own) and is_significant(total)
        return Judgement(total if is_in_callees or own == "noise" else own, is_in_callees)

    @property
    def text(self) -> str:
        return f"{self.verdict} in callees" if self.is_in_callees else self.verdict or NOT_JUDGED

    @property
    def rank(self) -> tuple[int, int]:
        """Growth comes first, and a function before the callers that inherit its change."""
        return {"more": 0, "less": 1}.get(self.verdict or "", 2), int(self.is_in_callees)


@dataclass(frozen=True)
class Change:
    """Each pair is the samples before and after."""

    function: str
    own: tuple[int, int]
    total: tuple[int, int]
    own_verdict: Verdict | None
    judgement: Judgement

    @property
    def verdict(self) -> Verdict | None:
        return self.judgement.verdict

    @property
    def counts(self) -> tuple[int, int]:
        """Those that the verdict is about."""
        return self.total if self.judgement.is_in_callees else self.own


class Part(NamedTuple):
    """A process, an activity, or all that is judged."""

    name: str
    counts: tuple[int, int]
    verdict: Verdict | None


class Comparison:
    def __init__(
        self,
        before: Profile | Sequence[Profile],
        after: Profile | Sequence[Profile],
        names: tuple[str, str],
        narrow: Callable[[Profile], Profile],
        native: bool,
        basis: str | None = None,
        work: Sequence[float] | None = None,
    ) -> None:
        """Each side is one recording or several. ``work`` is that of one recording on each."""
        given = [[it] if isinstance(it, Profile) else it for it in (before, after)]
        _check(given, names)
        self.names, self.native, self.work = names, native, work
        self.runs = [[run for it in side for run in runs.runs_of(it)] for side in given]
        every_run = [run for side in self.runs for run in side]
        self.basis = bases.chosen(basis, work, every_run)
        wholes = [runs.merged(it.tables for it in side) for side in self.runs]
        same_builds = wholes[0].builds() & wholes[1].builds()
        self.before, self.after = (
            profile_of(_renamed(tables_of(narrow(profile_of(it))), same_builds)) for it in wholes
        )
        kept = [len(tables_of(it)) for it in (self.before, self.after)]
        self.is_filtered_away = any(map(len, wholes)) and not any(kept)
        has_command = any(it.is_whole_command for it in every_run)
        self.judged = Judged(wholes, native, has_command)
        amounts = [
            [bases.amount(self.basis, run, units) for run in side]
            for side, units in zip(self.runs, work or (1, 1), strict=True)
        ]
        self._worth = [it.period / sum(side) for it, side in zip(wholes, amounts, strict=True)]
        by_run = [[self.judged.of(it.tables) for it in side] for side in self.runs]
        costs = [
            [it.total * it.period / amount for it, amount in zip(*side, strict=True)]
            for side in zip(by_run, amounts, strict=True)
        ]
        self.common_margin = spread.common_margin(costs, wholes[0].unit == "nanoseconds")
        self.function_margin = spread.function_margin(list(map(len, self.runs)))

        def unsteadiness(
            select: Callable[[Profile], Profile],
        ) -> dict[spread.Key, Unsteadiness]:
            return spread.unsteadiness(
                by_run,
                lambda it: _renamed(tables_of(select(profile_of(it))), same_builds),
                native,
                has_phases=self.basis in ("run", "work"),
            )

        self._chosen = [self.judged.of(tables_of(it)) for it in (self.before, self.after)]
        self._counts = [spread.counts_of(it, native) for it in self._chosen]
        self._moving = moving_activity(wholes[0])
        self._in_gc = [
            spread.counts_of(it.select(activity=[self._moving]), native) if self._moving else {}
            for it in self._chosen
        ]
        self.unsteadiness = unsteadiness(narrow)
        calls = Calls(self._chosen, native)
        self.whole_totals = self._chosen[0].total, self._chosen[1].total
        of_vm = calls, self._counts, self.unsteadiness
        if list(map(len, wholes)) != kept:
            # What is left after narrowing could only keep its proportions to itself.
            old, new = (_renamed(self.judged.of(it), same_builds) for it in wholes)
            self.whole_totals = old.total, new.total
            counts = [spread.counts_of(it, native) for it in (old, new)]
            of_vm = Calls([old, new], native), counts, unsteadiness(lambda it: it)
        self._judge(Yardstick(*of_vm, self.function_margin), calls)

    def _judge(self, yardstick: Yardstick, calls: Calls) -> None:
        given, totals = self._worth[0] / self._worth[1], self.whole_totals
        self.scale = scale = (
            bases.by_proportions(yardstick, given, totals)
            if self.basis == "proportions"
            else bases.by_amounts(yardstick, given, totals, self.common_margin)
        )
        keys = sorted(self._counts[0].keys() | self._counts[1].keys())
        tested = sum(sum(self._pair(it)) >= _SAMPLES_FOR_A_VERDICT for it in keys)
        threshold = threshold_for(max(1, tested))
        self.test = SignificanceTest(
            totals,
            scale.unchanged,
            scale.shown,
            threshold,
            self.function_margin if scale.fit else max(self.function_margin, self.common_margin),
            scale.fit.variance * (DEVIATIONS / threshold) ** 2 if scale.fit else 0,
        )
        changes = (self._change(name) for kind, name in keys if kind == "own")
        self.changes = sorted(changes, key=self._rank)
        self._yardstick = yardstick
        counts = self._chosen[0].total, self._chosen[1].total
        self.total = Part("total", counts, None if scale.doubt else self._of_sum(counts, calls))
        self.processes, self.activities = (
            sorted(
                (self._part(it) for it in keys if it[0] == kind),
                key=lambda it: (not is_significant(it.verdict), -sum(self.rates(*it.counts))),
            )
            for kind in ("process", "activity")
        )

    def _part(self, key: spread.Key) -> Part:
        """A large one is judged as the total is, since its functions' own spread evens out."""
        (kind, name), counts, verdict = key, self._pair(key), self._verdict(key)
        is_large = sum(counts) >= _LARGE_PART * sum(self.total.counts)
        if is_large and is_significant(self.total.verdict) and not is_significant(verdict):
            parts = [
                it.select(process=[name]) if kind == "process" else it.select(activity=[name])
                for it in self._chosen
            ]
            if self._of_sum(counts, Calls(parts, self.native)) == self.total.verdict:
                verdict = self.total.verdict
        return Part(name, counts, verdict)

    def _of_sum(self, counts: tuple[int, int], calls: Calls) -> Verdict:
        scale = self.scale.unchanged
        if self.scale.fit is None:
            off = deviation(*counts, scale, 1, (self.common_margin / DEVIATIONS) ** 2)
        else:
            # Where one function is both the total and the scale, only rounding is left of either.
            off = math.log((counts[1] + 0.5) / scale / (counts[0] + 0.5 / scale))
            off /= math.sqrt(self._yardstick.variance_of_total(self.scale.fit, calls) + 1e-6)
        if abs(off) >= DEVIATIONS:
            return "more" if off > 0 else "less"
        return "in step" if self.test.verdict(*counts) == "in step" else "noise"

    def rates(self, before: int, after: int) -> tuple[float, float]:
        """What the samples stand for, in the profiles' unit for each unit of the basis."""
        return before * self._worth[0], after * self._worth[0] / self.scale.shown

    def factor(self, before: int, after: int) -> float | None:
        """Of the cost, without what may be the machine's speed."""
        return after / before / self.scale.unchanged if before and not self.scale.doubt else None

    def parts(self, profile: Profile) -> dict[bool, Tables]:
        """The samples of one side, by whether they are judged."""
        tables = tables_of(profile)
        if self.scale.doubt:
            return {False: tables}
        return {True: self.judged.of(tables), False: runs.merged(self.judged.others(tables))}

    def left_out(self) -> list[tuple[Tables, Tables]]:
        return [self.judged.others(tables_of(it)) for it in (self.before, self.after)]

    def hottest_line(self, function: str) -> str:
        """In the new profile, unless it has gone."""
        return self._hottest_lines.get(function, "")

    @cached_property
    def _hottest_lines(self) -> dict[str, str]:
        functions = (it for side in self._chosen for it in side.functions(native=self.native))
        return {it["function"]: breakdown.hottest_line(it) for it in functions if it["lines"]}

    def causes(self, verdict: Verdict) -> list[Change]:
        """Callers that only inherit a change would swell the list."""
        found = [it for it in self.changes if it.verdict == verdict]
        return [it for it in found if not it.judgement.is_in_callees] or found

    def verdict_limits(self) -> list[tuple[int, ...]]:
        return self.test.limits(count for it in self.changes for count in (it.own[0], it.total[0]))

    def unsteady(self) -> dict[str, dict[str, Verdict | None]]:
        """By kind and name, the verdicts that the limits alone would get wrong."""
        verdicts = {it: self._verdict(it) for it in self._counts[0] + self._counts[1]}
        verdicts.update({("process", it.name): it.verdict for it in self.processes})
        verdicts.update({("activity", it.name): it.verdict for it in self.activities})
        found: dict[str, dict[str, Verdict | None]] = {}
        for key, verdict in verdicts.items():
            if verdict not in (None, self.test.verdict(*self._pair(key))):
                found.setdefault(key[0], {})[key[1]] = verdict
        return found

    def _pair(self, key: spread.Key) -> tuple[int, int]:
        return self._counts[0][key], self._counts[1][key]

    def _verdict(self, key: spread.Key) -> Verdict | None:
        if self.scale.doubt:
            return None
        pair, unsteadiness = self._pair(key), self.unsteadiness.get(key, STEADY)
        verdict = self.test.verdict(*pair, unsteadiness)
        if not is_significant(verdict) or key[0] not in ("own", "total") or not self._moving:
            return verdict
        # Collections that have only moved to it, or away, are no change.
        old, new = (count - it.get(key, 0) for count, it in zip(pair, self._in_gc, strict=True))
        part = (new - old * self.test.scale) / (pair[1] - pair[0] * self.test.scale)
        is_real = part >= _LEAST_OUTSIDE_GC or verdict == self._verdict(("activity", self._moving))
        return verdict if is_real else "noise"

    def _change(self, function: str) -> Change:
        own: spread.Key = "own", function
        total: spread.Key = "total", function
        verdict = self._verdict(own)
        judgement = Judgement.of(verdict, self._verdict(total))
        return Change(function, self._pair(own), self._pair(total), verdict, judgement)

    def _rank(self, change: Change) -> tuple[int, int, float, str]:
        before, after = self.rates(*change.counts)
        return *change.judgement.rank, -abs(after - before), change.function


def _check(sides: Sequence[Sequence[Profile]], names: tuple[str, str]) -> None:
    first = sides[0][0]
    for side, name in zip(sides, names, strict=True):
        for profile in side:
            if profile.mode != first.mode:
                raise InputError(
                    f"{names[0]!r} is a {first.mode} profile and {name!r} a {profile.mode} "
                    "profile. Compare two of the same mode"
                )
            if not profile.duration_ns:
                raise InputError(f"{name!r} does not say how long it took. Record it again")


def _renamed(tables: Tables, same_builds: set[str]) -> Tables:
    """Without the parts of native names that another build of the same code would change."""

    def rename(frame: RawFrame) -> str:
        name = _COMPILER_SUFFIXES.sub("", frame["function"])
        is_same_build = (frame["build_id"] or frame["binary_hash"]) in same_builds
        return name if is_same_build else _ADDRESS.sub("+?", name)

    return tables.rename_functions(rename)
