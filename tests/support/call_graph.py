"""A check of stacks that needs no known answer: the byte code says which calls can be made."""

import functools
import itertools
import json
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

# The VM calls these for any code: when a module is not loaded yet, and after a dirty NIF.
CALLED_BY_THE_VM = re.compile(r"error_handler:|undefined_function/3$|erts_internal:dirty_nif_")
# The initial calls of processes that were spawned with a fun. The second only claims to be one.
SPAWNED_WITH_A_FUN = ("erlang:apply/2", "application_controller:start/1")
# `proc_lib` reports another initial call than the one that it spawns.
PROC_LIB_ENTRIES = ("proc_lib:init_p/3", "proc_lib:init_p/5", "proc_lib:wake_up/3")
# In place of the functions that a fun, an `apply` or a module without byte code can lead to.
ANY = None


def unquoted(name):
    return re.sub("['\"\\\\]", "", name)


def frame_name(module, name, arity):
    """As a frame has it, without quotes. The funs of one Elixir function share a name."""
    if not module.startswith("Elixir."):
        return unquoted(f"{module}:{name}/{arity}")
    module = module.removeprefix("Elixir.")
    if fun := re.fullmatch(r"-(.*)/(\d+)-[^-/]*-[^-/]*-", name):
        return unquoted(f"anonymous fn/{arity} in {module}.{fun[1]}/{fun[2]}")
    return unquoted(f"{module}.{name}/{arity}")


def module_of(function):
    function = unquoted(function).rpartition(" in ")[2]
    if erlang := re.match(r"([a-z]\w*):", function):
        return erlang[1]
    return "Elixir." + ".".join(re.findall(r"([A-Z]\w*)\.", function))


class CallGraph:
    def __init__(self, build, code, stacks, *other_homes):
        """Reads the modules of `stacks` that Erlang, `other_homes` or the directory `code` has."""
        erl = [*build.erl, "-noshell"]
        root = subprocess.check_output([*erl, "-eval", "io:put_chars(code:root_dir()), halt()"])
        homes = [Path(root.decode()), *other_homes]
        directories = [code, *(it for home in homes for it in home.glob("lib/*/ebin"))]
        modules = set(map(module_of, {name for *_, frames in stacks for name, _ in frames}))
        files = {it.stem: it for directory in directories for it in directory.glob("*.beam")}
        paths = [path for module, path in files.items() if module in modules]
        command = [*erl, "-pa", code, "-run", "call_graph", "main", *paths]
        self._calls = defaultdict(list)
        for text in subprocess.check_output(command, cwd=code).splitlines():
            function, calls = json.loads(text)
            self._calls[frame_name(*map(as_text, function))] += [
                (line, is_tail, target and frame_name(*map(as_text, target)))
                for line, is_tail, target in calls
            ]
        self._after_tail_calls = functools.cache(self._after_tail_calls)
        self.can_call = functools.cache(self.can_call)

    def _after_tail_calls(self, start):
        """The functions that can be running in place of `start`."""
        reached, pending = {start}, [start]
        while pending:
            function = pending.pop()
            # A BIF goes on in Erlang code only under its own frame.
            calls = self._calls.get(function) or [(None, function not in self._calls, ANY)]
            new = {target for _, is_tail, target in calls if is_tail} - reached
            reached |= new
            pending += new - {ANY}
        return reached

    def can_call(self, caller, line, callee):
        """None if the byte code cannot tell."""
        caller, callee = unquoted(caller), unquoted(callee)
        calls = self._calls.get(caller, [])
        is_native = any(str(target).startswith("erlang:nif_error/") for *_, target in calls)
        if not calls or is_native or CALLED_BY_THE_VM.search(callee):
            return None
        # A BIF in a tail call keeps its caller's frame.
        targets = [
            target
            for at, is_tail, target in calls
            if line in (at, None) and (not is_tail or target in (callee, ANY))
        ]
        return self._leads_to(targets, callee)

    def _leads_to(self, starts, function):
        reached = set().union(*map(self._after_tail_calls, starts))
        return function in reached or (None if ANY in reached else False)

    def can_be_root(self, initial_call, usual_root, root):
        """Tail calls can have replaced the function that was spawned, but nothing else can."""
        root, usual_root = unquoted(root), unquoted(usual_root)
        if initial_call not in SPAWNED_WITH_A_FUN:
            return self._leads_to([unquoted(initial_call), *PROC_LIB_ENTRIES], root)
        # Which fun was spawned is not known, but one function must lead to all of the roots.
        both = [self._leads_to([usual_root], root), self._leads_to([root], usual_root)]
        if both != [False, False]:
            return any(both) or None
        return any({root, usual_root} <= self._after_tail_calls(it) for it in list(self._calls))

    def verdicts(self, stacks):
        """Counts by verdict, and the faults.

        Each of `stacks` is a process, its initial call, a count, and (function, line) frames,
        innermost first. Markers are frames too, and what lies across one is not judged.
        """
        roots = defaultdict(Counter)
        for process, _, count, frames in stacks:
            roots[process][frames[-1][0]] += count * is_unmarked(frames)
        verdicts, faults = Counter(), Counter()
        for process, initial_call, count, frames in stacks:
            judged = {
                f"{caller}:{line} cannot call {callee}": self.can_call(caller, line, callee)
                for (callee, _), (caller, line) in itertools.pairwise(frames)
                if not callee.startswith("[")
            }
            if is_unmarked(frames):
                ((usual, _),), root = roots[process].most_common(1), frames[-1][0]
                fault = f"{root} cannot be the root of {initial_call}, mostly under {usual}"
                judged[fault] = self.can_be_root(initial_call, usual, root)
            for fault, verdict in judged.items():
                verdicts[verdict] += count
                if verdict is False:
                    faults[fault] += count
        return verdicts, faults


def as_text(part):
    """The atoms `true`, `false` and `null` come as JSON's values."""
    return part if isinstance(part, str) else json.dumps(part)


def is_unmarked(frames):
    return not any(name.startswith(("[unwind failed", "[unknown]")) for name, _ in frames)


def stacks_of(profile):
    """As `CallGraph.verdicts` takes them. Native frames and their marks are left out."""
    stacks = []
    for sample in profile.samples:
        inner = itertools.takewhile(lambda it: it.kind != "beam", sample.stack)
        # The size of its frame is unknown too, so old return addresses in it pass for callers.
        if any(it.function == "[unknown]" for it in inner):
            continue
        frames = itertools.dropwhile(lambda it: it.kind != "beam", sample.stack)
        if frames := [(it.function, it.line) for it in frames if it.kind in ("beam", "marker")]:
            process = sample.labels["process.pid"], sample.labels.get("beam.process.pid")
            initial_call = sample.labels.get("beam.process.initial_call", "[unknown]")
            stacks.append((process, initial_call, sample.count, frames))
    return stacks
