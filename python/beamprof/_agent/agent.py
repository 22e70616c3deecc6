from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any

from beamprof import _native
from beamprof._agent import plugins
from beamprof._agent.config.model import Config
from beamprof._agent.delivery import Delivery, ExportStats
from beamprof._agent.exporters.directory import DirectoryExporter
from beamprof._agent.exporters.otlp import OtlpExporter
from beamprof._agent.guard import PluginFailed, watched
from beamprof._agent.history.recorder import StateRecorder
from beamprof._agent.log import Reporter, log
from beamprof._agent.pipeline import Processors, Resources
from beamprof._agent.plugins import Detector, Exporter, Processor
from beamprof._base.errors import BeamprofError, ConfigError, TargetError, UsageError
from beamprof._base.text import printable
from beamprof._model.profile import Profile, tables_of
from beamprof._record.profiler import Profiler
from beamprof._targets.vm import Vm

# Looking for a node reads the memory of every VM.
_NODE_SEARCH_SECONDS = 2
_METHODS = {"exporter": "export", "processor": "process", "detector": "detect"}


class Agent:
    """Profiles VMs continuously, in the background, and exports a profile every interval.

    The plugins that are given here come after those that ``config`` names.

    :param command: a command to start. Only the VMs that it starts are sampled.
    """

    def __init__(
        self,
        config: Config | None = None,
        exporters: Iterable[Exporter] = (),
        processors: Iterable[Processor] = (),
        detectors: Iterable[Detector] = (),
        *,
        command: Sequence[str | os.PathLike[str]] | None = None,
    ) -> None:
        self._config = config = config or Config()
        self._command = command
        self._profiler = self._new_profiler()
        self._processor_plugins = _by_name("processor", config, processors)
        self._detector_plugins = _by_name("detector", config, detectors)
        self._exporters = _by_name("exporter", config, [*_built_in(config), *exporters])
        if not self._exporters:
            raise ConfigError(
                "profiles would go nowhere. Give --otlp-endpoint, --output-dir or an exporter"
            )
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None
        self._deliveries: dict[str, Delivery] = {}
        self._vms: dict[str, Vm] = {}
        self._reporter = Reporter()
        # Only files have a place for events and gauges.
        self._archives = {
            name for name, it in self._exporters.items() if isinstance(it, DirectoryExporter)
        }
        self._state: StateRecorder | None = None
        if self._archives and config.record_state:
            self._state = StateRecorder(config.interval, self._reporter.report)

    def __enter__(self) -> Agent:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Attach and start to sample. An agent starts once."""
        with self._lock:
            if self._thread is not None:
                raise UsageError("this Agent was already started. Make a new one")
            is_attached = self._attach()
            config = self._config
            self._resources = Resources(config, self._detector_plugins)
            self._processors = Processors(config, self._processor_plugins, bool(self._archives))
            self._deliveries = {
                name: Delivery(name, exporter, config) for name, exporter in self._exporters.items()
            }
            self._thread = threading.Thread(
                target=self._run, args=[is_attached], name="beamprof agent", daemon=True
            )
            self._thread.start()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until it has ended and flushed. False if ``timeout`` passes first.

        By itself it ends only when the VMs of ``pid``, or the command, have exited.
        """
        self._started()
        return self._ended.wait(timeout if timeout is None else min(timeout, threading.TIMEOUT_MAX))

    def stop(self) -> None:
        """Stop sampling, and give the exporters ``flush_timeout`` to deliver what waits."""
        thread = self._started()
        self._stopping.set()
        self._profiler.interrupt_wait()
        self._ended.wait()
        thread.join()
        if self._error is not None:
            raise self._error

    @property
    def vms(self) -> list[Vm]:
        """The VMs that are being sampled now."""
        try:
            return self._profiler.vms
        except UsageError:
            return []

    @property
    def stats(self) -> dict[str, ExportStats]:
        """By the exporter's name."""
        return {name: delivery.stats for name, delivery in self._deliveries.items()}

    @property
    def child(self) -> subprocess.Popen[bytes] | None:
        """The command's process, once started."""
        return self._profiler.child

    @property
    def _has_lost_the_latest(self) -> bool:
        return any(delivery.has_lost_the_latest for delivery in self._deliveries.values())

    def _started(self) -> threading.Thread:
        if self._thread is None:
            raise UsageError("this Agent is not started. Call start(), or use a with block")
        return self._thread

    def _new_profiler(self) -> _PatientProfiler:
        config = self._config
        all_vms = config.pid is None and config.node is None and self._command is None
        return _PatientProfiler(
            config.pid,
            node=config.node,
            all_vms=all_vms,
            command=self._command,
            rate=config.rate,
            stall_threshold=config.stall_threshold,
            spans=config.spans,
        )

    def _attach(self) -> bool:
        """False if the node is not there. It may be yet to start."""
        try:
            self._profiler.start()
        except TargetError as error:
            if self._config.node is None:
                raise
            self._reporter.report(f"waiting for the node {self._config.node!r}: {error}")
            return False
        return True

    def _run(self, is_attached: bool) -> None:
        try:
            if is_attached:
                self._sample()
            while self._config.node and not self._stopping.wait(_NODE_SEARCH_SECONDS):
                self._profiler = self._new_profiler()
                if self._attach():
                    self._sample()
        except BaseException as error:
            log.error("the agent has stopped sampling: %s", plugins.describe(error))
            self._error = error
        finally:
            self._flush()
            self._ended.set()

    def _sample(self) -> None:
        profiler, interval = self._profiler, self._config.interval
        due = time.monotonic() + interval
        try:
            self._follow(profiler.vms)
            while not self._stopping.is_set():
                wake = min(due, self._state.due) if self._state else due
                if profiler.wait_for_change(wake - time.monotonic()):
                    if profiler.wait(0):
                        break
                    self._follow(profiler.vms)
                if self._state:
                    self._state.read_if_due()
                if time.monotonic() >= due and not self._stopping.is_set():
                    self._publish(profiler.snapshot(reset=True))
                    # After a delay there is one long interval, and no burst of short ones.
                    due = max(due + interval, time.monotonic() + interval / 2)
            else:
                self._follow(profiler.vms)
        finally:
            if self._state:
                self._state.follow({})
            last = profiler.stop()
        if not self._stopping.is_set():
            self._follow([])
        self._publish(last)

    def _follow(self, vms: list[Vm]) -> None:
        running = {vm.instance_id: vm for vm in vms}
        if self._state and running != self._vms:
            self._state.follow(running)
        for instance_id, vm in self._vms.items():
            if instance_id not in running:
                log.info("%s has exited", _title(vm))
        for instance_id, vm in running.items():
            if self._vms.get(instance_id) != vm:
                log.info("sampling %s", _title(vm))
                self._resources.detect(vm)
        self._vms = running

    def _publish(self, profile: Profile) -> None:
        for warning in profile.warnings:
            self._reporter.report(warning)
        if profile.counters.lost:
            log.warning("%d samples were lost, as the buffer was full", profile.counters.lost)
        profile = self._resources.apply(self._state.add_to(profile) if self._state else profile)
        self._resources.keep_only(self._vms)
        if not (deliveries := self._deliveries_for(profile)):
            return
        try:
            processed = self._processors.apply(profile)
        except PluginFailed:
            for delivery in deliveries:
                delivery.put_dropped(profile, "a required processor failed")
            return
        if processed is not None:
            for delivery in self._deliveries_for(processed):
                delivery.put(processed)

    def _deliveries_for(self, profile: Profile) -> list[Delivery]:
        """An idle VM has no samples, but a state."""
        tables = tables_of(profile)
        if tables:
            return list(self._deliveries.values())
        has_state = self._state is not None and tables.has_state
        return [self._deliveries[name] for name in self._archives if has_state]

    def _flush(self) -> None:
        for delivery in self._deliveries.values():
            delivery.begin_flush()
        for delivery in self._deliveries.values():
            delivery.end_flush()
        self._resources.close()
        self._processors.close()


