"""An agent among VMs that come and go."""

import os
from collections import defaultdict
from pathlib import Path

from support import cli
from support.namespace import UNREACHABLE, Namespace
from support.receivers import HttpMock
from support.vm import Variant, Vm, wait_until


class Host:
    """A namespace, an agent in it, and the receiver that the agent sends to."""

    def __init__(self, stack, code_for):
        self._stack, self._code_for = stack, code_for
        self.enter = Namespace(stack, code_for, None).enter
        self.receiver = stack.enter_context(HttpMock())

    def start_vm(self, name, release=28, through=()):
        erl = [*self.enter, *through, *Variant(release).erl]
        node = ["+S", "1", "+sbwt", "none", "-sname", f"{name}@localhost", *UNREACHABLE]
        vm = self._stack.enter_context(Vm(erl, self._code_for(release), *node))
        vm.name, vm.release = name, release
        return vm

    def start_agent(self, *arguments, through=()):
        options = ["--interval", "200ms", "-r", 199, "--otlp-endpoint", self.receiver.endpoint]
        self._agent = cli.start("agent", *options, *arguments, through=[*self.enter, *through])
        self._stack.callback(self._agent.kill)
        self._said = ""
        self.wait_for_message("exporting to otlp")

    def wait_for_message(self, text):
        while text not in self._said:
            line = self._agent.stderr.readline()
            assert line, self._said
            self._said += line

    @property
    def agent_pid(self):
        return int(Path(f"/proc/{self._agent.pid}/task/{self._agent.pid}/children").read_text())

    def stop_agent(self):
        """Gives all its messages."""
        os.kill(self.agent_pid, 15)
        self._said += self._agent.stderr.read()
        assert cli.finish(self._agent).returncode == 0, self._said
        return self._said

    def see_working(self, *vms, process=None):
        """Each VM runs a process that has its name, until the receiver has samples of it."""
        for vm in vms:
            vm.eval(f'register({process or vm.name}, list_to_pid("{vm.start("chain", "run")}"))')
        wait_until(lambda: {process or vm.name for vm in vms} <= self.resources().keys())
        for vm in vms:
            vm.eval("harness:stop()")

    def resources(self):
        """Those under which each such process was seen."""
        found = defaultdict(list)
        for row in self.receiver.rows():
            name = row.labels.get("beam.process.name")
            if "chain:root/1" in row.functions and name and row.resource not in found[name]:
                found[name].append(row.resource)
        return found
