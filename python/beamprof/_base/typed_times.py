"""Moments as people type them, and which window of a recording two of them mean."""

from __future__ import annotations

import re
import time
import zoneinfo
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone, tzinfo
from datetime import time as TimeOfDay

from beamprof._base import clock
from beamprof._base.errors import UsageError

Window = tuple[int | None, int | None]

_EXAMPLES = "03:12, '2026-12-26 03:12', 2026-12-26T03:12:00+01:00, or 15m for 15 minutes ago"
_HOUR_NS = 3600 * 10**9
_DAY_NS = 24 * _HOUR_NS
_UNITS = {
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86_400,
    "w|weeks?": 604_800,
}
_AMOUNT = rf"(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(_UNITS)})(?![a-z]) ?"
_AGO = re.compile(rf"(?:now ?)?-? ?(?:{_AMOUNT})+(?:ago)?")
_MOMENT = re.compile(
    r"""(?: (?P<year>\d{4}) [-/.]? (?P<month>\d\d?) [-/.]? (?P<day>\d\d?)
          | (?P<word>today|yesterday) )?
        (?: (?:^|,?[ ](?:at[ ])?|[t_])
            (?P<hour>\d\d?) (?: :?(?P<minute>\d\d) (?: :?(?P<second>\d\d(?:[.,]\d+)?) )? )?
            (?: [ ]?(?P<half>[ap])\.?m\.? )? )?
        (?: [ ]?(?P<zone>[a-z+-].*) )?""",
    re.VERBOSE,
)
_OFFSET = re.compile(r"(?:[a-z]+ \()?(?:utc|gmt)? ?([+-])(\d\d?):?([0-5]\d)?\)?")


@dataclass(frozen=True)
class TypedTime:
    flag: str
    text: str
    exact_ns: int | None = None
    day: date | None = None
    time_of_day: TimeOfDay = TimeOfDay()
    zone: tzinfo | None = None
    """None for local time."""

    @property
    def lacks_day(self) -> bool:
        return self.exact_ns is None and self.day is None

    def moments(self, first_ns: int, last_ns: int) -> list[int]:
        """All that it can mean. Without a day, those on the days around that range."""
        if self.exact_ns is not None:
            return [self.exact_ns]
        first, last = (clock.local(it).toordinal() for it in (first_ns, last_ns))
        days = [self.day] if self.day else map(date.fromordinal, range(first - 2, last + 3))
        found = set()
        for day in days:
            typed = datetime.combine(day, self.time_of_day, self.zone)
            # When the clocks are changed, an hour comes twice or not at all.
            for seconds in (typed.replace(fold=fold).timestamp() for fold in (0, 1)):
                if datetime.fromtimestamp(seconds, self.zone).hour == typed.hour:
                    found.add(round(seconds * 1000) * 10**6)
        if not found:
            raise UsageError(f"{self} does not exist, as the clocks were put forward then")
        return sorted(found)

    def __str__(self) -> str:
        return f"{self.flag} {self.text!r}"


def parse(flag: str, text: str) -> TypedTime:
    tidy = " ".join(text.lower().split())
    if tidy == "now" or _AGO.fullmatch(tidy):
        return TypedTime(flag, text, max(time.time_ns() - round(_seconds(tidy) * 1e9), 0))
    if since_epoch := re.fullmatch(r"@?(\d{10}(?:\d{3}){0,3})", tidy):
        return TypedTime(flag, text, int(since_epoch[1].ljust(19, "0")))
    parts = _MOMENT.fullmatch(tidy)
    # A number alone could be an hour, or minutes ago.
    if not parts or not (parts["year"] or parts["word"] or parts["half"] or ":" in tidy):
        raise UsageError(f"{flag} {text!r} is not a time such as {_EXAMPLES}")
    try:
        zone = _zone(parts["zone"]) if parts["zone"] else None
        return TypedTime(flag, text, None, _day(parts, zone), _time_of_day(parts), zone)
    except ValueError as error:
        raise UsageError(f"{flag} {text!r} is not a time: {error}. Try {_EXAMPLES}") from None


