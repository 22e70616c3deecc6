"""A sampling profiler for unmodified BEAM VMs.

Only the names in ``__all__`` are public.
"""

import importlib
from typing import TYPE_CHECKING

from beamprof import _writers
from beamprof._base.errors import (
    BeamprofError,
    ConfigError,
    ExportError,
    InputError,
    OutputError,
    PrivilegeError,
    TargetError,
    UsageError,
)
from beamprof._model.profile import Counters, Frame, FunctionTime, Profile, Sample
from beamprof._record.profiler import Profiler
from beamprof._targets.vm import Vm, find_vms

if TYPE_CHECKING:
    from beamprof._agent.agent import Agent
    from beamprof._agent.config.model import Config
    from beamprof._agent.delivery import ExportStats
    from beamprof._agent.exporters.directory import DirectoryExporter
    from beamprof._agent.exporters.otlp import OtlpExporter
    from beamprof._agent.plugins import Detector, Exporter, Processor
    from beamprof._dump.census import dump
    from beamprof._dump.memory import memory
    from beamprof._model.difference import CostChange, Diff, FunctionChange, Gate, NamedChange
    from beamprof._model.dump import (
        Crash,
        Dump,
        NodeInfo,
        ProcessInfo,
        RunQueues,
        SchedulerInfo,
        TableInfo,
    )
    from beamprof._model.finding import Finding
    from beamprof._model.memory import MemoryReport, MemorySplit
    from beamprof._reports.difference import diff

__all__ = [
    "Agent",
    "BeamprofError",
    "Config",
    "ConfigError",
    "CostChange",
    "Counters",
    "Crash",
    "Detector",
    "Diff",
    "DirectoryExporter",
    "Dump",
    "ExportError",
    "ExportStats",
    "Exporter",
    "Finding",
    "Frame",
    "FunctionChange",
    "FunctionTime",
    "Gate",
    "InputError",
    "MemoryReport",
    "MemorySplit",
    "NamedChange",
    "NodeInfo",
    "OtlpExporter",
    "OutputError",
    "PrivilegeError",
    "ProcessInfo",
    "Processor",
    "Profile",
    "Profiler",
    "RunQueues",
    "Sample",
    "SchedulerInfo",
    "TableInfo",
    "TargetError",
    "UsageError",
    "Vm",
    "diff",
    "dump",
    "find_vms",
    "memory",
]

_writers.register()

# Importing these takes long enough to delay a recording's first sample.
_LOADED_ON_USE = {
    "Agent": "_agent.agent",
    "ExportStats": "_agent.delivery",
    "Config": "_agent.config.model",
    "Crash": "_model.dump",
    "Dump": "_model.dump",
    "NodeInfo": "_model.dump",
    "ProcessInfo": "_model.dump",
    "RunQueues": "_model.dump",
    "SchedulerInfo": "_model.dump",
    "TableInfo": "_model.dump",
    "dump": "_dump.census",
    "CostChange": "_model.difference",
    "Diff": "_model.difference",
    "FunctionChange": "_model.difference",
    "Gate": "_model.difference",
    "NamedChange": "_model.difference",
    "diff": "_reports.difference",
    "Finding": "_model.finding",
    "MemoryReport": "_model.memory",
    "MemorySplit": "_model.memory",
    "memory": "_dump.memory",
    "DirectoryExporter": "_agent.exporters.directory",
    "OtlpExporter": "_agent.exporters.otlp",
    "Detector": "_agent.plugins",
    "Exporter": "_agent.plugins",
    "Processor": "_agent.plugins",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # import-linter sees these above, under TYPE_CHECKING.
        module = importlib.import_module(f"{__name__}.{_LOADED_ON_USE[name]}")  # noqa: TID251
        return getattr(module, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
