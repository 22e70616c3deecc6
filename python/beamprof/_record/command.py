"""Starts a command as ``time`` would."""

from __future__ import annotations

import abc
import contextlib
import errno
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from beamprof._base.errors import TargetError

_Words = Sequence[str | os.PathLike[str]]


class Command(list[str], abc.ABC):
    """The words of a command that has its own way to be started."""

    @abc.abstractmethod
    def start(self) -> subprocess.Popen[bytes]: ...


def start_command(command: _Words) -> subprocess.Popen[bytes]:
    return command.start() if isinstance(command, Command) else spawn(command)


def spawn(words: _Words, output: IO[bytes] | None = None) -> subprocess.Popen[bytes]:
    """With ``output``, it reads nothing and writes there."""

    def run(words: _Words) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            words,
            stdin=None if output is None else subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            # close_fds=False would mean posix_spawn, in which glibc leaves two signals ignored.
            pass_fds=tuple(_inheritable_descriptors()),
        )

    try:
        try:
            return run(words)
        except OSError as error:
            script = shutil.which(words[0]) if error.errno == errno.ENOEXEC else None
            if script is None or not _is_text(script):
                raise
            return run(["/bin/sh", "--", script, *words[1:]])
    except OSError as error:
        program = os.fspath(words[0])
        cure = _cure(program, error)
        raise TargetError(f"cannot run {program!r}: {error.strerror}. {cure}") from None


def _inheritable_descriptors() -> Iterator[int]:
    """Those that we were given. Our own are closed on exec."""
    for entry in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if os.get_inheritable(int(entry.name)):
                yield int(entry.name)


def _is_text(path: str | os.PathLike[str]) -> bool:
    with Path(path).open("rb") as file:
        return b"\0" not in file.readline(256)


def _cure(program: str, error: OSError) -> str:
    found = shutil.which(program, os.F_OK)
    if error.errno == errno.ENOENT:
        if found:
            return "Its interpreter is missing. Check its #! line, also for a Windows line ending"
        if "/" in program:
            return "Check its path"
        if os.path.isfile(program):  # noqa: PTH113 - pathlib raises where it may not look
            return f"For the file in this directory, write ./{program}"
        if " " in program:
            return "Give the program and its arguments as separate words, without quotes"
        return "Give its full path: sudo has a PATH of its own"
    if error.errno == errno.EACCES:
        if os.path.isdir(program):  # noqa: PTH112
            return "It is a directory. Give a program"
        if found is None:
            return "This user may not enter a directory on the way to it"
        if os.statvfs(found).f_flag & os.ST_NOEXEC:
            return "Its file system is mounted noexec. Move it, or put its interpreter before it"
        return f"Make it executable with `chmod +x {found}`, or put its interpreter before it"
    if error.errno == errno.ENOEXEC:
        return "It is neither a script nor a program for this machine"
    return "Check that it runs without beamprof"
