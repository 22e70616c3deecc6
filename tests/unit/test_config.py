"""Settings: the file, the environment and the flags."""

import dataclasses
import re

import pytest
from beamprof import Config, ConfigError
from support.paths import CHECKOUT, FIXTURES

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")

FIXTURE = FIXTURES / "config/0.1.toml"
DOCS = CHECKOUT / "docs"


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text="", variables=None, **overrides):
        for name, value in (variables or {}).items():
            monkeypatch.setenv(name, value)
        path = tmp_path / "agent.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Config.load(path, **overrides)

    return load


def test_a_file_of_version_0_1():
    assert Config.load(FIXTURE) == Config(
        node="shop@localhost",
        rate=49,
        interval=60,
        pid_label=True,
        service_name="boutique",
        output_dir=FIXTURE.parent / "profiles",
        output_max_size=2**31,
        otlp_endpoint="https://collector.test:4317",
        otlp_profiles_endpoint="https://profiles.test:4317",
        otlp_protocol="grpc",
        otlp_compression="none",
        otlp_timeout=2.5,
        otlp_max_request_size=10**6,
        otlp_certificate="/etc/beamprof/authority.pem",
        otlp_client_certificate=FIXTURE.parent / "tls/client.pem",
        otlp_client_key=FIXTURE.parent / "tls/client.key",
        queue_size=100,
        flush_timeout=0.5,
        plugin_timeout=20,
        otlp_headers={"authorization": "Bearer s3cret"},
        resource={"deployment.environment.name": "Zürich", "shard.number": 7},
        processors={"redact": {"pattern": r"\d+"}},
        detectors={"release": {}},
        exporters={"jsonl": {"path": "/var/log/hottest.jsonl"}},
    )


def test_a_byte_order_mark_and_crlf_change_nothing(load):
    text = FIXTURE.read_text(encoding="utf-8")
    assert load("\ufeff" + text.replace("\n", "\r\n")) == load(text) != Config()


def test_the_defaults_send_nothing():
    config = Config.load()
    assert config == Config() == dataclasses.replace(config)
    assert (config.rate, config.interval, config.pid_label) == (19, 10, False)
    assert config.otlp_endpoint is config.otlp_profiles_endpoint is config.output_dir is None


def test_each_source_wins_over_those_before_it(load):
    text = "otlp_timeout = 1"
    assert load(text).otlp_timeout == 1
    assert load(text, {"OTEL_EXPORTER_OTLP_TIMEOUT": "2000"}).otlp_timeout == 2
    assert load(text, {"OTEL_EXPORTER_OTLP_PROFILES_TIMEOUT": "3000"}).otlp_timeout == 3
    assert load(text, {"BEAMPROF_OTLP_TIMEOUT": "4"}).otlp_timeout == 4
    assert load(text, otlp_timeout="5s").otlp_timeout == 5
    assert load(text, {"BEAMPROF_OTLP_TIMEOUT": ""}).otlp_timeout == 3
    assert Config().otlp_timeout == 10


def test_tables_are_joined_and_alternatives_are_replaced(load):
    variables = {
        "OTEL_EXPORTER_OTLP_HEADERS": "B = x%2Cy, c=d==,",
        "OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT": "http://exact.test/path",
        "BEAMPROF_PID": "12, 13",
    }
    config = load('node = "shop"\notlp_headers = {a = "1", b = "2"}', variables)
    assert config.otlp_headers == {"a": "1", "b": "x,y", "c": "d=="}
    assert (config.pid, config.node) == ((12, 13), None)
    assert config.otlp_profiles_endpoint == "http://exact.test/path"
    assert load(otlp_endpoint="http://base.test").otlp_profiles_endpoint is None


def otel(**variables):
    return {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in variables.items()}


A, B = "https://a.test", "https://b.test"
FILE_FOR_A = f'otlp_endpoint = "{A}"\notlp_headers = {{file = "s3cret"}}'


@pytest.mark.parametrize(
    ("text", "variables", "flag", "sent"),
    [
        (FILE_FOR_A, otel(HEADERS="general=1"), None, {"file", "general"}),
        (FILE_FOR_A, otel(ENDPOINT="https://A.test:443/path"), None, {"file"}),
        ("otlp_headers = {file = '1'}", otel(ENDPOINT=B), None, {"file"}),
        ("", otel(HEADERS="general=1"), B, {"general"}),
        ("", otel(HEADERS="general=1", PROFILES_ENDPOINT=B), None, {"general"}),
        ("", otel(ENDPOINT=B, HEADERS="general=1", PROFILES_HEADERS="own=1"), None, {"own"}),
    ],
)
def test_headers_reach_the_endpoint_that_they_are_for(text, variables, flag, sent, load, caplog):
    config = load(text, variables, **({"otlp_endpoint": flag} if flag else {}))
    assert (config.otlp_headers.keys(), caplog.messages) == (sent, [])


