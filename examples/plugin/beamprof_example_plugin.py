"""One beamprof plugin of each kind. docs/plugins.md shows how to switch them on."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from beamprof import ExportError, Profile, Sample, Vm


class Release:
    """Names a service after the variables that the start script of a release sets."""

    def detect(self, vm: Vm) -> dict[str, str | int]:
        entries = Path(f"/proc/{vm.pid}/environ").read_text(errors="replace").split("\0")
        variables = dict(entry.split("=", 1) for entry in entries if "=" in entry)
        names = {"service.name": "RELEASE_NAME", "service.version": "RELEASE_VSN"}
        return {key: variables[name] for key, name in names.items() if name in variables}


class Redact:
    """Hides what matches ``pattern`` in the names and labels of processes."""

    # Better no profile than one that was not redacted.
    required = True

    def __init__(self, pattern: str, replacement: str = "*") -> None:
        self._pattern = re.compile(pattern)
        self._replacement = replacement

    def process(self, profile: Profile) -> Profile:
        return replace(profile, samples=tuple(map(self._redacted, profile.samples)))

    def _redacted(self, sample: Sample) -> Sample:
        labels = dict(sample.labels)
        for key in labels.keys() & {"beam.process.name", "beam.process.label"}:
            labels[key] = self._pattern.sub(self._replacement, str(labels[key]))
        return replace(sample, labels=labels)


class JsonLines:
    """Appends a line for each service and interval, with its hottest Erlang functions."""

    def __init__(self, path: str, functions: int = 5) -> None:
        self._path = Path(path)
        self._functions = functions

    def export(self, profile: Profile) -> None:
        services: defaultdict[object, Counter[str]] = defaultdict(Counter)
        for sample in profile.samples:
            if frame := next((it for it in sample.stack if it.kind == "beam"), None):
                services[sample.resource.get("service.name")][frame.function] += sample.count
        lines = (
            {"time": profile.start_ns / 1e9, "service": service}
            | {"hottest": dict(counts.most_common(self._functions))}
            for service, counts in services.items()
        )
        try:
            with self._path.open("a") as file:
                file.writelines(json.dumps(line) + "\n" for line in lines)
        except OSError as error:
            raise ExportError(f"{self._path}: {error.strerror}", retry=True) from None
