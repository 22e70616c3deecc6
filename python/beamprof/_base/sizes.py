"""Sizes, counts and times as people read them."""

_BYTE_UNITS = [(10**12, "TB"), (10**9, "GB"), (10**6, "MB")]
_TIME_UNITS = [(86400, "day"), (3600, "hour"), (60, "minute")]


def size_text(size: float | None) -> str:
    """``9.6 MB``, in powers of ten."""
    if size is None:
        return "?"
    if abs(size) < 1000:
        return f"{size:.0f} B"
    unit, name = next((it for it in _BYTE_UNITS if abs(size) >= it[0]), (10**3, "kB"))
    return f"{size / unit:.1f} {name}"


def change_text(size: float | None) -> str:
    """``+9.6 MB``"""
    return ("+" if size is not None and size >= 0 else "") + size_text(size)


def number_text(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def counted(number: int | None, noun: str) -> str:
    """``1 process``, ``2,000 messages``"""
    plural = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number_text(number)} {noun}{plural}"


def time_text(seconds: float) -> str:
    """``40 seconds``, ``3 hours``"""
    unit, name = next((it for it in _TIME_UNITS if seconds >= 2 * it[0]), (1, "second"))
    return counted(round(seconds / unit), name)


def milliseconds_text(nanoseconds: int | None) -> str:
    return "? ms" if nanoseconds is None else f"{nanoseconds / 1e6:,.0f} ms"
