"""What the programs share. They use only what 1275a76 made public, and print `title: result`."""

import contextlib
import hashlib
import io
import os
import runpy
import sys
from pathlib import Path

import beamprof

FIXTURES = Path(__file__).parents[2] / "fixtures"
SAVED = ["cpu", "wall", "agent-1", "agent-2"]
START_NS = 1_800_000_000 * 10**9


def saved(name):
    return FIXTURES / f"released/{name}.pb.gz"


def show(title, compute):
    """An error's message may improve, but its class stays. Long results are cut to a digest."""
    try:
        text = ascii(compute())
    except Exception as error:
        text = f"raises {type(error).__name__}"
    if len(text) > 400 and "IN_FULL" not in os.environ:
        text = f"{text[:80]}... {hashlib.sha256(text.encode()).hexdigest()[:16]}"
    print(f"{title}: {text}")


def rows(profile):
    """A file does not promise an order of samples or of labels."""
    return sorted(
        ascii((it.stack, sorted(it.labels.items()), sorted(it.resource.items()), it.count))
        for it in profile.samples
    )


def facts(profile):
    return (
        *(profile.mode, profile.start_ns, profile.duration_ns, profile.period_ns),
        *(profile.counters, profile.warnings, rows(profile)),
    )


def made(**changes):
    """A profile as a user's own tests and converters build one."""
    frame = beamprof.Frame
    root = frame("shop:main/0", "beam", "shop.erl", 7)
    native = frame("crc32", "native", "crc.c", 3, False, "/lib/libz.so", "ab12", 4096, "cd34")
    labels = {"process.pid": 42, "beam.activity": "erlang", "beam.process.name": "cart 7"}
    resource = {"service.name": "shop", "process.pid": 42}
    samples = (
        beamprof.Sample((frame("shop:price/1", "beam"), root), labels, 3, resource),
        beamprof.Sample(
            (native, root),
            labels | {"beam.activity": "nif", "tenant": "Zürich", "shard": 7},
            2,
            resource,
            (START_NS + 1_000_001, START_NS + 2_000_002),
        ),
        beamprof.Sample((frame("[truncated]", "marker"), root), {}, 1),
    )
    given = {
        "samples": samples,
        "counters": beamprof.Counters(samples=6, lost=1, truncated=1),
        "start_ns": START_NS,
        "duration_ns": 10**9,
        "period_ns": 10**7,
    }
    return beamprof.Profile(**given | changes)


def run(*words):
    """`python -m beamprof` in this process, as a new one for each call is slow."""
    output = io.TextIOWrapper(io.BytesIO(), "utf-8")
    sys.argv = ["beamprof", *map(str, words)]
    with contextlib.redirect_stdout(output):
        try:
            runpy.run_module("beamprof", run_name="__main__")
        except SystemExit as ending:
            status = ending.code
    output.flush()
    return status, output.buffer.getvalue().decode()
