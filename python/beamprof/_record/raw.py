"""From the extension's plain values to a `Profile`."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from beamprof._model.profile import Counters, Frame, Profile, Sample
from beamprof._targets import vm as _vm

if TYPE_CHECKING:
    from beamprof._native import RawProfile


def from_native(raw: RawProfile) -> Profile:
    frames = list(itertools.starmap(Frame, raw["frames"]))
    stacks = [tuple(map(frames.__getitem__, stack)) for stack in raw["stacks"]]
    resources = {key: _vm.attributes(_vm.from_native(vm)) for key, vm in raw["vms"].items()}
    start, last_moment = raw["start_ns"], max(raw["duration_ns"] - 1, 0)

    def sample(stack: int, label_set: int, count: int, times: list[int]) -> Sample:
        vm, labels = raw["label_sets"][label_set]
        timestamps = tuple([start + min(time, last_moment) for time in times])
        return Sample(stacks[stack], labels, count, resources.get(vm, {}), timestamps)

    entries = zip(raw["samples"], raw["times"], strict=True)
    return Profile(
        samples=tuple(sample(*entry, times) for entry, times in entries),
        counters=Counters(**raw["counters"]),
        start_ns=start,
        duration_ns=raw["duration_ns"],
        period_ns=raw["period_ns"],
        mode="wall" if raw["is_wall"] else "cpu",
        warnings=tuple(raw["warnings"]),
    )
