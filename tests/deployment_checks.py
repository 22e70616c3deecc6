"""What `cargo xtask test-deployments` runs inside QEMU, as a service of systemd."""

import contextlib
import copy
import gzip
import http.server
import os
import shutil
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import beamprof
import yaml
from support import otlp
from support.pods import PLAIN_POD, Container
from support.stacks import assert_share, count, is_subsequence, names
from support.vm import NO_SPINNING, Vm, wait_until

PATIENCE = 400
SAMPLES = 400
BEAMPROF = "/opt/beamprof/bin/beamprof"
ERL = "/usr/lib/erlang/bin/erl"
STATE = Path("/var/lib/beamprof")
PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
DAEMONSET = yaml.safe_load(Path("examples/kubernetes/daemonset.yaml").read_text())
MARKERS = ("[unwind failed", "[unknown]", "[truncated]")
# The NIF raises a signal, so libc lies between its frames.
CALLERS = ["serve", "in_handler", "native:in_handler/0", "workloads:nif_caller/1"]


def run(*command, check=True, **options):
    return subprocess.run(command, check=check, stdout=subprocess.PIPE, text=True, **options).stdout


def private_programs(directory, user):
    shutil.copytree("programs", directory)
    run("chown", "-R", str(user), directory)
    Path(directory).chmod(0o700)
    return directory


@contextlib.contextmanager
def other_users_vms():
    """One on the host, and one in a container. By the id of the container."""
    home, volume = private_programs("/home/shop", 1500), private_programs("/srv/volume", 1501)
    flags = [*NO_SPINNING, "+S", "1"]
    arguments = [ERL, *flags, "-noshell", "-pa", "/mnt", "-run", "harness", "main"]
    container = Container(PLAIN_POD, arguments, volumes={"/mnt": volume})
    # The container has its arguments already.
    through_runc = ["sh", "-c", " ".join(map(str, ["exec", *container.command]))]
    user = {"user": 1500, "group": 1500, "extra_groups": [], "env": os.environ | {"HOME": home}}
    with Vm([ERL], home, *flags, **user) as plain, Vm(through_runc, volume) as contained:
        plain.load_nif(Path(home, "native.so"))
        contained.load_nif(Path("/mnt/native.so"))
        yield {None: plain, container.id: contained}


def is_whole(sample):
    return "workloads:root/1" in names(sample) and not names(sample, "marker")


def is_through_libc_and_the_nif(sample):
    in_libc = any("libc.so" in (frame.binary or "") for frame in sample.stack)
    return in_libc and is_subsequence(CALLERS, names(sample))


