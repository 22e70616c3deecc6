"""A snapshot as lines of text. The target's names are never read as markup."""

from __future__ import annotations

import shlex
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

from beamprof._analysis import breakdown, names, stalls
from beamprof._analysis.events import describe
from beamprof._analysis.snapshot import ProcessRow, Snapshot
from beamprof._base.sizes import counted, size_text
from beamprof._base.text import printable
from beamprof._model.timeline import timeline_of
from beamprof._reports import wording

PROCESS_ORDERS: dict[str, Callable[[ProcessRow], tuple[float, float]]] = {
    "CPU": lambda row: (row.count, row.mailbox or 0),
    "Mailbox": lambda row: (row.mailbox or 0, row.count),
    "Growth/s": lambda row: (row.growth or 0, row.mailbox or 0),
    "Memory": lambda row: (row.held_bytes or 0, row.count),
}
_WIDE = 110
_LONG_NAME = 64
_LONG_MAILBOX = 1000
_STACKS = 10
_FINDINGS = 2
_COLORS = {"elixir": "magenta", "gleam": "magenta", "native": "yellow", "kernel": "cyan"}


@dataclass
class Choices:
    order: str = "CPU"
    by_total: bool = False
    native: bool = False

    def sorted(self, rows: list[ProcessRow]) -> list[ProcessRow]:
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


def _heading(titles: Sequence[str], widths: Sequence[int], order: str | None) -> Text:
    cells = [(f"*{name}", "bold") if name == order else (name, "") for name in titles]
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
    for name, count in breakdown.activities(snapshot.tables).items():
        part = Text.assemble(printable(name), (f" {snapshot.cpu(count):.0%}  ", "bold"))
        if round(snapshot.cpu(count), 2) and len(activities) + len(part) <= width + 2:
            activities.append(part)
    lines = [first, activities if counters.samples else Text("No time on a CPU", "dim")]
    lines += [Text(printable(note), "yellow") for note in snapshot.notes[:2]]
    lines[1:1] = _troubles(snapshot, width)
    for line in lines:
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
    return lines


def _troubles(snapshot: Snapshot, width: int) -> Iterator[Text]:
    """Findings, and then stalls that are too slight for one."""
    for finding in snapshot.findings[:_FINDINGS]:
        wrapped = textwrap.wrap(f"* {printable(finding.text)}", width, subsequent_indent="  ")
        yield from (Text(line, "bold red") for line in wrapped[:2])
    causes = stalls.causes(timeline_of(snapshot.tables))
    if causes and not any(it.kind == "stall" for it in snapshot.findings):
        count = counted(sum(len(it.stalls) for it in causes), "stall")
        yield Text(
            printable(f"{count}. Of the main cause, {describe(causes[0].longest)}"), "yellow"
        )


def processes(
    snapshot: Snapshot,
    rows: list[ProcessRow],
    choices: Choices,
    width: int,
    cursor: ProcessRow | None = None,
) -> list[Text]:
    widths = [-6, -9, -9, -8, 13]
    rest = max(width - sum(abs(it) + 2 for it in widths), 8)
    widths += [rest] if width < _WIDE else [rest // 2 - 9, 14, rest - rest // 2 - 9]
    titles = ["CPU", "Mailbox", "Growth/s", "Memory", "Pid", "Process", "Mostly", "In"]
    lines = [_heading(titles, widths, choices.order)]
    for row in rows:
        is_long = (row.mailbox or 0) >= _LONG_MAILBOX
        growth = round(row.growth or 0)
        tables = snapshot.tables_of(row)
        hottest = tables.functions(native=choices.native, limit=1) if width >= _WIDE else []
        cells = [
            (f"{snapshot.cpu(row.count):.1%}", ""),
            ("?" if row.mailbox is None else f"{row.mailbox:,}", "bold red" if is_long else ""),
            (f"{growth:+,}" if growth else "", "red" if growth > 0 else "green"),
            (size_text(row.held_bytes), ""),
            (row.which, "dim"),
            (row.name, ""),
            (wording.shares(breakdown.activities(tables), 0, 1), "dim"),
            ("".join(it["function"] for it in hottest), ""),
        ]
        line = _line(cells, widths)
        lines.append(Text(line.plain, "bold bright_white on blue") if row is cursor else line)
    return lines


def functions(snapshot: Snapshot, choices: Choices, width: int, limit: int) -> list[Text]:
    found = breakdown.program_work(snapshot.tables, choices.native).functions(native=choices.native)
    if choices.by_total:
        found.sort(key=lambda function: -function["total"])
    room = width - 18
    longest = max([_LONG_NAME, *(len(it["function"]) for it in found[:limit])])
    place = max(min(room * 2 // 5 + 4, room - 8), room - longest, 8)
    widths = [-6, -6, max(room - place, 8), place]
    order = "Total" if choices.by_total else "Self"
    title = "Function, native ones too" if choices.native else "Erlang function"
    lines = [_heading(["Self", "Total", title, "Hottest line"], widths, order)]
    for it in found[:limit]:
        shares = [(f"{snapshot.cpu(count):.1%}", "") for count in (it["own"], it["total"])]
        line = _place(breakdown.hottest_line(it), place)
        lines.append(_line([*shares, (it["function"], ""), line], widths))
    return lines


def stacks(snapshot: Snapshot, row: ProcessRow, choices: Choices, width: int) -> Iterator[Text]:
    if not row.count:
        vm, process = row.key
        yield Text("It did not run in this time. To see where it waits:")
        yield Text(
            printable(f"  beamprof dump --pid {vm} --process {shlex.quote(process)}"), "bold"
        )
        return
    paths = breakdown.call_paths(snapshot.tables_of(row), choices.native)
    hottest = paths[:_STACKS]
    title = f"Hottest {len(hottest)} of {len(paths):,} stacks, innermost frame first"
    yield _heading(["CPU", title], [-6, max(width - 8, 8)], None)
    for path in hottest:
        for depth, frame in enumerate(path.frames):
            # The file is mostly named like the module, so it is the first to give way.
            name = min(max(cell_len(frame.function), width // 2), max(width - 18, 8))
            place = max(width - name - 10, 8)
            cells = [
                ("" if depth else f"{snapshot.cpu(path.count):.1%}", ""),
                (frame.function, _COLORS.get(names.language(frame), "")),
                _place(names.place(frame), place),
            ]
            yield _line(cells, [-6, name, place], "" if depth else "bold")
        yield Text()
