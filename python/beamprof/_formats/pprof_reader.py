"""From pprof back to a profile. Other programs' CPU profiles are read too."""

import dataclasses
import json
from typing import Any, Literal, TypeVar

from beamprof._base.errors import InputError
from beamprof._formats import pprof
from beamprof._formats.pprof_schema import profile_message
from beamprof._model.profile import Counters, Frame, Profile, Sample

_KINDS = {name: kind for kind, name in pprof.MAPPING_NAMES.items()}
# Field 1, a value type, whose own first field is a number.
_FIRST_TAGS = b"\x0a\x08"

_T = TypeVar("_T")
_Attributes = dict[str, str | int]


class NotPprofError(Exception):
    """The bytes are not a whole, consistent pprof message."""


def starts_like_pprof(content: bytes) -> bool:
    return content[0:3:2] == _FIRST_TAGS


def decode(content: bytes) -> Profile:
    from google.protobuf.message import DecodeError

    try:
        return _Reader(profile_message().FromString(content)).profile()
    except (DecodeError, LookupError, ValueError, RecursionError):
        raise NotPprofError from None


class _Reader:
    def __init__(self, message: Any) -> None:
        self._message = message
        self._strings: dict[int, str] = dict(enumerate(message.string_table))
        _require(self._strings[0] == "" and len(message.sample_type) > 0)
        comments = [self._strings[index] for index in message.comment]
        # The comments come last. If their text is there and they are not, the end was cut off.
        _require(bool(comments) or not any(map(_is_facts, message.string_table)))
        self._warnings = [it for it in comments if not it.startswith("#")]
        self._facts = _facts(list(filter(_is_facts, comments)))
        resources = _typed(self._facts.get("resources", [{}]), list)
        self._resources = dict(enumerate(map(_attributes, resources)))
        self._label_sets: dict[tuple[tuple[int, int, int, int], ...], _Attributes] = {}

    def profile(self) -> Profile:
        message = self._message
        mode, count_index = self._value_type()
        _require(message.period > 0 and message.duration_nanos >= 0 and message.time_nanos >= 0)
        locations = self._locations()
        stacks: dict[tuple[int, ...], tuple[Frame, ...]] = {}
        samples = []
        for entry in message.sample:
            ids, count = tuple(entry.location_id), entry.value[count_index]
            if count < 0:
                raise InputError("it holds negative counts. Give a recording, not a difference")
            if ids not in stacks:
                stacks[ids] = tuple([frame for each in ids for frame in locations[each]])
            labels, resource = self._labels(entry.label)
            if count:
                samples.append(Sample(stacks[ids], labels, count, resource))
        return Profile(
            samples=tuple(samples),
            counters=self._counters(sum(sample.count for sample in samples)),
            start_ns=message.time_nanos,
            duration_ns=message.duration_nanos,
            period_ns=message.period,
            warnings=tuple(self._warnings),
            mode=mode,
        )

    def _value_type(self) -> tuple[Literal["cpu", "wall"], int]:
        """The mode, and which of a sample's values is its count."""
        types = [self._strings[it.type] for it in self._message.sample_type]
        if "samples" not in types or not {"cpu", "wall"} & set(types):
            raise InputError(
                f"it is a pprof file of {', '.join(map(repr, types[:4]))}. "
                "Give one that holds samples of CPU or wall-clock time"
            )
        return "wall" if "wall" in types else "cpu", types.index("samples")

    def _counters(self, samples: int) -> Counters:
        saved = _typed(self._facts.get("counters", {}), dict)
        failed = _typed(saved.get("failed", {}), dict)
        numbers = {
            field.name: _typed(saved.get(field.name, 0), int)
            for field in dataclasses.fields(Counters)
            if field.name != "failed"
        }
        # Another program may have dropped or added samples, and kept our comment.
        numbers["samples"] = samples
        return Counters(**numbers, failed={key: _typed(it, int) for key, it in failed.items()})

    def _labels(self, labels: Any) -> tuple[_Attributes, _Attributes]:
        """A sample's own, and its VM's."""
        own, resource = [], 0
        for label in labels:
            if self._strings[label.key] == pprof.RESOURCE_LABEL:
                resource = label.num
            else:
                own.append((label.key, label.str, label.num, label.num_unit))
        if (key := tuple(own)) not in self._label_sets:
            self._label_sets[key] = {
                self._strings[name]: number if number or unit else self._strings[text]
                for name, text, number, unit in own
            }
        return self._label_sets[key], self._resources[resource]

    def _locations(self) -> dict[int, tuple[Frame, ...]]:
        strings = self._strings
        hashes = _typed(self._facts.get("binaries", {}), dict)
        # What the frames of a mapping have in common. The id 0 stands for no mapping.
        common = {0: Frame("", "native")}
        for mapping in self._message.mapping:
            name = strings[mapping.filename]
            common[mapping.id] = Frame(
                "",
                _KINDS.get(name, "native"),
                binary=None if name in _KINDS else name or None,
                build_id=strings[mapping.build_id] or None,
                binary_hash=_typed(hashes.get(str(mapping.id), ""), str) or None,
            )
        functions = {
            it.id: (strings[it.name], strings[it.filename] or None) for it in self._message.function
        }
        return {
            it.id: _frames(it, common[it.mapping_id], functions) for it in self._message.location
        }


def _frames(
    location: Any, common: Frame, functions: dict[int, tuple[str, str | None]]
) -> tuple[Frame, ...]:
    address = location.address if common.binary else location.address or None
    lines = [(*functions[line.function_id], line.line) for line in location.line]
    lines = lines or [("", None, 0)]
    return tuple(
        dataclasses.replace(
            common,
            function=name or f"{location.address:#x}",
            file=file,
            line=line or None,
            inlined=position < len(lines),
            address=address,
        )
        for position, (name, file, line) in enumerate(lines, 1)
    )


def _is_facts(text: str) -> bool:
    return text.startswith(pprof.FACTS_PREFIX)


def _facts(comments: list[str]) -> dict[str, Any]:
    if not comments:
        return {}
    facts = _typed(json.loads(comments[0].removeprefix(pprof.FACTS_PREFIX)), dict)
    if _typed(facts["format"], int) > pprof.FORMAT_VERSION:
        raise InputError(f"it is in format {facts['format']}, of a later beamprof. Upgrade")
    return facts


def _attributes(value: object) -> _Attributes:
    attributes = _typed(value, dict)
    _require(all(isinstance(it, str | int) for it in attributes.values()))
    return attributes


def _typed(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise NotPprofError
    return value


def _require(condition: bool) -> None:
    if not condition:
        raise NotPprofError
