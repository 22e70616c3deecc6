"""A profile's columns, in the form that page/model.js reads."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Generic, TypeVar

from beamprof._analysis import names
from beamprof._base.text import printable
from beamprof._model.profile import Frame, frames_of

if TYPE_CHECKING:
    from beamprof._native import Columns, Tables

_Key = TypeVar("_Key", bound=Hashable)


class _Numbered(dict[_Key, int], Generic[_Key]):
    """Gives each new key the next number."""

    def __missing__(self, key: _Key) -> int:
        return self.setdefault(key, len(self))


class PageData:
    """The page has no addresses, threads or times, so what differs only in those is listed once."""

    def __init__(self) -> None:
        self._groups: _Numbered[tuple[str, str]] = _Numbered()
        self._processes: _Numbered[tuple[int, str]] = _Numbered()
        self._functions: _Numbered[str] = _Numbered()
        self._languages: dict[str, str] = {}
        self._files: _Numbered[str] = _Numbered()
        self._frames: _Numbered[tuple[int, int, int]] = _Numbered()
        self._stacks: _Numbered[tuple[int, ...]] = _Numbered()
        self._activities: _Numbered[tuple[str, bool]] = _Numbered()
        self._samples: dict[tuple[int, int, int | None, int], list[int]] = {}

    def process(self, group: str, group_note: str = "", member: str = "") -> int:
        """The number of a row in the page's list of processes."""
        number = self._groups[printable(group), printable(group_note)]
        return self._processes[number, printable(member)]

    def add(
        self,
        tables: Tables,
        process_of_row: dict[int, int],
        *,
        is_before: bool = False,
        is_judged: bool = True,
    ) -> None:
        columns = tables.columns("native")
        activities = columns.row_activities()
        numbers = {
            it: self._activities[printable(it), is_judged] for it in dict.fromkeys(activities)
        }
        rows = zip(
            self._row_stacks(columns),
            self._row_stacks(tables.columns("erlang")),
            activities,
            columns.row_counts(),
            strict=True,
        )
        for row, (whole, in_erlang, activity, count) in enumerate(rows):
            key = whole, in_erlang, process_of_row.get(row), numbers[activity]
            self._samples.setdefault(key, [0, 0])[is_before] += count

    def _row_stacks(self, columns: Columns) -> list[int]:
        frames = [self._frame(frame) for frame in frames_of(columns)]
        stacks = [self._stacks[tuple(map(frames.__getitem__, it))] for it in columns.stacks()]
        return [stacks[stack] for stack in columns.row_stacks()]

    def _frame(self, frame: Frame) -> int:
        name = printable(frame.function)
        self._languages.setdefault(name, names.language(frame))
        file = self._files[printable(frame.file or frame.binary or "")]
        return self._frames[self._functions[name], file, frame.line or 0]

    def as_json(self) -> dict[str, object]:
        return {
            "functions": [(name, self._languages[name]) for name in self._functions],
            "files": list(self._files),
            "frames": list(self._frames),
            "stacks": list(self._stacks),
            "activities": list(self._activities),
            "groups": list(self._groups),
            "processes": list(self._processes),
            "samples": [
                (whole, process, activity, *counts, in_erlang)
                for (whole, in_erlang, process, activity), counts in self._samples.items()
            ],
        }
