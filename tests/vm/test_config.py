"""The agent's flags, with a VM to profile."""

import pytest
from support import cli
from support.receivers import HttpMock
from support.vm import wait_until

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "profiles would go nowhere"),
        (["--interval", "fast"], "--interval must be a duration"),
        (["--config", "none.toml"], "cannot read none.toml: No such file"),
        (["--otlp-endpoint", "collector.test:4318"], "must start with http:// or https://"),
        (["--intervall=3"], "(did you mean --interval?)"),
        (["--all"], "more than one target"),
    ],
    ids=str,
)
def test_a_wrong_call(arguments, message, module_vm):
    result = cli.run("agent", "--pid", module_vm.pid, *arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_flags_win_over_the_environment_and_the_file(shop, tmp_path, monkeypatch):
    with HttpMock() as mock, HttpMock() as overridden:
        path = tmp_path / "agent.toml"
        path.write_text(f'node = "other"\ninterval = 0.1\notlp_endpoint = "{overridden.endpoint}"')
        monkeypatch.setenv("BEAMPROF_CONFIG", str(path))
        monkeypatch.setenv("BEAMPROF_SERVICE_NAME", "from the environment")
        flags = ["--otlp-endpoint", mock.endpoint, "--service-name", "from a flag"]
        agent = cli.start("agent", "--pid", shop.pid, *flags)
        try:
            wait_until(mock.rows)
        finally:
            agent.terminate()
        assert "every 0.1 s, at 19 Hz" in cli.finish(agent).stderr
    assert {row.resource["service.name"] for row in mock.rows()} == {"from a flag"}
    assert not overridden.calls
