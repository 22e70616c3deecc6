"""beamprof in a terminal, whose screen a test can read."""

import fcntl
import os
import re
import select
import signal
import struct
import termios
import time

import pyte

from support import cli


class Terminal:
    def __init__(self, *arguments, columns=80, lines=24):
        self._ours, self._theirs = os.openpty()
        self.screen = pyte.Screen(columns, lines)
        self.written = b""
        self._stream = pyte.ByteStream(self.screen)
        self._set_size(columns, lines)
        self._settings = termios.tcgetattr(self._theirs)
        inherited = {key: it for key, it in os.environ.items() if key not in ("COLUMNS", "LINES")}
        self.process = cli.start(
            *arguments,
            **dict.fromkeys(["stdin", "stdout", "stderr"], self._theirs),
            env=inherited | {"TERM": "xterm-256color"},
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    def _set_size(self, columns, lines):
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        self._set_size(columns, lines)
        self.process.send_signal(signal.SIGWINCH)

    def press(self, keys):
        os.write(self._ours, keys.encode())

    def read(self, quiet_for=0.05):
        """The screen, once nothing has been written for a moment."""
        while select.select([self._ours], [], [], quiet_for)[0]:
            chunk = os.read(self._ours, 1 << 16)
            self.written += chunk
            self._stream.feed(chunk)
        return "\n".join(line.rstrip() for line in self.screen.display)

    def wait_for(self, pattern):
        deadline = time.monotonic() + 60
        while not (found := re.search(pattern, screen := self.read(), re.M)):
            assert time.monotonic() < deadline, f"no {pattern} in:\n{screen}"
        return found

    def finish(self):
        """The exit status. The terminal must be as it was."""
        while self.process.poll() is None:
            self.read()
        self.read()
        assert b"Traceback" not in self.written
        assert termios.tcgetattr(self._theirs) == self._settings
        assert self.written.count(b"\x1b[?1049h") == self.written.count(b"\x1b[?1049l") == 1
        return self.process.returncode
