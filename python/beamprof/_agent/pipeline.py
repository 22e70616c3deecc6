"""What is done to a profile between the profiler and the exporters."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace

from beamprof._agent.config.model import Config
from beamprof._agent.config.values import is_attribute
from beamprof._agent.guard import Guard, PluginFailed
from beamprof._agent.plugins import Detector, Processor
from beamprof._base.errors import UsageError
from beamprof._model.profile import Profile, Sample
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
        resources: dict[object, _Attributes] = {}
        samples = []
        for sample in profile.samples:
            vm = sample.resource.get("service.instance.id")
            if vm not in resources:
                resources[vm] = {
                    **sample.resource,
                    **self._configured,
                    **self._detected.get(vm, {}),
                }
            samples.append(
                Sample(
                    sample.stack, sample.labels, sample.count, resources[vm], sample.timestamps_ns
                )
            )
        return replace(profile, samples=tuple(samples))

    def close(self) -> None:
        for _, guard in self._detectors:
            guard.close()


class Processors:
    def __init__(self, config: Config, processors: Mapping[str, Processor]) -> None:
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
            profile = _without_pids(profile)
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
    result = _merge_equal(result, result.samples, _content)
    _check({pair for it in result.samples for pair in (*it.labels.items(), *it.resource.items())})
    return result


def _check(attributes: Iterable[tuple[object, object]]) -> None:
    for key, value in attributes:
        if not is_attribute(key, value):
            raise UsageError(f"{key!r} must be text or a whole number, not {type(value).__name__}")


def _without_pids(profile: Profile) -> Profile:
    """A recording's equal stacks are one object, which spares us hashing them."""
    distinct: dict[Hashable, _Attributes] = {}
    shorter = {}
    for key, labels in {id(it.labels): it.labels for it in profile.samples}.items():
        kept = {name: value for name, value in labels.items() if name != "beam.process.pid"}
        shorter[key] = distinct.setdefault(frozenset(kept.items()), kept)
    samples = [
        Sample(it.stack, shorter[id(it.labels)], it.count, it.resource, it.timestamps_ns)
        for it in profile.samples
    ]
    return _merge_equal(profile, samples, lambda it: (id(it.stack), id(it.labels), id(it.resource)))


def _content(sample: Sample) -> Hashable:
    return tuple(sample.stack), frozenset(sample.labels.items()), frozenset(sample.resource.items())


def _merge_equal(
    profile: Profile, samples: Iterable[Sample], key: Callable[[Sample], Hashable]
) -> Profile:
    """The total follows the samples."""
    groups: dict[Hashable, list[Sample]] = {}
    for it in samples:
        groups.setdefault(key(it), []).append(it)
    merged = tuple(group[0] if len(group) == 1 else _merged(group) for group in groups.values())
    counters = replace(profile.counters, samples=sum(sample.count for sample in merged))
    return replace(profile, samples=merged, counters=counters)


def _merged(samples: list[Sample]) -> Sample:
    return replace(
        samples[0],
        count=sum(sample.count for sample in samples),
        timestamps_ns=tuple(sorted(time for it in samples for time in it.timestamps_ns)),
    )
