"""What to call a frame's language and place, and a VM."""

import re
from collections.abc import Mapping

from beamprof._model.profile import Frame

_ERLANG_NAME = re.compile(r"([^\W\dA-Z_][\w@]*|'.*'):", re.DOTALL)
_MODULE = re.compile(
    r"""(?:receive\ in\ )?(?:anonymous\ fn\S*\ in\ )?(?:
        (?P<erlang>[^\W\dA-Z_][\w@]*|'(?:[^'\\]|\\.)*'):
        |(?P<elixir>[A-Z]\w*(?:\.[A-Z]\w*)*|:"(?:[^"\\]|\\.)*")\.
        |(?P<gleam>[a-z][\w/]*)\.
    )""",
    re.DOTALL | re.VERBOSE,
)


def language(frame: Frame) -> str:
    """``erlang``, ``elixir`` or ``gleam``, or else the frame's kind."""
    if frame.kind != "beam":
        return frame.kind
    if (frame.file or "").endswith(".gleam"):
        return "gleam"
    return "erlang" if _ERLANG_NAME.match(frame.function.removeprefix("receive in ")) else "elixir"


def module_of(function: str) -> str | None:
    """Of an Erlang, Elixir or Gleam function, as that language writes it."""
    found = _MODULE.match(function)
    return found and found[found.lastgroup or 0]


def place(frame: Frame) -> str:
    """Such as ``shop.erl:36``, or nothing."""
    return f"{frame.file.rpartition('/')[2]}:{frame.line}" if frame.file and frame.line else ""


def vm_name(resource: Mapping[str, str | int]) -> str:
    host = f" on {resource['host.name']}" if "host.name" in resource else ""
    return str(resource.get("beam.node.name") or f"VM {resource.get('process.pid', '?')}{host}")
