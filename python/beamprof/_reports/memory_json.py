"""What holds a VM's memory, as one line of JSON."""

import json
from dataclasses import asdict

from beamprof._model.memory import MemoryReport


def line(report: MemoryReport) -> str:
    return json.dumps(asdict(report) | {"partial": report.partial}) + "\n"
