"""Saved files: loaded, summed, filtered, merged and written in each format."""

# ruff: noqa: B023 - show() calls each lambda at once

import gzip
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

from _common import FIXTURES, SAVED, START_NS, facts, made, saved, show
from beamprof import Profile
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2


def written(profile, ending):
    profile.save(f"out{ending}")
    return Path(f"out{ending}").read_bytes()


def reloaded(profile):
    profile.save(Path("again.pb.gz"))
    return facts(Profile.load("again.pb.gz"))


def speedscope(profile):
    content = json.loads(written(profile, ".speedscope.json"))
    frames, weights = content["shared"]["frames"], Counter()
    for it in content["profiles"]:
        for stack, weight in zip(it["samples"], it["weights"], strict=True):
            weights[it["name"], it["unit"], json.dumps([frames[at] for at in stack])] += weight
    return sorted(weights.items())


def otlp(profile):
    content = written(profile, ".otlp.pb")
    request = profiles_service_pb2.ExportProfilesServiceRequest.FromString(content)
    tables, found = request.dictionary, []
    strings = tables.string_table

    def attributes(indices):
        entries = (tables.attribute_table[it] for it in indices)
        return sorted((strings[it.key_strindex], str(it.value)) for it in entries)

    def location(index):
        it = tables.location_table[index]
        functions = [(tables.function_table[line.function_index], line.line) for line in it.lines]
        mapping = tables.mapping_table[it.mapping_index]
        return (
            [(strings[at.name_strindex], strings[at.filename_strindex], n) for at, n in functions],
            *(it.address, attributes(it.attribute_indices)),
            *(strings[mapping.filename_strindex], attributes(mapping.attribute_indices)),
        )

    for entry in request.resource_profiles:
        (it,) = entry.scope_profiles[0].profiles
        head = sorted((pair.key, str(pair.value)) for pair in entry.resource.attributes)
        head += [strings[it.period_type.type_strindex], it.period, it.time_unix_nano]
        for sample in it.samples:
            stack = list(map(location, tables.stack_table[sample.stack_index].location_indices))
            amounts = list(sample.values), list(sample.timestamps_unix_nano)
            found.append(ascii((head, stack, attributes(sample.attribute_indices), amounts)))
    return sorted(found)


profiles = {name: Profile.load(saved(name)) for name in SAVED}
profiles["format-1"] = Profile.load(FIXTURES / "format-1.pb.gz")
profiles["made"] = made()
profiles["timed"] = made(samples=made().samples[1:2])
for name, profile in profiles.items():
    show(f"{name}", lambda: facts(profile))
    show(f"{name}, in order", lambda: [(it.stack[0].function, it.count) for it in profile.samples])
    show(f"{name}, times", lambda: [it.timestamps_ns for it in profile.samples if it.timestamps_ns])
    show(f"{name}, top", lambda: profile.top())
    show(f"{name}, all functions", lambda: profile.top(None))
    show(f"{name}, all native functions", lambda: profile.top(None, native=True))
    show(f"{name}, saved again", lambda: reloaded(profile))
    show(f"{name}, folded", lambda: written(profile, ".folded"))
    show(f"{name}, speedscope", lambda: speedscope(profile))
    show(f"{name}, OTLP", lambda: otlp(profile))
    show(f"{name}, pages", lambda: [written(profile, it)[:5] for it in (".svg", ".HTML")])

cpu, wall = profiles["cpu"], profiles["wall"]
filters = [
    *({"process": it} for it in ("checkout", "<0.83.0>", "0.83.0", "fun in shop:customer/0")),
    *({"process": it} for it in (["checkout", "code_server"], "nobody", "", 1, [])),
    *({"activity": it} for it in ("gc", "busy_wait", ("bif", "nif"), "port", "gcc")),
    *({"function": it} for it in ("lists:keyfind/3", "lists:keyfind", "shop:*", "keyfind", "*")),
    *({"function": it} for it in ("shop:'-total/2-lc$^0/1-0-'/2", "no:such/0", "Lists:keyfind")),
    {"process": "checkout", "activity": "nif", "function": "zlib:*"},
    {},
]
for given in filters:
    show(f"filter {json.dumps(given).replace(': ', '=')}", lambda: facts(cpu.filter(**given)))
show("filter by a predicate", lambda: facts(cpu.filter(lambda it: it.count > 1, activity="bif")))
show("filter by a predicate that raises", lambda: cpu.filter(lambda it: it.labels["nonesuch"]))
show("filter by what is no predicate", lambda: cpu.filter("gc"))
show("filter by a generator", lambda: cpu.filter(activity=(it for it in ["gc"])).counters)
show("filter by status", lambda: facts(wall.filter(activity="waiting")))
show("filter keeps times", lambda: made().filter(activity="nif").samples[0].timestamps_ns)
show("filter keeps labels", lambda: made().filter(process="cart 7").samples)
show("top of none", lambda: cpu.top(0))
show("top of less", lambda: cpu.top(-1))

later = replace(made(), start_ns=START_NS + 10**9)
merges = {
    "an agent's files": [profiles["agent-1"], profiles["agent-2"]],
    "backwards": (profiles["agent-2"], profiles["agent-1"]),
    "two rates": [cpu, profiles["agent-1"]],
    "a generator": (it for it in [made(), later]),
    "with a gap": [made(), replace(made(), start_ns=START_NS + 5 * 10**9)],
    "with an empty one": [made(), replace(later, samples=())],
    "one": [cpu],
    "none": [],
    "two modes": [cpu, wall],
    "paths": ["cpu.pb.gz"],
    "no list": cpu,
}
for title, given in merges.items():
    show(f"merge {title}", lambda: facts(Profile.merge(given)))
show(
    "merge keeps times", lambda: [it.timestamps_ns for it in Profile.merge([made(), later]).samples]
)

Path("plain.pb").write_bytes(gzip.decompress(saved("cpu").read_bytes()))
Path("cut.pb.gz").write_bytes(saved("cpu").read_bytes()[:500])
Path("empty.pb.gz").touch()
for path in ("plain.pb", "cut.pb.gz", "empty.pb.gz", "missing.pb.gz", __file__):
    show(f"load {Path(path).name}", lambda: Profile.load(path) == cpu)
for path in ("out.txt", "missing/out.folded"):
    show(f"save {path}", lambda: cpu.save(path))
