"""Runs a command under the seccomp filter that systemd makes of the example unit.

systemd cannot see the flags of `openat2` and `clone3`, so it answers that they do not exist.
"""

import ctypes
import errno
import os
import struct
import sys

# The same on every CPU.
_OPENAT2, _CLONE3 = 437, 435
_LOAD_NUMBER, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_SET_NO_NEW_PRIVILEGES, _SET_SECCOMP, _MODE_FILTER = 38, 22, 2

SANDBOXED = [sys.executable, "-I", __file__]


def _refuse(*system_calls):
    steps = [(_LOAD_NUMBER, 0, 0, 0)]
    for number in system_calls:
        steps += [(_JUMP_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _FAIL_WITH | errno.ENOSYS)]
    steps.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *it) for it in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    assert libc.prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert libc.prctl(_SET_SECCOMP, ctypes.c_ulong(_MODE_FILTER), program) == 0
    assert libc.syscall(_OPENAT2, 0, None, None, 0) == -1
    assert ctypes.get_errno() == errno.ENOSYS


if __name__ == "__main__":
    _refuse(_OPENAT2, _CLONE3)
    os.execvp(sys.argv[1], sys.argv[1:])
