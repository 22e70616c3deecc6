"""Where a process of a dump is, and whom it waits for, in words."""

from __future__ import annotations

from beamprof._model.dump import ProcessInfo
from beamprof._model.profile import Frame

# These only carry out a wait. Whoever called them decided on it.
_PLUMBING = (
    *("gen:", "gen_server:", "gen_server2:", "gen_statem:", "gen_event:", "sys:", "proc_lib:"),
    *("erpc:", "rpc:", "io:", "prim_inet:", "gen_tcp:", "socket:", "timer:sleep/", "erlang:"),
    *("erts_internal:", "GenServer.", "Agent.", "Task.", "Process.sleep/", "["),
)


def place(frame: Frame, *, is_whole: bool = False) -> str:
    if frame.file is None or frame.line is None:
        return frame.function
    file = frame.file if is_whole else frame.file.rpartition("/")[2]
    return f"{frame.function} ({file}:{frame.line})"


def own_place(stack: tuple[Frame, ...] | None) -> str:
    """The innermost line that is not the library's way to wait."""
    if not stack:
        return "an unknown place"
    return place(next((it for it in stack if not it.function.startswith(_PLUMBING)), stack[0]))


def title(process: ProcessInfo) -> str:
    name = process.name or process.label or process.initial_call
    # All that were spawned with a fun have this initial call.
    if name == "erlang:apply/2" and process.stack and process.stack[-1].kind == "beam":
        name = f"fun in {process.stack[-1].function}"
    return f"{name} {process.pid}" if name else process.pid


def awaited(process: ProcessInfo) -> str:
    return " ".join(filter(None, [process.waiting_for_name, process.waiting_for]))


def doing(process: ProcessInfo) -> str:
    """``running in shop:total/1 (shop.erl:7)``"""
    state = f"waiting for {awaited(process)}" if process.waiting_for else process.status
    own = own_place(process.stack)
    innermost = process.stack[0].function if process.stack else own
    is_told = own.startswith(innermost) or process.waiting_for
    return f"{state.replace('_', ' ')} in {own if is_told else f'{innermost} under {own}'}"
