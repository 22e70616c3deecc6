"""A sampling profiler for unmodified BEAM VMs.

Only the names in ``__all__`` are public.
"""

import importlib
from typing import TYPE_CHECKING

from beamprof._errors import (
    BeamprofError,
    ConfigError,
    ExportError,
    InputError,
    OutputError,
    PrivilegeError,
    TargetError,
    UsageError,
)
from beamprof._profile import Counters, Frame, FunctionTime, Profile, Sample
from beamprof._profiler import Profiler
from beamprof._vm import Vm, find_vms

if TYPE_CHECKING:
    from beamprof._agent.agent import Agent
    from beamprof._agent.delivery import ExportStats
    from beamprof._config.model import Config
    from beamprof._dump import Crash, Dump, ProcessInfo, SchedulerInfo, dump
    from beamprof._exporters.directory import DirectoryExporter
    from beamprof._exporters.otlp import OtlpExporter
    from beamprof._plugins import Detector, Exporter, Processor

__all__ = [
    "Agent",
    "BeamprofError",
    "Config",
    "ConfigError",
    "Counters",
    "Crash",
    "Detector",
    "DirectoryExporter",
    "Dump",
    "ExportError",
    "ExportStats",
    "Exporter",
    "Frame",
    "FunctionTime",
    "InputError",
    "OtlpExporter",
    "OutputError",
    "PrivilegeError",
    "ProcessInfo",
    "Processor",
    "Profile",
    "Profiler",
    "Sample",
    "SchedulerInfo",
    "TargetError",
    "UsageError",
    "Vm",
    "dump",
    "find_vms",
]

# Importing these takes long enough to delay a recording's first sample.
_LOADED_ON_USE = {
    "Agent": "_agent.agent",
    "ExportStats": "_agent.delivery",
    "Config": "_config.model",
    "Crash": "_dump",
    "Dump": "_dump",
    "ProcessInfo": "_dump",
    "SchedulerInfo": "_dump",
    "dump": "_dump",
    "DirectoryExporter": "_exporters.directory",
    "OtlpExporter": "_exporters.otlp",
    "Detector": "_plugins",
    "Exporter": "_plugins",
    "Processor": "_plugins",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LOADED_ON_USE[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
