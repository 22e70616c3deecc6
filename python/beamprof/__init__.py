"""A sampling profiler for unmodified BEAM VMs.

Only the names in ``__all__`` are public.
"""

from beamprof._agent.agent import Agent
from beamprof._agent.delivery import ExportStats
from beamprof._config.model import Config
from beamprof._dump import Crash, Dump, ProcessInfo, SchedulerInfo, dump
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
from beamprof._exporters.directory import DirectoryExporter
from beamprof._exporters.otlp import OtlpExporter
from beamprof._plugins import Detector, Exporter, Processor
from beamprof._profile import Counters, Frame, FunctionTime, Profile, Sample
from beamprof._profiler import Profiler
from beamprof._vm import Vm, find_vms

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
