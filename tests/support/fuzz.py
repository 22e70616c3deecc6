"""Opens damaged copies of a file. As a program, so that its memory can be limited."""

import collections
import functools
import gzip
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import beamprof

MEMORY_BYTES = 1 << 30
SECONDS_PER_CASE = 20
EDGES = [0, 1, 2**31, 2**32 - 1, 2**63 - 1, 2**63, 2**64 - 1]


def outcomes(kind, path, cases):
    """How many were opened, and how many refused. Anything else fails."""
    cases *= int(os.environ.get("FUZZ_TIMES", 1))
    command = [
        "prlimit",
        f"--data={MEMORY_BYTES}",
        sys.executable,
        __file__,
        kind,
        path,
        str(cases),
    ]
    found = collections.Counter(json.loads(subprocess.check_output(command)))
    print(dict(found))
    return found


def _damaged(word, chance):
    number, size = int.from_bytes(word, "little"), len(word)
    choices = [
        chance.choice(EDGES),
        chance.getrandbits(64),
        number ^ 1 << chance.randrange(8 * size),
        number + chance.randrange(-64, 64),
    ]
    return (chance.choice(choices) % 256**size).to_bytes(size, "little")


def _pprof(path, chance):
    original = gzip.decompress(path.read_bytes())

    def open_and_use():
        profile = beamprof.Profile.load(path)
        profile.top()
        ending = chance.choice([".pb.gz", ".folded", ".html", ".speedscope.json", ".otlp.pb"])
        profile.save(path.with_name(f"saved{ending}"))

    while True:
        data = bytearray(original)
        for _ in range(chance.randint(1, 3)):
            at, size = chance.randrange(len(data)), chance.choice([1, 1, 1, 2, 8])
            data[at : at + size] = _damaged(data[at : at + size], chance)
        path.write_bytes(gzip.compress(data, 1))
        yield open_and_use


def _reads_of(path, *command):
    with tempfile.NamedTemporaryFile("r") as log:
        trace = ["strace", "-f", "-qq", "-s0", "-e", "trace=pread64", "-P", path, "-o", log.name]
        dump = [sys.executable, "-m", "beamprof", *command, "--core", path]
        subprocess.run([*trace, *dump], check=True, stdout=subprocess.DEVNULL)
        reads = re.findall(r", (\d+)\) += ([1-9]\d*)$", log.read(), re.M)
    # The headers and notes come first.
    return [(0, 64), (64, 8192)] * 20 + [(int(at), int(length)) for at, length in reads]


def _core(path, chance, command=("dump",), read=beamprof.dump):
    """In place, since it is large, and only where a dump looks."""
    reads = _reads_of(path, *command)
    with path.open("r+b") as file:
        while True:
            places = {
                (at + chance.randrange(length)) & ~7
                for at, length in chance.choices(reads, k=chance.choice([1, 30, 300]))
            }
            originals = {at: os.pread(file.fileno(), 8, at) for at in places}
            for at, word in originals.items():
                os.pwrite(file.fileno(), _damaged(word, chance), at)
            yield lambda: read(core=path)
            for at, word in originals.items():
                os.pwrite(file.fileno(), word, at)


def _memory(path, chance):
    """Every reader of `beamprof memory`, with a look inside some of `holders`."""
    inside = ["mixed", "large_map", "queued_off_heap"]
    command = ["memory", "--peek", *(f"--process={it}" for it in inside)]
    read = functools.partial(beamprof.memory, process=inside, peek=True)
    return _core(path, chance, command, read)


def _waits(path, chance):
    return _core(path, chance, ["dump", "--peek"], functools.partial(beamprof.dump, peek=True))


if __name__ == "__main__":
    kind, path, cases = sys.argv[1:]
    chance = random.Random(int(os.environ.get("FUZZ_SEED", 1)))
    kinds = {"pprof": _pprof, "core": _core, "memory": _memory, "waits": _waits}
    attempts = kinds[kind](Path(path), chance)
    found = collections.Counter()
    for _ in range(int(cases)):
        attempt = next(attempts)
        signal.alarm(SECONDS_PER_CASE)
        try:
            result = attempt()
            found["partial"] += getattr(result, "partial", False)
            found["opened"] += 1
        except beamprof.BeamprofError:
            found["refused"] += 1
    print(json.dumps(found))
