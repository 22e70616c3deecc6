"""One attempt to send, against mock receivers that misbehave."""

import email.utils
import socket
import subprocess
import sys
import threading
import time

import grpc
import pytest
from beamprof import Config, ConfigError, ExportError, OtlpExporter
from beamprof._agent.exporters.hosts import is_this_host
from google.rpc import status_pb2
from support import otlp
from support.agents import made_profile
from support.receivers import Answer, Certificates, Dripper, GrpcMock, HttpMock, reserved_port
from support.sending import failure, send
from support.vm import wait_until

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")

Code = grpc.StatusCode
both_transports = pytest.mark.parametrize("kind", [HttpMock, GrpcMock])


@both_transports
def test_headers_are_sent(kind):
    with kind() as mock:
        send(mock, otlp_headers={"X-Scope-OrgID": "team a"})
    (call,) = mock.calls
    assert call.headers["x-scope-orgid"] == "team a"
    assert call.headers["user-agent"].startswith("beamprof/")


def test_paths_and_compression():
    with HttpMock() as mock:
        send(mock)
        send(mock, otlp_endpoint=f"{mock.endpoint}/base/", otlp_compression="none")
        send(mock, otlp_endpoint=f"{mock.endpoint}/v1development/profiles")
        send(mock, otlp_profiles_endpoint=f"{mock.endpoint}/exact?a=b")
    assert [(it.path, it.headers.get("content-encoding")) for it in mock.calls] == [
        ("/v1development/profiles", "gzip"),
        ("/base/v1development/profiles", None),
        ("/v1development/profiles", "gzip"),
        ("/exact?a=b", "gzip"),
    ]


def test_grpc_without_a_scheme_has_tls_unless_insecure():
    with GrpcMock() as mock:
        bare = mock.endpoint.removeprefix("http://")
        assert failure(mock, otlp_endpoint=bare).retry
        send(mock, otlp_endpoint=bare, otlp_insecure=True)
    assert len(mock.calls) == 1


def test_a_proxy_is_used_unless_the_host_is_exempt(monkeypatch):
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: look_up("127.0.0.1", *rest))
    with HttpMock() as proxy, HttpMock() as mock:
        named = mock.endpoint.replace("127.0.0.1", "collector.test")
        monkeypatch.setenv("http_proxy", proxy.endpoint.replace("//", "//me:pw@"))
        send(mock, otlp_endpoint=named)
        monkeypatch.setenv("no_proxy", "collector.test")
        send(mock, otlp_endpoint=named)
    assert [it.path for it in proxy.calls] == [f"{named}/v1development/profiles"]
    assert proxy.calls[0].headers["proxy-authorization"] == "Basic bWU6cHc="
    (direct,) = mock.calls
    assert "proxy-authorization" not in direct.headers


@both_transports
@pytest.mark.parametrize("host", ["127.0.0.1", "LocalHost"])
def test_loopback_is_reached_without_a_proxy(kind, host, monkeypatch):
    with Dripper(b"") as proxy, kind() as mock:
        for name in ("http_proxy", "https_proxy", "grpc_proxy"):
            monkeypatch.setenv(name, f"http://{proxy.address}")
        send(mock, otlp_endpoint=mock.endpoint.replace("127.0.0.1", host))
    assert (len(mock.calls), proxy.heard) == (1, b"")


def test_which_hosts_are_loopback():
    ours = ["localhost.", "a.localhost", "127.9.9.9", "::1", "::ffff:127.0.0.1", "0.0.0.0"]
    others = ["localhost.test", "notlocalhost", "127.0.0.1.test", "192.0.2.1", "2001:db8::1"]
    assert list(filter(is_this_host, ours + others)) == ours


HEAD = b"HTTP/1.1 200 OK\r\n"


def assert_times_out(**settings):
    exporter = OtlpExporter(Config(otlp_timeout=0.5, **settings))
    started = time.monotonic()
    with pytest.raises(ExportError, match=r"no answer within 0\.5 s|DEADLINE_EXCEEDED") as raised:
        exporter.export(made_profile())
    assert 0.45 < time.monotonic() - started < 3
    assert raised.value.retry


