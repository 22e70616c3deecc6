"""What a comparison found, what it rests on, and what the gate made of it, in sentences."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from beamprof._analysis.gate import Sight
from beamprof._base.text import printable
from beamprof._native import MAX_RATE
from beamprof._reports import wording

if TYPE_CHECKING:
    from beamprof._analysis.comparison import Change, Comparison
    from beamprof._analysis.gate import Decision

_NAMED = 3
_NOTABLE = math.log(1.05)
_SAME_LENGTH = 0.03
# A second recording is no exact copy of the first.
_HEADROOM = 1.5
_PER = {
    "run": ("run", "run"),
    "proportions": ("s", "second of the old recording's work"),
    "second": ("s", "second of recording"),
    "work": ("unit", "unit of work"),
}
_BASES = {
    "run": "The total of a whole run is the cost of the same work.",
    "proportions": "The functions that kept their proportions to each other measure the work.",
    "second": "Each second of recording is the same work, as under a steady load.",
}
_CURE = "Give the units of work (--work), or under a steady load use --basis second."


def symbol(comparison: Comparison) -> str:
    """Such as ``ms/run``."""
    unit = wording.of_unit(comparison.after).rate_symbol.partition("/")[0]
    return f"{unit}/{_PER[comparison.basis][0]}"


def figures(comparison: Comparison) -> str:
    unit, quantity = wording.of_unit(comparison.after), wording.of_mode(comparison.after).quantity
    is_unscaled = comparison.basis == "proportions" and comparison.scale.doubt
    per = _PER["second" if is_unscaled else comparison.basis][1]
    return f"{unit.figures} are {unit.rate_name} of {quantity} per {per}."


def lead(comparison: Comparison) -> list[str]:
    """The conclusion. Its first sentence can stand alone."""
    if comparison.scale.doubt:
        return [printable(it) for it in _doubt(comparison)]
    sentences = []
    for causes in comparison.causes("more"), comparison.causes("less"):
        sentences += [_change(comparison, it) for it in causes[:_NAMED]]
        if others := len(causes[_NAMED:]):
            sentences.append(f"{_count(others, 'other function')} took {causes[0].verdict} too.")
    return [printable(it) for it in (*sentences, _total(comparison))]


def _change(comparison: Comparison, change: Change) -> str:
    noun, factor = wording.of_unit(comparison.after).noun, comparison.factor(*change.counts)
    if factor:
        what = f"takes {factor:,.{2 if factor < 10 else 0}f} times the {noun}"
    else:
        what = "is new" if factor is None else "has gone"
    if change.judgement.is_in_callees:
        where = ", with its callees"
    else:
        line = comparison.hottest_line(change.function)
        where = (
            f", most of all {line if line.startswith('from ') else f'at {line}'}" if line else ""
        )
    total = comparison.total.counts[0]
    rise = change.counts[1] / comparison.scale.unchanged - change.counts[0]
    return (
        f"{change.function} {what}{where}{f': {rise / total:+.1%} of the total' if total else ''}."
    )


def _total(comparison: Comparison) -> str:
    total, factor = comparison.total, comparison.factor(*comparison.total.counts)
    if factor is None:
        return "The old profile has none of these samples."
    if total.verdict in ("more", "less"):
        size = (
            f"{factor:,.1f} times as much"
            if factor >= 2
            else f"{abs(factor - 1):.1%} {total.verdict}"
        )
        return f"The same work costs {size} in all."
    sentence = f"The same work costs the same in all, within noise ({factor - 1:+.1%})."
    least = Sight.of(comparison).least_rise
    return f"{sentence} A rise of under {least:.0%} could go unseen." if least < 10 else sentence


def _doubt(comparison: Comparison) -> list[str]:
    scale = comparison.scale
    if scale.doubt == "too few samples":
        old, new = comparison.whole_totals
        return [
            f"Cannot tell: {old:,} and {new:,} samples of the program's work are too few.",
            "Record for longer, or at a higher --rate.",
        ]
    if scale.doubt == "one function alone":
        alone = max(comparison.changes, key=lambda it: sum(it.own), default=None)
        name = alone.function if alone and any(alone.own) else "one function"
        return [f"Cannot tell slower code from more work: {name} runs alone.", _CURE]
    if not scale.rivals:
        return ["Cannot tell: no function kept its proportions to measure the work by.", _CURE]
    low, high = sorted(scale.rivals, key=lambda it: it.scale)
    return [
        f"Cannot tell whether {high.function} got {high.scale / low.scale:,.2f} times as costly, "
        f"or {low.function} that much cheaper.",
        _CURE,
    ]


def basis(comparison: Comparison) -> list[str]:
    """One line that names it, and then what these recordings cannot tell."""
    scale = comparison.scale
    if comparison.work:
        old, new = comparison.work
        sentences = [f"Basis: work. You gave {old:,.10g} units before and {new:,.10g} after."]
    else:
        sentences = [f"Basis: {comparison.basis}. {_BASES[comparison.basis]}"]
    if comparison.basis == "proportions":
        if scale.fit and abs(math.log(scale.shown / scale.given)) > _NOTABLE:
            sentences.append(
                f"They ran {scale.shown / scale.given:,.2f} times as much per second after, "
                "which the figures leave out."
            )
        if scale.fit:
            sentences.append("A change that slows all functions alike cannot show on this basis.")
        if comparison.judged.leaves_out_loading:
            sentences.append("If both are whole runs of the same job, use --basis run.")
    elif not scale.doubt:
        sentences += _between_runs(comparison)
    return sentences


def _between_runs(comparison: Comparison) -> list[str]:
    old, new = map(len, comparison.runs)
    runs = "one run on each side" if old == new == 1 else f"these {old} and {new} runs"
    cause = "chance" if comparison.after.mode == "growth" else "the machine's speed"
    common = comparison.scale.unchanged / comparison.scale.shown
    sentences = [
        f"With {runs}, a change of all functions alike by up to "
        f"{math.expm1(comparison.common_margin):.0%} cannot be told from {cause}."
    ]
    if abs(math.log(common)) > _NOTABLE:
        sentences.append(
            f"They did change by {common - 1:+.0%}, which the verdicts leave out. "
            "More runs on each side (--old, --new) narrow that down."
        )
    lengths = [sum(it.duration_ns for it in side) / len(side) for side in comparison.runs]
    is_timed = abs(lengths[1] / lengths[0] - 1) < _SAME_LENGTH
    if comparison.basis == "run" and is_timed and comparison.causes("less"):
        sentences.append("If the command runs for a fixed time, use --basis proportions.")
    return sentences


def gate(comparison: Comparison, decision: Decision) -> str:
    limit = f"{100 * decision.limit:g}%"
    factor = comparison.factor(*comparison.total.counts)
    if decision.passed:
        unseen = " beyond noise" if factor and factor > 1 + decision.limit else ""
        return f"passed: the cost of the same work did not rise by more than {limit}{unseen}"
    if decision.passed is not None:
        names = [it.function for it in decision.culprits]
        others = f" and {len(names) - 10:,} more" if names[10:] else ""
        rise = f" by {factor - 1:,.1%}" if factor else ""
        return printable(
            f"failed: the cost of the same work rose{rise}, which is over {limit}, "
            f"in {', '.join(names[:10])}{others}"
        )
    if decision.samples_needed == math.inf:
        reason = _doubt(comparison) if comparison.scale.doubt else ["One side has no such samples."]
        return printable(f"cannot check for a rise of {limit}. {' '.join(reason)}".rstrip("."))
    return f"too few samples to see a rise of {limit}. {_how_long(comparison, decision)}"


def _how_long(comparison: Comparison, decision: Decision) -> str:
    needed = _HEADROOM * decision.samples_needed
    sides = [
        (max(1, needed / max(1, count)), runs, profile)
        for count, runs, profile in zip(
            comparison.total.counts,
            comparison.runs,
            (comparison.before, comparison.after),
            strict=True,
        )
    ]
    seconds = max(times * sum(it.duration_ns for it in runs) / 1e9 for times, runs, _ in sides)
    advice = f"Record each side for {math.ceil(seconds):,} s"
    if comparison.basis == "run":
        count = math.ceil(max(times * len(runs) for times, runs, _ in sides))
        advice += f", which is {_count(count, 'run')}"
    rate = 100 * math.ceil(max(times * 1e7 / it.period_ns for times, _, it in sides)) - 1
    can_go_faster = comparison.after.mode == "cpu" and rate <= MAX_RATE
    return f"{advice}, or as long as now with --rate {rate}" if can_go_faster else advice


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
