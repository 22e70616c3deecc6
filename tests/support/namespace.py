"""A pid namespace that has only the test's own VMs."""

import subprocess

from support import cli
from support.vm import Variant, Vm

# Distribution without epmd or a listening socket.
UNREACHABLE = ["-start_epmd", "false", "-dist_listen", "false", "-setcookie", "none"]


class Namespace:
    def __init__(self, stack, code_for, output):
        self._stack, self._code_for, self.output = stack, code_for, output
        command = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", "echo; read _"]
        holder = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        holder.stdout.readline()
        links = f"/proc/{holder.pid}/ns"
        self.enter = [
            "nsenter",
            f"--pid={links}/pid_for_children",
            f"--mount={links}/mnt",
            "--wd=.",
        ]

    def busy_vm(self, module, *arguments, variant=None):
        variant = variant or Variant(28)
        code = self._code_for(variant.release)
        vm = self._stack.enter_context(Vm([*self.enter, *variant.erl], code, *arguments))
        vm.start(module, "run")
        return vm

    def start_recording(self, *arguments):
        return cli.start("record", *arguments, "-r", "499", "-o", self.output, through=self.enter)

    def record(self, *arguments):
        return cli.finish(self.start_recording(*arguments, "-d", "0.7"))

    def modules(self):
        """The test programs that the last recording saw."""
        roots = {stack[0].partition(":")[0] for stack in cli.folded(self.output)}
        return roots & {"chain", "last_function", "odd_names"}
