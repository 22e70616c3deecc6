"""OTLP over HTTP/protobuf."""

from __future__ import annotations

import functools
import gzip
import urllib.request
from collections.abc import Callable
from http.client import BadStatusLine
from urllib.parse import unquote, urlsplit

import urllib3
from google.protobuf import any_pb2
from google.protobuf.message import DecodeError

from beamprof import _native
from beamprof._agent.config.model import Config
from beamprof._agent.exporters import tls
from beamprof._agent.exporters.deadline import TimedPool
from beamprof._agent.exporters.hosts import is_this_host
from beamprof._base.errors import ConfigError, ExportError

_PATH = "/v1development/profiles"
_PROTOBUF = "application/x-protobuf"
_MAX_RESPONSE_BYTES = 4 * 2**20
_RETRIED = (429, 502, 503, 504)
_CURES = {
    401: "Check otlp_headers",
    403: "Check otlp_headers",
    404: "A Collector needs a profiles pipeline, and --feature-gates=service.profilesSupport",
    413: "Lower otlp_max_request_size",
}


class HttpTransport:
    def __init__(self, endpoint: str, config: Config, quote: Callable[[str], str]) -> None:
        if "://" not in endpoint:
            raise ConfigError("the OTLP endpoint must start with http:// or https://")
        url = urlsplit(endpoint)
        if config.otlp_profiles_endpoint is None:
            url = url._replace(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)
        if url.scheme == "http":
            tls.refuse_unused(config)
        self._url = url
        # A query can hold a token.
        self._title = url._replace(query="", fragment="").geturl()
        self._config, self._quote = config, quote
        self._headers = {
            "user-agent": f"beamprof/{_native.VERSION}",
            **config.otlp_headers,
            "content-type": _PROTOBUF,
        }
        if config.otlp_compression == "gzip":
            self._headers["content-encoding"] = "gzip"
        self._pool: TimedPool | None = self._new_pool()

    def send(self, request: bytes) -> bytes:
        if self._config.otlp_compression == "gzip":
            request = gzip.compress(request, compresslevel=4, mtime=0)
        try:
            self._pool = self._pool or self._new_pool()
            post = functools.partial(self._post, request)
            response, body = self._pool.run(post, self._config.otlp_timeout)
        except (urllib3.exceptions.HTTPError, OSError, ConfigError) as error:
            self.close()
            raise ExportError(f"{self._title}: {self._why(error)}", retry=True) from None
        if len(body) > _MAX_RESPONSE_BYTES:
            raise ExportError(f"{self._title} answered with more than 4 MiB. Check the endpoint")
        kind = response.headers.get("content-type", "").lower()
        if 200 <= response.status < 300:
            if kind.startswith("text/html") and body:
                raise ExportError(f"{self._title} answered with a web page. Check the endpoint")
            return body if kind.startswith(_PROTOBUF) else b""
        said = self._quote(_reason(body, kind)).rstrip(".")
        cure = "Give the URL that it leads to" if response.status // 100 == 3 else None
        parts = [
            f"{self._title} answered {response.status}",
            said,
            _CURES.get(response.status, cure),
        ]
        is_retried = response.status in _RETRIED
        raise ExportError(
            ". ".join(filter(None, parts)),
            retry=is_retried,
            retry_after=_retry_after(response) if is_retried else None,
        )

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def _post(
        self, request: bytes, manager: urllib3.PoolManager
    ) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        response = manager.request(
            "POST",
            self._url.geturl(),
            body=request,
            headers=self._headers,
            timeout=urllib3.Timeout(total=self._config.otlp_timeout),
            retries=False,
            # It would take the headers to a host that nobody configured.
            redirect=False,
            preload_content=False,
        )
        body = response.read(_MAX_RESPONSE_BYTES + 1)
        if len(body) > _MAX_RESPONSE_BYTES:
            response.close()
        response.release_conn()
        return response, body

    def _new_pool(self) -> TimedPool:
        return TimedPool(self._new_manager(), self._url.geturl())

    def _new_manager(self) -> urllib3.PoolManager:
        context = tls.context(self._config) if self._url.scheme == "https" else None
        proxy = urllib.request.getproxies().get(self._url.scheme)
        is_direct = is_this_host(self._url.hostname) or urllib.request.proxy_bypass(
            self._url.netloc
        )
        if not proxy or is_direct:
            return urllib3.PoolManager(ssl_context=context)
        try:
            url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
            login = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth))
            address = url._replace(auth=None).url
            return urllib3.ProxyManager(address, proxy_headers=login, ssl_context=context)
        except ValueError:
            raise ConfigError(f"{self._url.scheme}_proxy must be an HTTP proxy's URL") from None

    def _why(self, error: BaseException) -> str:
        """urllib3's own messages have addresses of objects, which would make each one new."""
        if isinstance(error, urllib3.exceptions.ProxyError):
            return f"through the proxy: {self._why(error.original_error)}"
        if isinstance(error, urllib3.exceptions.NewConnectionError):
            return getattr(error.__cause__, "strerror", None) or "cannot connect"
        if isinstance(error, urllib3.exceptions.TimeoutError | TimeoutError):
            return f"no answer within {self._config.otlp_timeout:g} s"
        cause = error.args[-1] if error.args else error
        if problem := getattr(cause, "verify_message", None):
            return f"its certificate is not trusted: {problem.rstrip('.')}. {tls.CURE}"
        if isinstance(cause, BadStatusLine | ConnectionError):
            return "no HTTP answer. If this is a gRPC port, set otlp_protocol to grpc"
        return self._quote(str(cause))


def _reason(body: bytes, kind: str) -> str:
    if kind.startswith(_PROTOBUF):
        try:
            # The message of a google.rpc.Status is field 2, where an Any has its bytes.
            body = any_pb2.Any.FromString(body).value
        except DecodeError:
            return ""
    return "" if kind.startswith("text/html") else body.decode(errors="replace")


def _retry_after(response: urllib3.BaseHTTPResponse) -> float | None:
    try:
        return urllib3.Retry().get_retry_after(response)
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return None
