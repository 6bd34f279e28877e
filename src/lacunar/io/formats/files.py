"""From a path to its bytes, unpacked within the memory that the process may take."""

import bz2
import gzip
import io
import lzma
import math
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from lacunar.io.options import option
from lacunar.runtime.addresses import address_of, without_password
from lacunar.runtime.errors import (
    LacunarError,
    MemoryLimitError,
    ParameterError,
    TableError,
    listed,
    suggestion,
)
from lacunar.runtime.memory import format_bytes, free_memory, require_memory

SMALLER = "Read a part of it, or allow more memory."

# Reading takes about this many times the size of the text. A judgement: a higher figure would
# refuse files that fit, and a lower one would run out of memory.
_GROWTH = 4
_PIECE = 16 << 20
_UNPACKERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_NOT_DATA = re.compile(r"(^|/)(\.|__MACOSX|readme|licen[cs]e)|/$", re.IGNORECASE)


def name_of(source: Any) -> str:
    """Return what to call a path or an open file in messages."""
    if hasattr(source, "read"):
        name = getattr(source, "name", None)
        return name if isinstance(name, str) else "the stream"
    return "standard input" if source == "-" else without_password(os.fspath(source))


def rereadable(source: Any) -> Any:
    """Return a source that can be read twice: a stream's bytes are kept, and it must be rewound."""
    if hasattr(type(source), "read") or (isinstance(source, str) and source == "-"):
        return named_stream(read_bytes(source), name_of(source))
    return list(source) if isinstance(source, Iterator) else source


def data_name(source: Any) -> str:
    """Return what a report calls a file, a folder or an example. Any other source has no name."""
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    if path.startswith("example:"):
        return path.removeprefix("example:")
    name = Path(path).absolute().name if os.path.exists(path) else ""  # noqa: PTH110
    return name.encode(errors="replace").decode()


def read_bytes(source: Any) -> bytes:
    """Return the content of a path, an open file or "-", decompressed.

    A zip of one file gives that file, and `archive.zip/inner.csv` picks one of several.
    Workbooks and `.npz` files, which are zips too, come back as they are.
    """
    name, member = name_of(source), None
    if source == "-" or hasattr(source, "read"):
        data = _drain(sys.stdin.buffer if source == "-" else source, name)
    else:
        try:
            path, member = _locate(name)
            require_room(path.stat().st_size, name)
            with path.open("rb") as stream:
                data = stream.read() if path.is_file() else _drain(stream, name)
        except OSError as error:
            raise TableError(f"{name} cannot be read: {error.strerror}.") from error
    with refusing_damage(name, "archive"):
        if data.startswith(b"PK\x03\x04") and zip_format(data, name) is None:
            data = _unzip(data, name, member)
        for magic, unpack in _UNPACKERS.items():
            if re.match(magic, data):
                return _drain(unpack(io.BytesIO(data)), name)
    return data


def named_stream(data: bytes, source: Any) -> io.BytesIO:
    """Return `data` as an open file that messages call by the name of `source`."""
    stream = io.BytesIO(data)
    stream.name = name_of(source)
    return stream


def zip_format(data: bytes, name: str) -> str | None:
    """Return "workbook" or "npz" if that is what a zip holds, once it is known to fit."""
    with refusing_damage(name, "archive"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        members, size = archive.namelist(), sum(info.file_size for info in archive.infolist())
    is_workbook = "content.xml" in members or any(part.startswith("xl/") for part in members)
    if not is_workbook and not all(member.endswith(".npy") for member in members):
        return None
    require_room(size, name)
    return "workbook" if is_workbook else "npz"


def to_utf8(data: bytes, name: str, encoding: str | None) -> tuple[bytes, str]:
    """Return text as UTF-8 without a byte-order mark, and the encoding that it was in."""
    remedy = f"If it is text, name its encoding with {option('encoding')}."
    if encoding is None and data.isascii():  # Decoding would only copy it.
        encoding = "ascii"
    elif encoding is None:
        from charset_normalizer import from_bytes

        # Whatever decodes is accepted, Unicode first: to the library, clean tables look messy.
        matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf)
        match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
        if match is None:
            raise TableError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text. {remedy}")
        encoding = match.encoding
        data = data if encoding == "utf_8" else str(match).encode()
    else:
        try:
            data = data.decode(encoding).encode()
        except LookupError:
            raise ParameterError(f"{option('encoding')}: {encoding!r} is not known.") from None
        except UnicodeError as error:
            raise TableError(f"{name} is not {encoding} text: {error}. {remedy}") from error
    if 5 * data.count(b"\0", 0, 4096) > min(len(data), 4096):
        raise TableError(f"{name} is binary, or UTF-16 with no byte-order mark. {remedy}")
    return data.removeprefix(b"\xef\xbb\xbf"), encoding.replace("_", "-")


def require_room(n_bytes: float, name: str) -> None:
    """Refuse a source whose unpacked size leaves no room to read it."""
    require_memory(_GROWTH * n_bytes, f"Reading {name}", SMALLER)


@contextmanager
def refusing_damage(name: str, what: str) -> Iterator[None]:
    """Turn the many ways in which libraries reject a damaged file into a `TableError`."""
    try:
        yield
    except (LacunarError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust library is no `Exception`.
        reason = str(error).partition("\n")[0][:150].rstrip(".") or type(error).__name__
        raise TableError(
            f"{name} is not a readable {what} ({reason}). Save or fetch it again."
        ) from error


def _locate(name: str) -> tuple[Path, str | None]:
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    if path.exists():
        return path, None
    for parent in path.parents:
        if parent.is_file() and zipfile.is_zipfile(parent):
            return parent, path.relative_to(parent).as_posix()
    if address_of(name):
        raise TableError(
            f"{name} is an address, not a file. Download it first. Of databases, only PostgreSQL "
            "and SQLite are read."
        )
    siblings = [str(entry) for entry in path.parent.glob("*")]
    raise TableError(f"There is no file {listed([name])}.{suggestion(name, siblings)}")


def _unzip(data: bytes, name: str, member: str | None) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = [inner for inner in archive.namelist() if not _NOT_DATA.search(inner)]
        chosen = [f for f in files if member is None or f"/{f}".endswith(f"/{member}")]
        if len(chosen) != 1:
            raise TableError(
                f"{name} does not name one file. The archive holds {listed(files, 8) or 'no data'}."
                " Add one to the path, as in archive.zip/ratings.csv."
            )
        require_room(archive.getinfo(chosen[0]).file_size, name)
        with archive.open(chosen[0]) as stream:
            return _drain(stream, name)


def _drain(stream: Any, name: str) -> bytes:
    """Read a stream of unknown length, and stop as soon as it is too long to work on."""
    content = io.BytesIO()
    while piece := stream.read(_PIECE):
        content.write(piece.encode() if isinstance(piece, str) else piece)
        if (_GROWTH - 1) * (size := content.tell()) > free_memory():
            raise MemoryLimitError(
                f"{name} unpacks to more than {format_bytes(size)}, and reading needs about "
                f"{_GROWTH} times that, which this process may not take. {SMALLER}"
            )
    return content.getvalue()
