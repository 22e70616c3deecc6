"""Where a frame's function is defined in a source file, going by the layout of its text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

_FUN_IN = re.compile(r"anonymous fn(/\d+)? in ")
_ERLANG = re.compile(r"('.*?'|[^\W\dA-Z_][\w@]*):(.+)/\d+")
_ERLANG_FUN = re.compile(r"-(.+?)/\d+-.*")
_ELIXIR = re.compile(r"((?:[A-Z]\w*\.)+)(.+)/\d+")
_ERLANG_FORM = re.compile(r"-|('[^']*'|[a-z][\w@]*)\s*\(")
_ELIXIR_BLOCK = re.compile(r"\s*(?:def(?:macro|guard|delegate)?p?|test|setup(?:_all)?)\b\s*(.*)")
_GLEAM_HEAD = re.compile(r"(?:pub\s+)?fn\s+(\w+)")


class Name(NamedTuple):
    """A fun has the name of the function around it. The body of a script has none."""

    module: str
    function: str

    @staticmethod
    def of(frame_name: str, file: str) -> Name:
        name = _FUN_IN.sub("", frame_name)
        if file.endswith(".gleam"):
            module, _, function = name.partition(".")
            return Name(module.replace("/", "@"), function)
        if erlang := _ERLANG.fullmatch(name):
            function = erlang[2].strip("'")
            fun = _ERLANG_FUN.fullmatch(function)
            return Name(erlang[1].strip("'"), fun[1] if fun else function)
        if elixir := _ELIXIR.fullmatch(name):
            return Name(f"Elixir.{elixir[1][:-1]}", elixir[2].strip('"').removeprefix("MACRO-"))
        return Name("", "")


def definitions(lines: Sequence[str], suffix: str, function: str) -> list[range]:
    """The line numbers of each run of clauses with that name."""
    find = {".ex": _in_elixir, ".exs": _in_elixir, ".gleam": _in_gleam}.get(suffix, _in_erlang)
    return find(lines, function) if function else []


def is_code(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith(("%", "#", "//"))


def _in_erlang(lines: Sequence[str], function: str) -> list[range]:
    found, first = [], 0
    for number, line in enumerate(lines, 1):
        form = _ERLANG_FORM.match(line)
        if not first and form and (form[1] or "").strip("'") == function:
            first = number
        if first and is_code(line) and re.search(r"\.\s*(%[^\"]*)?$", line):
            found.append(range(first, number + 1))
            first = 0
    return found


def _in_elixir(lines: Sequence[str], function: str) -> list[range]:
    name = re.escape(function)
    # A call, an operator between its operands, or the title with which a test's name ends.
    own = re.compile(rf"{name}(?![\w?!])|\S+\s+{name}\s")
    found: list[range] = []
    for index, line in enumerate(lines):
        if block := _ELIXIR_BLOCK.match(line):
            title = re.match(r'"(.+?)"', block[1])
            if function.endswith(title[1]) if title else own.match(block[1]):
                clause = _block(lines, index, "end")
                between = lines[found[-1].stop - 1 : index] if found else ["code"]
                start = clause.start if any(map(is_code, between)) else found.pop().start
                found.append(range(start, clause.stop))
    return found


def _in_gleam(lines: Sequence[str], function: str) -> list[range]:
    heads = ((index, _GLEAM_HEAD.match(line)) for index, line in enumerate(lines))
    return [_block(lines, index, "}") for index, it in heads if it and it[1] == function]


def _block(lines: Sequence[str], head: int, closer: str) -> range:
    """From its head to the last line that is indented further, or that closes it."""
    depth, last = len(lines[head]) - len(lines[head].lstrip()), head
    for index in range(head + 1, len(lines)):
        text = lines[index].lstrip()
        if not is_code(text):
            continue
        if len(lines[index]) - len(text) <= depth:
            if text.startswith(closer):
                return range(head + 1, index + 2)
            if not re.match(r"\)|(rescue|catch|after|else)\b", text):
                break
        last = index
    return range(head + 1, last + 2)
