"""The three kinds of plugin, and how those that the configuration names are made."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from beamprof._agent.config.values import nearest
from beamprof._base.errors import BeamprofError, ConfigError

if TYPE_CHECKING:
    from beamprof._model.profile import Profile
    from beamprof._targets.vm import Vm


class Exporter(Protocol):
    """Takes each profile somewhere. If it has ``close()``, that is called after the last."""

    def export(self, profile: Profile, /) -> None:
        """Raise :class:`ExportError` with ``retry=True`` to be given the profile again."""


class Processor(Protocol):
    """Changes each profile before the exporters get it.

    If it fails, the profile goes on unchanged, or is dropped if it has ``required = True``.
    """

    def process(self, profile: Profile, /) -> Profile | None:
        """``None`` drops the profile."""


class Detector(Protocol):
    """Adds to the resource of a VM."""

    def detect(self, vm: Vm, /) -> Mapping[str, str | int]:
        """Called when a VM is attached, and again when its node gets a name."""


def name_of(plugin: object) -> str:
    name = getattr(plugin, "name", None)
    return name if isinstance(name, str) and name else type(plugin).__name__


def describe(error: BaseException) -> str:
    """One line, with the place where a plugin's own error was raised."""
    if isinstance(error, BeamprofError):
        return str(error)
    places = traceback.extract_tb(error.__traceback__)
    place = f" (at {places[-1].filename}:{places[-1].lineno})" if places else ""
    return traceback.format_exception_only(error)[-1].strip() + place


def make(kind: str, name: str, options: Mapping[str, Any], place: str) -> object:
    """Calls the entry point ``name`` in the group of ``kind`` with the options."""
    from importlib import metadata

    installed = metadata.entry_points(group=f"beamprof.{kind}s")
    if name not in installed.names:
        cure = nearest(name, sorted(installed.names)) if installed else "None is installed"
        raise ConfigError(f"{place}there is no {kind} {name!r}. {cure}")
    try:
        factory = installed[name].load()
        _check_options(factory, options)
        return factory(**options)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{place}cannot make the {kind} {name!r}: {describe(error)}") from error


def _check_options(factory: Callable[..., object], options: Mapping[str, Any]) -> None:
    signature = inspect.signature(factory)
    known = signature.parameters
    if all(it.kind is not it.VAR_KEYWORD for it in known.values()):
        for key in options.keys() - known.keys():
            raise ConfigError(
                f"unknown key {key!r}. {nearest(key, known) if known else ''}".strip()
            )
    try:
        signature.bind(**options)
    except TypeError as error:
        raise ConfigError(str(error)) from None
