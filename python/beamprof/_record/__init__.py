"""`Profiler`, its targets, and the checks of `doctor`."""
