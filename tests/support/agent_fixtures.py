"""The tests of the agent load these with `pytest_plugins`."""

import os

import pytest

from support.namespace import UNREACHABLE
from support.vm import Variant, Vm


@pytest.fixture
def no_settings(monkeypatch):
    """The developer's own endpoint and proxy must not get the tests' profiles."""
    for name in os.environ:
        is_setting = name.startswith(("OTEL_", "BEAMPROF_")) and name != "BEAMPROF_TOOLS"
        if is_setting or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def module_vm(code_for):
    with Vm(Variant(28).erl, code_for(28), "-sname", "shop@localhost", *UNREACHABLE) as vm:
        yield vm


@pytest.fixture
def shop(module_vm):
    """The node shop@localhost, in which the process `worker` runs the known call chain."""
    module_vm.worker = module_vm.start("chain", "run")
    module_vm.eval(f'register(worker, list_to_pid("{module_vm.worker}"))')
    yield module_vm
    module_vm.eval("harness:stop()")
