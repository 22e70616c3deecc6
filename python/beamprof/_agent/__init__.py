"""Continuous profiling: from the profiler, through the plugins, to each exporter."""
