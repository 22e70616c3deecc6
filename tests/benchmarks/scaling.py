"""The whole cost of `record`, for a job and for ten times that job."""

import contextlib
import time

from benchmarks.bench import show
from benchmarks.own_cost import peak_megabytes_and_cpu_seconds


def run(bench):
    def cost(modules=0, processes=0, vms=1, seconds=3):
        with contextlib.ExitStack() as stack:
            target = []
            for _ in range(vms):
                vm = stack.enter_context(bench.vm("+sbwt", "none"))
                vm.eval(f"crowd:idle({processes})")
                if modules:
                    vm.eval(f"many_modules:load({modules})")
                    vm.start("many_modules", "run", modules)
                else:
                    vm.start("workloads", "compile")
                target += ["--pid", vm.pid]
            costs = []
            for _ in range(3):
                with bench.record(*target, "--rate", 999) as profiler:
                    time.sleep(seconds)
                    costs.append(peak_megabytes_and_cpu_seconds(profiler))
            return costs

    for what, small in {"modules": 300, "processes": 20_000, "vms": 1, "seconds": 3}.items():
        for size in (small, 10 * small):
            megabytes, seconds = zip(*cost(**{what: size}), strict=True)
            show(f"{size:,} {what}: CPU time", seconds, " s")
            show(f"{size:,} {what}: peak resident memory", megabytes, " MB", 0)
