"""A sampling profiler for unmodified BEAM VMs.

Only the names in ``__all__`` are public.
"""

from beamprof._errors import (
    BeamprofError,
    InputError,
    OutputError,
    PrivilegeError,
    TargetError,
    UsageError,
)
from beamprof._profile import Counters, Frame, Profile, Sample
from beamprof._profiler import Profiler
from beamprof._vm import Vm, find_vms

__all__ = [
    "BeamprofError",
    "Counters",
    "Frame",
    "InputError",
    "OutputError",
    "PrivilegeError",
    "Profile",
    "Profiler",
    "Sample",
    "TargetError",
    "UsageError",
    "Vm",
    "find_vms",
]
