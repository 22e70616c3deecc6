"""Profiles and their parts as dataclasses, built by hand and loaded."""

# ruff: noqa: B023 - show() calls each lambda at once

import copy
import dataclasses
import json
import pickle
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, astuple, fields, replace

import beamprof
from _common import facts, made, rows, saved, show
from beamprof import Counters, Profile, Sample


def matched(profile):
    match profile:
        case Profile(mode="cpu", samples=(Sample(stack, {"process.pid": pid}, count), *_)):
            return len(stack) > 0, pid > 0, count > 0


def largest(profile):
    return max(
        profile.samples, key=lambda it: (it.count, ascii(it.stack), sorted(it.labels.items()))
    )


def in_order(mapping):
    return sorted(mapping.items())


for origin, make in {"made": made, "loaded": lambda: Profile.load(saved("cpu"))}.items():
    profile = make()
    sample = largest(profile)
    frame, labels, counters = sample.stack[0], sample.labels, profile.counters
    checks = {
        "repr": lambda: profile,
        "repr of the counters": lambda: counters,
        "repr of a frame": lambda: frame,
        "repr of a sample": lambda: sample,
        "types": lambda: [
            type(it).__name__
            for it in (
                profile,
                profile.samples,
                profile.warnings,
                sample.stack,
                sample.timestamps_ns,
            )
        ],
        "mappings are dicts": lambda: [
            isinstance(it, dict) and isinstance(it, Mapping)
            for it in (labels, sample.resource, counters.failed)
        ],
        "samples stay the same": lambda: profile.samples is profile.samples,
        "equals its twin": lambda: (profile == make(), profile != make(), make() in [profile]),
        "equals something else": lambda: (profile == 1, profile == made(samples=())),
        "equal parts": lambda: (sample == largest(make()), counters == make().counters),
        "hash": lambda: hash(profile),
        "hash of a sample": lambda: hash(sample),
        "hash of labels": lambda: hash(labels),
        "hash of the counters": lambda: hash(counters),
        "stacks as keys": lambda: len(Counter(it.stack for it in profile.samples + make().samples)),
        "truth": lambda: (bool(profile), bool(replace(profile, samples=()))),
        "set a field": lambda: setattr(profile, "mode", "wall"),
        "set the samples": lambda: setattr(profile, "samples", ()),
        "delete a field": lambda: delattr(profile, "start_ns"),
        "set a sample's field": lambda: setattr(sample, "count", 1),
        "an unknown attribute": lambda: profile.nonesuch,
        "is a dataclass": lambda: dataclasses.is_dataclass(profile),
        "fields": lambda: [it.name for it in fields(profile)],
        "built from its fields": lambda: (
            Profile(**{it.name: getattr(profile, it.name) for it in fields(profile)}) == profile
        ),
        "asdict": lambda: sorted(
            json.dumps(it, sort_keys=True) for it in asdict(profile)["samples"]
        ),
        "asdict as JSON": lambda: json.dumps(asdict(replace(profile, samples=()))),
        "astuple": lambda: astuple(profile)[1:],
        "JSON of mappings": lambda: json.dumps([labels, sample.resource, counters.failed]),
        "joined labels": lambda: [
            in_order(it) for it in (labels | {"a": 1}, {"a": 1} | labels, {**labels}, dict(labels))
        ],
        "a changed copy of labels": lambda: (it := labels.copy()).update(a=1) or in_order(it),
        "a changed union of labels": lambda: (it := labels | {}).update(a=1) or in_order(it),
        "a changed asdict": lambda: (it := asdict(sample))["labels"].update(a=1) or len(it),
        "a changed deep copy": lambda: (it := copy.deepcopy(labels)).update(a=1) or in_order(it),
        "labels equal a dict": lambda: (labels == dict(labels), dict(labels) == labels),
        "pickle": lambda: [
            pickle.loads(pickle.dumps(it, protocol)) == it
            for it in (make(), sample, labels, frame, counters, profile.top(1)[0])
            for protocol in (2, pickle.HIGHEST_PROTOCOL)
        ],
        "pickle keeps times": lambda: [
            it.timestamps_ns
            for it in pickle.loads(pickle.dumps(make())).samples
            if it.timestamps_ns
        ],
        "pickled and used": lambda: pickle.loads(pickle.dumps(make())).top(2),
        "copy": lambda: (copy.copy(make()) == profile, copy.copy(make()).top(1)),
        "deepcopy": lambda: (copy.deepcopy(make()) == profile, copy.deepcopy(make()).top(1)),
        "match": lambda: matched(profile),
        "replace nothing": lambda: replace(make()) == profile,
        "replace the period": lambda: facts(replace(make(), period_ns=5)),
        "replace the mode": lambda: replace(make(), mode="wall").filter(lambda _: True).mode,
        "replace the warnings": lambda: replace(make(), warnings=("a",)).filter(activity="nif"),
        "replace the counters": lambda: replace(make(), counters=Counters(samples=1)),
        "replace the samples": lambda: facts(replace(make(), samples=(sample,))),
        "replace, then top": lambda: replace(make(), samples=(replace(sample, count=9),)).top(),
        "replace an unknown field": lambda: replace(profile, nonesuch=1),
        "replace makes it differ": lambda: replace(make(), start_ns=1) == profile,
        "the order of samples counts": lambda: (
            replace(profile, samples=profile.samples[::-1]) == profile
        ),
        "a function's time": lambda: (profile.top(1)[0]._asdict(), tuple(profile.top(1)[0])),
    }
    for title, check in checks.items():
        show(f"{origin}, {title}", check)


