"""From (row, column, value) triples in any order, or from a dense array, to `Cells`.

These are NumPy passes and not kernels, so that reading a table never waits for the compiler.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.times import Lines, Times, by_group_and_time
from lacunar.runtime.threads import parallel_map, spans

_PIECE = 1 << 16
_ROUNDING = 1e-12  # Some thousand times the rounding error of a sum in float64.


def assemble(
    rows: Indices,
    columns: Indices,
    values: Floats,
    shape: tuple[int, int],
    *,
    add: bool,
    times: Floats | None = None,
) -> Cells:
    """Sort triples into cells. Triples that are in order already are only copied.

    Triples of one cell are summed if `add`. Otherwise the latest wins: by `times` (NaN is the
    earliest), then by position. The caller guarantees that indices are within `shape`.
    """
    values = narrowed(values)
    times = None if times is None else np.asarray(times, np.float64)
    rows, columns, order = _sorted(rows, columns, shape)
    values = _taken(values, order)
    times = None if times is None else _taken(times, order)
    del order
    is_first = np.ones(len(rows), np.bool_)
    is_first[1:] = (columns[1:] != columns[:-1]) | (rows[1:] != rows[:-1])
    indptr = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=rows.dtype)).astype(np.int64)
    occasions = None if times is None else Times(times)
    if not is_first.all():
        merge = partial(_merged, is_first, values, times, add)
        merged = np.concatenate(parallel_map(merge, _whole_cells(is_first)))
        starts = np.flatnonzero(np.append(is_first, True))
        indptr, columns = np.searchsorted(starts, indptr), _taken(columns, starts[:-1])
        occasions = None if times is None else Times(times, values, starts)
        values = merged
    return Cells(indptr, columns, values, shape[1], times=occasions)


def from_lines(lines: Lines, shape: tuple[int, int], *, add: bool) -> Cells:
    """`assemble`, for lines."""
    return assemble(*lines[:3], shape, add=add, times=lines.times)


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


def _sorted(
    rows: Indices, columns: Indices, shape: tuple[int, int]
) -> tuple[Indices, Indices, Offsets | None]:
    """Sort stably by row and then column. The order is None if it is the present one."""
    if (rows[1:] >= rows[:-1]).all() and (
        (columns[1:] >= columns[:-1]) | (rows[1:] != rows[:-1])
    ).all():
        return rows, columns.astype(np.int32), None
    row_bits, column_bits = (int(length).bit_length() for length in shape)
    if row_bits + column_bits + len(rows).bit_length() < 64:
        return _sorted_at_once(rows, columns, column_bits)
    nothing = np.zeros_like(rows)
    columns, _, by_column = _sorted_at_once(columns, nothing, 0)
    rows, _, by_row = _sorted_at_once(_taken(rows, by_column), nothing, 0)
    return rows, _taken(columns, by_row), _taken(by_column, by_row)


def _sorted_at_once(
    major: Indices, minor: Indices, minor_bits: int
) -> tuple[Indices, Indices, Offsets]:
    """Pack both keys and the position into one integer, sort those, and unpack them.

    All are then distinct, so NumPy's vectorised sort serves. It is several times faster than
    its stable one.
    """
    size = len(major)
    bits, pieces = size.bit_length(), spans(size, _PIECE)
    keys = np.empty(size, np.int64)
    out_major, out_minor = np.empty(size, np.int32), np.empty(size, np.int32)

    def pack(piece: slice) -> None:
        cell = (major[piece].astype(np.int64) << minor_bits) | minor[piece]
        np.bitwise_or(cell << bits, np.arange(piece.start, piece.stop), out=keys[piece])

    def unpack(piece: slice) -> None:
        cell = keys[piece] >> bits
        out_major[piece], out_minor[piece] = cell >> minor_bits, cell & ((1 << minor_bits) - 1)
        keys[piece] &= (1 << bits) - 1

    parallel_map(pack, pieces)
    halves = np.split(keys, [size // 2]) if size > 4 * _PIECE else [keys]
    if len(halves) > 1:
        keys.partition(size // 2)
    parallel_map(np.ndarray.sort, halves)
    parallel_map(unpack, pieces)
    return out_major, out_minor, keys


def _taken(array: NDArray[Any], order: Offsets | None) -> NDArray[Any]:
    if order is None:
        return array.copy()
    array, out = np.ascontiguousarray(array), np.empty(len(order), array.dtype)
    pieces = spans(len(order), _PIECE)
    parallel_map(lambda piece: array.take(order[piece], out=out[piece], mode="clip"), pieces)
    return out


def _whole_cells(is_first: Flags) -> list[slice]:
    """Cut the triples between cells, into pieces that stay in the cache."""
    starts = (
        piece.start + int(is_first[piece].argmax()) for piece in spans(len(is_first), 4 * _PIECE)
    )
    return [slice(*ends) for ends in pairwise([*filter(is_first.item, starts), len(is_first)])]


def _merged(
    is_first: Flags, values: Floats, times: Floats | None, add: bool, piece: slice
) -> Floats:
    """Return the value of each cell in a piece, having put its triples in order."""
    is_first, values = is_first[piece], values[piece]
    if times is not None:
        _order_repeats(is_first, values, times[piece])
    return narrowed(_summed(is_first, values) if add else values[np.append(is_first[1:], True)])


def _order_repeats(is_first: Flags, values: Floats, times: Floats) -> None:
    """Put the triples of each cell in the order of their times, in place."""
    repeated = np.flatnonzero(~is_first | np.append(~is_first[1:], False))
    when, starts = np.nan_to_num(times[repeated], nan=-np.inf), is_first[repeated]
    if ((when[1:] < when[:-1]) & ~starts[1:]).any():
        order = repeated[by_group_and_time(np.cumsum(starts, dtype=np.int64), when)]
        values[repeated], times[repeated] = values[order], times[order]


def _summed(is_first: Flags, values: Floats) -> Floats:
    """Add up each run of triples. Only the cells that do repeat are worked on."""
    repeats = np.flatnonzero(~is_first)
    cells, sums = repeats - np.arange(1, len(repeats) + 1), values[is_first].astype(np.float64)
    with np.errstate(over="ignore"):
        np.add.at(sums, cells, values[repeats].astype(np.float64))
    # 0.1 + 0.2 - 0.3 is a full return, and must leave nothing.
    sums[cells[np.abs(sums[cells]) < _ROUNDING * np.abs(values[repeats])]] = 0
    return sums
