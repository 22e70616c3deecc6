"""The HTML report: the files in ``page/`` and a profile's data, in one file."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import json
import time
from collections.abc import Hashable, Iterable
from importlib import resources
from string import Template
from typing import TYPE_CHECKING, Generic, TypeVar

from beamprof._analysis import grouping
from beamprof._base.text import printable
from beamprof._model.profile import Frame, Profile, Sample
from beamprof._reports import summary as _summary

if TYPE_CHECKING:
    from beamprof._analysis.comparison import Comparison

_SCRIPTS = ("format.js", "model.js", "verdict.js", "graph.js", "side.js", "functions.js", "main.js")
_VMS_LISTED = 4

_Key = TypeVar("_Key", bound=Hashable)


def encode(profile: Profile) -> bytes:
    tables = _Tables()
    for name, group in grouping.groups(grouping.processes(profile.samples)).items():
        row = tables.groups[printable(name), printable(grouping.which(group))]
        for process in group:
            member = printable(f"{process.pid} {process.label}".strip())
            tables.add(process.samples, tables.processes[row, member])
    tables.add((it for it in profile.samples if not grouping.has_process(it)), None)
    return _page(tables, [profile], {"title": _title(profile), "native": True})


def encode_comparison(comparison: Comparison) -> bytes:
    from beamprof._reports.diff_summary import conclusion

    tables = _Tables()
    profiles = [comparison.before, comparison.after]
    for profile, is_before in zip(profiles, (True, False), strict=True):
        # Pids change from run to run, and names do not.
        for process in grouping.processes(profile.samples):
            row = tables.groups[printable(process.name), ""]
            tables.add(process.samples, tables.processes[row, ""], is_before)
        tables.add((it for it in profile.samples if not grouping.has_process(it)), None, is_before)
    particulars = {
        "title": printable(" → ".join(name.rpartition("/")[2] for name in comparison.names)),
        "native": comparison.native,
        "yardstick": dataclasses.asdict(comparison.yardstick),
        "conclusion": conclusion(comparison),
    }
    return _page(tables, profiles, particulars)


class _Numbered(dict[_Key, int], Generic[_Key]):
    """Gives each new key the next number."""

    def __missing__(self, key: _Key) -> int:
        return self.setdefault(key, len(self))


class _Tables:
    """What page/model.js reads."""

    def __init__(self) -> None:
        self.groups: _Numbered[tuple[str, str]] = _Numbered()
        self.processes: _Numbered[tuple[int, str]] = _Numbered()
        self._functions: _Numbered[str] = _Numbered()
        self._languages: dict[str, str] = {}
        self._files: _Numbered[str] = _Numbered()
        self._frames: _Numbered[tuple[int, int, int]] = _Numbered()
        self._stacks: _Numbered[tuple[int, ...]] = _Numbered()
        self._activities: _Numbered[tuple[str, int | None]] = _Numbered()
        self._samples: dict[tuple[int, int | None, int], list[int]] = {}
        # By identity, as hashing millions of frames would take most of the time.
        self._seen: dict[int, tuple[int, Frame]] = {}

    def add(self, samples: Iterable[Sample], process: int | None, is_before: bool = False) -> None:
        for sample in samples:
            stack = self._stacks[tuple(map(self._frame, grouping.whole_stack(sample)))]
            stand_in = grouping.stand_in(sample)
            activity = self._activities[
                printable(grouping.activity(sample)), self._frame(stand_in) if stand_in else None
            ]
            self._samples.setdefault((stack, process, activity), [0, 0])[is_before] += sample.count

    def _frame(self, frame: Frame) -> int:
        if id(frame) not in self._seen:
            name = printable(frame.function)
            self._languages.setdefault(name, grouping.language(frame))
            file = self._files[printable(frame.file or frame.binary or "")]
            number = self._frames[self._functions[name], file, frame.line or 0]
            self._seen[id(frame)] = number, frame
        return self._seen[id(frame)][0]

    def as_json(self) -> dict[str, object]:
        return {
            "functions": [(name, self._languages[name]) for name in self._functions],
            "files": list(self._files),
            "frames": list(self._frames),
            "stacks": list(self._stacks),
            "activities": list(self._activities),
            "groups": list(self.groups),
            "processes": list(self.processes),
            "samples": [(*key, *counts) for key, counts in self._samples.items()],
        }


def _page(tables: _Tables, profiles: list[Profile], particulars: dict[str, object]) -> bytes:
    data = {
        **tables.as_json(),
        **particulars,
        "mode": profiles[-1].mode,
        "periodSeconds": profiles[-1].period_ns / 1e9,
        "recordings": [_recording(profile) for profile in profiles],
    }
    folder = resources.files("beamprof._reports") / "page"
    script = "\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
    style = (folder / "report.css").read_text("utf-8")
    page = Template((folder / "report.html").read_text("utf-8")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # Without this character, no name can end the element or open a comment.
        data=json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"),
    )
    return page.encode()


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _title(profile: Profile) -> str:
    names = list({grouping.vm_name(vm) for vm in grouping.resources(profile.samples) if vm})
    return printable(names[0]) if len(names) == 1 else f"{len(names)} VMs" if names else "Profile"


def _recording(profile: Profile) -> dict[str, object]:
    counters = profile.counters
    failed = sum(counters.failed.values())
    facts = [
        ("Started", time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(profile.start_ns // 10**9))),
        ("Length", f"{profile.duration_ns / 1e9:,.1f} s at {_summary.rate(profile)}"),
        ("Samples", f"{counters.samples:,}"),
        ("Time", _summary.time_sampled(profile)),
        ("Lost", f"{counters.lost:,}"),
        ("Failed", f"{failed:,}{_summary.failures(counters)}"),
        ("Truncated", f"{counters.truncated:,}"),
    ]
    if counters.unknown:
        facts.append(("Code gone", f"{counters.unknown:,}"))
    if counters.folded:
        facts.append(("In [other]", f"{counters.folded:,}"))
    vms = grouping.resources(profile.samples)
    return {
        "samples": counters.samples,
        "lost": counters.lost,
        "failed": failed,
        "seconds": profile.duration_ns / 1e9,
        "facts": [(name, printable(value)) for name, value in facts],
        "vms": [
            [(printable(key), printable(str(value))) for key, value in vm.items()]
            for vm in vms[:_VMS_LISTED]
            if vm
        ],
        "moreVms": len(vms[_VMS_LISTED:]),
        "warnings": [printable(warning) for warning in profile.warnings],
    }
