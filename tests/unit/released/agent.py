"""Config files, variables, the example plugin and the built-in exporters."""

# ruff: noqa: B023 - show() calls each lambda at once

import dataclasses
import os
import pickle
import subprocess
import sys
from pathlib import Path
from unittest import mock

import beamprof
from _common import FIXTURES, SAVED, facts, made, saved, show
from beamprof import Config, Profile

EXAMPLES = FIXTURES.parents[1] / "examples"
sys.path.insert(0, str(EXAMPLES / "plugin"))

import beamprof_example_plugin as example  # noqa: E402

FILE = FIXTURES / "config/0.1.toml"
VARIABLES = {
    "OTEL_SERVICE_NAME": "shop",
    "OTEL_RESOURCE_ATTRIBUTES": "a=1, b=x%2Cy",
    "OTEL_EXPORTER_OTLP_HEADERS": "X-Scope-OrgID=team%20a",
    "OTEL_EXPORTER_OTLP_TIMEOUT": "1500",
    "OTEL_EXPORTER_OTLP_PROFILES_COMPRESSION": "GZIP",
    "BEAMPROF_INTERVAL": "2 m",
    "BEAMPROF_PID": "12, 13",
    "BEAMPROF_PID_LABEL": "0",
    "BEAMPROF_OUTPUT_MAX_SIZE": "1.5GB",
}


def show_settings(title, config):
    for key, value in dataclasses.asdict(config).items():
        show(f"{title}, {key}", lambda: repr(value).replace(str(FIXTURES), ""))


show_settings("defaults", Config())
show_settings("a file", Config.load(FILE))
with mock.patch.dict(os.environ, VARIABLES):
    show_settings("a file and variables", Config.load(FILE, rate="7"))
config = Config.load(FILE)
show("a config's copies", lambda: pickle.loads(pickle.dumps(config)) == dataclasses.replace(config))
for settings in ({"rate": 0}, {"interval": "soon"}, {"pid": 1, "node": "a"}, {"nonesuch": 1}):
    show(f"Config({', '.join(settings)})", lambda: Config(**settings))

redact, lines = example.Redact("[0-9]+|out"), example.JsonLines("hottest.jsonl", functions=1)
directory = beamprof.DirectoryExporter("profiles", max_size=10**6)
for name, profile in {**{it: Profile.load(saved(it)) for it in SAVED}, "made": made()}.items():
    before, redacted = facts(profile), redact.process(profile)
    show(f"{name}, redacted", lambda: facts(redacted))
    show(f"{name}, redacted and filtered", lambda: redacted.filter(process="check*").counters)
    show(f"{name}, left as it was", lambda: facts(profile) == before)
    lines.export(redacted)
    directory.export(redacted)
for number, line in enumerate(Path("hottest.jsonl").read_text().splitlines()):
    show(f"JSON line {number}", lambda: line)
for path in sorted(Path("profiles").iterdir()):
    show(path.name, lambda: facts(Profile.load(path)))

pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
release = {"RELEASE_NAME": "shop", "RELEASE_VSN": "1.2"}
with subprocess.Popen(["/bin/sh", "-c", "echo; read line"], env=release, **pipes) as node:
    node.stdout.readline()
    show("detected", lambda: example.Release().detect(beamprof.Vm(pid=node.pid)))

plugins = [lines], [redact], [example.Release()]
with beamprof.Agent(Config(output_dir="more"), *plugins, command=["sh", "-c", "exit 7"]) as agent:
    show("an agent ends with its command", agent.wait)
show("an agent's results", lambda: (agent.stats, agent.vms, agent.child.wait()))
with beamprof.Profiler(command=("true",), sampler="ptrace", rate=50) as profiler:
    profiler.wait()
profile = profiler.profile
show("a recording", lambda: (profile.samples, profile.counters, profile.period_ns, profile.mode))
show(
    "a profiler's results", lambda: (profiler.child.args, profiler.child.wait(), profiler.vm_count)
)
