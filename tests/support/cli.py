"""beamprof as a command."""

import gzip
import os
import subprocess
import sys
from collections import Counter

from support import proc
from support.vm import wait_until

BEAMPROF = [sys.executable, "-m", "beamprof"]
# An ordinary user has none to drop.
NO_CAPABILITIES = [] if os.geteuid() else ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


def start(*arguments, through=(), **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    words = [*through, *BEAMPROF, *arguments]
    return subprocess.Popen([str(word) for word in words], text=True, **pipes | options)


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=60)
    finally:
        process.kill()
    assert "Traceback" not in (stderr or "")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(*arguments, **options):
    return finish(start(*arguments, **options))


def wait_until_sampling(pid):
    wait_until(lambda: any(it["Name"] == "beamprof-drain" for it in proc.thread_statuses(pid)))


def folded(path):
    lines = (line.rsplit(" ", 1) for line in path.read_text().splitlines())
    return Counter({tuple(stack.split(";")): int(number) for stack, number in lines})


def samples_in(path, function):
    return sum(number for stack, number in folded(path).items() if function in stack)


def is_pprof(path):
    return b"nanoseconds" in gzip.decompress(path.read_bytes())


def pprof(path, *options):
    command = ["go", "tool", "pprof", *options, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
