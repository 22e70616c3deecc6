"""What is done to a profile between the profiler and the exporters."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Mapping

from beamprof._agent import stand_ins
from beamprof._agent.config.model import Config
from beamprof._agent.config.values import is_attribute
from beamprof._agent.guard import Guard, PluginFailed
from beamprof._agent.plugins import Detector, Processor
from beamprof._base.errors import UsageError
from beamprof._model.profile import Profile, profile_of, tables_of
from beamprof._model.timeline import timeline_of, with_only
from beamprof._targets.vm import Vm

_Attributes = Mapping[str, str | int]


class Resources:
    """Adds the configured and the detected attributes to each VM's own."""

    def __init__(self, config: Config, detectors: Mapping[str, Detector]) -> None:
        self._configured = dict(config.resource)
        if config.service_name:
            self._configured["service.name"] = config.service_name
        self._detectors = [
            (
                it,
                Guard(f"detector {name!r}", config.plugin_timeout, "VMs go without its attributes"),
            )
            for name, it in detectors.items()
        ]
        self._detected: dict[object, dict[str, str | int]] = {}

    def detect(self, vm: Vm) -> None:
        detected = self._detected.setdefault(vm.instance_id, {})
        for detector, guard in self._detectors:
            with contextlib.suppress(PluginFailed):
                detected |= guard.call(functools.partial(_detect, detector, vm))

    def keep_only(self, instance_ids: Iterable[str]) -> None:
        self._detected = {it: self._detected[it] for it in instance_ids}

    def apply(self, profile: Profile) -> Profile:
        return profile_of(tables_of(profile).map_resources(self._completed))

    def _completed(self, own: _Attributes) -> _Attributes:
        return {**own, **self._configured, **self._detected.get(own.get("service.instance.id"), {})}

    def close(self) -> None:
        for _, guard in self._detectors:
            guard.close()


class Processors:
    def __init__(
        self, config: Config, processors: Mapping[str, Processor], keeps_state: bool = False
    ) -> None:
        self._keeps_state = keeps_state
        self._keeps_pids = config.pid_label
        self._steps = []
        for name, processor in processors.items():
            is_required = bool(getattr(processor, "required", False))
            consequence = "Profiles are dropped" if is_required else "Profiles go on without it"
            guard = Guard(f"processor {name!r}", config.plugin_timeout, consequence)
            self._steps.append((processor, guard, is_required))

    def apply(self, profile: Profile) -> Profile | None:
        """Raises :class:`PluginFailed` if a required processor does."""
        if not self._keeps_pids:
            profile = profile_of(tables_of(profile).without_label("beam.process.pid"))
        tables = tables_of(profile)
        if not self._steps or not tables.has_state:
            return self._in_turn(profile)
        bare = profile_of(with_only(tables, (), ()))
        result = self._in_turn(bare) if tables else bare
        if result is None or not self._keeps_state:
            return result
        state = stand_ins.processed(timeline_of(tables), profile, self._in_turn)
        return profile_of(with_only(tables_of(result), state.events, state.gauges))

    def _in_turn(self, profile: Profile) -> Profile | None:
        for processor, guard, is_required in self._steps:
            try:
                processed = guard.call(functools.partial(_process, processor, profile))
            except PluginFailed:
                if is_required:
                    raise
                continue
            if processed is None:
                return None
            profile = processed
        return profile

    def close(self) -> None:
        for _, guard, _ in self._steps:
            guard.close()


def _detect(detector: Detector, vm: Vm) -> _Attributes:
    attributes = detector.detect(vm)
    if not isinstance(attributes, Mapping):
        raise UsageError(f"it must return a mapping, not {type(attributes).__name__}")
    _check(attributes.items())
    return dict(attributes)


def _process(processor: Processor, profile: Profile) -> Profile | None:
    """Checks the result here, or an exporter would get the blame for it."""
    result = processor.process(profile)
    if result is None:
        return None
    if not isinstance(result, Profile):
        raise UsageError(f"it must return a Profile or None, not {type(result).__name__}")
    tables = tables_of(result).summed().recounted()
    columns = tables.columns()
    _check({pair for it in (*columns.label_sets(), *columns.resources()) for pair in it.items()})
    return profile_of(tables)


def _check(attributes: Iterable[tuple[object, object]]) -> None:
    for key, value in attributes:
        if not is_attribute(key, value):
            raise UsageError(f"{key!r} must be text or a whole number, not {type(value).__name__}")
