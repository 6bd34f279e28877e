"""From (row, column, value) triples in any order to `Cells`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.cells import Cells
from lacunar.compute.kernel import Floats, Indices, Offsets, kernel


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
    """Sort triples into cells, in time O(triples + rows + columns).

    Triples of one cell are summed if `add`. Otherwise the latest wins: by `times` (NaN is the
    earliest), then by position. The caller guarantees that indices are within `shape`.
    """
    order = np.arange(len(rows), dtype=np.int32 if len(rows) < 2**31 else np.int64)
    if not _is_sorted(rows, columns):
        order = _sort_stably(_sort_stably(order, columns, shape[1]), rows, shape[0])
    indptr = np.zeros(shape[0] + 1, np.int64)
    indices = np.empty(len(rows), np.int32)
    merged = np.empty(len(rows), np.float64)
    stamps = np.empty(0) if times is None else np.asarray(times, np.float64)
    latest = np.empty(len(stamps))
    size = _merge(order, rows, columns, values, stamps, add, indptr, indices, merged, latest)
    cells = Cells(np.cumsum(indptr), indices[:size], narrowed(merged[:size]), shape[1])
    return Assembled(cells, None if times is None else latest[:size])


def narrowed(values: Floats) -> Floats:
    """Return `values` as float32 if that loses nothing, and as float64 otherwise."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32, copy=False)
    return narrow if np.array_equal(narrow, values) else values.astype(np.float64, copy=False)


@kernel
def _is_sorted(rows: Indices, columns: Indices) -> bool:
    for p in range(1, len(rows)):
        if rows[p] < rows[p - 1] or (rows[p] == rows[p - 1] and columns[p] < columns[p - 1]):
            return False
    return True


def _sort_stably(order: NDArray[Any], keys: Indices, n_keys: int) -> NDArray[Any]:
    out = np.empty_like(order)
    _counting_sort(order, keys, np.zeros(n_keys + 1, np.int64), out)
    return out


@kernel
def _counting_sort(order: NDArray[Any], keys: Indices, cursors: Offsets, out: NDArray[Any]) -> None:
    for key in keys:
        cursors[key + 1] += 1
    for key in range(1, len(cursors)):
        cursors[key] += cursors[key - 1]
    for p in order:
        out[cursors[keys[p]]] = p
        cursors[keys[p]] += 1


@kernel
def _merge(
    order: NDArray[Any],
    rows: Indices,
    columns: Indices,
    values: Floats,
    times: Floats,
    add: bool,
    counts: Offsets,
    out_indices: Indices,
    out_values: Floats,
    out_times: Floats,
) -> int:
    size, row, column = 0, -1, -1
    for p in order:
        repeated = rows[p] == row and columns[p] == column
        if not repeated:
            row, column = rows[p], columns[p]
            counts[row + 1] += 1
            out_indices[size] = column
            out_values[size] = 0.0
            size += 1
        is_latest = True
        if len(times):
            if repeated and not np.isnan(out_times[size - 1]):
                is_latest = times[p] >= out_times[size - 1]
            if is_latest:
                out_times[size - 1] = times[p]
        if add:
            out_values[size - 1] += values[p]
        elif is_latest:
            out_values[size - 1] = values[p]
    return size
