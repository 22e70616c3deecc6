"""OTLP, whatever the transport: requests that fit, and what a receiver's answer means."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from beamprof._agent.config.model import Config
from beamprof._base.errors import ConfigError, ExportError
from beamprof._formats import otlp
from beamprof._model.profile import Profile, Sample

_log = logging.getLogger("beamprof")

# Pyroscope refuses a profile with more.
_MAX_DISTINCT_SAMPLES = 16_000
_MAX_MESSAGE_CHARACTERS = 500


class _Transport(Protocol):
    def send(self, request: bytes) -> bytes:
        """The encoded response. Raises :class:`ExportError`."""

    def close(self) -> None: ...


class OtlpExporter:
    """Sends profiles as the ``otlp_*`` settings say. Each call is one attempt."""

    name = "otlp"

    def __init__(self, config: Config) -> None:
        self._max_size = config.otlp_max_request_size
        self._rejected = 0
        # Also the token alone, without a scheme such as "Bearer" before it.
        secrets = {
            it for value in config.otlp_headers.values() for it in (value, *value.split()[1:])
        }
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)
        self._transport = self._connect(config)

    def export(self, profile: Profile) -> None:
        parts = list(self._requests(profile, profile.samples))
        for place, (_, request) in enumerate(parts):
            try:
                self._read(self._transport.send(request))
            except ExportError as error:
                if place:
                    unsent = tuple(sample for rest, _ in parts[place:] for sample in rest)
                    counters = replace(profile.counters, samples=sum(it.count for it in unsent))
                    error.unsent = replace(profile, samples=unsent, counters=counters)
                raise

    def close(self) -> None:
        self._transport.close()

    def _connect(self, config: Config) -> _Transport:
        endpoint = config.otlp_profiles_endpoint or config.otlp_endpoint
        if endpoint is None:
            raise ConfigError("there is no receiver to send to. Set otlp_endpoint")
        if config.otlp_protocol != "grpc":
            from beamprof._agent.exporters.http import HttpTransport

            return HttpTransport(endpoint, config, self._quote)
        try:
            from beamprof._agent.exporters.grpc import GrpcTransport
        except ImportError:
            raise ConfigError(
                "gRPC is not installed. Install beamprof[grpc], or use http/protobuf"
            ) from None
        return GrpcTransport(endpoint, config, self._quote)

    def _requests(
        self, profile: Profile, samples: tuple[Sample, ...]
    ) -> Iterator[tuple[tuple[Sample, ...], bytes]]:
        if not samples:
            return
        pieces = math.ceil(len(samples) / _MAX_DISTINCT_SAMPLES)
        if pieces == 1:
            request = otlp.encode(replace(profile, samples=samples))
            pieces = math.ceil(len(request) / self._max_size)
            if pieces > 1 and len(samples) == 1:
                samples = _halves(samples[0])
            # A stack that is too large by itself is left for the receiver to judge.
            if pieces == 1 or len(samples) == 1:
                yield samples, request
                return
        step = math.ceil(len(samples) / pieces)
        for start in range(0, len(samples), step):
            yield from self._requests(profile, samples[start : start + step])

    def _read(self, response: bytes) -> None:
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2

        try:
            answer = profiles_service_pb2.ExportProfilesServiceResponse.FromString(response)
        except DecodeError:
            raise ExportError("the receiver's answer is not OTLP. Check the endpoint") from None
        rejected = answer.partial_success.rejected_profiles
        message = self._quote(answer.partial_success.error_message)
        if rejected:
            self._rejected += rejected
            counts = f"{rejected:,} of a request's profiles, {self._rejected:,} in all"
            _log.error("the OTLP receiver rejected %s: %s", counts, message or "it gave no reason")
        elif message:
            _log.warning("the OTLP receiver warns: %s", message)

    def _quote(self, text: str) -> str:
        """What a receiver said, fit for a log. It may have repeated a header."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text[:_MAX_MESSAGE_CHARACTERS].split())


def _halves(sample: Sample) -> tuple[Sample, ...]:
    """Just the sample, unless it has timestamps enough to matter."""
    times = sample.timestamps_ns
    if len(times) != sample.count or len(times) < 64:
        return (sample,)
    halves = times[: len(times) // 2], times[len(times) // 2 :]
    return tuple(replace(sample, count=len(half), timestamps_ns=half) for half in halves)
