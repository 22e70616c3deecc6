"""The part of a command's summary that is about the user's own modules."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from beamprof._analysis import own_code
from beamprof._native import MAX_RATE
from beamprof._reports import wording

if TYPE_CHECKING:
    from beamprof._native import Tables

_ROWS = 8
# With these, a share is known to within ten points, and with the next to within five.
_ENOUGH, _WANTED = 100, 400


def lines(tables: Tables) -> Iterator[str]:
    found = own_code.of(tables)
    if found is None or not tables.total:
        return
    yield f"Whose work: {wording.shares(dict(found.parts.most_common()), 1)}"
    samples = found.parts[own_code.OWN]
    if samples < _ENOUGH and tables.mode == "cpu":
        yield f"Too few samples in your code to go by: {samples}. {_cure(samples, tables.period)}"
    functions = sorted(found.lines.items(), key=lambda it: -it[1].total())[:_ROWS]
    if functions:
        title = "Your function and its libraries, of your code"
        width = max(len(title), *(len(name) for name, _ in functions))
        yield f"{'Share':>6}  {title:<{width}}  Hottest line"
        for name, places in functions:
            ((hottest, _),) = places.most_common(1)
            yield f"{places.total() / samples:6.1%}  {name:<{width}}  {hottest}"
    yield ""


def _cure(samples: int, period_ns: int) -> str:
    rate, most = 1e9 / period_ns, MAX_RATE - 1
    needed = 1000 * math.ceil(rate * _WANTED / max(1, samples) / 1000) - 1
    if needed <= most:
        return f"Record with --rate {needed}."
    return (
        f"Record with --rate {most}, and give it more work."
        if 2 * rate < most
        else "Give it more work."
    )