@pytest.mark.parametrize(
    ("scheme", "protocol", "at_once"),
    [
        ("http", "http/protobuf", HEAD + b"Slow: "),
        ("http", "http/protobuf", HEAD + b"Content-Length: 99999\r\n\r\n"),
        ("http", "http/protobuf", HEAD + b"Transfer-Encoding: chunked\r\n\r\n"),
        ("https", "http/protobuf", HEAD + b"Connection: close\r\n\r\n"),
        ("http", "grpc", b"\0\x30\0\x04\0\0\0\0\0"),
    ],
    ids=["head", "body", "chunk", "tls", "grpc"],
)
def test_the_timeout_is_for_the_whole_of_an_answer_that_drips(scheme, protocol, at_once, tmp_path):
    files = Certificates(tmp_path / "files") if scheme == "https" else None
    with Dripper(at_once, files) as receiver:
        assert_times_out(
            otlp_endpoint=f"{scheme}://{receiver.address}",
            otlp_protocol=protocol,
            otlp_certificate=files and files.authority,
        )
        assert protocol == "grpc" or receiver.hung_up.wait(10)


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_proxy_that_drips_times_out_and_sees_no_header_of_a_tunnel(protocol, monkeypatch):
    with Dripper(HEAD + b"Slow: ") as proxy:
        monkeypatch.setenv("https_proxy", f"http://{proxy.address}")
        settings = {"otlp_protocol": protocol, "otlp_headers": {"token": "s3cret"}}
        assert_times_out(otlp_endpoint="https://collector.test", **settings)
    assert proxy.heard.startswith(b"CONNECT collector.test:443")
    assert b"s3cret" not in proxy.heard


def test_nothing_is_sent_after_a_name_was_looked_up_too_late(monkeypatch):
    look_up, late = socket.getaddrinfo, threading.Event()
    with HttpMock() as mock:
        monkeypatch.setattr(socket, "getaddrinfo", lambda *it: late.wait(10) and look_up(*it))
        assert_times_out(otlp_endpoint=mock.endpoint)
        late.set()
        wait_until(lambda: all(it.name != "beamprof HTTP" for it in threading.enumerate()))
    assert not mock.calls


def test_a_refused_part_does_not_hold_back_the_others():
    with HttpMock() as mock:
        options = {"profile": made_profile(1000), "otlp_max_request_size": "20kB"}
        error = failure(mock, Answer(400), **options)
    refused = sum(row.count for row in mock.calls[0].rows)
    assert (error.retry, error.unsent.counters.samples) == (False, refused)
    assert sum(row.count for row in mock.rows()) == 3000 - refused > 0


def test_which_http_statuses_are_retried():
    statuses = [400, 401, 404, 408, 413, 429, 500, 501, 502, 503, 504]
    with HttpMock() as mock:
        retried = [status for status in statuses if failure(mock, Answer(status)).retry]
    assert retried == [429, 502, 503, 504]
    assert len(mock.calls) == len(statuses)


def test_which_grpc_codes_are_retried():
    with GrpcMock() as mock:
        retried = {it.name for it in Code if it != Code.OK and failure(mock, Answer(it)).retry}
        assert failure(mock, Answer(Code.RESOURCE_EXHAUSTED, retry_info=2.5)).retry_after == 2.5
        assert not failure(mock, Answer(Code.INVALID_ARGUMENT, retry_info=1)).retry
    assert retried == {
        *("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED"),
        *("OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS"),
    }


def test_retry_after_is_seconds_or_a_date():
    with HttpMock() as mock:

        def delay(value, status=429):
            return failure(mock, Answer(status, {"Retry-After": value})).retry_after

        assert delay("7") == 7
        assert 60 < delay(email.utils.formatdate(time.time() + 120, usegmt=True), 503) <= 120
        assert delay("soon") is None
        assert delay("7", 400) is None


def test_a_redirect_is_not_followed():
    with HttpMock() as mock, HttpMock() as elsewhere:
        assert not failure(mock, Answer(307, {"Location": elsewhere.endpoint})).retry
    assert not elsewhere.calls


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Answer(200, {"Content-Type": "text/html"}, b"<html>"), "a web page"),
        (Answer(200, body=b"\xff\xff"), "not OTLP"),
        (Answer(200, body=bytes(5 * 2**20)), "more than 4 MiB"),
    ],
    ids=["page", "garbage", "huge"],
)
def test_an_answer_that_is_not_otlp(answer, message):
    with HttpMock() as mock:
        assert message in str(failure(mock, answer))


