"""The manual and the example manifest, against the code."""

import re

import beamprof
import kubernetes_validate
import pytest
import yaml
from support.paths import CHECKOUT
from support.systemd import unit_setting

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


def test_the_manual_names_all_that_is_public():
    manual = "".join(page.read_text() for page in CHECKOUT.glob("docs/*.md"))
    assert [name for name in beamprof.__all__ if not re.search(rf"`{name}\b", manual)] == []


def test_the_daemonset_fits_the_schema_and_has_the_units_capabilities(monkeypatch):
    manifest = yaml.safe_load((CHECKOUT / "examples/kubernetes/daemonset.yaml").read_text())
    kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    (container,) = manifest["spec"]["template"]["spec"]["containers"]
    added = container["securityContext"]["capabilities"]["add"]
    assert [f"CAP_{name}" for name in added] == unit_setting("AmbientCapabilities")
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable.get("value", "node-1"))
    config = beamprof.Config.load()
    assert config.otlp_endpoint
    assert "host.name" in config.resource
