"""Flat arrays as the columns of one Arrow row, and back.

Long arrays of numbers are compressed. Text never is, so that a search of a file's bytes can show
that a deleted user's id has gone.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lacunar.runtime.memory import require_memory
from lacunar.runtime.threads import parallel_map

_SHORTEST_COMPRESSED = 1 << 16  # Bytes.


def to_row(arrays: list[pa.Array], metadata: dict[bytes, bytes | str]) -> pa.RecordBatch:
    """Return a row with a column for each array, named by its number."""
    columns, notes = zip(*parallel_map(_packed, arrays), strict=True) if arrays else ((), ())
    fields = [pa.field(str(k), own.type, metadata=notes[k]) for k, own in enumerate(columns)]
    return pa.record_batch(list(columns), schema=pa.schema(fields, metadata))


def from_row(row: pa.RecordBatch, job: str) -> list[pa.Array]:
    """Return the arrays, or refuse the `job` if they would not fit in memory."""
    row.validate(full=True)
    size = sum(int(field.metadata[b"bytes"]) for field in row.schema if field.metadata)
    require_memory(2 * size, job, "Use a larger machine.")
    return parallel_map(lambda k: _unpacked(row.column(k), row.field(k)), range(row.num_columns))


def to_writable(array: pa.Array) -> NDArray[Any]:
    """Return an array for a model to keep. One that was decompressed needs no second copy."""
    content = array.buffers()[1]
    if not (_is_compressed(array) and content.is_mutable):
        return np.array(array.to_numpy(zero_copy_only=False))
    return np.frombuffer(content, array.to_numpy().dtype)[array.offset :][: len(array)]


def _is_compressed(array: pa.Array) -> bool:
    is_numbers = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    return is_numbers and not array.null_count and array.nbytes >= _SHORTEST_COMPRESSED


def _packed(array: pa.Array) -> tuple[pa.Array, dict[str, str] | None]:
    notes = None
    if _is_compressed(array):
        numbers = array.to_numpy()
        notes = {"dtype": numbers.dtype.name, "bytes": str(numbers.nbytes)}
        array = pa.array(np.frombuffer(pa.compress(numbers, "zstd"), np.uint8))
    return pa.LargeListArray.from_arrays(np.array([0, len(array)]), array), notes


def _unpacked(column: pa.Array, field: pa.Field) -> pa.Array:
    if not (notes := field.metadata):
        return column.flatten()
    content = pa.decompress(column.flatten().to_numpy(), int(notes[b"bytes"]), "zstd")
    return pa.array(np.frombuffer(content, notes[b"dtype"].decode()))
