"""The keys and the screen."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

from beamprof._analysis.snapshot import ProcessRow, Snapshot
from beamprof._reports.live import view
from beamprof._reports.reporter import SnapshotSource

_PAGE = 10


class _Screen(Widget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", f"move({-_PAGE})"),
        Binding("pagedown", f"move({_PAGE})"),
        Binding("enter,right", "open"),
        Binding("escape,left,backspace", "close"),
        Binding("s", "sort"),
        Binding("t", "total"),
        Binding("n", "native"),
        Binding("p,space", "pause"),
    ]
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._choices = view.Choices()
        self._latest: Snapshot | None = None
        self._paused: Snapshot | None = None
        # Until it is moved, the cursor stays on the first row. Then it follows its process.
        self._cursor_key: tuple[str, str] | None = None
        self._opened: tuple[Snapshot, ProcessRow] | None = None
        self._scrolled = 0

    def receive(self, snapshot: Snapshot) -> None:
        self._latest = snapshot
        self.refresh()

    def _rows(self) -> tuple[list[ProcessRow], int]:
        """With the cursor's position."""
        snapshot = self._paused or self._latest
        rows = self._choices.sorted(snapshot.rows) if snapshot else []
        return rows, next((n for n, row in enumerate(rows) if row.key == self._cursor_key), 0)

    def render(self) -> Text:
        snapshot, (width, height) = self._paused or self._latest, self.size
        if snapshot is None:
            lines = [Text("Sampling...")]
        else:
            lines = view.header(snapshot, width, self._paused is not None)
            body = self._process if self._opened else self._overview
            lines += body(snapshot, width, height - len(lines) - 1)
        screen = Text("\n").join([*_fitted(lines, height - 1), self._keys()])
        screen.no_wrap = True
        return screen

    def _overview(self, snapshot: Snapshot, width: int, height: int) -> list[Text]:
        rows, cursor = self._rows()
        room = max(height // 2 - 1, 1)
        start = max(0, cursor - room + 1)
        chosen = rows[cursor] if rows else None
        upper = view.processes(snapshot, rows[start : start + room], self._choices, width, chosen)
        lower = view.functions(snapshot, self._choices, width, max(height - room - 2, 0))
        return _fitted(upper, room + 1) + lower

    def _process(self, snapshot: Snapshot, width: int, height: int) -> list[Text]:
        assert self._opened is not None
        row = next((row for row in snapshot.rows if row.key == self._opened[1].key), None)
        # A process that has gone quiet or exited keeps its last stacks.
        snapshot, row = self._opened = (snapshot, row) if row else self._opened
        lines = view.processes(
            snapshot, [row], view.Choices("", native=self._choices.native), width
        )
        heading, *frames = view.stacks(snapshot, row, self._choices, width)
        self._scrolled = max(0, min(self._scrolled, len(frames) - (height - 4)))
        return [*lines, Text(), heading, *frames[self._scrolled :]]

    def _keys(self) -> Text:
        if self._opened:
            keys = {"↑↓": "scroll", "Esc": "back"}
        else:
            keys = {"↑↓": "select", "Enter": "stacks", "s": "sort", "t": "self/total"}
        keys |= {"n": "native", "p": "resume" if self._paused else "pause", "q": "quit"}
        parts = (Text.assemble((key, "bold cyan"), f" {it}") for key, it in keys.items())
        return Text("  ").join(parts)

    def action_move(self, step: int) -> None:
        rows, cursor = self._rows()
        if self._opened:
            self._scrolled += step
        elif rows:
            self._cursor_key = rows[min(max(cursor + step, 0), len(rows) - 1)].key
        self.refresh()

    def action_open(self) -> None:
        (rows, cursor), snapshot = self._rows(), self._paused or self._latest
        if snapshot and rows and not self._opened:
            self._opened, self._scrolled = (snapshot, rows[cursor]), 0
        self.refresh()

    def action_close(self) -> None:
        self._opened = None
        self.refresh()

    def action_sort(self) -> None:
        orders = list(view.PROCESS_ORDERS)
        self._choices.order = orders[(orders.index(self._choices.order) + 1) % len(orders)]
        self._cursor_key = None
        self.refresh()

    def action_total(self) -> None:
        self._choices.by_total = not self._choices.by_total
        self.refresh()

    def action_native(self) -> None:
        self._choices.native = not self._choices.native
        self.refresh()

    def action_pause(self) -> None:
        self._paused = None if self._paused else self._latest
        self.refresh()


def _fitted(lines: list[Text], height: int) -> list[Text]:
    return lines[:height] + [Text()] * (height - len(lines))


class _Top(App[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,ctrl+c", "quit", priority=True)]
    ENABLE_COMMAND_PALETTE = False
    CSS = "Screen, _Screen { background: ansi_default; color: ansi_default; }"

    def __init__(self, begin: Callable[[], None]) -> None:
        # In the terminal's own colours, whether it is light or dark.
        super().__init__(ansi_color=True)
        self.view = _Screen()
        self._begin = begin

    def compose(self) -> ComposeResult:
        yield self.view

    def on_mount(self) -> None:
        self._begin()


def run(source: SnapshotSource) -> None:
    """Until the user quits or the snapshots end."""
    quitting = threading.Event()
    errors: list[Exception] = []

    def gather() -> None:
        try:
            for snapshot in source(quitting.is_set):
                app.call_later(app.view.receive, snapshot)
        except Exception as error:
            errors.append(error)
        app.call_later(app.exit)

    thread = threading.Thread(target=gather, name="beamprof-top")
    app = _Top(thread.start)
    try:
        # Without the mouse, the terminal still lets the user copy a name.
        app.run(mouse=False)
    finally:
        quitting.set()
        if thread.is_alive():
            thread.join()
    if errors:
        raise errors[0]
