"""A sampling profiler for unmodified BEAM VMs.

Only the names in ``__all__`` are public.
"""

from beamprof._errors import BeamprofError, OutputError, PrivilegeError, TargetError, UsageError
from beamprof._profile import Counters, Frame, Profile, Sample
from beamprof._profiler import Profiler

__all__ = [
    "BeamprofError",
    "Counters",
    "Frame",
    "OutputError",
    "PrivilegeError",
    "Profile",
    "Profiler",
    "Sample",
    "TargetError",
    "UsageError",
]
