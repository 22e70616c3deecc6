"""Every public name, member and parameter. A later release may add to them."""

import dataclasses
import inspect

import beamprof
from _common import show


def show_parameters(title, function):
    for place, it in enumerate(inspect.signature(function).parameters.values()):
        facts = [it.kind.name, None if it.kind is it.KEYWORD_ONLY else place]
        facts += ["required"] if it.default is it.empty else ["default", repr(it.default)]
        show(f"{title}({it.name})", facts.copy)
    parameters = inspect.signature(function).parameters.values()
    required = [it.name for it in parameters if it.default is it.empty]
    show(f"{title} requires", required.copy)


def show_class(name, kind):
    bases = [it.__name__ for it in kind.__mro__[1:] if it.__name__ in {*beamprof.__all__, *BASES}]
    show(f"{name} is a", bases.copy)
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    for it in fields:
        show(f"{name}.{it.name}, a field", lambda it=it: (it.init, it.repr, it.compare, it.hash))
    if name not in ("Detector", "Exporter", "Processor") and (
        name == "ExportError" or not issubclass(kind, Exception)
    ):
        show_parameters(name, kind)
    for member in sorted(set(dir(kind)) - {it.name for it in fields} - set(dir(Exception))):
        value = getattr(kind, member, None)
        if not member.startswith("_") or member in ("__enter__", "__exit__"):
            show(f"{name}.{member} can be called", lambda it=value: callable(it))
            if inspect.isfunction(value) or inspect.ismethod(value):
                show_parameters(f"{name}.{member}", value)


BASES = ("Exception", "ValueError", "tuple")
for name in sorted(beamprof.__all__):
    thing = getattr(beamprof, name)
    show(f"{name} is listed", lambda name=name: name in dir(beamprof))
    (show_class if isinstance(thing, type) else show_parameters)(name, thing)
