"""Atoms that a program makes from its data differ only in their ends."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from beamprof._model.memory import Part

_GROUPS = 10
# So many that differ only in their digits are a group of their own.
_OWN_GROUP = 10
_LONGEST_PREFIX = 32
# Without a digit or a separator, only so many characters tell one group from another.
_BARE_PREFIX = 4
_DIGITS = re.compile(r"\d+")
# Up to the last separator before the first digit; else up to that digit.
_PREFIX = re.compile(r"[^#]*[-_.:/@ ]|[^#]*#")


def atom_groups(atoms: Iterable[str]) -> tuple[Part, ...]:
    """The largest groups, each named by what its atoms share once digits are masked."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for masked, count in Counter(_DIGITS.sub("#", atom) for atom in atoms).items():
        prefix = _PREFIX.match(masked[:_LONGEST_PREFIX])
        key = prefix[0] if prefix else masked[:_BARE_PREFIX]
        groups[masked if count >= _OWN_GROUP else key] += [masked] * count
    largest = sorted(groups.items(), key=lambda it: (-len(it[1]), it[0]))[:_GROUPS]
    return tuple(Part(name=_name(*it), count=len(it[1]), bytes=None) for it in largest)


def _name(prefix: str, masked: list[str]) -> str:
    # An atom that is alone in its group is not shown whole.
    shared = os.path.commonprefix(masked)  # noqa: RUF071
    common = shared[:_LONGEST_PREFIX] if len(masked) > 1 else prefix
    return common if all(it == common for it in masked) else f"{common}*"
