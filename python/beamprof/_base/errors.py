from typing import Any


class BeamprofError(Exception):
    """The base of all of beamprof's errors. The message says what to do about it."""


class UsageError(BeamprofError, ValueError):
    """An argument is wrong, or a method was called out of turn."""


class ConfigError(UsageError):
    """A setting is wrong. The message names its source and its key."""


class TargetError(BeamprofError):
    """The target does not exist, or is not a VM that can be profiled."""


class PrivilegeError(BeamprofError):
    """A capability is missing."""


class OutputError(BeamprofError):
    """A file cannot be written. Whatever was at its path is untouched."""


class InputError(BeamprofError):
    """A file cannot be read, or is not what it should be."""


class ExportError(BeamprofError):
    """An exporter did not deliver a profile.

    :param retry: whether the agent should keep it and try again.
    :param retry_after: the least number of seconds to wait before that.
    :param unsent: a ``Profile`` with the rest, if a part of it was delivered.
    """

    def __init__(
        self,
        message: str,
        *,
        retry: bool = False,
        retry_after: float | None = None,
        unsent: Any = None,
    ) -> None:
        super().__init__(message)
        self.retry = retry or retry_after is not None
        self.retry_after = None if retry_after is None else max(0.0, float(retry_after))
        self.unsent = unsent