@pytest.mark.parametrize(
    ("text", "variables", "flag", "sent"),
    [
        (FILE_FOR_A, otel(ENDPOINT=B, HEADERS="general=1"), None, {"general"}),
        (FILE_FOR_A, otel(PROFILES_ENDPOINT=B), None, set()),
        (FILE_FOR_A, {"BEAMPROF_OTLP_ENDPOINT": B}, None, set()),
        (FILE_FOR_A, {}, "http://a.test:443", set()),
        (FILE_FOR_A, {}, "https://a.test:4318", set()),
        ("", otel(ENDPOINT=A, HEADERS="a=s3cret", PROFILES_ENDPOINT=B), None, set()),
        ("", otel(ENDPOINT=A, PROFILES_HEADERS="a=s3cret"), B, set()),
        ("", otel(PROFILES_ENDPOINT=A, HEADERS="a=s3cret"), B, set()),
        ("", otel(ENDPOINT="unix:///run/a", HEADERS="a=s3cret"), B, set()),
        ("", {"BEAMPROF_OTLP_ENDPOINT": A, "BEAMPROF_OTLP_HEADERS": "a=s3cret"}, B, set()),
    ],
)
def test_headers_go_with_their_replaced_endpoint(text, variables, flag, sent, load, caplog):
    config = load(text, variables, **({"otlp_endpoint": flag} if flag else {}))
    assert config.otlp_headers.keys() == sent
    (warning,) = caplog.messages
    assert warning.startswith("not sending otlp_headers of ")
    assert "s3cret" not in warning


def test_a_client_key_goes_with_its_replaced_endpoint(load, caplog):
    text = f'otlp_endpoint = "{A}"\notlp_client_certificate = "a.pem"\notlp_client_key = "a.key"'
    assert load(text).otlp_client_key.name == "a.key"
    assert load(text, otel(ENDPOINT=B)) == Config(otlp_endpoint=B)
    assert "otlp_client_certificate and otlp_client_key" in caplog.text


@pytest.mark.parametrize(
    "variables",
    [
        *(otel(TIMEOUT=it) for it in ("1000.0", "-1", "1e3", "soon")),
        otel(PROTOCOL="http/json"),
        otel(PROFILES_COMPRESSION="zstd"),
        otel(INSECURE="1"),
        {"OTEL_SDK_DISABLED": "yes"},
        {"OTEL_RESOURCE_ATTRIBUTES": "a=1,b"},
    ],
    ids=str,
)
def test_a_standard_variable_that_cannot_be_used_is_ignored(variables, load, caplog):
    text = f'otlp_endpoint = "{A}"\notlp_timeout = 3'
    assert load(text, variables) == Config(otlp_endpoint=A, otlp_timeout=3)
    (warning,) = caplog.messages
    assert warning.startswith(*variables)


@pytest.mark.parametrize(
    ("value", "seconds"), [(" 1500 ", 1.5), ("0", 86_400), (str(2**31 - 1), 86_400), ("5s", 5)]
)
def test_the_standard_timeout_is_in_milliseconds(value, seconds, load):
    assert load("", otel(TIMEOUT=value)).otlp_timeout == seconds


def test_bad_standard_headers_and_endpoints_are_errors_only_where_they_are_used(load):
    assert load("", otel(HEADERS="Authorization: s3cret")) == Config()
    with pytest.raises(ConfigError, match=r"^OTEL_EXPORTER_OTLP_HEADERS must be"):
        load(otlp_endpoint=A)
    with pytest.raises(ConfigError, match=r"^OTEL_EXPORTER_OTLP_ENDPOINT must be"):
        load(FILE_FOR_A, otel(HEADERS="", ENDPOINT="unix:///run/a"))
    assert load("", {"OTEL_SDK_DISABLED": "TRUE"}) == Config()