class _PatientProfiler(Profiler):
    def wait_for_change(self, seconds: float) -> bool:
        """Until a VM starts, exits or gets its name. False if none has."""
        return self._not_stopped().wait_for_change(seconds)

    def interrupt_wait(self) -> None:
        if recording := self._recording:
            recording.interrupt_wait()

    def _follow_all(self, preparation: _native.Preparation) -> None:
        # The next VM may be one that we can sample. The refusals are in the profile's warnings.
        with contextlib.suppress(BeamprofError):
            super()._follow_all(preparation)


def _built_in(config: Config) -> list[Exporter]:
    exporters: list[Exporter] = []
    if config.otlp_endpoint or config.otlp_profiles_endpoint:
        exporters.append(OtlpExporter(config))
    if config.output_dir:
        exporters.append(
            DirectoryExporter(
                config.output_dir, max_size=config.output_max_size, max_age=config.output_max_age
            )
        )
    return exporters


def _by_name(kind: str, config: Config, given: Iterable[object]) -> dict[str, Any]:
    named = {}
    for name, options in getattr(config, f"{kind}s").items():
        complain = functools.partial(log.error, "still waiting for the %s %r to load", kind, name)
        with watched(config.plugin_timeout, complain):
            named[name] = plugins.make(kind, name, options, config._place)
    for plugin in given:
        name = plugins.name_of(plugin)
        named[f"{name} {len(named) + 1}" if name in named else name] = plugin
    for name, plugin in named.items():
        if isinstance(plugin, type) or not callable(getattr(plugin, _METHODS[kind], None)):
            raise UsageError(f"the {kind} {name!r} must be an object with {_METHODS[kind]}()")
    return named


def _title(vm: Vm) -> str:
    return f"{printable(vm.node or 'a VM')} (pid {vm.pid})"
