"""The released commit, as the baseline of a benchmark."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support import builds
from support.paths import CHECKOUT

COMMIT = "1275a76"


@functools.cache
def python():
    """One that has it installed. It is built once, into the tools' directory."""
    if given := os.environ.get("BEAMPROF_RELEASED_PYTHON"):
        return Path(given)
    home = builds.tool(".") / f"beamprof-{COMMIT}"
    if not (home / "bin/beamprof").exists():
        with tempfile.TemporaryDirectory() as source:
            archive = subprocess.check_output(["git", "archive", COMMIT], cwd=CHECKOUT)
            subprocess.run(["tar", "-xC", source], input=archive, check=True)
            subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
            subprocess.run([home / "bin/pip", "install", "--quiet", source], check=True)
    return home / "bin/python"


def command(*arguments):
    """Isolated, so that it cannot import this checkout's package."""
    return [str(it) for it in (python(), "-I", "-m", "beamprof", *arguments)]


def start(*arguments):
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command(*arguments), text=True, **pipes)
