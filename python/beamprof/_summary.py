"""The few lines that say where the time went."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from beamprof._profile import Counters, Frame, Profile, Sample
from beamprof._text import printable

_PROCESS_ROWS = 8
_BUSY_WAIT_WORTH_A_HINT = 0.2
_ERLANG_ROWS = 10
_NATIVE_ROWS = 5
_NAME_WIDTH = 48
_PROCESS_WIDTH = 36


def summary(profile: Profile) -> str:
    lines = [
        *_activities(profile),
        *_processes(profile),
        *_table(
            profile, "Erlang function, with the native code it calls", _in_erlang, _ERLANG_ROWS
        ),
        *_table(profile, "Native or kernel function", _in_native, _NATIVE_ROWS),
        *_totals(profile),
    ]
    return "\n".join(printable(line).rstrip() for line in lines)


def _split(samples: Iterable[Sample]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for sample in samples:
        counts[str(sample.labels.get("beam.activity", "other"))] += sample.count
    return counts


def _shares(counts: Counter[str], digits: int, at_most: int | None = None) -> str:
    """Without what would be shown as zero."""
    shares = ((name, count / counts.total()) for name, count in counts.most_common(at_most))
    return ", ".join(f"{name} {it:.{digits}%}" for name, it in shares if round(100 * it, digits))


def _activities(profile: Profile) -> Iterator[str]:
    counts = _split(profile.samples)
    if not counts:
        return
    yield f"Activity: {_shares(counts, 1)}"
    if counts["busy_wait"] >= _BUSY_WAIT_WORTH_A_HINT * counts.total():
        yield "Hint: busy_wait is idle spinning. `+sbwt none +sbwtdcpu none +sbwtdio none` ends it."
    yield ""


def _process_group(sample: Sample) -> str:
    """Unnamed processes are grouped by initial call."""
    if name := sample.labels.get("beam.process.name"):
        return str(name)
    initial_call = str(sample.labels.get("beam.process.initial_call", "(no initial call)"))
    # All that were spawned with a fun have this one, and their outermost function says more.
    if initial_call == "erlang:apply/2" and sample.stack and sample.stack[-1].kind == "beam":
        return f"fun in {sample.stack[-1].function}"
    return initial_call


def _processes(profile: Profile) -> Iterator[str]:
    by_process: defaultdict[tuple[object, object], list[Sample]] = defaultdict(list)
    for sample in profile.samples:
        if pid := sample.labels.get("beam.process.pid"):
            # The samples whose pids there was no room for are not one process.
            key = _process_group(sample) if pid == "[other]" else pid
            by_process[sample.labels.get("process.pid"), key].append(sample)
    groups: defaultdict[tuple[object, str], list[Sample]] = defaultdict(list)
    for (vm, _), samples in by_process.items():
        groups[vm, _process_group(max(samples, key=lambda it: it.count))].extend(samples)
    if not groups:
        return

    taken = profile.counters.samples
    has_several_vms = len({vm for vm, _ in groups}) > 1
    yield f"{'Share':>6}  {'Process, or initial call':<{_PROCESS_WIDTH}}  {'Which':<18}  Mostly"
    ranked = sorted(groups.items(), key=lambda group: -_split(group[1]).total())
    for (vm, name), samples in ranked[:_PROCESS_ROWS]:
        counts = _split(samples)
        name = f"{name} (VM {vm})" if has_several_vms else name
        which = f"{name:<{_PROCESS_WIDTH}}  {_which(samples):<18}"
        yield f"{counts.total() / taken:6.1%}  {which}  {_shares(counts, 0, 2)}"
    yield ""


def _which(samples: list[Sample]) -> str:
    pids = {sample.labels["beam.process.pid"] for sample in samples}
    if "[other]" in pids:
        return f"over {len(pids) - 1:,} processes"
    if len(pids) > 1:
        return f"{len(pids):,} processes"
    label = max(samples, key=lambda it: it.count).labels.get("beam.process.label", "")
    return f"{pids.pop()} {label}".rstrip()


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

    taken = profile.counters.samples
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
    if counters.folded:
        yield f"{counters.folded:,} folded into [other]: there were too many processes or stacks"


def _failures(counters: Counters) -> str:
    reasons = ", ".join(
        f"{count:,} {reason}" for reason, count in Counter(counters.failed).most_common()
    )
    return f"{sum(counters.failed.values()):,} failed" + (f" ({reasons})" if reasons else "")
