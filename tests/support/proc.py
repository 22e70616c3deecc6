"""A process, by way of /proc."""

import contextlib
import os
from pathlib import Path


def _fields(path):
    pairs = (line.partition(":") for line in path.read_text().splitlines())
    return {key: value.strip() for key, _, value in pairs}


def megabytes(pid, field):
    """`VmRSS` now, or `VmHWM` at the peak."""
    return int(_fields(Path(f"/proc/{pid}/status"))[field].split()[0]) / 1024


def thread_statuses(pid):
    return [_fields(path) for path in Path(f"/proc/{pid}/task").glob("*/status")]


def threads(pid):
    return [int(it.name) for it in Path(f"/proc/{pid}/task").iterdir()]


def pin(pid, cpu):
    for thread in threads(pid):
        os.sched_setaffinity(thread, {cpu})


def wakeups(pid):
    return sum(int(it["voluntary_ctxt_switches"]) for it in thread_statuses(pid))


def descriptor_facts(pid):
    facts = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            facts.append(_fields(path))
    return facts


def map_megabytes(pid):
    maps = {it["map_id"]: int(it["memlock"]) for it in descriptor_facts(pid) if "map_id" in it}
    return sum(maps.values()) / 2**20
