"""A comparison as data: for a program, and as JSON."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from beamprof._analysis import gate
from beamprof._analysis.comparison import Comparison, Part
from beamprof._base.errors import InputError, UsageError
from beamprof._model.difference import CostChange, Diff, FunctionChange, Gate, NamedChange
from beamprof._model.profile import Names, Profile, tables_of
from beamprof._reports import comparison_words

_Recording: TypeAlias = Profile | str | os.PathLike[str]


def diff(
    old: _Recording | Iterable[_Recording],
    new: _Recording | Iterable[_Recording],
    *,
    fail_on: str | float | None = None,
    basis: str | None = None,
    work: Sequence[float] | None = None,
    native: bool = False,
    process: Names = None,
    activity: Names = None,
    function: Names = None,
) -> Diff:
    """Compare the cost of the same work, as ``beamprof diff`` does.

    Each side is a profile, the path of a saved one, or several recordings of the same code.

    :param fail_on: a percentage, such as ``"10%"`` or ``10``, for the result's ``gate``. If the
        profiles cannot show a rise of that size, `InputError` says what to record.
    :param basis: ``"run"``, ``"proportions"`` or ``"second"``. By default the profiles decide.
    :param work: the units of work in one recording, before and after.
    """
    limit = None if fail_on is None else gate.limit_of(fail_on)
    filters = {"process": process, "activity": activity, "function": function}
    # A filter is applied many times, which an iterator would not last.
    names = {
        key: list(it) if isinstance(it, Iterable) and not isinstance(it, str) else it
        for key, it in filters.items()
    }
    comparison = Comparison(
        _profiles(old),
        _profiles(new),
        ("old", "new"),
        lambda it: it.filter(None, **names),
        bool(native),
        basis,
        work,
    )
    if comparison.is_filtered_away:
        raise InputError("no sample matches the filters. Leave them out to see the names")
    result = of(comparison, None if limit is None else gate.decide(comparison, limit))
    if result.gate and result.gate.passed is None:
        raise InputError(result.gate.text)
    return result


def _profiles(given: Any) -> list[Profile]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    several = list(given) if is_several else [given]
    if not several or not all(isinstance(it, Profile | str | os.PathLike) for it in several):
        raise UsageError("a side of a diff is a profile, a path, or a list of one or more of them")
    return [it if isinstance(it, Profile) else Profile.load(it) for it in several]


def of(comparison: Comparison, decision: gate.Decision | None) -> Diff:
    def cost(counts: tuple[int, int], verdict: str | None) -> dict[str, Any]:
        before, after = comparison.rates(*counts)
        factor = comparison.factor(*counts)
        return {"before": before, "after": after, "factor": factor, "verdict": verdict}

    def named(parts: list[Part]) -> tuple[NamedChange, ...]:
        return tuple(NamedChange(name=it.name, **cost(it.counts, it.verdict)) for it in parts)

    functions = (
        FunctionChange(
            function=it.function,
            total_before=comparison.rates(*it.total)[0],
            total_after=comparison.rates(*it.total)[1],
            line=comparison.hottest_line(it.function) or None,
            **cost(it.own, it.verdict and it.judgement.text),
        )
        for it in comparison.changes
    )
    return Diff(
        conclusion=" ".join(comparison_words.lead(comparison)),
        basis=comparison.basis,
        notes=tuple(comparison_words.basis(comparison)),
        mode=comparison.after.mode,
        unit=tables_of(comparison.after).unit,
        runs=(len(comparison.runs[0]), len(comparison.runs[1])),
        samples=(comparison.before.counters.samples, comparison.after.counters.samples),
        total=CostChange(**cost(comparison.total.counts, comparison.total.verdict)),
        gate=None
        if decision is None
        else Gate(
            percent=round(100 * decision.limit, 9),
            passed=decision.passed,
            functions=tuple(it.function for it in decision.culprits),
            text=comparison_words.gate(comparison, decision),
        ),
        functions=tuple(functions),
        processes=named(comparison.processes),
        activities=named(comparison.activities),
    )


def as_json(result: Diff) -> str:
    return json.dumps(dataclasses.asdict(result), indent=2)
