"""VMs in containers that are made from namespaces, and profilers with few privileges."""

import shutil
from pathlib import Path

from support import builds
from support.vm import Vm

SCRIPTS = Path(__file__).parent
LEAST = ("bpf", "perfmon", "sys_ptrace", "dac_read_search")
VM_USER, PROFILER_USER = 61233, 61234


def only(*capabilities, user=0):
    """A prefix for a command."""
    kept = ",+".join(["-all", *capabilities])
    return [
        *("setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"),
        *(f"--{kind}={kept}" for kind in ("inh-caps", "ambient-caps", "bounding-set")),
    ]


def in_cgroup(version, group, mount_point):
    """A prefix for a command. The hierarchy is the test's own, or a branch of its cgroup."""
    mount_point.mkdir()
    unshare, how = {
        1: (["--mount"], ["cgroup", "none,name=beamprof-test"]),
        2: (["--mount", "--cgroup"], ["cgroup2", "rw"]),
    }[version]
    return ["unshare", *unshare, SCRIPTS / "enter_cgroup.sh", mount_point, *how, group]


class Container(Vm):
    """A stripped OTP 28 as pid 1 of an overlay root. None of its paths exists outside."""

    def __init__(self, directory, code, nif_library, *, access="rw", user=0, through=()):
        _make_image(directory, code, nif_library)
        enter = [SCRIPTS / "enter_container.sh", directory, builds.tool("otp-28"), access]
        erl = [
            *(*through, "unshare", "--pid", "--mount", "--kill-child", *enter, *only(user=user)),
            *("env", "HOME=/", "ROOTDIR=/opt/otp/lib/erlang", "BINDIR=/app/erts", "EMU=beam"),
            *("LD_LIBRARY_PATH=/opt/otp/lib", "/app/erts/erlexec", "-pa", "/app/code"),
        ]
        super().__init__(erl, directory)
        self.load_nif(Path("/app/native.so"))
        self.inner_pid, self.pid = self.pid, _first_vm_below(self.process.pid)
        self.root = Path(f"/proc/{self.pid}/root")

    def pid_at_depth(self, depth):
        """Its pid in the namespace that many below the test's."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("NSpid:")[2].split()[depth])


def _make_image(directory, code, nif_library):
    image = directory / "image"
    for name in ("changes", "work", "root"):
        (directory / name).mkdir(parents=True)
    for name in ("usr", "etc", "dev", "proc", "mnt", "opt/otp"):
        (image / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    shutil.copytree(builds.tool("otp-28-stripped") / "erts", image / "app/erts")
    shutil.copytree(code, image / "app/code").chmod(0o755)
    shutil.copy(nif_library, image / "app")


def _first_vm_below(pid):
    while Path(f"/proc/{pid}/comm").read_text() != "beam.smp\n":
        (pid,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(pid)
