"""The manual and the example manifest, against the code."""

import re

import beamprof
import kubernetes_validate
import pytest
import yaml
from support import cli
from support.paths import CHECKOUT
from support.systemd import unit_setting

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


def test_the_manual_names_all_that_is_public():
    manual = "".join(page.read_text() for page in CHECKOUT.glob("docs/*.md"))
    assert [name for name in beamprof.__all__ if not re.search(rf"`{name}\b", manual)] == []


def test_the_readme_names_the_rust_that_the_crates_need():
    version = re.search(r'rust-version = "(.+)"', (CHECKOUT / "Cargo.toml").read_text())[1]
    assert f"Rust {version} or later" in (CHECKOUT / "README.md").read_text()


def test_the_first_four_capabilities_are_those_of_the_example():
    page = (CHECKOUT / "docs/containers.md").read_text()
    rows = re.findall(r"^\| `CAP_(\w+)` \|", page, re.M)
    assert "the first four of these six" in page
    assert len(rows) == 6
    assert "caps=+" + ",+".join(rows[:4]).lower() + "\n" in page


def test_the_agents_help_gives_one_default_target():
    text = " ".join(cli.run("agent", "--help").stdout.split())
    assert "or else every VM" in text
    assert "the only running VM" not in text


def test_the_daemonset_fits_the_schema_and_has_the_units_capabilities(monkeypatch):
    manifest = yaml.safe_load((CHECKOUT / "examples/kubernetes/daemonset.yaml").read_text())
    kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    (container,) = manifest["spec"]["template"]["spec"]["containers"]
    added = container["securityContext"]["capabilities"]["add"]
    # A pod has nothing like the unit's LimitMEMLOCK.
    wanted = [*unit_setting("AmbientCapabilities"), "CAP_SYS_RESOURCE"]
    assert [f"CAP_{name}" for name in added] == wanted
    assert manifest["spec"]["template"]["spec"]["tolerations"] == [{"operator": "Exists"}]
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable.get("value", "node-1"))
    config = beamprof.Config.load()
    assert config.otlp_endpoint
    assert "host.name" in config.resource
