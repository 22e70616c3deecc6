"""Programs written against 1275a76 give what they gave with that commit's own build.

With that build's Python as its argument, this file records their results again.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).with_name("released").glob("[a-z]*.py"))
RESULTS = Path(__file__).parents[1] / "fixtures/released"

_TOO_LARGE = "Pyroscope never takes a request of 4 MB"
# Results that were wrong, by program and title. Each is to differ, and has a test of its own.
CORRECTED = {
    "command_line": {
        f"diff, {kind}paragraph {number}": "it judged by time per second, and with too few samples"
        for kind in ("", "native, ")
        for number in range(4)
    },
    "agent": {"defaults, otlp_max_request_size": _TOO_LARGE},
    "interface": {"Config(otlp_max_request_size)": _TOO_LARGE},
}


def output_of(program, python):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OTEL_", "BEAMPROF_", "COLUMNS", "FORCE_COLOR"))
    }
    with tempfile.TemporaryDirectory() as directory:
        result = subprocess.run(
            [python, "-B", program.absolute()],
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stderr
    return result.stdout


def by_title(output):
    return dict(line.split(": ", 1) for line in output.splitlines())


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda it: it.stem)
def test_it_gives_the_released_results(program):
    released = by_title((RESULTS / f"{program.stem}.txt").read_text())
    now = by_title(output_of(program, sys.executable))
    changed = [title for title in released if now.get(title) != released[title]]
    corrected = CORRECTED.get(program.stem, {})
    assert not [it for it in changed if it not in corrected], "".join(
        f"\n{it}\n  was {released[it]}\n  is  {now.get(it)}"
        for it in changed
        if it not in corrected
    )
    assert corrected.keys() <= set(changed)


if __name__ == "__main__":
    for each in PROGRAMS:
        python = Path(sys.argv[1]).absolute()
        (RESULTS / f"{each.stem}.txt").write_text(output_of(each, python))
