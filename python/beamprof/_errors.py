class BeamprofError(Exception):
    """The base of all of beamprof's errors. The message says what to do about it."""


class UsageError(BeamprofError, ValueError):
    """An argument is wrong, or a method was called out of turn."""


class TargetError(BeamprofError):
    """The target does not exist, or is not a VM that can be profiled."""


class PrivilegeError(BeamprofError):
    """A capability is missing."""


class OutputError(BeamprofError):
    """A file cannot be written. Whatever was at its path is untouched."""


class InputError(BeamprofError):
    """A file cannot be read, or is not what it should be."""
