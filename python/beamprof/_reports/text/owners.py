"""Tables of who pays for a profile's samples."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from beamprof._analysis import owners
from beamprof._base.text import printable

if TYPE_CHECKING:
    from beamprof._native import Tables

_APPLICATION_ROWS = 6


def lines(tables: Tables, key: str) -> Iterator[str]:
    """Every value of a key."""
    yield f"{'Share':>6} {'Samples':>10}  {key}"
    for value, count in owners.sums(tables, key).items():
        name = f"(no {key})" if value is None else value
        yield f"{count / tables.total:6.1%} {count:10,}  {name}"


def applications(tables: Tables) -> Iterator[str]:
    """Nothing if no sample has one."""
    counts = owners.sums(tables, owners.APPLICATION)
    if counts.keys() <= {None}:
        return
    # What the VM does for no process is in none either, but is no process's fault.
    of_no_process = tables.sum_by("process").get(None, 0)
    rows = {printable(str(name)): count for name, count in counts.items() if name is not None}
    rows["(processes in no application)"] = counts.get(None, 0) - of_no_process
    rows["(the VM itself)"] = of_no_process
    largest = sorted(rows.items(), key=lambda it: -it[1])
    yield f"{'Share':>6}  Application"
    for name, count in islice((it for it in largest if it[1] > 0), _APPLICATION_ROWS):
        yield f"{count / tables.total:6.1%}  {name}"
    yield ""
