"""speedscope's file format: one sampled profile, whose weights are counts of samples."""

import json
from collections import Counter

from beamprof._analysis import grouping
from beamprof._base.text import printable
from beamprof._model.profile import Profile
from beamprof._reports import summary as _summary

# It names the format. Nothing is fetched.
_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def encode(profile: Profile) -> bytes:
    functions: dict[tuple[str, str | None], int] = {}
    counts: Counter[tuple[int, ...]] = Counter()
    for sample in profile.samples:
        frames = reversed(grouping.whole_stack(sample))
        stack = [functions.setdefault((it.function, it.file), len(functions)) for it in frames]
        counts[tuple(stack)] += sample.count
    stacks = sorted(counts)
    name = f"Samples at {_summary.rate(profile)}: {_summary.time_sampled(profile)}"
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
                "unit": "none",
                "startValue": 0,
                "endValue": counts.total(),
                "samples": stacks,
                "weights": [counts[stack] for stack in stacks],
            }
        ],
    }
    return json.dumps(document, separators=(",", ":")).encode()
