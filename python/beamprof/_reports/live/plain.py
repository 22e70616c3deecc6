"""Snapshots one after the other, for a log or a pipe."""

from collections.abc import Callable

from beamprof._analysis.snapshot import Snapshot
from beamprof._reports.live import view
from beamprof._reports.reporter import SnapshotSource

_WIDTH = 170
_ROWS = 10


def run(show: Callable[[str], bool], source: SnapshotSource) -> None:
    """``show`` says whether anybody is still reading."""
    for snapshot in source(lambda: False):
        if not show(_text(snapshot)):
            return


def _text(snapshot: Snapshot) -> str:
    """The busiest processes, and then those others that have the longest mailboxes."""
    choices = view.Choices()
    rows = choices.sorted(snapshot.rows)
    backlogs = [row for row in view.Choices("Mailbox").sorted(rows[_ROWS:]) if row.mailbox]
    lines = [
        *view.header(snapshot, _WIDTH),
        *view.processes(snapshot, rows[:_ROWS] + backlogs[: _ROWS // 2], choices, _WIDTH),
        *view.functions(snapshot, choices, _WIDTH, _ROWS),
    ]
    return "".join(line.plain.rstrip() + "\n" for line in lines)
