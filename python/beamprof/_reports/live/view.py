"""A snapshot as lines of text. The target's names are never read as markup."""

from __future__ import annotations

import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

from beamprof._analysis import grouping
from beamprof._analysis.grouping import Stack
from beamprof._base.text import printable
from beamprof._model.profile import Sample
from beamprof._record.watch import Row, Snapshot
from beamprof._reports import summary as _summary

PROCESS_ORDERS: dict[str, Callable[[Row], tuple[float, float]]] = {
    "CPU": lambda row: (row.count, row.mailbox or 0),
    "Mailbox": lambda row: (row.mailbox or 0, row.count),
    "Growth/s": lambda row: (row.growth or 0, row.mailbox or 0),
}
_WIDE = 110
_LONG_NAME = 64
_LONG_MAILBOX = 1000
_STACKS = 10
_COLORS = {"elixir": "magenta", "gleam": "magenta", "native": "yellow", "kernel": "cyan"}


@dataclass
class Choices:
    order: str = "CPU"
    by_total: bool = False
    native: bool = False

    def stack_of(self, sample: Sample) -> Stack:
        return grouping.whole_stack(sample) if self.native else grouping.erlang_stack(sample)

    def sorted(self, rows: list[Row]) -> list[Row]:
        return sorted(rows, key=PROCESS_ORDERS[self.order], reverse=True)


def _cell(text: str, width: int, style: str = "") -> Text:
    """A negative width aligns to the right."""
    cell = Text(printable(text), style)
    cell.truncate(abs(width), overflow="ellipsis")
    cell.align("left" if width > 0 else "right", abs(width))
    return cell


def _place(place: str, width: int) -> tuple[str, str]:
    """Where room is short, the file's name gives way and the line's number stays."""
    file, colon, line = place.rpartition(":")
    room = width - len(line) - 2
    return place if len(place) <= width else f"{file[:room]}…{colon}{line}", "dim"


def _line(cells: Sequence[tuple[str, str]], widths: Sequence[int], style: str = "") -> Text:
    """Cells are pairs of a text and a style. Those without a width are left out."""
    shown = (_cell(text, width, it) for (text, it), width in zip(cells, widths, strict=False))
    line = Text("  ").join(shown)
    line.stylize(style)
    return line


def _heading(names: Sequence[str], widths: Sequence[int], order: str | None) -> Text:
    cells = [(f"*{name}", "bold") if name == order else (name, "") for name in names]
    return _line(cells, widths, "reverse")


