"""OTLP over gRPC."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

import grpc  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]

from beamprof import _native
from beamprof._agent.config import values
from beamprof._agent.config.model import Config
from beamprof._agent.exporters import tls
from beamprof._agent.exporters.hosts import is_this_host
from beamprof._base.errors import ExportError

_METHOD = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"
_RETRIED = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
# By a status, or by words in its message. The first that is found counts.
_CURES = {
    "CERTIFICATE_VERIFY_FAILED": tls.CURE,
    "verification check failed": tls.CURE,
    "not in peer certificate": tls.CURE,
    "Failed parsing HTTP/2": "Set otlp_protocol to http/protobuf, or give the gRPC port",
    "UNAUTHENTICATED": "Check otlp_headers",
    "PERMISSION_DENIED": "Check otlp_headers",
    "UNIMPLEMENTED": (
        "A Collector needs a profiles pipeline, and --feature-gates=service.profilesSupport"
    ),
}


class GrpcTransport:
    def __init__(self, endpoint: str, config: Config, quote: Callable[[str], str]) -> None:
        url = values.url_of(endpoint)
        self._has_tls = url.scheme == "https" if url.scheme else not config.otlp_insecure
        self._address = url.netloc if url.port else f"{url.netloc}:{values.port_of(url)}"
        self._is_local = is_this_host(url.hostname)
        self._config, self._quote = config, quote
        self._channel: grpc.Channel | None = None
        # gRPC would report a bad file only as a receiver that is unavailable.
        if self._has_tls:
            tls.context(config)
        else:
            tls.refuse_unused(config)

    def send(self, request: bytes) -> bytes:
        try:
            self._channel = self._channel or self._new_channel()
            response: bytes = self._channel.unary_unary(_METHOD)(
                request,
                timeout=self._config.otlp_timeout,
                metadata=[
                    (name, value.encode() if name.endswith("-bin") else value)
                    for name, value in self._config.otlp_headers.items()
                ],
            )
        except OSError as error:
            raise ExportError(
                f"cannot read {error.filename}: {error.strerror}", retry=True
            ) from None
        except grpc.RpcError as error:
            # The old channel would add its own backoff to ours, and keep old certificates.
            self.close()
            raise self._failure(error) from None
        return response

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()

    def _new_channel(self) -> grpc.Channel:
        config = self._config
        options = [
            ("grpc.primary_user_agent", f"beamprof/{_native.VERSION}"),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", int(not self._is_local)),
        ]
        compression = grpc.Compression.Gzip if config.otlp_compression == "gzip" else None
        target = f"dns:///{self._address}"
        if not self._has_tls:
            return grpc.insecure_channel(target, options, compression)
        files = config.otlp_certificate, config.otlp_client_key, config.otlp_client_certificate
        credentials = grpc.ssl_channel_credentials(*map(_content, files))
        return grpc.secure_channel(target, credentials, options, compression)

    def _failure(self, error: grpc.Call) -> ExportError:
        code, said = error.code().name, self._quote(error.details() or "").rstrip(".")
        cure = next((it for sign, it in _CURES.items() if sign in f"{code} {said}"), None)
        delay = _retry_delay(error)
        is_retried = code in _RETRIED or (code == "RESOURCE_EXHAUSTED" and delay is not None)
        return ExportError(
            ". ".join(filter(None, [f"{self._address}: {code}", said, cure])),
            retry=is_retried,
            retry_after=delay if is_retried else None,
        )


def _content(path: str | os.PathLike[str] | None) -> bytes | None:
    return None if path is None else Path(path).read_bytes()


def _retry_delay(error: grpc.Call) -> float | None:
    encoded = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
    info = error_details_pb2.RetryInfo()
    try:
        if any(detail.Unpack(info) for detail in status_pb2.Status.FromString(encoded).details):
            return float(info.retry_delay.seconds + info.retry_delay.nanos / 1e9)
    except DecodeError:
        pass
    return None
