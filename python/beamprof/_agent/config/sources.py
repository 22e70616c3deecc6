"""Where settings come from, and which source wins."""

from __future__ import annotations

import difflib
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from beamprof._agent.config import standard, values
from beamprof._agent.log import log
from beamprof._base.errors import ConfigError
from beamprof._base.paths import why_not

_Parsers = Mapping[str, values.Parser]
_Layer = dict[str, Any]

_MAX_FILE_BYTES = 2**20
_PREFIX = "BEAMPROF_"
_FILE_VARIABLE = "BEAMPROF_CONFIG"
_ENDPOINTS = ("otlp_profiles_endpoint", "otlp_endpoint")
_CREDENTIALS = ("otlp_headers", "otlp_client_certificate", "otlp_client_key")
# A source that gives one of these replaces what earlier ones gave for either.
_ALTERNATIVES = (("pid", "node"), _ENDPOINTS)


class _Source(NamedTuple):
    title: str
    layer: _Layer
    is_environment: bool = False


def file(given: str | os.PathLike[str] | None) -> Path | None:
    path = os.environ.get(_FILE_VARIABLE) or None if given is None else given
    return None if path is None else Path(path)


def settings(parsers: _Parsers, path: Path | None, overrides: Mapping[str, Any]) -> _Layer:
    environment = {name: value for name, value in os.environ.items() if value.strip()}
    general, for_profiles = standard.layers(parsers, environment)
    sources = [
        _Source(str(path), {} if path is None else _from_file(parsers, path)),
        _Source(f"{standard.GENERAL}*", general, is_environment=True),
        _Source(f"{standard.FOR_PROFILES}*", for_profiles, is_environment=True),
        _Source(f"{_PREFIX}*", _from_own_variables(parsers, environment), is_environment=True),
        _Source("the arguments", _from_table(parsers, overrides, "")),
    ]
    endpoint = _last_endpoint(sources)
    if standard.is_disabled(environment) and endpoint is not None:
        log.warning("OTEL_SDK_DISABLED is true, so the OTLP endpoint is ignored")
        sources.append(_Source("OTEL_SDK_DISABLED", dict.fromkeys(_ENDPOINTS)))
    elif isinstance(endpoint, str):
        _drop_credentials_of_others(sources, endpoint)
    result = _joined(source.layer for source in sources)
    errors = [it for it in result.values() if isinstance(it, ConfigError)]
    if errors and any(map(result.get, _ENDPOINTS)):
        raise errors[0]
    return {key: it for key, it in result.items() if it is not None and it not in errors}


def _joined(layers: Iterable[_Layer]) -> _Layer:
    result: _Layer = {}
    for layer in layers:
        for keys in _ALTERNATIVES:
            if not layer.keys().isdisjoint(keys):
                result |= dict.fromkeys(keys)
        for key, value in layer.items():
            is_table = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = result[key] | value if is_table else value
    return result


def _last_endpoint(sources: Iterable[_Source]) -> str | ConfigError | None:
    joined = _joined(source.layer for source in sources)
    return next(filter(None, map(joined.get, _ENDPOINTS)), None)


def _drop_credentials_of_others(sources: list[_Source], endpoint: str) -> None:
    """Credentials are for the endpoint that came with them. Without one, they are for any."""
    for place, source in enumerate(sources):
        theirs = _last_endpoint([source])
        if theirs is None and source.is_environment:
            # A variable without an endpoint of its prefix adds to the nearest one that has one.
            below, above = sources[:place], sources[place:]
            theirs = _last_endpoint(it for it in below if it.is_environment) or _last_endpoint(
                it for it in above if it.is_environment
            )
        if theirs is None or (isinstance(theirs, str) and _origin(theirs) == _origin(endpoint)):
            continue
        if dropped := [key for key in _CREDENTIALS if source.layer.pop(key, None)]:
            log.warning(
                "not sending %s of %s to %s, as another endpoint came with them. "
                "If they are for this one, give them beside it",
                " and ".join(dropped),
                source.title,
                values.url_of(endpoint).netloc,
            )


def _origin(endpoint: str) -> tuple[str, str | None, int]:
    url = values.url_of(endpoint)
    return url.scheme, url.hostname, values.port_of(url)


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
    if re.search(rb"\r(?!\n)", content):
        return ". Its lines end in CR alone. Save it with Unix or Windows line endings"
    if re.search(rb"(?m)^```", content):
        return ". Remove the lines with ```, which belong to the page that it was copied from"
    if re.search(r"=\s*[\u2018\u201c\u201e]", content.decode()):
        return ". It has curly quotes, as text from a web page can. Replace them by plain ones"
    if str(error).startswith(("Invalid value", "Expected newline")):
        return '. Text needs quotes, as in interval = "10s"'
    return ""


def _from_own_variables(parsers: _Parsers, environment: Mapping[str, str]) -> _Layer:
    keys = {_PREFIX + key.upper(): key for key in parsers if parsers[key] is not values.plugins}
    known = [name.removeprefix(_PREFIX) for name in (*keys, _FILE_VARIABLE)]
    for name in environment:
        word = name.removeprefix(_PREFIX)
        # Not an error: Kubernetes sets variables with this prefix for a service of our name.
        if word != name and word not in known:
            for close in difflib.get_close_matches(word, known, n=1, cutoff=0.75):
                log.warning("%s is ignored. Did you mean %s?", name, _PREFIX + close)
    given = {name: key for name, key in keys.items() if name in environment}
    return {key: parsed(parsers[key], environment[name], name) for name, key in given.items()}
