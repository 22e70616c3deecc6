"""What changed between two profiles, and whether chance can explain it."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Literal

from beamprof._analysis import grouping
from beamprof._analysis.grouping import Function, Stack
from beamprof._base.errors import InputError
from beamprof._model.profile import Frame, Profile, Sample

# How often two recordings of the same work may show any change at all.
_FALSE_ALARMS = 0.001
_ADDRESS = re.compile(r"\+0x[0-9a-f]+$")
_COMPILER_SUFFIXES = re.compile(r"(\.(isra|constprop|part|cold|llvm|lto_priv)(\.\d+)?)+$")

Verdict = Literal["more", "less", "in step", "noise"]


@dataclass(frozen=True)
class Yardstick:
    """Judges a pair of counts. Each pair of fields is for before and after."""

    totals: tuple[int, int]
    periods: tuple[float, float]
    """A recording's length in sampling periods."""
    threshold: float

    def rates(self, before: int, after: int) -> tuple[float, float]:
        """In milliseconds per second of recording."""
        return 1000 * before / self.periods[0], 1000 * after / self.periods[1]

    def verdict(self, before: int, after: int) -> Verdict:
        by_time = _deviation(before, after, *self.periods)
        if abs(by_time) < self.threshold:
            return "noise"
        if all(self.totals):
            # More traffic, or a busier machine, changes every function's time but no share.
            rest = _deviation(self.totals[0] - before, self.totals[1] - after, *self.totals)
            own = _deviation(before, after, *self.totals)
            if own * by_time <= 0 or math.hypot(own, rest) < self.threshold:
                return "in step"
        return "more" if by_time > 0 else "less"


def _deviation(before: int, after: int, weight_before: float, weight_after: float) -> float:
    """How far the counts are from the ratio of the weights, in standard deviations (a G-test)."""
    each = (before + after) / (weight_before + weight_after)
    pairs = (before, each * weight_before), (after, each * weight_after)
    statistic = 2 * sum(seen * math.log(seen / expected) for seen, expected in pairs if seen)
    return math.copysign(math.sqrt(max(statistic, 0)), after - each * weight_after)


@dataclass(frozen=True)
class Change:
    function: str
    own: tuple[float, float]
    total: tuple[float, float]
    own_verdict: Verdict
    total_verdict: Verdict

    @property
    def is_in_callees(self) -> bool:
        return not is_significant(self.own_verdict) and is_significant(self.total_verdict)

    @property
    def verdict(self) -> Verdict:
        is_total_telling = self.is_in_callees or self.own_verdict == "noise"
        return self.total_verdict if is_total_telling else self.own_verdict

    @property
    def rank(self) -> tuple[int, bool, float, str]:
        """Growth comes first, and a function before the callers that inherit its change."""
        before, after = self.total if self.is_in_callees else self.own
        order = {"more": 0, "less": 1}.get(self.verdict, 2)
        return order, self.is_in_callees, -abs(after - before), self.function


def is_significant(verdict: Verdict) -> bool:
    return verdict in ("more", "less")


class Comparison:
    def __init__(
        self,
        before: Profile,
        after: Profile,
        names: tuple[str, str],
        narrow: Callable[[Profile], Profile],
        native: bool,
    ) -> None:
        if before.mode != after.mode:
            raise InputError(
                f"{names[0]!r} is a {before.mode} profile and {names[1]!r} a {after.mode} profile. "
                "Compare two of the same mode"
            )
        for profile, name in zip((before, after), names, strict=True):
            if not profile.duration_ns:
                raise InputError(f"{name!r} does not say how long it took. Record it again")
        self.names = names
        self.native = native
        same_builds = _builds(before) & _builds(after)
        self.before, self.after = (_renamed(narrow(it), same_builds) for it in (before, after))
        old, new = (
            {it.name: it for it in grouping.functions(self._judged(profile), self.stack_of)}
            for profile in (self.before, self.after)
        )
        functions = old.keys() | new.keys()
        # Each function is judged twice, and can deviate either way.
        chance = _FALSE_ALARMS / (4 * max(1, len(functions)))
        self.yardstick = Yardstick(
            # Of the whole VM: what is left after narrowing could only be in step with itself.
            (grouping.total(self._judged(before)), grouping.total(self._judged(after))),
            (before.duration_ns / before.period_ns, after.duration_ns / after.period_ns),
            -NormalDist().inv_cdf(chance),
        )
        changes = (
            self._change(old.get(name) or Function(name), new.get(name) or Function(name))
            for name in functions
        )
        self.changes = sorted(changes, key=lambda change: change.rank)

    def stack_of(self, sample: Sample) -> Stack:
        return grouping.whole_stack(sample) if self.native else grouping.erlang_stack(sample)

    def _judged(self, profile: Profile) -> list[Sample]:
        """Spinning and sleeping vary with the machine's other work, and would skew all shares."""
        return [it for it in profile.samples if self.native or not grouping.is_the_vms_own(it)]

    def _change(self, old: Function, new: Function) -> Change:
        own, total, yardstick = (old.own, new.own), (old.total, new.total), self.yardstick
        return Change(
            old.name,
            yardstick.rates(*own),
            yardstick.rates(*total),
            yardstick.verdict(*own),
            yardstick.verdict(*total),
        )


def _build(frame: Frame) -> str | None:
    return frame.build_id or frame.binary_hash


def _builds(profile: Profile) -> set[str | None]:
    return {_build(frame) for sample in profile.samples for frame in sample.stack} - {None}


def _renamed(profile: Profile, same_builds: set[str | None]) -> Profile:
    """Without the parts of native names that another build of the same code would change."""

    @cache
    def rename(frame: Frame) -> Frame:
        name = _COMPILER_SUFFIXES.sub("", frame.function)
        if _build(frame) not in same_builds:
            name = _ADDRESS.sub("+?", name)
        return dataclasses.replace(frame, function=name)

    samples = (
        dataclasses.replace(
            sample, stack=tuple([it if it.kind == "beam" else rename(it) for it in sample.stack])
        )
        for sample in profile.samples
    )
    return dataclasses.replace(profile, samples=tuple(samples))