def test_the_other_standard_variables(load, caplog):
    variables = {
        "OTEL_SERVICE_NAME": "shop",
        "OTEL_EXPORTER_OTLP_ENDPOINT": "collector.test:4317",
        "OTEL_EXPORTER_OTLP_INSECURE": "TRUE",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "none",
    }
    assert load("", variables) == Config(
        service_name="shop",
        otlp_endpoint="collector.test:4317",
        otlp_insecure=True,
        otlp_compression="none",
    )
    assert load("", {"OTEL_SDK_DISABLED": "true"}).otlp_endpoint is None
    assert "OTEL_SDK_DISABLED" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("intervall = 5", ": unknown key 'intervall'. Did you mean 'interval'?"),
        ("output-dir = 'x'", ": unknown key 'output-dir'. Did you mean 'output_dir'?"),
        ("[otlp]\nendpoint = 'x'", ": unknown key 'otlp'. Did you mean 'otlp_endpoint'?"),
        ("otlp_protocol = 'gprc'", ": otlp_protocol cannot be 'gprc'. Did you mean 'grpc'?"),
        ("otlp_protocol = 'http'", ": otlp_protocol cannot be 'http'. Choose from http/protobuf"),
        ("rate = 0", ": rate must be a whole number from 1 to 10000, not 0"),
        ("rate = true", ": rate must be a whole number"),
        ("interval = 'soon'", ": interval must be a duration such as"),
        ("interval = nan", ": interval must be from 0.1s to 24h"),
        ("output_max_size = 100", ": output_max_size must be a size of at least 1kB"),
        ("output_max_size = inf", ": output_max_size must be a size"),
        ("pid = []", ": pid must be one pid or several"),
        ("pid = 1\nnode = 'a'", ": pid and node are both set"),
        ("otlp_endpoint = 'http://a:port'", ": otlp_endpoint must be a URL"),
        ("otlp_endpoint = 'ftp://a'", ": otlp_endpoint must be a URL"),
        ("resource = {a = 1.5}", ": resource must have text or a whole number for 'a'"),
        ("[resource]\na = 'b'\nrate = 5", ": rate is under [resource]. Move it above"),
        ("exporters = ['x']", ": exporters must have a table of options for each plugin"),
        ("interval = 10s", " is not valid TOML: Expected newline or end of document after a "),
        ("rate =\xa05", " is not valid TOML: Invalid value (at line 1, column 7). It has no-break"),
        ("rate = 5".encode("utf-16"), " is not UTF-8 text"),
        ("rate = " + "[" * 5000, " is n"),
        ("#" * 2**21, " is over 1 MiB"),
    ],
    ids=lambda it: repr(it[:24]),
)
def test_a_bad_file_is_named_with_its_key(text, message, load, tmp_path):
    with pytest.raises(ConfigError, match=re.escape(f"{tmp_path}/agent.toml{message}")):
        load(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rate = 5\rinterval = 1\r", "Its lines end in CR alone"),
        ("```toml\nrate = 5\n```", "Remove the lines with ```"),
        ("node = \u201cshop\u201d", "It has curly quotes"),
        ("otlp_headers = {a = 'Bearer\xa0b'}", "Retype its no-break space"),
    ],
)
def test_what_copying_does_to_a_file_is_named(text, cause, load):
    with pytest.raises(ConfigError, match=cause):
        load(text)


def test_a_bad_variable_is_named(load, caplog):
    assert load("", {"BEAMPROF_INTERVALL": "1", "BEAMPROF_SERVICE_HOST": "10.0.0.1"}) == Config()
    assert caplog.messages == ["BEAMPROF_INTERVALL is ignored. Did you mean BEAMPROF_INTERVAL?"]
    with pytest.raises(ConfigError, match=r"^BEAMPROF_OTLP_COMPRESSION cannot be 'zip'"):
        load("", {"BEAMPROF_OTLP_COMPRESSION": "zip"})


@pytest.mark.parametrize(
    "text",
    [
        "otlp_headers = 'Authorization: s3cret'",
        "otlp_headers = 'Authorization: Basic s3cret=='",
        'otlp_headers = {a = "s3cret\\n"}',
        "otlp_headers = {a = ['s3cret']}",
        "otlp_headers = ['s3cret']",
        "otlp_header = {a = 's3cret'}",
        "otlp_headers = {a = s3cret}",
        "otlp_endpoint = 'https://me:s3cret@collector.test'",
    ],
)
def test_no_error_repeats_a_secret(text, load):
    with pytest.raises(ConfigError) as raised:
        load(text)
    assert "s3cret" not in str(raised.value)


def test_repr_has_no_secret():
    assert "s3cret" not in repr(Config.load(FIXTURE))


def test_the_manual_has_every_key_and_its_files_load(load):
    reference = (DOCS / "configuration.md").read_text()
    assert [it.name for it in dataclasses.fields(Config) if f"`{it.name}`" not in reference] == []
    pages = "".join((DOCS / f"{it}.md").read_text() for it in ("configuration", "otlp", "plugins"))
    files = re.findall(r"```toml\n# agent.toml\n(.*?)```", pages, re.DOTALL)
    assert len(files) >= 3
    assert all(load(text) != Config() for text in files)
