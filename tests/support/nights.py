"""Made-up directories of the agent."""

import dataclasses

import beamprof
from beamprof._model.profile import profile_of, tables_of
from beamprof._model.timeline import Event, Gauge, with_more

SECOND = 10**9
# 2026-12-26 03:00:00 UTC
NIGHT_NS = 1_798_254_000 * SECOND
RATE = 20


def at(seconds):
    return NIGHT_NS + round(seconds * SECOND)


def node(name="shop", pid=42):
    return {"beam.node.name": f"{name}@host", "service.instance.id": name, "process.pid": pid}


def work(process, function, start, end, cores=1.0, resource=None):
    """From and to seconds of the night."""
    count = round((end - start) * cores * RATE)
    times = tuple(at(start + it / cores / RATE) for it in range(count))
    labels = {"beam.activity": "erlang", "beam.process.name": process}
    stack = (beamprof.Frame(function, "beam", "shop.erl", 7),)
    return beamprof.Sample(stack, labels, count, resource or node(), times)


def gauge(name, values, /, start=0, step=2, resource=None, **labels):
    readings = tuple((at(start + step * place), it) for place, it in enumerate(values))
    labels = {f"beam.{name.partition('.')[0]}.{key}": it for key, it in labels.items()}
    unit = "bytes" if "memory" in name else "count"
    return Gauge(
        name=name, unit=unit, resource=resource or node(), labels=labels, readings=readings
    )


def event(kind, second, **figures):
    labels = {f"beamprof.{key}": it for key, it in figures.items()}
    return Event(kind=kind, start_ns=at(second), resource=node(), labels=labels)


def night(*parts, start=0, seconds=120):
    """Of samples, events and gauges. The node shop has the gauge that the agent always writes."""
    samples, events, gauges = (
        [it for it in parts if isinstance(it, kind)] for kind in (beamprof.Sample, Event, Gauge)
    )
    if not any(it.name == "atoms.count" for it in gauges):
        gauges.append(gauge("atoms.count", [9000] * (seconds // 2), start))
    profile = beamprof.Profile(
        samples=tuple(samples),
        counters=beamprof.Counters(samples=sum(it.count for it in samples)),
        start_ns=at(start),
        duration_ns=seconds * SECOND,
        period_ns=SECOND // RATE,
    )
    return profile_of(with_more(tables_of(profile), events, gauges))


def write(directory, profile, interval=10):
    """As the agent would have: a file for each interval."""
    exporter, tables = beamprof.DirectoryExporter(directory), tables_of(profile)
    for start in range(tables.start_ns, tables.end_ns, interval * SECOND):
        exporter.export(profile_of(tables.between(start, start + interval * SECOND)))
    return directory


def without_state(profile):
    """As 1275a76 saved it, with neither times nor gauges."""
    samples = tuple(dataclasses.replace(it, timestamps_ns=()) for it in profile.samples)
    return dataclasses.replace(profile, samples=samples, _timeline="")
