"""The few lines that say where the time went."""

from collections import Counter
from collections.abc import Iterable, Iterator

from beamprof._analysis import grouping
from beamprof._analysis.grouping import Function, Stack
from beamprof._base.text import printable
from beamprof._model.profile import Counters, Profile, Sample

_PROCESS_ROWS = 8
_BUSY_WAIT_WORTH_A_HINT = 0.2
_ERLANG_ROWS = 10
_NATIVE_ROWS = 5
_NAME_WIDTH = 48
_PROCESS_WIDTH = 36
_WIDEST = 60


def summary(profile: Profile) -> str:
    in_erlang = grouping.functions(profile.samples, _from_erlang)[:_ERLANG_ROWS]
    lines = [
        *_activities(profile),
        *_processes(profile),
        *_table(profile, "Erlang function, with the native code it calls", in_erlang),
        *_table(profile, "Native or kernel function", _in_native(profile)[:_NATIVE_ROWS]),
        *_totals(profile),
    ]
    return "\n".join(printable(line).rstrip() for line in lines)


def shares(counts: Counter[str], digits: int, at_most: int | None = None) -> str:
    """Without what would be shown as zero."""
    parts = ((name, count / counts.total()) for name, count in counts.most_common(at_most))
    return ", ".join(f"{name} {it:.{digits}%}" for name, it in parts if round(100 * it, digits))


def rate(profile: Profile) -> str:
    hertz = 1e9 / profile.period_ns
    return f"{hertz:,.0f} Hz" if hertz >= 10 else f"{hertz:.2g} Hz"


def time_sampled(profile: Profile) -> str:
    kind = "CPU time" if profile.mode == "cpu" else "wall-clock time, summed over processes"
    return f"{profile.counters.samples * profile.period_ns / 1e9:,.1f} s of {kind}"


def failures(counters: Counters) -> str:
    """The reasons in brackets after a space, or nothing."""
    reasons = ", ".join(
        f"{count:,} {reason}" for reason, count in Counter(counters.failed).most_common()
    )
    return f" ({reasons})" if reasons else ""


def _activities(profile: Profile) -> Iterator[str]:
    counts = grouping.split(profile.samples)
    if not counts:
        return
    yield f"{'Activity' if profile.mode == 'cpu' else 'Status'}: {shares(counts, 1)}"
    if counts["busy_wait"] >= _BUSY_WAIT_WORTH_A_HINT * counts.total():
        yield "Hint: busy_wait is idle spinning. `+sbwt none +sbwtdcpu none +sbwtdio none` ends it."
    yield ""


def _processes(profile: Profile) -> Iterator[str]:
    groups = grouping.groups(grouping.processes(profile.samples))
    if not groups:
        return
    busiest = list(groups.items())[:_PROCESS_ROWS]
    width = _width((name for name, _ in busiest), _PROCESS_WIDTH)
    yield f"{'Share':>6}  {'Process, or initial call':<{width}}  {'Which':<18}  Mostly"
    for name, group in busiest:
        counts = grouping.split(sample for process in group for sample in process.samples)
        which = f"{printable(name):<{width}}  {grouping.which(group):<18}"
        yield f"{counts.total() / profile.counters.samples:6.1%}  {which}  {shares(counts, 0, 2)}"
    yield ""


def _width(names: Iterable[str], least: int) -> int:
    """A very long name juts out, rather than push every row over the terminal's edge."""
    return max([least, *(len(name) for name in names if len(name) <= _WIDEST)])


def _from_erlang(sample: Sample) -> Stack:
    stack = grouping.erlang_stack(sample)
    return stack if stack[0].kind == "beam" else ()


def _in_native(profile: Profile) -> list[Function]:
    innermost = (frame for sample in profile.samples for frame in sample.stack[:1])
    names = {frame.function for frame in innermost if frame.kind in ("native", "kernel")}
    found = grouping.functions(profile.samples, grouping.whole_stack)
    return [function for function in found if function.name in names]


def _table(profile: Profile, title: str, functions: list[Function]) -> Iterator[str]:
    functions = [function for function in functions if function.own]
    if not functions:
        return
    taken = profile.counters.samples
    last_column = "Hottest line" if any(function.lines for function in functions) else ""
    width = _width((function.name for function in functions), _NAME_WIDTH)
    yield f"{'Self':>6} {'Total':>6}  {title:<{width}}  {last_column}"
    for function in functions:
        both = f"{function.own / taken:6.1%} {function.total / taken:6.1%}"
        yield f"{both}  {function.name:<{width}}  {function.hottest_line}"
    yield ""


def _totals(profile: Profile) -> Iterator[str]:
    counters = profile.counters
    yield (
        f"{counters.samples:,} samples in {profile.duration_ns / 1e9:.1f} s"
        f" at {rate(profile)} ({time_sampled(profile)})"
    )
    failed = f"{sum(counters.failed.values()):,} failed{failures(counters)}"
    yield f"{counters.lost:,} lost, {counters.truncated:,} truncated, {failed}"
    if counters.unknown:
        yield f"{counters.unknown:,} with code that was gone before it could be named"
    if counters.folded:
        yield f"{counters.folded:,} folded into [other]: there were too many processes or stacks"
