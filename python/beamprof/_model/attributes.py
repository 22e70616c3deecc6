"""Labels and resources, which many samples share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn


class Attributes(dict[str, str | int]):
    """A dict that cannot be changed. A copy of it is an ordinary dict."""

    __slots__ = ()

    def __new__(cls, *items: Any) -> Any:
        # This is how `dataclasses.asdict` copies.
        return dict(*items)

    @classmethod
    def of(cls, items: Mapping[str, str | int]) -> Attributes:
        attributes = dict.__new__(cls)
        dict.update(attributes, items)
        return attributes

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError(
            "a sample's labels and resource cannot be changed. "
            "Make a new one: dataclasses.replace(sample, labels={**sample.labels, key: value})"
        )

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return dict, (dict(self),)
