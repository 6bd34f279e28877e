"""Model files: one Arrow IPC file, with a format version and a checksum."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

import pyarrow as pa

from lacunar.estimator.persistence.columns import from_row, to_row
from lacunar.estimator.persistence.encoding import Decoder, Encoder, Saveable
from lacunar.estimator.persistence.migration import from_format_1
from lacunar.estimator.persistence.registry import UnknownModelError
from lacunar.runtime.addresses import without_password
from lacunar.runtime.errors import MemoryLimitError, ModelFileError
from lacunar.runtime.files import PathLike, replacing
from lacunar.runtime.memory import require_memory

FORMAT_VERSION = 2

_MAGIC = b"ARROW1"
_MARK = b"lacunar.format"
_CHECKSUM_SLOT = b"crc32:00000000"
_FAULTS = pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError


def save(model: Saveable, path: PathLike) -> None:
    """Write a fitted model, leaving any earlier file whole if the write fails."""
    content = to_bytes(model)
    with replacing(path, private=True) as stream:
        stream.write(content)


def to_bytes(model: Saveable) -> bytearray:
    """Return the content of a model's file."""
    encoder = Encoder()
    description = json.dumps(encoder.model(model))
    if not type(model).__module__.startswith("lacunar."):
        _require_readable(description, encoder.arrays)
    description = description.replace("crc32:", r"crc32\u003a")  # Keep the slot unmistakable.
    metadata: dict[bytes, bytes | str] = {
        _MARK: str(FORMAT_VERSION),
        b"lacunar.checksum": _CHECKSUM_SLOT,
        b"lacunar.model": description,
    }
    batch = to_row(encoder.arrays, metadata)
    _write(batch, measure := pa.MockOutputStream())
    content = bytearray(measure.size())
    _write(batch, pa.FixedSizeBufferWriter(pa.py_buffer(content)))
    return sealed(content)


def _write(batch: pa.RecordBatch, sink: pa.NativeFile) -> None:
    with pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)


def _require_readable(description: str, arrays: list[pa.Array]) -> None:
    """A user's class may declare its state wrongly. Say so while the model is still in memory."""
    try:
        Decoder(arrays).model(json.loads(description))
    except _FAULTS as error:
        raise ModelFileError(
            f"The model would not load again: {error}. Declare each learned attribute as a number, "
            "text, an array or a list of those, with the axes that it has."
        ) from error


def load(path: PathLike) -> Any:
    """Open a model that `save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path
        A model file of this release or an earlier one.

    Raises
    ------
    ModelFileError
        If the file is not a model, is damaged, or comes from a newer version.
    """
    path = without_password(os.fspath(path))  # It may be a database's address, given by mistake.
    require_memory(2 * Path(path).stat().st_size, f"Opening {path}", "Use a larger machine.")
    return from_bytes(Path(path).read_bytes(), path)


def from_bytes(content: bytes, path: PathLike) -> Any:
    """As `load`, for content that has been read. Errors name it as `path`."""
    if not content.startswith(_MAGIC) or _MARK not in content:
        raise ModelFileError(
            f"{path} is not a lacunar model, or its start is lost. `lacunar fit` writes one."
        )
    try:
        return _decode(content, path)
    except (ModelFileError, MemoryLimitError):
        raise
    except UnknownModelError as error:
        raise ModelFileError(f"{path} cannot be opened. {error}") from error
    except _FAULTS as error:
        raise ModelFileError(
            f"{path} is damaged ({error}). Restore it from a copy, or fit the model again."
        ) from error


def is_model_file(path: PathLike) -> bool:
    """Say whether `path` is meant as a model: by its suffix, or by how it starts."""
    path = Path(path)
    if path.suffix.lower() == ".lacunar":
        return True
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(1 << 20)
    return start.startswith(_MAGIC) and _MARK in start


def sealed(content: bytearray) -> bytearray:
    """Write a file's checksum into its slot, and return the file."""
    slot, stamp = _checksum(content)
    content[slot] = stamp
    return content


def _checksum(content: bytes | bytearray) -> tuple[slice, bytes]:
    """Locate the slot, and compute its text: the CRC-32 of all the file's other bytes.

    Arrow writes the metadata twice, and readers take the last copy, in the footer.
    """
    start = content.rindex(_CHECKSUM_SLOT[:6])
    slot, view = slice(start, start + len(_CHECKSUM_SLOT)), memoryview(content)
    return slot, b"crc32:%08x" % zlib.crc32(view[slot.stop :], zlib.crc32(view[:start]))


def _decode(content: bytes, path: PathLike) -> Any:
    reader = pa.ipc.open_file(pa.py_buffer(content))
    metadata = reader.schema.metadata
    if (version := int(metadata[_MARK])) > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} is in format {version}, and this lacunar reads up to {FORMAT_VERSION}. "
            "Upgrade lacunar to open it."
        )
    slot, stamp = _checksum(content)
    if content[slot] != stamp:
        raise ValueError("its checksum does not match")
    arrays = from_row(reader.get_batch(0), f"Opening {path}")
    description = json.loads(metadata[b"lacunar.model"])
    return Decoder(arrays).model(from_format_1(description) if version == 1 else description)
