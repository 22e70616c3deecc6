"""OTLP receivers on loopback: a real Collector, and mocks that answer as they are told."""

import contextlib
import functools
import gzip
import http.server
import json
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from concurrent import futures
from dataclasses import dataclass, field

import grpc
import trustme
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2_grpc

from support import otlp
from support.builds import tool
from support.vm import wait_until


@contextlib.contextmanager
def reserved_port():
    """It refuses connections. A server can still bind it, but the kernel gives it to no other."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Certificates:
    """An authority, and files that it signed for a server and for a client."""

    def __init__(self, directory, host="127.0.0.1"):
        directory.mkdir()
        authority = trustme.CA()
        server, client = authority.issue_cert(host), authority.issue_cert("agent.test")
        blobs = {
            "authority": authority.cert_pem,
            "server": server.cert_chain_pems[0],
            "server_key": server.private_key_pem,
            "client": client.cert_chain_pems[0],
            "client_key": client.private_key_pem,
        }
        for name, blob in blobs.items():
            setattr(self, name, directory / f"{name}.pem")
            blob.write_to_path(directory / f"{name}.pem")


class Collector:
    def __init__(self, directory, ports, certificates=None):
        self._directory, self._certificates = directory, certificates
        self._ports = dict(zip(["http", "grpc"], ports, strict=True))
        self._outputs, self._process = [], None

    def endpoint(self, protocol):
        scheme = "https" if self._certificates else "http"
        return f"{scheme}://127.0.0.1:{self._ports[protocol.removesuffix('/protobuf')]}"

    def start(self):
        self._outputs.append(self._directory / f"received-{len(self._outputs)}.pb")
        protocols = {name: {"endpoint": f"127.0.0.1:{port}"} for name, port in self._ports.items()}
        if files := self._certificates:
            tls = {"cert_file": files.server, "key_file": files.server_key}
            for settings in protocols.values():
                settings["tls"] = tls | {"client_ca_file": files.authority}
        output = {"path": self._outputs[-1], "format": "proto", "flush_interval": "50ms"}
        config = {
            "receivers": {"otlp": {"protocols": protocols}},
            "exporters": {"file": output},
            "service": {"pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}}},
        }
        path = self._directory / "collector.yaml"
        path.write_text(json.dumps(config, default=str))
        gate = "--feature-gates=service.profilesSupport"
        self._process = subprocess.Popen([tool("collector") / "collector", "--config", path, gate])
        wait_until(self._is_listening)

    def stop(self):
        if self._process is not None:
            self._process.terminate()
            self._process.wait(30)

    def rows(self):
        return otlp.rows(*(it for path in self._outputs for it in _length_prefixed(path)))

    def _is_listening(self):
        assert self._process.poll() is None, "the Collector has exited"
        for port in self._ports.values():
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)):
                    return False
        return True


def _length_prefixed(path):
    rest = path.read_bytes()
    while len(rest) >= 4 and len(rest) >= (end := 4 + int.from_bytes(rest[:4], "big")):
        yield otlp.Request.FromString(rest[4:end])
        rest = rest[end:]


@dataclass
class Answer:
    status: int | grpc.StatusCode = 200
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    retry_info: float | None = None
    hangs: bool = False
    delay: float = 0

    @property
    def accepts(self):
        if self.status != 200 or self.hangs:
            return False
        return not otlp.Response.FromString(self.body).partial_success.rejected_profiles


def rejection():
    """Success, but for the request's one profile."""
    return Answer(body=otlp.Response(partial_success={"rejected_profiles": 1}).SerializeToString())


@dataclass
class Call:
    request: otlp.Request
    headers: dict
    path: str
    answer: Answer
    time: float = field(default_factory=time.monotonic)

    @functools.cached_property
    def rows(self):
        return otlp.rows(self.request)


class _Mock:
    """Gives its `answers` in turn, and then takes everything."""

    def __init__(self):
        self.answers, self.calls = [], []
        self._closing = threading.Event()

    def __enter__(self):
        return self

    def rows(self):
        return [row for call in self.calls if call.answer.accepts for row in call.rows]

    def _answer(self, request, headers, path):
        answer = self.answers.pop(0) if self.answers else Answer()
        self.calls.append(Call(request, headers, path, answer))
        if answer.hangs:
            self._closing.wait()
        self._closing.wait(answer.delay)
        return answer


class HttpMock(_Mock):
    protocol = "http/protobuf"

    def __init__(self, certificates=None):
        super().__init__()
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.answer = self._answer
        self._server.handle_error = lambda *_: None
        if certificates:
            self._server.socket = _with_tls(self._server.socket, certificates)
        scheme = "https" if certificates else "http"
        self.endpoint = f"{scheme}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()

    def __exit__(self, *exception):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers["content-length"]))
        if headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        answer = self.server.answer(otlp.Request.FromString(body), headers, self.path)
        self.send_response(answer.status)
        usual = {"Content-Type": "application/x-protobuf", "Content-Length": len(answer.body)}
        for name, value in (usual | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *arguments):
        pass


class GrpcMock(_Mock):
    protocol = "grpc"

    def __init__(self, certificates=None):
        super().__init__()
        self._pool = futures.ThreadPoolExecutor(4)
        self._server = grpc.server(self._pool)
        profiles_service_pb2_grpc.add_ProfilesServiceServicer_to_server(self, self._server)
        if certificates:
            pair = certificates.server_key.read_bytes(), certificates.server.read_bytes()
            port = self._server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
        else:
            port = self._server.add_insecure_port("127.0.0.1:0")
        self.endpoint = f"{'https' if certificates else 'http'}://127.0.0.1:{port}"
        self._server.start()

    def __exit__(self, *exception):
        self._closing.set()
        self._server.stop(None).wait()
        self._pool.shutdown()

    def Export(self, request, context):
        answer = self._answer(request, dict(context.invocation_metadata()), "")
        if answer.retry_info is not None:
            info, status = error_details_pb2.RetryInfo(), status_pb2.Status()
            info.retry_delay.FromMilliseconds(round(1000 * answer.retry_info))
            status.details.add().Pack(info)
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        if answer.status != 200:
            context.abort(answer.status, answer.body.decode())
        return otlp.Response.FromString(answer.body)


class Dripper:
    """Answers each connection with `at_once`, and then with a byte now and then, for ever."""

    def __init__(self, at_once, certificates=None):
        self.heard, self.hung_up = b"", threading.Event()
        dripper = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                dripper.heard += self.request.recv(1 << 16)
                with contextlib.suppress(OSError):
                    self.request.sendall(at_once)
                    while not dripper.hung_up.wait(0.02):
                        self.request.sendall(b"0")
                dripper.hung_up.set()

        self._server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
        if certificates:
            self._server.socket = _with_tls(self._server.socket, certificates)
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.hung_up.set()
        self._server.shutdown()
        self._server.server_close()


def _with_tls(listener, certificates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates.server, certificates.server_key)
    return context.wrap_socket(listener, server_side=True)
