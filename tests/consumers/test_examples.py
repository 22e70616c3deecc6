"""The Python examples of the manual, and the examples of deployment."""

import contextlib
import os
import re
import subprocess
import sys

import beamprof
import pytest
from support import cli
from support.namespace import UNREACHABLE, Namespace
from support.paths import CHECKOUT
from support.receivers import HttpMock
from support.stacks import within
from support.systemd import UNIT, unit_setting
from support.vm import wait_until

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


def python_examples():
    for page in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]:
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
        for number, code in enumerate(blocks):
            yield f"{page.stem}-{number}", code


def test_every_python_example_runs(code_for, tmp_path):
    """All at once, since they mostly wait. Pid 1234 and the receiver stand for the test's own."""
    examples = dict(python_examples())
    assert {"python-api-0", "plugins-0"} <= examples.keys()
    with contextlib.ExitStack() as stack:
        namespace, receiver = Namespace(stack, code_for, None), stack.enter_context(HttpMock())
        vm = namespace.busy_vm("chain", "-sname", "shop@localhost", *UNREACHABLE)
        runs = {}
        for name, code in examples.items():
            code = code.replace("1234", str(vm.pid))
            code = code.replace("http://localhost:4318", receiver.endpoint)
            assert set(re.findall(r"https?://[^\"']+", code)) <= {receiver.endpoint}
            (tmp_path / name).mkdir()
            command = [*namespace.enter, sys.executable, "-c", code]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            runs[name] = subprocess.Popen(command, cwd=tmp_path / name, **pipes)
        results = {name: cli.finish(run) for name, run in runs.items()}

    for name, result in results.items():
        assert (result.returncode, result.stderr) == (0, ""), name
        assert result.stdout or "print(" not in examples[name], name
        for saved in re.findall(r'\.save\("(.+?)"\)', examples[name]):
            assert (tmp_path / name / saved).stat().st_size, name
    assert within(beamprof.Profile.load(tmp_path / "python-api-0/cpu.pb.gz"), "chain:root/1")
    assert any("chain:root/1" in row.functions for row in receiver.rows())


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace(unit_setting("ExecStart")[0], sys.executable))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0
    assert UNIT.name not in result.stderr


def test_the_units_command_needs_no_more_than_its_capabilities(new_vm, tmp_path):
    vm = new_vm()
    vm.start("workloads", "file_write", f'"{tmp_path / "written"}"')
    assert unit_setting("AmbientCapabilities") == unit_setting("CapabilityBoundingSet")
    names = [it.removeprefix("CAP_").lower() for it in unit_setting("AmbientCapabilities")]
    only = ",+".join(["-all", *names])
    as_service = [
        *("setpriv", "--reuid=61234", "--regid=61234", "--clear-groups", "--no-new-privs"),
        *(f"--{kind}={only}" for kind in ("inh-caps", "ambient-caps", "bounding-set")),
    ]
    state = tmp_path / "state"
    state.mkdir()
    os.chown(state, 61234, 61234)
    words = unit_setting("ExecStart")[1:]
    words[words.index("/etc/beamprof/agent.toml")] = UNIT.with_name("agent.toml")
    options = ["--pid", vm.pid, "--output-dir", state, "--rate", 499, "--interval", "500ms"]
    agent = cli.start(*words, *options, through=as_service)
    try:
        wait_until(lambda: agent.poll() is not None or list(state.glob("*.pb.gz")))
    finally:
        agent.terminate()
    result = cli.finish(agent)
    assert result.returncode == 0, result.stderr

    profile = beamprof.Profile.merge(map(beamprof.Profile.load, state.iterdir()))
    assert not profile.warnings
    assert within(profile, "workloads:file_caller/2")
    assert within(profile, "vfs_writev") or within(profile, "vfs_write")
