"""Containers under runc, set up as a kubelet would from a pod's specification."""

import json
import secrets
import subprocess
import tempfile
from pathlib import Path

# The kernel's default, which a container runtime passes on.
LOCKED_BYTES = 64 << 10
PLAIN_POD = {"containers": [{"securityContext": {"runAsUser": 1501}}]}


class Container:
    """Its image is this machine's root file system, without the directories in `hidden`."""

    def __init__(self, pod, command, *, hidden=(), volumes=None, variables=None):
        self.id = secrets.token_hex(32)
        bundle = Path(tempfile.mkdtemp())
        (bundle / "rootfs").mkdir()
        subprocess.run(["mount", "--bind", "--make-private", "/", bundle / "rootfs"], check=True)
        subprocess.run(["runc", "spec"], cwd=bundle, check=True)
        config = json.loads((bundle / "config.json").read_text())
        _apply(pod, config, variables or {})
        config["process"] |= {"args": command, "terminal": False}
        config["linux"]["cgroupsPath"] = f"/kubepods/{self.id}"
        config["linux"]["maskedPaths"] += hidden
        for inside, outside in (volumes or {}).items():
            config["mounts"] += [{"destination": inside, "source": outside, "options": ["bind"]}]
        (bundle / "config.json").write_text(json.dumps(config))
        self.command = ["runc", "run", "--bundle", bundle, self.id]

    def kill(self, signal):
        subprocess.run(["runc", "kill", self.id, signal], check=True)

    def cgroup_file(self, name):
        return Path("/sys/fs/cgroup/kubepods", self.id, name).read_text()


def _apply(pod, config, variables):
    (container,) = pod["containers"]
    context, process, linux = container["securityContext"], config["process"], config["linux"]
    added = [f"CAP_{it}" for it in context.get("capabilities", {}).get("add", [])]
    process["capabilities"] = dict.fromkeys(["bounding", "effective", "permitted"], added)
    process["user"] = {"uid": context["runAsUser"], "gid": context["runAsUser"]}
    process["noNewPrivileges"] = not context.get("allowPrivilegeEscalation", True)
    process["rlimits"] = [{"type": "RLIMIT_MEMLOCK", "soft": LOCKED_BYTES, "hard": LOCKED_BYTES}]
    config["root"]["readonly"] = context.get("readOnlyRootFilesystem", False)

    values = {}
    for variable in container.get("env", []):
        value = variables.get(variable["name"]) or variable["value"]
        for name, earlier in values.items():
            value = value.replace(f"$({name})", earlier)
        values[variable["name"]] = value
    process["env"] += ["HOME=/", *map("=".join, values.items())]

    # There is no network but the machine's loopback.
    shared = {"network", "pid"} if pod.get("hostPID") else {"network"}
    linux["namespaces"] = [it for it in linux["namespaces"] if it["type"] not in shared]
    if memory := container.get("resources", {}).get("limits", {}).get("memory"):
        linux["resources"]["memory"] = {"limit": int(memory.removesuffix("Mi")) << 20}
