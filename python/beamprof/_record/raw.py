"""From a recording's snapshot to a `Profile`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from beamprof._model.profile import Profile, profile_of
from beamprof._targets import vm

if TYPE_CHECKING:
    from beamprof._native import RawSnapshot


def from_native(raw: RawSnapshot) -> Profile:
    resources = {key: vm.attributes(vm.from_native(it)) for key, it in raw["vms"].items()}
    tables = raw["tables"].map_resources(lambda it: resources.get(int(it["beamprof.vm"]), {}))
    return profile_of(tables)
