"""Every setting, once. Its name is also its key in a file, its variable and its flag."""

# ruff: noqa: RUF009 - _setting makes a field, not a shared default

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from beamprof import _native
from beamprof._agent.config import sources, values
from beamprof._base.errors import ConfigError
from beamprof._record.profiler import DEFAULT_STALL_THRESHOLD, stall_seconds

_StrPath = str | os.PathLike[str]


def _setting(default: object, parse: values.Parser, flag: str = "", about: str = "") -> Any:
    """With ``flag``, which names its value in the help, the command takes it as an option."""
    metadata = {"parse": parse, "flag": flag, "about": about}
    return dataclasses.field(default=default, metadata=metadata)


def _table(parse: values.Parser, *, is_secret: bool) -> Any:
    return dataclasses.field(default_factory=dict, repr=not is_secret, metadata={"parse": parse})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of an :class:`Agent`. Only :meth:`load` reads a file and the environment.

    Durations are seconds and sizes are bytes. Text such as ``"2m"`` or ``"1GB"`` is converted.
    """

    pid: int | Sequence[int] | None = _setting(None, values.pids)
    node: str | None = _setting(None, values.text)
    rate: int = _setting(
        19, values.whole_number(1, _native.MAX_RATE), "HZ", "samples per second of CPU time"
    )
    interval: float = _setting(10, values.duration(0.1), "TIME", "the length of each profile")
    stall_threshold: float = _setting(
        DEFAULT_STALL_THRESHOLD, stall_seconds, "TIME", "a longer turn is a stall"
    )
    spans: bool = _setting(False, values.boolean, "BOOL", "link samples to OpenTelemetry spans")
    pid_label: bool = _setting(False, values.boolean, "BOOL", "keep the label beam.process.pid")
    service_name: str | None = _setting(
        None, values.text, "NAME", "for all VMs, instead of each node's name"
    )
    resource: Mapping[str, str | int] = _table(values.attributes, is_secret=False)

    output_dir: _StrPath | None = _setting(None, values.path, "DIR", "keep pprof files here")
    output_max_size: int = _setting(
        10**9, values.size, "SIZE", "the oldest files are removed to stay within this"
    )
    output_max_age: float | None = _setting(
        None, values.age, "TIME", "files are removed when they are older than this, such as 7d"
    )
    record_state: bool = _setting(
        True, values.boolean, "BOOL", "keep memory, mailboxes, exits and more in the files"
    )

    otlp_endpoint: str | None = _setting(
        None, values.endpoint, "URL", "send OTLP to this receiver, such as http://localhost:4318"
    )
    otlp_profiles_endpoint: str | None = _setting(
        None, values.endpoint, "URL", "the same, but no path is added to it"
    )
    otlp_protocol: str = _setting(
        "http/protobuf", values.choice("http/protobuf", "grpc"), "NAME", "http/protobuf or grpc"
    )
    otlp_headers: Mapping[str, str] = _table(values.headers, is_secret=True)
    otlp_compression: str = _setting("gzip", values.choice("gzip", "none"), "NAME", "gzip or none")
    otlp_timeout: float = _setting(
        10, values.duration(0.001), "TIME", "for the whole of each request"
    )
    # Pyroscope stops at 2 MiB, in a form of its own that is larger.
    otlp_max_request_size: int = _setting(10**6, values.size, "SIZE", "before compression")
    otlp_max_label_sets: int = _setting(
        1000,
        values.whole_number(20, 1_000_000),
        "N",
        "for each VM; a backend keeps one series each",
    )
    otlp_insecure: bool = _setting(
        False, values.boolean, "BOOL", "no TLS for a gRPC endpoint without a scheme"
    )
    otlp_certificate: _StrPath | None = _setting(
        None, values.path, "FILE", "the authorities to trust, instead of the system's"
    )
    otlp_client_certificate: _StrPath | None = _setting(None, values.path, "FILE", "for mutual TLS")
    otlp_client_key: _StrPath | None = _setting(None, values.path, "FILE", "for mutual TLS")

    queue_size: int = _setting(
        60, values.whole_number(1, 100_000), "N", "profiles that can wait for each exporter"
    )
    flush_timeout: float = _setting(
        10, values.duration(0), "TIME", "how long exporters get to finish at the end"
    )
    plugin_timeout: float = _setting(
        15, values.duration(0.001), "TIME", "after this, a plugin counts as hanging"
    )
    exporters: Mapping[str, Mapping[str, Any]] = _table(values.plugins, is_secret=True)
    processors: Mapping[str, Mapping[str, Any]] = _table(values.plugins, is_secret=True)
    detectors: Mapping[str, Mapping[str, Any]] = _table(values.plugins, is_secret=True)

    # Plugins' options are checked only when an agent makes them, and errors name their file.
    _place = ""

    def __post_init__(self) -> None:
        for setting in dataclasses.fields(self):
            value = getattr(self, setting.name)
            if value is not None or setting.default is not None:
                parsed = sources.parsed(_PARSERS[setting.name], value, setting.name)
                object.__setattr__(self, setting.name, parsed)
        if self.pid is not None and self.node is not None:
            raise ConfigError("pid and node are both set. Give one, or neither for all VMs")
        if (self.otlp_client_certificate is None) != (self.otlp_client_key is None):
            raise ConfigError("otlp_client_certificate and otlp_client_key go together. Give both")

    @classmethod
    def load(cls, path: _StrPath | None = None, /, **overrides: Any) -> Config:
        """From a TOML file, then ``OTEL_*``, then ``BEAMPROF_*``, then ``overrides``."""
        file = sources.file(path)
        config = cls(**sources.settings(_PARSERS, file, overrides))
        object.__setattr__(config, "_place", "" if file is None else f"{file}: ")
        return config


_PARSERS = {setting.name: setting.metadata["parse"] for setting in dataclasses.fields(Config)}
