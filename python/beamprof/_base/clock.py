"""Moments in local time, as people read them."""

from datetime import datetime, timezone

# A damaged file can name a time past the calendar's end in some zone.
_LAST_SECOND = 250_000_000_000


def local(time_ns: int) -> datetime:
    seconds = min(time_ns // 10**6 / 1000, _LAST_SECOND)
    return datetime.fromtimestamp(seconds, timezone.utc).astimezone()


def moment_text(time_ns: int, *, with_date: bool = True) -> str:
    return local(time_ns).strftime("%Y-%m-%d %H:%M:%S" if with_date else "%H:%M:%S")


def iso_text(time_ns: int) -> str:
    return local(time_ns).isoformat(timespec="milliseconds")


def zone_text(time_ns: int) -> str:
    """``UTC``, or ``CET (UTC+01:00)``"""
    moment = local(time_ns)
    name, offset = moment.tzname() or "", str(timezone(moment.utcoffset()))  # type: ignore[arg-type]
    return f"{name} ({offset})" if name.isalpha() and name != offset else offset


def range_text(start_ns: int, end_ns: int) -> str:
    """With its zone, or both zones if the clocks were changed within it."""
    first, last = zone_text(start_ns), zone_text(end_ns)
    start = moment_text(start_ns) + ("" if first == last else f" {first}")
    is_one_day = local(start_ns).date() == local(end_ns).date()
    return f"{start} to {moment_text(end_ns, with_date=not is_one_day)} {last}"
