"""One attempt to send a profile to a mock receiver."""

import pytest
from beamprof import Config, ExportError, OtlpExporter

from support.agents import made_profile


def send(mock, profile=None, **settings):
    settings = {"otlp_endpoint": mock.endpoint, "otlp_protocol": mock.protocol} | settings
    exporter = OtlpExporter(Config(**settings))
    try:
        exporter.export(made_profile() if profile is None else profile)
    finally:
        exporter.close()


def failure(mock, *answers, **settings):
    mock.answers += answers
    with pytest.raises(ExportError) as raised:
        send(mock, **settings)
    return raised.value
