"""Keeping some of a profile's samples."""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from beamprof._analysis import grouping
from beamprof._base.errors import UsageError
from beamprof._model.profile import Counters, Names, Profile, Sample

ACTIVITIES = ("erlang", "bif", "nif", "gc", "port", "scheduler", "busy_wait", "other")
_PROCESS_LABELS = [f"beam.process.{key}" for key in ("pid", "name", "label", "initial_call")]
_FAILURE = "[unwind failed: "

_Test = Callable[[Sample], object]


def select(
    profile: Profile, predicate: _Test | None, process: Names, activity: Names, function: Names
) -> Profile:
    if predicate is not None and not callable(predicate):
        raise UsageError(
            f"a predicate is a function of a sample, not {predicate!r}. "
            "Give a name as process=, activity= or function="
        )
    tests = [] if predicate is None else [predicate]
    if process is not None:
        tests.append(_is_of_process(_names("process", process)))
    if activity is not None:
        tests.append(_is_of_activity(_names("activity", activity), profile))
    if function is not None:
        tests.append(_is_within(_names("function", function)))
    kept = [sample for sample in profile.samples if all(test(sample) for test in tests)]
    if len(kept) == len(profile.samples):
        return profile
    counters = recount(kept, profile.counters.lost)
    return dataclasses.replace(profile, samples=tuple(kept), counters=counters)


def _names(what: str, given: str | Iterable[str]) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(name, str) and name for name in names):
        raise UsageError(f"the {what} must be one name or several, not {given!r}")
    return names


def _is_of_process(names: list[str]) -> _Test:
    # A shell takes angle brackets for itself, and Elixir writes names and pids its own way.
    wanted = {
        spelling
        for name in names
        for spelling in (name, f"<{name}>", re.sub(r"^(#PID|Elixir\.|:)", "", name))
    }
    return lambda sample: (
        any(sample.labels.get(key) in wanted for key in _PROCESS_LABELS)
        or grouping.process_name(sample) in wanted
    )


def _is_of_activity(names: list[str], profile: Profile) -> _Test:
    unknown = [name for name in names if name not in ACTIVITIES]
    if unknown and profile.mode == "cpu":
        raise UsageError(f"{unknown[0]!r} is not an activity. Choose from {', '.join(ACTIVITIES)}")
    return lambda sample: (
        grouping.activity(sample) in names or sample.labels.get("beam.activity") in names
    )


def _is_within(patterns: list[str]) -> _Test:
    choices = "|".join(".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns)
    matches = cache(re.compile(rf"(?:{choices})(?:/\d+|\(.*\))?", re.DOTALL).fullmatch)
    return lambda sample: any(matches(frame.function) for frame in sample.stack)


def recount(samples: Sequence[Sample], lost: int) -> Counters:
    """From the marks on the samples. Whose the lost ones were is unknown, so all stay."""
    marked: Counter[str] = Counter()
    failed: Counter[str] = Counter()
    for sample in samples:
        marks = [frame.function for frame in sample.stack if frame.kind == "marker"]
        if grouping.OTHER in sample.labels.values():
            marks.append("[other stacks]")
        for mark in set(marks):
            marked[mark] += sample.count
        if failure := next((mark for mark in marks if mark.startswith(_FAILURE)), None):
            failed[failure[len(_FAILURE) : -1]] += sample.count
    return Counters(
        samples=grouping.total(samples),
        lost=lost,
        truncated=marked["[truncated]"],
        unknown=marked["[unknown]"],
        folded=marked["[other stacks]"],
        failed=dict(failed),
    )
