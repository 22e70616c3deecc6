"""The few lines that say where the time went."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from beamprof._profile import Counters, Frame, Profile
from beamprof._text import printable

_ERLANG_ROWS = 10
_NATIVE_ROWS = 5
_NAME_WIDTH = 48


def summary(profile: Profile) -> str:
    lines = [
        *_table(
            profile, "Erlang function, with the native code it calls", _in_erlang, _ERLANG_ROWS
        ),
        *_table(profile, "Native or kernel function", _in_native, _NATIVE_ROWS),
        *_totals(profile),
    ]
    return "\n".join(printable(line).rstrip() for line in lines)


def _in_erlang(stack: tuple[Frame, ...]) -> Frame | None:
    # A marker before any Erlang frame can be about the native part, so look past it.
    return next((frame for frame in stack if frame.kind == "beam"), None)


def _in_native(stack: tuple[Frame, ...]) -> Frame | None:
    return next((frame for frame in stack[:1] if frame.kind in ("native", "kernel")), None)


def _table(
    profile: Profile, title: str, charged: Callable[[tuple[Frame, ...]], Frame | None], rows: int
) -> Iterator[str]:
    """The functions with the most samples charged to them, each with its hottest line."""
    own: Counter[str] = Counter()
    total: Counter[str] = Counter()
    lines: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for sample in profile.samples:
        total.update(dict.fromkeys((frame.function for frame in sample.stack), sample.count))
        if frame := charged(sample.stack):
            own[frame.function] += sample.count
            if frame.file and frame.line:
                lines[frame.function][f"{frame.file.rpartition('/')[2]}:{frame.line}"] += (
                    sample.count
                )
    if not own:
        return

    taken = sum(sample.count for sample in profile.samples)
    yield f"{'Self':>6} {'Total':>6}  {title:<{_NAME_WIDTH}}  {'Hottest line' if lines else ''}"
    for function, count in own.most_common(rows):
        hottest = "".join(line for line, _ in lines[function].most_common(1))
        shares = f"{count / taken:6.1%} {total[function] / taken:6.1%}"
        yield f"{shares}  {function:<{_NAME_WIDTH}}  {hottest}"
    yield ""


def _totals(profile: Profile) -> Iterator[str]:
    counters = profile.counters
    yield (
        f"{counters.samples:,} samples in {profile.duration_ns / 1e9:.1f} s"
        f" at {1e9 / profile.period_ns:,.0f} Hz"
        f" ({counters.samples * profile.period_ns / 1e9:.1f} s of CPU time)"
    )
    yield f"{counters.lost:,} lost, {counters.truncated:,} truncated, {_failures(counters)}"
    if counters.unknown:
        yield f"{counters.unknown:,} with code that was gone before it could be named"


def _failures(counters: Counters) -> str:
    reasons = ", ".join(
        f"{count:,} {reason}" for reason, count in Counter(counters.failed).most_common()
    )
    return f"{sum(counters.failed.values()):,} failed" + (f" ({reasons})" if reasons else "")
