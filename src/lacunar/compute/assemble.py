"""From (row, column, value) triples in any order, or from a dense array, to `Cells`.

These are NumPy passes and not kernels, so that reading a table never waits for the compiler.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.cells import Cells
from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.runtime.threads import parallel_map, spans

_PIECE = 1 << 18


class Assembled(NamedTuple):
    """The cells, and for each the time of its latest triple if times were given."""

    cells: Cells
    times: Floats | None


def assemble(
    rows: Indices,
    columns: Indices,
    values: Floats,
    shape: tuple[int, int],
    *,
    add: bool,
    times: Floats | None = None,
) -> Assembled:
    """Sort triples into cells. Triples that are in order already are only copied.

    Triples of one cell are summed if `add`. Otherwise the latest wins: by `times` (NaN is the
    earliest), then by position. The caller guarantees that indices are within `shape`.
    """
    values = narrowed(values)
    times = None if times is None else np.asarray(times, np.float64)
    order = _cell_order(rows, columns, shape)
    rows, columns, values = (_taken(array, order) for array in (rows, columns, values))
    times = None if times is None else _taken(times, order)
    del order
    is_first = np.ones(len(rows), np.bool_)
    is_first[1:] = (columns[1:] != columns[:-1]) | (rows[1:] != rows[:-1])
    if not is_first.all():
        rows, columns = rows[is_first], columns[is_first]
        values, times = _merged(is_first, values, times, add)
    indptr = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=rows.dtype)).astype(np.int64)
    return Assembled(Cells(indptr, columns.astype(np.int32, copy=False), values, shape[1]), times)


def from_dense(matrix: NDArray[Any], stored: Flags) -> Cells:
    """Return the flagged cells of a dense matrix."""
    indptr = np.concatenate([[0], np.cumsum(np.count_nonzero(stored, axis=1))])
    columns = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape)
    return Cells(indptr, columns[stored], narrowed(matrix[stored]), matrix.shape[1])


def narrowed(values: Floats) -> Floats:
    """Return `values` as float32 if that loses nothing, and as float64 otherwise."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32, copy=False)
    return narrow if np.array_equal(narrow, values) else values.astype(np.float64, copy=False)


def _cell_order(rows: Indices, columns: Indices, shape: tuple[int, int]) -> Offsets | None:
    """Return the stable order by row and then column, or None if that is the present one."""
    if (rows[1:] >= rows[:-1]).all() and (
        (columns[1:] >= columns[:-1]) | (rows[1:] != rows[:-1])
    ).all():
        return None
    if (int(shape[0]) * int(shape[1])).bit_length() + len(rows).bit_length() < 64:
        keys = np.multiply(rows, shape[1], dtype=np.int64)
        keys += columns
        return _stable_order(keys)
    by_column = _stable_order(columns.astype(np.int64))
    return by_column[_stable_order(rows[by_column].astype(np.int64))]


def _stable_order(keys: Offsets) -> Offsets:
    """Turn `keys` into their stable argsort, in place.

    With its position in the low bits each key is distinct, so NumPy's vectorised sort serves,
    which is several times faster than its stable one.
    """
    bits = len(keys).bit_length()
    for piece in spans(len(keys), _PIECE):
        keys[piece] = (keys[piece] << bits) | np.arange(piece.start, piece.stop)
    keys.sort()
    keys &= (1 << bits) - 1
    return keys


def _taken(array: NDArray[Any], order: Offsets | None) -> NDArray[Any]:
    if order is None:
        return array.copy()
    array, out = np.ascontiguousarray(array), np.empty(len(array), array.dtype)
    pieces = spans(len(order), 4 * _PIECE)
    parallel_map(lambda piece: array.take(order[piece], out=out[piece], mode="clip"), pieces)
    return out


def _merged(
    is_first: Flags, values: Floats, times: Floats | None, add: bool
) -> tuple[Floats, Floats | None]:
    """Merge each run of triples into one. Only the cells that do repeat are worked on."""
    repeats = np.flatnonzero(~is_first)
    cells = repeats - np.arange(1, len(repeats) + 1)
    merged = values[is_first].astype(np.float64 if add else values.dtype, copy=False)
    latest = None
    if times is not None:
        latest = times[is_first]
        np.fmax.at(latest, cells, times[repeats])
        if not add:
            wins = (times[repeats] == latest[cells]) | np.isnan(latest[cells])
            repeats, cells = repeats[wins], cells[wins]
    if add:
        with np.errstate(over="ignore"):
            np.add.at(merged, cells, values[repeats].astype(np.float64))
    else:
        is_last = np.diff(cells, append=-1) != 0
        merged[cells[is_last]] = values[repeats[is_last]]
    return narrowed(merged), latest
