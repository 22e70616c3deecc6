"""OTLP, whatever the transport: requests that fit, and what a receiver's answer means."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Protocol

from beamprof._agent.config.model import Config
from beamprof._agent.exporters.series import LabelSets
from beamprof._agent.log import Reporter, log
from beamprof._base.errors import ConfigError, ExportError
from beamprof._formats import otlp
from beamprof._model.profile import Profile, Sample, profile_of, tables_of
from beamprof._native import Tables

# Pyroscope refuses a profile with more.
_MAX_DISTINCT_SAMPLES = 16_000
# It also keeps only one profile for a label set and a time, so a VM's parts start this far apart.
_PART_STEP_NS = 10**6
_MAX_MESSAGE_CHARACTERS = 500


class _Transport(Protocol):
    def send(self, request: bytes) -> bytes:
        """The encoded response. Raises :class:`ExportError`."""

    def close(self) -> None: ...


class Request(NamedTuple):
    profile: Profile
    start_ns: int
    content: bytes


class _Rejected(ExportError):
    """The receiver answered with success, but did not keep the profile."""


class OtlpExporter:
    """Sends profiles as the ``otlp_*`` settings say. Each call is one attempt."""

    name = "otlp"

    def __init__(self, config: Config) -> None:
        self._client = Client(config)
        # A retry must not change a request. By the id of each failed profile, while that lives.
        self._left: dict[int, list[Request]] = {}

    def export(self, profile: Profile) -> None:
        """A part that is refused does not hold back the others. One that is rejected is logged."""
        requests = self._left.get(id(profile)) or list(self._client.requests(profile))
        failure, unsent = None, []
        for place, request in enumerate(requests):
            try:
                self._client.send(request.content)
            except _Rejected as rejection:
                log.error("%s", rejection)
            except ExportError as error:
                failure = error
                unsent += requests[place:] if error.retry else [request]
                if error.retry:
                    break
        if failure is not None:
            if len(unsent) < len(requests):
                failure.unsent = profile = _rest_of(profile, requests, unsent)
            if id(profile) not in self._left:
                self._left[id(profile)] = unsent
                weakref.finalize(profile, self._left.pop, id(profile))
            raise failure

    def close(self) -> None:
        self._client.close()


def _rest_of(profile: Profile, requests: list[Request], unsent: list[Request]) -> Profile:
    """It starts before the parts that were sent, in case it is split anew."""
    samples = tuple(sample for it in unsent for sample in it.profile.samples)
    counters = replace(profile.counters, samples=sum(it.count for it in samples))
    left = set(map(id, unsent))
    start_ns = max(min(it.start_ns for it in requests if id(it) not in left) - _PART_STEP_NS, 0)
    duration_ns = profile.start_ns + profile.duration_ns - start_ns
    return replace(
        profile, samples=samples, counters=counters, start_ns=start_ns, duration_ns=duration_ns
    )


def client_of(exporter: object) -> Client | None:
    """For the agent, which counts request by request. None if a plugin has its own ``export``."""
    export = getattr(exporter, "export", None)
    if isinstance(exporter, OtlpExporter) and export == OtlpExporter.export.__get__(exporter):
        return exporter._client
    return None


class Client:
    def __init__(self, config: Config) -> None:
        self._max_size = config.otlp_max_request_size
        self._label_sets = LabelSets(config.otlp_max_label_sets)
        self._rejected = 0
        self._reporter = Reporter()
        # Also the token alone, without a scheme such as "Bearer" before it.
        secrets = {
            it for value in config.otlp_headers.values() for it in (value, *value.split()[1:])
        }
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)
        self._transport = self._connect(config)

    def requests(self, profile: Profile) -> Iterator[Request]:
        """Each is of one VM, as a receiver says how many profiles it rejects, but not which."""
        for tables in tables_of(profile).by_resource():
            yield from self._split(self._label_sets.bounded(tables))

    def send(self, request: bytes) -> None:
        self._read(self._transport.send(request))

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

    def _split(self, whole: Tables) -> Iterator[Request]:
        left, shift = [whole], 0
        while left:
            tables = left.pop()
            if not tables.total:
                continue
            pieces = math.ceil(len(tables) / _MAX_DISTINCT_SAMPLES)
            if pieces == 1:
                # Earlier, so that its samples stay within it. A made-up profile can start at 0.
                start_ns = whole.start_ns + (-shift if shift <= whole.start_ns else shift)
                profile = profile_of(tables)
                request = otlp.encode(profile, start_ns)
                pieces = math.ceil(len(request) / self._max_size)
                if pieces > 1 and len(tables) == 1:
                    tables = tables_of(replace(profile, samples=_halves(profile.samples[0])))
                # A stack that is too large by itself is left for the receiver to judge.
                if pieces == 1 or len(tables) == 1:
                    yield Request(profile, start_ns, request)
                    shift += _PART_STEP_NS
                    continue
            rows, step = list(range(len(tables))), math.ceil(len(tables) / pieces)
            left += [tables.take(rows[it : it + step]) for it in reversed(rows[::step])]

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
            raise _Rejected(
                f"the OTLP receiver rejected {counts}: {message or 'it gave no reason'}"
            )
        if message:
            self._reporter.report(f"the OTLP receiver warns: {message}")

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
