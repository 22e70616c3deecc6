"""What is refused as a plugin."""

import beamprof
import pytest
from support.agents import Keep

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


@pytest.mark.parametrize("exporter", [print, Keep])
def test_what_is_not_a_plugin_is_refused(exporter):
    with pytest.raises(beamprof.UsageError, match=r"must be an object with export\(\)"):
        beamprof.Agent(exporters=[exporter])