def _seconds(amounts: str) -> float:
    return sum(
        float(number) * seconds
        for number, unit in re.findall(_AMOUNT, amounts)
        for names, seconds in _UNITS.items()
        if re.fullmatch(names, unit)
    )


def _day(parts: re.Match[str], zone: tzinfo | None) -> date | None:
    if parts["word"]:
        return datetime.now(zone).date() - timedelta(days=parts["word"] == "yesterday")
    if parts["year"] and not 1971 <= int(parts["year"]) <= 2200:
        raise ValueError("the year must be from 1971 to 2200")
    return date(*map(int, parts.group("year", "month", "day"))) if parts["year"] else None


def _time_of_day(parts: re.Match[str]) -> TimeOfDay:
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("with am or pm, the hour must be from 1 to 12")
        hour = hour % 12 + 12 * (parts["half"] == "p")
    second, fraction = divmod(float((parts["second"] or "0").replace(",", ".")), 1)
    return TimeOfDay(hour, int(parts["minute"] or 0), int(second), int(fraction * 1e6))


def _zone(name: str) -> tzinfo:
    if name in ("z", "utc", "gmt"):
        return timezone.utc
    if offset := _OFFSET.fullmatch(name):
        if int(offset[2]) > 14:
            raise ValueError("no zone is that far from UTC")
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    # Abbreviations are not unique, so only the local ones are known.
    for abbreviation, seconds_west in zip(time.tzname, (time.timezone, time.altzone), strict=True):
        if name == abbreviation.lower():
            return timezone(timedelta(seconds=-seconds_west))
    for known in zoneinfo.available_timezones() if "/" in name else ():
        if name == known.lower():
            return zoneinfo.ZoneInfo(known)
    raise ValueError(f"{name!r} is no zone such as UTC, +01:00 or Europe/Berlin")


def window(
    since: TypedTime | None, until: TypedTime | None, extent: Callable[[], tuple[int, int]]
) -> Window:
    """``extent`` tells from when to when there is data, which decides the day of a bare time."""
    given = [it for it in (since, until) if it]
    if not given:
        return None, None
    first, last = extent() if any(it.lacks_day for it in given) else (0, 0)
    windows = _windows(since, until, first, last)
    if not windows:
        raise UsageError(f"{until} is not after {since}")

    def distance(window: Window) -> int:
        """0 if it can be meant. An open end says nothing about that."""
        ends = [it for it in window if it is not None]
        return max(first - ends[-1], ends[0] - last, 0)

    if len(windows) > 1:
        first, last = extent()
    meant = [it for it in windows if not distance(it)] or [min(windows, key=distance)]
    if len(meant) > 1:
        raise UsageError(_ambiguity(given, meant, first, last))
    return meant[0]


def _windows(
    since: TypedTime | None, until: TypedTime | None, first: int, last: int
) -> list[Window]:
    if since is None or until is None:
        starts, ends = (it.moments(first, last) if it else [None] for it in (since, until))
        return [(start, end) for start in starts for end in ends]
    if since.lacks_day and not until.lacks_day:
        pairs = [(it, end) for end in until.moments(first, last) for it in since.moments(end, end)]
    else:
        pairs = [(at, it) for at in since.moments(first, last) for it in until.moments(at, at)]
    if not since.lacks_day and not until.lacks_day:
        return [(start, end) for start, end in pairs if start < end]
    # A bare time can be on the other side of midnight, unless the two look swapped.
    return [
        (start, end)
        for start, end in pairs
        if 0 < end - start < _DAY_NS
        and (end - start <= 18 * _HOUR_NS or clock.local(start).date() == clock.local(end).date())
    ]


def _ambiguity(given: list[TypedTime], meant: list[Window], first: int, last: int) -> str:
    side = 0 if len({it[0] for it in meant}) > 1 else 1
    moments = sorted({it[side] or 0 for it in meant})
    choices = [clock.local(it).isoformat(timespec="seconds") for it in moments[-3:]]
    earlier = "an earlier day, " if len(moments) > 3 else ""
    return (
        f"{given[-side]} is ambiguous, as the recording runs from {clock.range_text(first, last)}. "
        f"It can be {earlier}{' or '.join(choices)}: give one of these"
    )
