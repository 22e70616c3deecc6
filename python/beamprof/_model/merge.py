"""Several profiles as one."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from beamprof._base.errors import UsageError
from beamprof._model.profile import Counters, Profile, Sample
from beamprof._model.selection import recount


def merge(given: Iterable[Profile]) -> Profile:
    profiles = list(given) if isinstance(given, Iterable) else []
    if not profiles or not all(isinstance(profile, Profile) for profile in profiles):
        raise UsageError("merge takes a list of one or more profiles")
    if len({profile.mode for profile in profiles}) > 1:
        raise UsageError("CPU and wall-clock profiles cannot be merged. Give those of one mode")
    if len(profiles) == 1:
        return profiles[0]

    period = max(profile.period_ns for profile in profiles)
    profiles = [_thinned(profile, period) for profile in profiles]
    start, duration = min(profile.start_ns for profile in profiles), _time_covered(profiles)
    # With a gap between the recordings, times would lie outside the merged one.
    keeps_times = max(it.start_ns + it.duration_ns for it in profiles) <= start + duration
    return Profile(
        samples=_joined((sample for it in profiles for sample in it.samples), keeps_times),
        counters=_sum([profile.counters for profile in profiles]),
        start_ns=start,
        duration_ns=duration,
        period_ns=period,
        warnings=tuple(dict.fromkeys(warning for it in profiles for warning in it.warnings)),
        mode=profiles[0].mode,
    )


def _thinned(profile: Profile, period: int) -> Profile:
    """As if it had been recorded at a lower rate: the same time, in fewer samples."""
    if profile.period_ns == period:
        return profile
    samples, remainder = [], period // 2
    for sample in profile.samples:
        count, remainder = divmod(remainder + sample.count * profile.period_ns, period)
        if count:
            samples.append(dataclasses.replace(sample, count=count, timestamps_ns=()))
    warning = (
        f"samples taken at {1e9 / profile.period_ns:,.4g} Hz were thinned "
        f"to {1e9 / period:,.4g} Hz, the lowest rate among the merged profiles"
    )
    return dataclasses.replace(
        profile,
        samples=tuple(samples),
        counters=recount(samples, round(profile.counters.lost * profile.period_ns / period)),
        warnings=(*profile.warnings, warning),
    )


def _time_covered(profiles: list[Profile]) -> int:
    """Time in which several were recording counts once."""
    covered = reached = 0
    for start, end in sorted((it.start_ns, it.start_ns + it.duration_ns) for it in profiles):
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered


def _joined(samples: Iterable[Sample], keeps_times: bool) -> tuple[Sample, ...]:
    alike: defaultdict[Hashable, list[Sample]] = defaultdict(list)
    for it in samples:
        alike[it.stack, frozenset(it.labels.items()), frozenset(it.resource.items())].append(it)
    return tuple(
        dataclasses.replace(
            same[0],
            count=sum(it.count for it in same),
            timestamps_ns=tuple(sorted(t for it in same if keeps_times for t in it.timestamps_ns)),
        )
        for same in alike.values()
    )


def _sum(parts: list[Counters]) -> Counters:
    numbers = {
        field.name: sum(getattr(part, field.name) for part in parts)
        for field in dataclasses.fields(Counters)
        if field.name != "failed"
    }
    failed: Counter[str] = sum((Counter(part.failed) for part in parts), Counter())
    return Counters(**numbers, failed=dict(failed))
