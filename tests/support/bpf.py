"""The kernel's own account of eBPF programs and maps, and a program that only reads 4 KB."""

import contextlib
import ctypes
import fcntl
import os
import struct

from support.proc import descriptor_facts, threads

_BPF, _PERF_EVENT_OPEN, _STACK_POINTER = {
    "x86_64": (321, 298, 19 * 8),
    "aarch64": (280, 241, 31 * 8),
}[os.uname().machine]
_MAP_CREATE, _MAP_LOOKUP, _PROG_LOAD, _GET_INFO, _ENABLE_STATS = 0, 1, 5, 15, 32
_OPEN_BY_ID = {"prog_id": 13, "map_id": 14}
_MOST_CPUS = 8192
_ARRAY, _PERF_EVENT_PROGRAM, _PROBE_READ_USER, _SET_BPF = 2, 7, 112, 0x40042408
_SOFTWARE, _CPU_CLOCK, _EXCLUDE_KERNEL = 1, 0, 1 << 5
_LIBC = ctypes.CDLL(None, use_errno=True)


def _opened(stack, number, *arguments):
    descriptor = _LIBC.syscall(number, *arguments)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), f"system call {number} failed")
    stack.callback(os.close, descriptor)
    return descriptor


def _bpf(stack, command, layout, *fields):
    attributes = struct.pack(layout, *fields)
    return _opened(stack, _BPF, command, attributes, len(attributes))


@contextlib.contextmanager
def statistics_enabled():
    with contextlib.ExitStack() as stack:
        _bpf(stack, _ENABLE_STATS, "I", 0)
        yield


def run_time(pid):
    """Nanoseconds and runs, of the one program that the process holds."""
    (facts,) = [it for it in descriptor_facts(pid) if "run_time_ns" in it]
    return int(facts["run_time_ns"]), int(facts["run_cnt"])


def objects_of(pid):
    """The kind and id of each program and map that the process holds."""
    facts = descriptor_facts(pid)
    return {(kind, int(it[kind])) for it in facts for kind in _OPEN_BY_ID if kind in it}


def exists(kind, number):
    with contextlib.ExitStack() as stack, contextlib.suppress(FileNotFoundError):
        return _bpf(stack, _OPEN_BY_ID[kind], "I", number) >= 0
    return False


def _call(command, layout, *fields):
    attributes = ctypes.create_string_buffer(struct.pack(layout, *fields))
    assert _LIBC.syscall(_BPF, command, attributes, struct.calcsize(layout)) == 0


def _name(descriptor):
    info = ctypes.create_string_buffer(40)
    _call(_GET_INFO, "IIQ", descriptor, len(info), ctypes.addressof(info))
    return info.raw[24:].rstrip(b"\0").decode()


@contextlib.contextmanager
def counter(pid, name):
    """Gives a function that sums a profiler's per-CPU counter, also after it has exited."""
    with contextlib.ExitStack() as stack:
        ids = [number for kind, number in objects_of(pid) if kind == "map_id"]
        maps = [_bpf(stack, _OPEN_BY_ID["map_id"], "I", number) for number in ids]
        (wanted,) = [it for it in maps if _name(it) == name]

        def total():
            key, values = ctypes.c_uint32(0), (ctypes.c_uint64 * _MOST_CPUS)()
            _call(_MAP_LOOKUP, "IQQ", wanted, ctypes.addressof(key), ctypes.addressof(values))
            return sum(values)

        yield total


def _instruction(code, destination=0, source=0, offset=0, value=0):
    return struct.pack("BBhi", code, source << 4 | destination, offset, value)


@contextlib.contextmanager
def reading_4_kb(pid, rate):
    """Copies the top of the stack, whenever it finds a thread of the process in user mode."""
    with contextlib.ExitStack() as stack:
        buffer = _bpf(stack, _MAP_CREATE, "IIII", _ARRAY, 4, 4096, 1)
        code = [
            _instruction(0x79, 3, 1, _STACK_POINTER),  # r3 = context.sp
            _instruction(0x18, 1, 2, value=buffer),  # r1 = the map's value
            _instruction(0),
            _instruction(0xB7, 2, value=4096),  # r2 = 4096
            _instruction(0x85, value=_PROBE_READ_USER),
            _instruction(0xB7, 0),  # return 0
            _instruction(0x95),
        ]
        texts = [ctypes.create_string_buffer(it) for it in (b"".join(code), b"Dual MIT/GPL")]
        addresses = map(ctypes.addressof, texts)
        program = _bpf(stack, _PROG_LOAD, "IIQQ", _PERF_EVENT_PROGRAM, len(code), *addresses)
        fields = (_SOFTWARE, 64, _CPU_CLOCK, 10**9 // rate, 0, 0, _EXCLUDE_KERNEL)
        clock = struct.pack("IIQQQQQ16x", *fields)
        for thread in threads(pid):
            event = _opened(stack, _PERF_EVENT_OPEN, clock, thread, -1, -1, ctypes.c_ulong(0))
            fcntl.ioctl(event, _SET_BPF, program)
        yield