def header(snapshot: Snapshot, width: int, is_paused: bool = False) -> list[Text]:
    profile, counters = snapshot.profile, snapshot.profile.counters
    end = time.localtime((profile.start_ns + profile.duration_ns) // 10**9)
    troubles = {"lost": counters.lost, "failed": sum(counters.failed.values())}
    first = Text.assemble(
        (" PAUSED ", "bold reverse yellow") if is_paused else time.strftime("%H:%M:%S", end),
        (f"  {printable(snapshot.title)}", "bold"),
        (f"  CPU {snapshot.cpu(counters.samples):.0%}", "bold"),
        f" of a core, last {profile.duration_ns / 1e9:.2g} s",
        (f", {counters.samples:,} samples", "dim"),
        *((f", {count:,} {name}", "yellow") for name, count in troubles.items() if count),
    )
    activities = Text("Activity: ")
    for name, count in grouping.split(profile.samples).most_common():
        part = Text.assemble(printable(name), (f" {snapshot.cpu(count):.0%}  ", "bold"))
        if round(snapshot.cpu(count), 2) and len(activities) + len(part) <= width + 2:
            activities.append(part)
    lines = [first, activities if profile.samples else Text("No time on a CPU", "dim")]
    lines += [Text(printable(note), "yellow") for note in snapshot.notes[:2]]
    for line in lines:
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
    return lines


def processes(
    snapshot: Snapshot, rows: list[Row], choices: Choices, width: int, cursor: Row | None = None
) -> list[Text]:
    widths = [-6, -9, -9, 13]
    rest = max(width - sum(abs(it) + 2 for it in widths), 8)
    widths += [rest] if width < _WIDE else [rest // 2 - 9, 14, rest - rest // 2 - 9]
    names = ["CPU", "Mailbox", "Growth/s", "Pid", "Process", "Mostly", "In"]
    lines = [_heading(names, widths, choices.order)]
    for row in rows:
        is_long = (row.mailbox or 0) >= _LONG_MAILBOX
        growth = round(row.growth or 0)
        hottest = grouping.functions(row.samples, choices.stack_of)[:1] if width >= _WIDE else []
        cells = [
            (f"{snapshot.cpu(row.count):.1%}", ""),
            ("?" if row.mailbox is None else f"{row.mailbox:,}", "bold red" if is_long else ""),
            (f"{growth:+,}" if growth else "", "red" if growth > 0 else "green"),
            (row.which, "dim"),
            (row.name, ""),
            (_summary.shares(grouping.split(row.samples), 0, 1), "dim"),
            ("".join(function.name for function in hottest), ""),
        ]
        line = _line(cells, widths)
        lines.append(Text(line.plain, "bold bright_white on blue") if row is cursor else line)
    return lines


def functions(snapshot: Snapshot, choices: Choices, width: int, limit: int) -> list[Text]:
    samples = snapshot.profile.samples
    found = grouping.functions(
        (it for it in samples if choices.native or not grouping.is_the_vms_own(it)),
        choices.stack_of,
    )
    if choices.by_total:
        found.sort(key=lambda function: -function.total)
    room = width - 18
    longest = max([_LONG_NAME, *(len(it.name) for it in found[:limit])])
    place = max(min(room * 2 // 5 + 4, room - 8), room - longest, 8)
    widths = [-6, -6, max(room - place, 8), place]
    order = "Total" if choices.by_total else "Self"
    title = "Function, native ones too" if choices.native else "Erlang function"
    lines = [_heading(["Self", "Total", title, "Hottest line"], widths, order)]
    for it in found[:limit]:
        shares = [(f"{snapshot.cpu(count):.1%}", "") for count in (it.own, it.total)]
        lines.append(_line([*shares, (it.name, ""), _place(it.hottest_line, place)], widths))
    return lines


def stacks(snapshot: Snapshot, row: Row, choices: Choices, width: int) -> Iterator[Text]:
    """Those that differ only in their lines are one, and it has the commonest lines."""
    if not row.samples:
        vm, process = row.key
        yield Text("It did not run in this time. To see where it waits:")
        yield Text(
            printable(f"  beamprof dump --pid {vm} --process {shlex.quote(process)}"), "bold"
        )
        return
    alike: defaultdict[tuple[str, ...], Counter[Stack]] = defaultdict(Counter)
    for sample in row.samples:
        stack = choices.stack_of(sample)
        alike[tuple(frame.function for frame in stack)][stack] += sample.count
    hottest = sorted(alike.values(), key=Counter.total, reverse=True)[:_STACKS]
    title = f"Hottest {len(hottest)} of {len(alike):,} stacks, innermost frame first"
    yield _heading(["CPU", title], [-6, max(width - 8, 8)], None)
    for variants in hottest:
        for depth, frame in enumerate(variants.most_common(1)[0][0]):
            # The file is mostly named like the module, so it is the first to give way.
            name = min(max(cell_len(frame.function), width // 2), max(width - 18, 8))
            place = max(width - name - 10, 8)
            cells = [
                ("" if depth else f"{snapshot.cpu(variants.total()):.1%}", ""),
                (frame.function, _COLORS.get(grouping.language(frame), "")),
                _place(grouping.place(frame) or "", place),
            ]
            yield _line(cells, [-6, name, place], "" if depth else "bold")
        yield Text()


def plain(snapshot: Snapshot, width: int, limit: int) -> str:
    """The busiest processes, and then those others that have the longest mailboxes."""
    choices = Choices()
    rows = choices.sorted(snapshot.rows)
    backlogs = [row for row in Choices("Mailbox").sorted(rows[limit:]) if row.mailbox]
    lines = [
        *header(snapshot, width),
        *processes(snapshot, rows[:limit] + backlogs[: limit // 2], choices, width),
        *functions(snapshot, choices, width, limit),
    ]
    return "".join(line.plain.rstrip() + "\n" for line in lines)
