"""Reading a saved profile, or saying why a file is none."""

import gzip
import io
import os
import zlib
from pathlib import Path

from beamprof._base.errors import InputError
from beamprof._formats import pprof_reader
from beamprof._formats.pprof_reader import NotPprofError
from beamprof._model.profile import Profile

MAX_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_ONLY_PPROF = "Only pprof files can be read: save the recording with `-o FILE.pb.gz`"
_GET_IT_AGAIN = "Copy or record it again"
_OTHER_FORMATS = {
    b"<!doctype html": "an HTML page",
    b"<?xml": "an SVG or XML file",
    b"{": "a JSON file",
    b"\x7felf": "a program or a core file",
    b"perfile2": "a recording of perf",
    b"=erl_crash_dump": "an Erlang crash dump",
}


def load(path: str | os.PathLike[str]) -> Profile:
    name = os.fspath(path)
    try:
        return _decode(_read(name), name)
    except EOFError:
        cause = f"it is truncated. {_GET_IT_AGAIN}"
    except (gzip.BadGzipFile, zlib.error):
        cause = f"its compressed data is damaged. {_GET_IT_AGAIN}"
    except OSError as error:
        cause = f"{error.strerror}. Give the path of a saved profile that this user may read"
    except InputError as error:
        cause = str(error)
    raise InputError(f"cannot read {name!r}: {cause}")


def _read(name: str) -> bytes:
    with Path(name).open("rb") as file:
        if not file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC):
            return _up_to_the_limit(file, "is larger than")
        with gzip.GzipFile(fileobj=file) as inflated:
            return _up_to_the_limit(inflated, "inflates to more than")


def _up_to_the_limit(stream: io.BufferedIOBase, excess: str) -> bytes:
    content = io.BytesIO()
    while content.write(stream.read(_CHUNK_BYTES)):
        if content.tell() > MAX_BYTES:
            raise InputError(
                f"it {excess} the limit of {MAX_BYTES >> 20} MiB. "
                "Record for a shorter time, or with --process"
            )
    return content.getvalue()


def _decode(content: bytes, name: str) -> Profile:
    if not content:
        raise InputError(f"it is empty. {_GET_IT_AGAIN}")
    try:
        return pprof_reader.decode(content)
    except NotPprofError:
        if other := _other_format(content[:1024], name):
            raise InputError(f"it is {other}. {_ONLY_PPROF}") from None
        if pprof_reader.starts_like_pprof(content):
            raise InputError(f"it is truncated or damaged. {_GET_IT_AGAIN}") from None
        raise InputError(f"it is not a pprof file. {_ONLY_PPROF}") from None


def _other_format(start: bytes, name: str) -> str | None:
    for magic, description in _OTHER_FORMATS.items():
        if start.lower().startswith(magic):
            return description
    if name.lower().endswith(".otlp.pb"):
        return "an OTLP request"
    if "".join(start.decode(errors="replace").split()).isprintable():
        return "text, such as folded stacks"
    return None
