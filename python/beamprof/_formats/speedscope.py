"""speedscope's file format: one sampled profile, whose weights are counts of samples."""

import json
from collections import Counter

from beamprof._base.text import printable
from beamprof._formats import captions
from beamprof._model.profile import Profile, tables_of

# It names the format. Nothing is fetched.
_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def encode(profile: Profile) -> bytes:
    functions: dict[tuple[str, str | None], int] = {}
    columns = tables_of(profile).columns("native")
    names = [(it["function"], it["file"]) for it in columns.frames()]
    numbered = [
        tuple([functions.setdefault(names[it], len(functions)) for it in reversed(stack)])
        for stack in columns.stacks()
    ]
    counts: Counter[tuple[int, ...]] = Counter()
    for stack, count in zip(columns.row_stacks(), columns.row_counts(), strict=True):
        counts[numbered[stack]] += count
    stacks = sorted(counts)
    name = f"Samples at {captions.rate(profile)}: {captions.amount_sampled(profile)}"
    unit, weight = ("bytes", profile.period_ns) if profile.mode == "growth" else ("none", 1)
    document = {
        "$schema": _SCHEMA,
        "exporter": "beamprof",
        "name": name,
        "shared": {
            "frames": [
                {"name": printable(function)} | ({"file": printable(file)} if file else {})
                for function, file in functions
            ]
        },
        "profiles": [
            {
                "type": "sampled",
                "name": name,
                "unit": unit,
                "startValue": 0,
                "endValue": weight * counts.total(),
                "samples": stacks,
                "weights": [weight * counts[stack] for stack in stacks],
            }
        ],
    }
    return json.dumps(document, separators=(",", ":")).encode()
