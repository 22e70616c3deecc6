"""OpenTelemetry's variables, by the rules of its specification.

They are often set for other programs, so a value that we cannot use is ignored with a warning.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from beamprof._agent.config import values
from beamprof._agent.log import log
from beamprof._base import units
from beamprof._base.errors import ConfigError

GENERAL = "OTEL_EXPORTER_OTLP_"
FOR_PROFILES = "OTEL_EXPORTER_OTLP_PROFILES_"

_OPTIONS = ("protocol", "compression", "timeout", "insecure")
# To ignore one of these could send profiles or a token to the wrong place.
_ACCESS = ("headers", "certificate", "client_certificate", "client_key")
_REQUIRED = {f"otlp_{it}" for it in (*_ACCESS, "endpoint", "profiles_endpoint")}


def layers(
    parsers: Mapping[str, values.Parser], environment: Mapping[str, str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The general settings, and those for profiles.

    A bad value that cannot be ignored is there as its error, to be raised if it would be used.
    """
    parsers = {**parsers, "otlp_timeout": _timeout}
    general = {"OTEL_SERVICE_NAME": "service_name", "OTEL_RESOURCE_ATTRIBUTES": "resource"}
    general |= _names(GENERAL, "otlp_endpoint")
    if f"{FOR_PROFILES}HEADERS" in environment:
        del general[f"{GENERAL}HEADERS"]
    for_profiles = _names(FOR_PROFILES, "otlp_profiles_endpoint")
    return _read(parsers, environment, general), _read(parsers, environment, for_profiles)


def is_disabled(environment: Mapping[str, str]) -> bool:
    return _is_true("OTEL_SDK_DISABLED", environment.get("OTEL_SDK_DISABLED", "false"))


def _names(prefix: str, endpoint: str) -> dict[str, str]:
    names = {prefix + key.upper(): f"otlp_{key}" for key in (*_OPTIONS, *_ACCESS)}
    return {f"{prefix}ENDPOINT": endpoint, **names}


def _read(
    parsers: Mapping[str, values.Parser], environment: Mapping[str, str], keys: Mapping[str, str]
) -> dict[str, Any]:
    layer: dict[str, Any] = {}
    for name, key in keys.items():
        if (value := environment.get(name)) is None:
            continue
        try:
            layer[key] = _is_true(name, value) if key == "otlp_insecure" else parsers[key](value)
        except ValueError as error:
            if key in _REQUIRED:
                layer[key] = ConfigError(f"{name} {error}")
            else:
                log.warning("%s is ignored, as it %s", name, error)
    return layer


def _is_true(name: str, value: str) -> bool:
    word = value.strip().lower()
    if word not in ("true", "false"):
        log.warning("%s is taken as false, as it is %r. Only true is true", name, value)
    return word == "true"


def _timeout(value: str) -> float:
    """Milliseconds, with 0 for no limit. A value with a unit leaves no doubt either."""
    text = value.strip()
    if re.fullmatch(r"[0-9]+", text):
        return min(float(text) / 1000, values.LONGEST_SECONDS) or values.LONGEST_SECONDS
    seconds = units.seconds(text) if text[-1].isalpha() else None
    if seconds is None or not 0.001 <= seconds <= values.LONGEST_SECONDS:
        raise ValueError(f"must be a whole number of milliseconds, not {value!r}")
    return seconds
