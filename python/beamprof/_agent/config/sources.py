"""Where settings come from, and which source wins."""

from __future__ import annotations

import difflib
import logging
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from beamprof._agent.config import values
from beamprof._base.errors import ConfigError
from beamprof._base.paths import why_not

_log = logging.getLogger("beamprof")

_Parsers = Mapping[str, values.Parser]
_Layer = dict[str, Any]

_MAX_FILE_BYTES = 2**20
_PREFIX = "BEAMPROF_"
_FILE_VARIABLE = "BEAMPROF_CONFIG"
_OTLP_KEYS = (
    "protocol",
    "headers",
    "compression",
    "timeout",
    "insecure",
    "certificate",
    "client_certificate",
    "client_key",
)
_ENDPOINTS = ("otlp_endpoint", "otlp_profiles_endpoint")
# A source that gives one of these replaces what earlier ones gave for either.
_ALTERNATIVES = (("pid", "node"), _ENDPOINTS)


def file(given: str | os.PathLike[str] | None) -> Path | None:
    path = os.environ.get(_FILE_VARIABLE) or None if given is None else given
    return None if path is None else Path(path)


def settings(parsers: _Parsers, path: Path | None, overrides: Mapping[str, Any]) -> _Layer:
    environment = {name: value for name, value in os.environ.items() if value.strip()}
    layers = [
        {} if path is None else _from_file(parsers, path),
        _from_variables(parsers, environment, _standard_names()),
        _from_variables(parsers, environment, _names_for_profiles()),
        _from_own_variables(parsers, environment),
        _from_table(parsers, overrides, ""),
    ]
    result: _Layer = {}
    for layer in layers:
        for keys in _ALTERNATIVES:
            if not layer.keys().isdisjoint(keys):
                result |= dict.fromkeys(keys)
        for key, value in layer.items():
            result[key] = result.get(key, {}) | value if isinstance(value, dict) else value
    is_disabled = environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if is_disabled and any(map(result.get, _ENDPOINTS)):
        _log.warning("OTEL_SDK_DISABLED is true, so the OTLP endpoint is ignored")
        result |= dict.fromkeys(_ENDPOINTS)
    return {key: value for key, value in result.items() if value is not None}


def parsed(parse: values.Parser, value: object, name: str) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise ConfigError(f"{name} {error}") from None


def _from_table(parsers: _Parsers, table: Mapping[str, Any], place: str) -> _Layer:
    """``None``, which only Python can give, stands for the default."""
    layer = {}
    for key, value in table.items():
        if key not in parsers:
            # Such as `endpoint` under [otlp].
            inner = next(iter(value), "") if isinstance(value, Mapping) else ""
            guess = f"{key}_{inner}" if f"{key}_{inner}" in parsers else key
            raise ConfigError(f"{place}unknown key {key!r}. {values.nearest(guess, parsers)}")
        layer[key] = None if value is None else parsed(parsers[key], value, place + key)
    return layer


def _from_file(parsers: _Parsers, path: Path) -> _Layer:
    table = _read_toml(path)
    layer = _from_table(parsers, table, f"{path}: ")
    for name in ("otlp_headers", "resource"):
        # A key that is added at the end of a file lands in its last table, and would be sent.
        for key in layer.get(name, {}).keys() & parsers.keys():
            if "_" in key or key in ("rate", "interval"):
                raise ConfigError(f"{path}: {key} is under [{name}]. Move it above all tables")
    if "pid" in layer and "node" in layer:
        raise ConfigError(f"{path}: pid and node are both set. Give one, or neither for all VMs")
    return {key: path.parent / it if isinstance(it, Path) else it for key, it in layer.items()}


def _read_toml(path: Path) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over 1 MiB, which no configuration needs")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {why_not(path, error)}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}{_hint(error, content)}") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply to be a configuration") from None


def _hint(error: Exception, content: bytes) -> str:
    if "\N{NO-BREAK SPACE}".encode() in content:
        return ". It has no-break spaces, as text from a web page can. Replace them by plain ones"
    if str(error).startswith(("Invalid value", "Expected newline")):
        return '. Text needs quotes, as in interval = "10s"'
    return ""


def _standard_names() -> dict[str, str]:
    return {
        "OTEL_SERVICE_NAME": "service_name",
        "OTEL_RESOURCE_ATTRIBUTES": "resource",
        "OTEL_EXPORTER_OTLP_ENDPOINT": "otlp_endpoint",
        **_otlp_names("OTEL_EXPORTER_OTLP_"),
    }


def _names_for_profiles() -> dict[str, str]:
    prefix = "OTEL_EXPORTER_OTLP_PROFILES_"
    return {f"{prefix}ENDPOINT": "otlp_profiles_endpoint", **_otlp_names(prefix)}


def _otlp_names(prefix: str) -> dict[str, str]:
    return {prefix + key.upper(): f"otlp_{key}" for key in _OTLP_KEYS}


def _from_variables(
    parsers: _Parsers, environment: Mapping[str, str], keys: Mapping[str, str]
) -> _Layer:
    layer = {}
    for name, key in keys.items():
        if value := environment.get(name):
            if re.fullmatch(r"OTEL_.*_TIMEOUT", name) and value.strip().isdigit():
                # OpenTelemetry counts milliseconds, and takes 0 for no limit.
                value = f"{value.strip()}ms" if value.strip().strip("0") else "24h"
            layer[key] = parsed(parsers[key], value, name)
    return layer


def _from_own_variables(parsers: _Parsers, environment: Mapping[str, str]) -> _Layer:
    keys = {_PREFIX + key.upper(): key for key in parsers if parsers[key] is not values.plugins}
    known = [name.removeprefix(_PREFIX) for name in (*keys, _FILE_VARIABLE)]
    for name in environment:
        word = name.removeprefix(_PREFIX)
        # Not an error: Kubernetes sets variables with this prefix for a service of our name.
        if word != name and word not in known:
            for close in difflib.get_close_matches(word, known, n=1, cutoff=0.75):
                _log.warning("%s is ignored. Did you mean %s?", name, _PREFIX + close)
    return _from_variables(parsers, environment, keys)
