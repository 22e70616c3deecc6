"""What a profile's counts stand for, in words."""

from beamprof._model.profile import Profile

_AMOUNTS = {
    "cpu": (1e9, "s of CPU time"),
    "wall": (1e9, "s of wall-clock time, summed over processes"),
    "growth": (1e6, "MB of memory growth"),
}


def rate(profile: Profile) -> str:
    """It goes after "at"."""
    if profile.mode == "growth":
        return f"{profile.period_ns / 1e3:,.1f} kB a sample"
    hertz = 1e9 / profile.period_ns
    return f"{hertz:,.0f} Hz" if hertz >= 10 else f"{hertz:.2g} Hz"


def amount_sampled(profile: Profile) -> str:
    scale, unit = _AMOUNTS[profile.mode]
    return f"{profile.counters.samples * profile.period_ns / scale:,.1f} {unit}"