class Tagged(Profile):
    def hottest(self):
        return self.top(1)[0].function


first, second, _ = samples = made().samples
odd = {
    "the same sample twice": (first, first),
    "a list": [first, second],
    "a count of 0": (replace(first, count=0), second),
    "an empty stack": (replace(first, stack=()), second),
    "a stack as a list": (replace(first, stack=list(first.stack)),),
    "fewer times than counts": (replace(second, count=5),),
    "times outside the profile": (replace(second, timestamps_ns=(1, 2)),),
    "a negative label": (replace(first, labels={"a": -1, "b": 0, "c": ""}),),
    "none": (),
}
for title, given in odd.items():
    show(f"{title}, samples", lambda: made(samples=given).samples == given)
    show(f"{title}, times", lambda: [it.timestamps_ns for it in made(samples=given).samples])
    show(f"{title}, top", lambda: made(samples=given).top())
    show(f"{title}, filter", lambda: rows(made(samples=given).filter(lambda _: True)))

show("given samples are kept", lambda: made(samples=samples).samples[0] is first)
show("positional arguments", lambda: Profile(samples, Counters(), 0, 1, 1))
show("a missing argument", lambda: Profile(samples=samples))
show("times are not compared", lambda: replace(second, timestamps_ns=()) == second)
show(
    "nor in a profile",
    lambda: made(samples=(replace(second, timestamps_ns=()),)) == made(samples=(second,)),
)
show(
    "a subclass",
    lambda: replace(
        Tagged(**{it.name: getattr(made(), it.name) for it in fields(Profile)})
    ).hottest(),
)
show(
    "a VM",
    lambda: (it := beamprof.Vm(pid=1, node="a@b"), hash(it) == hash(replace(it)), asdict(it)),
)
show("stats", lambda: asdict(beamprof.ExportStats(exported=1, waiting=2, dropped=3)))
show("an export error", lambda: vars(beamprof.ExportError("no", retry_after=-1)))
process = beamprof.ProcessInfo("<0.1.0>", "a", None, None, "waiting", 0, 8, 9, first.stack)
scheduler = beamprof.SchedulerInfo("normal", 1, "idle")
dump = beamprof.Dump(
    os_pid=1, node=None, otp_release=28, processes=(process,), schedulers=(scheduler,)
)
show(
    "a dump",
    lambda: (
        pickle.loads(pickle.dumps(dump)) == dump,
        hash(dump) == hash(replace(dump)),
        dump.partial,
    ),
)
show("a process", lambda: astuple(process)[:9])
