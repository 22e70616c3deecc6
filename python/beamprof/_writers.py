"""Every format that a profile can be saved in.

Importing a writer takes long enough to delay a recording's first sample, so each waits until it is
needed.
"""

import functools
import os
from collections.abc import Callable

from beamprof._formats import files
from beamprof._model import formats
from beamprof._model.profile import Profile


def _pprof(profile: Profile) -> bytes:
    from beamprof._formats import pprof

    return pprof.encode(profile)


def _html(profile: Profile) -> bytes:
    from beamprof._reports import html

    return html.encode(profile)


def _svg(profile: Profile) -> bytes:
    from beamprof._reports import svg

    return svg.encode(profile)


def _speedscope(profile: Profile) -> bytes:
    from beamprof._formats import speedscope

    return speedscope.encode(profile)


def _folded(profile: Profile) -> bytes:
    from beamprof._formats import folded

    return folded.encode(profile)


def _otlp(profile: Profile) -> bytes:
    from beamprof._formats import otlp

    return otlp.encode(profile)


_ENCODERS = {
    ".pb.gz": _pprof,
    ".html": _html,
    ".svg": _svg,
    ".speedscope.json": _speedscope,
    ".folded": _folded,
    ".otlp.pb": _otlp,
}


def register() -> None:
    for ending, encode in _ENCODERS.items():
        formats.SAVERS[ending] = functools.partial(_save, encode)


def _save(
    encode: Callable[[Profile], bytes], profile: Profile, path: str | os.PathLike[str]
) -> None:
    files.write(path, encode(profile))
