"""`cargo xtask bench`. docs/performance.md has the figures and explains each method."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    dumping,
    flight_recorder,
    growing,
    large_reports,
    own_cost,
    page,
    per_sample,
    reporting,
    scaling,
    target_cost,
)
from benchmarks.bench import Bench

BENCHMARKS = {
    "target-compile": target_cost.on_a_compile_job,
    "target-rabbitmq": target_cost.on_rabbitmq,
    "per-sample": per_sample.run,
    "per-sample-release": per_sample.beside_the_release,
    "own-cpu": own_cost.cpu,
    "agent-cpu": own_cost.agent_cpu,
    "memory": own_cost.memory,
    "start": own_cost.start,
    "lost": own_cost.lost,
    "report": reporting.run,
    "many-stacks": large_reports.many_stacks,
    "many-files": large_reports.many_files,
    "state-cost": flight_recorder.state_cost,
    "day": flight_recorder.day,
    "page": page.run,
    "scaling": scaling.run,
    "dump": dumping.run,
    "growth": growing.run,
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"there is no benchmark {min(unknown)}. Choose from {', '.join(BENCHMARKS)}")
if len(os.sched_getaffinity(0)) < 2:
    sys.exit("the benchmarks need two CPUs: one for the VMs, one for all else")

print(f"Linux {os.uname().release}, {os.cpu_count()} CPUs. Median (lowest to highest)")
with tempfile.TemporaryDirectory() as directory:
    bench = Bench(Path(directory))
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n{name}", flush=True)
        BENCHMARKS[name](bench)