@both_transports
def test_partial_success_is_logged_and_not_retried(kind, caplog):
    def partly(**fields):
        return Answer(body=otlp.Response(partial_success=fields).SerializeToString())

    with kind() as mock:
        mock.answers += [partly(rejected_profiles=1, error_message="too old")]
        mock.answers += [partly(error_message="slow down"), partly()]
        for _ in range(3):
            send(mock)
    assert [(it.levelname, it.message) for it in caplog.records] == [
        ("ERROR", "the OTLP receiver rejected 1 of a request's profiles, 1 in all: too old"),
        ("WARNING", "the OTLP receiver warns: slow down"),
    ]


@both_transports
def test_a_hang_times_out(kind):
    with kind() as mock:
        error = failure(mock, Answer(hangs=True), otlp_timeout=0.3)
    assert error.retry
    assert "no answer within 0.3 s" in str(error) or "DEADLINE_EXCEEDED" in str(error)


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_closed_port_is_retried(protocol):
    with reserved_port() as port:
        config = Config(otlp_endpoint=f"http://127.0.0.1:{port}", otlp_protocol=protocol)
        with pytest.raises(ExportError, match="Connection refused") as raised:
            OtlpExporter(config).export(made_profile())
    assert raised.value.retry


def test_the_wrong_protocol_names_the_cure():
    with HttpMock() as mock:
        assert "Set otlp_protocol to http" in str(failure(mock, otlp_protocol="grpc"))
    with GrpcMock() as mock:
        assert "set otlp_protocol to grpc" in str(failure(mock, otlp_protocol="http/protobuf"))


@both_transports
def test_a_bad_certificate_gets_nothing(kind, tmp_path):
    ours, theirs = Certificates(tmp_path / "ours"), Certificates(tmp_path / "theirs")
    misnamed = Certificates(tmp_path / "misnamed", host="other.test")
    with kind(theirs) as mock, kind(misnamed) as other:
        for error in (failure(mock), failure(mock, otlp_certificate=ours.authority)):
            assert error.retry
            assert "as otlp_certificate" in str(error)
        assert "a host name that it lists" in str(
            failure(other, otlp_certificate=misnamed.authority)
        )
        assert not mock.calls + other.calls
        send(mock, otlp_certificate=theirs.authority)
    assert len(mock.calls) == 1


@both_transports
def test_bad_certificate_files_are_refused_at_once(kind, tmp_path):
    files = Certificates(tmp_path / "files")
    with kind(files) as mock:
        plain = mock.endpoint.replace("https", "http")
        mismatch = {"otlp_client_certificate": files.client, "otlp_client_key": files.server_key}
        for settings, message in [
            ({"otlp_certificate": tmp_path / "none.pem"}, "none.pem: No such file"),
            ({"otlp_certificate": __file__}, "PEM format"),
            (mismatch, "not that of the certificate"),
            ({"otlp_certificate": files.authority, "otlp_endpoint": plain}, "has no TLS"),
        ]:
            with pytest.raises(ConfigError, match=message):
                send(mock, **settings)


@both_transports
def test_a_header_that_the_receiver_repeats_is_hidden(kind):
    said = "neither Bearer s3cret nor s3cret will do"
    answers = {
        HttpMock: Answer(401, body=status_pb2.Status(code=16, message=said).SerializeToString()),
        GrpcMock: Answer(Code.UNAUTHENTICATED, body=said.encode()),
    }
    with kind() as mock:
        error = failure(mock, answers[kind], otlp_headers={"authorization": "Bearer s3cret"})
    assert "neither *** nor *** will do. Check otlp_headers" in str(error)


def test_the_default_size_suits_a_default_grpc_server():
    with GrpcMock() as mock:
        send(mock, made_profile(2, 300_000))
    assert sum(call.request.ByteSize() for call in mock.calls) > 4 * 2**20
    assert sum(row.count for row in mock.rows()) == 600_000


def test_an_empty_profile_is_not_sent():
    with HttpMock() as mock:
        send(mock, made_profile(stacks=0))
    assert not mock.calls


def test_the_transports_are_imported_only_when_used_and_grpc_is_optional():
    program = """if True:
        import sys, beamprof, beamprof._cli.commands.agent
        assert not {"grpc", "urllib3", "opentelemetry", "ssl"} & set(sys.modules)
        sys.modules["grpc"] = None
        beamprof.OtlpExporter(beamprof.Config(otlp_endpoint="http://x", otlp_protocol="grpc"))
    """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert b"ConfigError: gRPC is not installed. Install beamprof[grpc]" in result.stderr
