"""From a recording's snapshot to a `Profile`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from beamprof._model.profile import Profile, profile_of
from beamprof._targets import vm as _vm

if TYPE_CHECKING:
    from beamprof._native import RawSnapshot


def from_native(raw: RawSnapshot) -> Profile:
    resources = {key: _vm.attributes(_vm.from_native(vm)) for key, vm in raw["vms"].items()}
    tables = raw["tables"].map_resources(lambda it: resources.get(int(it["beamprof.vm"]), {}))
    return profile_of(tables)
