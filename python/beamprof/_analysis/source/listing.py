"""A function's samples by line, with its source where that can be found and still fits."""

from __future__ import annotations

import difflib
import functools
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from beamprof._analysis.source import files
from beamprof._analysis.source.definitions import Name, definitions, is_code
from beamprof._base.errors import InputError
from beamprof._model.profile import Frame, Profile, Sample, tables_of

if TYPE_CHECKING:
    from beamprof._native import Tables

_CONTEXT = 2
_LONGEST_WHOLE = 200
_SUGGESTIONS = 5


class Line(NamedTuple):
    number: int
    """0 for samples that have none."""
    text: str | None
    own: int
    total: int


class Listing(NamedTuple):
    function: str
    file: str
    note: str
    """Why there is no source, or why it may not fit."""
    lines: tuple[Line, ...]
    own: int
    total: int


@dataclass
class _Tally:
    """By line, and under None for all lines."""

    own: Counter[int | None] = field(default_factory=Counter)
    total: Counter[int | None] = field(default_factory=Counter)

    def all_on(self, line: int) -> _Tally:
        return _Tally(*(Counter({line: it[None], None: it[None]}) for it in (self.own, self.total)))


def matching(profile: Profile, patterns: Sequence[str]) -> set[str]:
    """The functions that `--function` would take these names for."""
    names = [it["function"] for it in tables_of(profile).functions(native=True)]
    alone = Profile(
        samples=tuple(Sample((Frame(it, "beam"),), {}, 1) for it in names),
        counters=profile.counters,
        start_ns=0,
        duration_ns=0,
        period_ns=1,
    )
    found: set[str] = set()
    for pattern in patterns:
        matches = alone.filter(function=pattern.strip() or pattern).top(None)
        if not matches:
            raise InputError(f"no function matches {pattern!r}. {_suggestion(pattern, names)}")
        found.update(it.function for it in matches)
    return found


def _suggestion(pattern: str, names: list[str]) -> str:
    typed, by_lower = pattern.lower().strip("* "), {it.lower(): it for it in names}
    close = [it for it in by_lower if typed in it]
    close += difflib.get_close_matches(typed, by_lower, _SUGGESTIONS)
    near = [by_lower[it] for it in dict.fromkeys(close)][:_SUGGESTIONS]
    return f"Did you mean {' or '.join(near)}?" if near else "Leave --list out to see the names"


def listings(
    profile: Profile, folders: Sequence[str], functions: Collection[str] | None = None
) -> list[Listing]:
    """Of these functions, or of all that have lines. The hottest come first."""
    tables = tables_of(profile)
    finder = _Finder(
        files.Places(tables.resources(), folders), tables.start_ns + tables.duration_ns
    )
    found = [finder.listing(*key, it) for key, it in _tallies(tables, functions).items()]
    return sorted(found, key=lambda it: (-it.own, -it.total, it.function))


def _tallies(
    tables: Tables, functions: Collection[str] | None
) -> dict[tuple[str, str, bool], _Tally]:
    """By function, file, and whether it is Erlang's. Self is as in the summary."""
    columns = tables.columns("native")
    frames, stacks = columns.frames(), columns.stacks()
    keys = [(it["function"], it["file"] or "", it["kind"] == "beam") for it in frames]
    wanted = {
        number
        for number, (function, file, is_erlang) in enumerate(keys)
        if (bool(file) and is_erlang if functions is None else function in functions)
    }
    counts: Counter[int] = Counter()
    for stack, count in zip(columns.row_stacks(), columns.row_counts(), strict=True):
        counts[stack] += count
    tallies: defaultdict[tuple[str, str, bool], _Tally] = defaultdict(_Tally)
    for stack, count in counts.items():
        on_stack = stacks[stack]
        innermost = {*on_stack[:1], next((it for it in on_stack if keys[it][2]), -1)}
        for is_own, chosen in (False, on_stack), (True, innermost):
            # A function that recurs counts once.
            for key, line in {
                (keys[it], line)
                for it in wanted.intersection(chosen)
                for line in (frames[it]["line"] or 0, None)
            }:
                (tallies[key].own if is_own else tallies[key].total)[line] += count
    return tallies


class _Finder:
    def __init__(self, places: files.Places, recorded_ns: int) -> None:
        self._places, self._recorded_ns = places, recorded_ns
        self._sources = functools.cache(self._read)

    def _read(self, file: str, module: str) -> list[files.SourceFile]:
        paths = dict.fromkeys(self._places.candidates(file, module))
        return list(filter(None, map(files.read, paths)))

    def listing(self, function: str, file: str, is_erlang: bool, tally: _Tally) -> Listing:
        def made(path: str, note: str, texts: dict[int, str]) -> Listing:
            numbers = sorted(texts.keys() | {it for it in tally.total if it is not None})
            lines = (Line(it, texts.get(it), tally.own[it], tally.total[it]) for it in numbers)
            return Listing(function, path, note, tuple(lines), tally.own[None], tally.total[None])

        sampled = [it for it in tally.total if it]
        if not sampled:
            return made(file, "It has no lines: list one of its callers.", {})
        if not is_erlang:
            return made(file, "The source of native code is not shown.", {})
        name = Name.of(function, file)
        sources = self._sources(file, name.module)
        for source in sources:
            if shown := _lines_to_show(source, name, sampled):
                if source.path.suffix == ".gleam":
                    tally = tally.all_on(min(shown))
                texts = {it: source.lines[it - 1] for it in shown}
                return made(str(source.path), self._doubt(source, name.module), texts)
        if sources:
            note = (
                "The source has changed since it was compiled: these lines are not the function's."
            )
            return made(str(sources[0].path), f"{note} Give that version with --source.", {})
        return made(file, "The source was not found. Give its folder with --source.", {})

    def _doubt(self, source: files.SourceFile, module: str) -> str:
        # Installing OTP gives its files times in no particular order.
        beams = [] if self._places.is_installed(source.path) else self._places.beams(module)
        compiled_ns = max((os.stat(it).st_mtime_ns for it in beams), default=self._recorded_ns)  # noqa: PTH116
        if source.modified_ns <= min(compiled_ns, self._recorded_ns):
            return ""
        return "The file has changed since this code was compiled, so its lines may not fit."


def _lines_to_show(source: files.SourceFile, name: Name, sampled: list[int]) -> set[int]:
    """Empty if the samples do not fit the text."""
    lines = source.lines
    defined = definitions(lines, source.path.suffix, name.function)
    if source.path.suffix == ".gleam":
        # After its first line, a function has those of the Erlang that it was compiled to.
        return {number for it in defined if it.start <= min(sampled) for number in it}
    if not all(0 < it <= len(lines) and is_code(lines[it - 1]) for it in sampled):
        return set()
    own = [it for it in defined if any(number in it for number in sampled)]
    is_generated = name.function.startswith("__") or any("unquote(" in it for it in lines)
    is_template = source.path.suffix in (".eex", ".heex", ".xrl", ".yrl")
    if not own and name.function and (defined or not (is_generated or is_template)):
        return set()
    shown = {number for it in own if len(it) <= _LONGEST_WHOLE for number in it}
    # Inlined code has the lines of another function.
    for number in set(sampled) - shown:
        shown.update(range(max(1, number - _CONTEXT), min(len(lines), number + _CONTEXT) + 1))
    return shown
