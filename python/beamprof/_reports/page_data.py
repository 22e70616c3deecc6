"""A profile's columns, in the form that page/model.js reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Generic, TypeVar

from beamprof._analysis import names
from beamprof._base.text import printable
from beamprof._model.profile import Frame, frames_of

if TYPE_CHECKING:
    from beamprof._native import Columns, Tables

_Key = TypeVar("_Key", bound=Hashable)

# The labels that the page filters by, under their names there. The first that a sample has counts.
_LABELS = {
    "application": ["beam.application"],
    "supervisor": ["beam.process.supervisor"],
    "waitingFor": ["beam.process.waiting_for_name", "beam.process.waiting_for"],
}


class _Numbered(dict[_Key, int], Generic[_Key]):
    """Gives each new key the next number."""

    def __missing__(self, key: _Key) -> int:
        return self.setdefault(key, len(self))


class PageData:
    """The page has no addresses or threads, so what differs only in those is listed once."""

    def __init__(self) -> None:
        self._groups: _Numbered[tuple[str, str]] = _Numbered()
        self._processes: _Numbered[tuple[int, str]] = _Numbered()
        self._functions: _Numbered[str] = _Numbered()
        self._languages: dict[str, str] = {}
        self._files: _Numbered[str] = _Numbered()
        self._frames: _Numbered[tuple[int, int, int]] = _Numbered()
        self._stacks: _Numbered[tuple[int, ...]] = _Numbered()
        self._activities: _Numbered[tuple[str, bool]] = _Numbered()
        self._labels: _Numbered[tuple[tuple[str, str], ...]] = _Numbered()
        self._samples: _Numbered[tuple[int, int, int | None, int, int]] = _Numbered()
        self._counts: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])
        self.sample_of_row: list[int] = []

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
        label_sets = [self._labels[_shown(it)] for it in columns.label_sets()]
        rows = zip(
            self._row_stacks(columns),
            self._row_stacks(tables.columns("erlang")),
            activities,
            columns.row_label_sets(),
            columns.row_counts(),
            strict=True,
        )
        for row, (whole, in_erlang, activity, labels, count) in enumerate(rows):
            key = whole, in_erlang, process_of_row.get(row), numbers[activity], label_sets[labels]
            self.sample_of_row.append(self._samples[key])
            self._counts[self.sample_of_row[-1]][is_before] += count

    def stack(self, frames: Iterable[Frame]) -> int:
        """The number of a stack that is no sample's."""
        return self._stacks[tuple(map(self._frame, frames))]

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
            "labels": list(map(dict, self._labels)),
            "samples": [
                (whole, process, activity, *self._counts[number], in_erlang, labels)
                for (whole, in_erlang, process, activity, labels), number in self._samples.items()
            ],
        }


def _shown(labels: Mapping[str, str | int]) -> tuple[tuple[str, str], ...]:
    found = {name: next(filter(None, map(labels.get, keys)), "") for name, keys in _LABELS.items()}
    return tuple((name, printable(str(value))) for name, value in found.items() if value)