def assert_profiled(vms, all_samples):
    """`all_samples` gives what the agent has exported so far."""
    name = f"worker_{time.time_ns()}"
    for vm in vms.values():
        pid = vm.start("workloads", "nif", "in_handler")
        vm.eval(f'register({name}, list_to_pid("{pid}"))')

    def of_workers():
        time.sleep(5)
        found = {container: [] for container in vms}
        for sample in all_samples():
            if sample.labels.get("beam.process.name") == name:
                found[sample.resource.get("container.id")].append(sample)
        return min(map(count, found.values())) >= SAMPLES and found.values()

    try:
        workers = wait_until(of_workers, PATIENCE)
    finally:
        for vm in vms.values():
            vm.eval("harness:stop()")
    for samples in workers:
        assert_share(samples, is_whole, 0.99)
        in_nif = [it for it in samples if "serve" in names(it)]
        assert_share(in_nif, is_through_libc_and_the_nif, 0.99, SAMPLES // 4)
    in_kernel = {it for sample in all_samples() for it in names(sample, "kernel")}
    assert in_kernel
    assert "[kernel]" not in in_kernel


def unit_property(name):
    return run("systemctl", "show", "--value", f"--property={name}", "beamprof").strip()


def check_the_unit(vms):
    loaded = {}

    def saved(restarts=0):
        assert int(unit_property("NRestarts")) <= restarts, "the agent has failed"
        for path in set(STATE.glob("*.pb.gz")) - loaded.keys():
            loaded[path] = beamprof.Profile.load(path)
        return [sample for profile in loaded.values() for sample in profile.samples]

    run("sh", "-ex", "steps.sh")
    try:
        assert_profiled(vms, saved)
        assert unit_property("NRestarts") == "0"
        run("systemctl", "kill", "--signal=KILL", "beamprof")
        assert_profiled(vms, lambda: saved(restarts=1))
        assert (unit_property("NRestarts"), unit_property("ActiveState")) == ("1", "active")
        assert Path("/proc", unit_property("MainPID")).owner() == "beamprof"
    finally:
        run("systemctl", "stop", "beamprof")
        print(run("journalctl", "--unit=beamprof", "--output=cat"))
    assert unit_property("Result") == "success"
    assert not [warning for it in loaded.values() for warning in it.warnings]

    reader = {"user": 1502, "group": 1502, "extra_groups": ["beamprof"]}
    assert "workloads:nif_caller/1" in run(BEAMPROF, "report", STATE, **reader)
    assert not run("ls", STATE, check=False, **reader | {"extra_groups": []})


class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.samples += map(sample_of, otlp.rows(otlp.Request.FromString(body)))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


def sample_of(row):
    """OTLP has no frame type for markers."""
    stack = tuple(
        beamprof.Frame(
            function,
            "marker" if function.startswith(MARKERS) else it.attributes["profile.frame.type"],
            binary=it.binary,
        )
        for it in row.locations
        for function, _, _ in it.lines or [("", "", 0)]
    )
    return beamprof.Sample(stack, row.labels, row.count, row.resource)


@contextlib.contextmanager
def agents_container(without=None):
    """The DaemonSet's container, its process, and the samples that it has sent."""
    pod = copy.deepcopy(DAEMONSET["spec"]["template"]["spec"])
    (spec,) = pod["containers"]
    if without:
        spec["securityContext"]["capabilities"]["add"].remove(without)
    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.samples = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        container = Container(
            pod,
            [BEAMPROF, *spec["args"]],
            hidden=["/usr/lib/erlang", "/home", "/srv", "/guest"],
            variables={"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "NODE_NAME": "node-1"},
        )
        pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(container.command, **pipes) as process:
            try:
                yield container, process, server.samples
            finally:
                if process.poll() is None:
                    container.kill("KILL")
                print(process.stderr.read())
                server.shutdown()


def check_the_daemonset(vms):
    """Starting it again after the kill is the kubelet's part."""
    for signal, status in [("KILL", 137), ("TERM", 0)]:
        with agents_container() as (container, process, samples):

            def received():
                assert process.poll() is None, "the agent has exited"
                return samples

            assert_profiled(vms, received)
            assert {it.resource["host.name"] for it in samples} == {"node-1"}
            used, limit = (int(container.cgroup_file(f"memory.{it}")) for it in ("current", "max"))
            print(f"the container has {used >> 20} of {limit >> 20} MiB")
            container.kill(signal)
            assert process.wait(PATIENCE) == status


def error_without(capability):
    with agents_container(without=capability) as (_, process, _):
        assert process.wait(PATIENCE) == 1
        print(error := process.stderr.read())
    return " ".join(error.split())


def check_that_refusals_name_their_cures(vms):
    error = error_without("SYS_ADMIN")
    assert "Grant CAP_SYS_ADMIN, or run `sudo sysctl kernel.perf_event_paranoid=2`" in error
    if os.uname().release.startswith("5.10."):
        assert "limited to 64 KB. Grant CAP_SYS_RESOURCE" in error_without("SYS_RESOURCE")
    run("sysctl", "kernel.perf_event_paranoid=2")
    with agents_container(without="SYS_ADMIN") as (_, _, samples):
        assert_profiled(vms, lambda: samples)


def passes(check, vms):
    started = time.monotonic()
    try:
        check(vms)
    except Exception:
        traceback.print_exc()
        return False
    finally:
        print(f"{check.__name__}: {time.monotonic() - started:.0f} s")
    return True


if __name__ == "__main__":
    print("Linux", os.uname().release, run("systemctl", "--version").splitlines()[0])
    assert PARANOID.read_text() == "3\n", "Debian's default has changed"
    checks = [check_the_unit, check_the_daemonset, check_that_refusals_name_their_cures]
    with other_users_vms() as vms:
        results = [passes(check, vms) for check in checks]
    sys.exit(not all(results))
