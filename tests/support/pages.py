"""Made-up profiles for the tests of the HTML report."""

import dataclasses
import json
import random

import beamprof

SECOND = 10**9
# 2026-03-05 03:10:00 UTC, which is 22:10 on the day before in the tests' browsers.
START_NS = 1_772_680_200 * SECOND
VM = {"beam.node.name": "shop@web1", "process.pid": 7}


def at(seconds):
    return START_NS + round(seconds * SECOND)


def erlang(function, line=1):
    return beamprof.Frame(function, "beam", f"src/{function.partition(':')[0]}.erl", line)


def native(function):
    return beamprof.Frame(function, "native")


def labels(activity="erlang", **process):
    return {f"beam.process.{k}": v for k, v in process.items()} | {"beam.activity": activity}


def sample(stack, labels, count, seconds=()):
    frames = tuple(erlang(it) if isinstance(it, str) else it for it in stack)
    return beamprof.Sample(frames, labels, count, VM, tuple(map(at, seconds)))


def event(kind, second, lasts=0, labels=None, stack=()):
    fields = ("function", "kind", "file", "line", "inlined")
    return {
        "kind": kind,
        "start_ns": at(second),
        "duration_ns": round(lasts * SECOND),
        "resource": VM,
        "labels": labels or {},
        "stack": [{key: getattr(it, key) for key in fields} for it in stack],
    }


def gauge(name, unit, readings, labels=None):
    timed = [(at(second), value) for second, value in readings]
    return {"name": name, "unit": unit, "resource": VM, "labels": labels or {}, "readings": timed}


def profile(samples, spans=((0, 100),), events=(), gauges=(), **fields):
    """`spans` are the seconds in which it was recording."""
    timeline = {
        "spans": [{"start_ns": at(start), "end_ns": at(end)} for start, end in spans],
        "events": events,
        "gauges": gauges,
    }
    made = beamprof.Profile(
        samples=tuple(samples),
        counters=beamprof.Counters(samples=sum(it.count for it in samples)),
        start_ns=START_NS,
        duration_ns=sum(end - start for start, end in spans) * SECOND,
        period_ns=SECOND // 100,
        _timeline=json.dumps(timeline),
    )
    return dataclasses.replace(made, **fields)


def like_dialyzer(seed=1):
    """Long names, deep stacks, a long tail of cold functions, and one that is spread thin."""
    chance = random.Random(seed)
    deep = [f"dialyzer_typesig:solve_level_{n}/4" for n in range(60)]
    samples = []
    for n in range(600):
        leaf = erlang(f"dialyzer_codeserver:compress_file_anno_{n}/2", 1000 + n)
        worker = labels(pid=f"<0.{100 + n % 40}.0>", name=f"dialyzer_analysis_callgraph_{n % 40}")
        samples.append(sample([leaf, *deep], worker, 1 + chance.randint(500, 700) // (n + 1)))
        if n % 2:
            samples.append(sample([native("db_get_hash"), "ets:lookup/2", leaf, *deep], worker, 1))
    loader = labels(pid="<0.50.0>", name="code_server")
    samples += [
        sample([native("beam_load"), "code:load/1", "code_server:loop/1"], loader, 1500),
        sample([native("erts_schedule")], labels("scheduler"), 69),
        sample([native("erts_schedule"), "code:load/1"], loader | labels("scheduler"), 31),
        sample([native("sched_spin_wait")], labels("busy_wait"), 20),
    ]
    timed = [dataclasses.replace(it, timestamps_ns=(at(chance.uniform(0, 100)),)) for it in samples]
    return profile(timed)
