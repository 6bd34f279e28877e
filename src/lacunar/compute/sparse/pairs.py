"""Values at given (row, column) pairs: of a low-rank product, and of stored cells."""

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.simd import at, lanes, load, padded, total, zeros
from lacunar.compute.sparse.cells import Cells
from lacunar.runtime.threads import parallel_map, spans

ABSENT = -1
_PAIRS_AT_ONCE = 100_000


def products(left: Floats, right: Floats, rows: Indices, columns: Indices) -> Floats:
    """Return `(left @ right.T)[rows, columns]` in float64. The positions must exist."""
    left, right, out = padded(left), padded(right), np.empty(len(rows))
    parallel_map(
        lambda part: _multiply_pairs(left, right, rows[part], columns[part], out[part]),
        spans(len(rows), _PAIRS_AT_ONCE),
    )
    return out


def residuals(cells: Cells, left: Floats, right: Floats) -> Cells:
    """Return `cells - left @ right.T` at the stored cells."""
    return cells.map(_subtract_products, padded(left), padded(right), dtype=left.dtype)


def block_products(indptr: Offsets, indices: Indices, left: Floats, right: Floats) -> Floats:
    """Within `Cells.run`, return `left @ right.T` at the block's cells. Both are padded."""
    out = np.empty(indptr[-1] - indptr[0], left.dtype)
    _multiply_cells(indptr, indices, left, right, out)
    return out


def locate(cells: Cells, rows: Indices, columns: Indices) -> Offsets:
    """Return where each pair is in `cells.values`, or `ABSENT`. The rows must exist."""
    out = np.empty(len(rows), np.int64)
    _locate_pairs(cells.indptr, cells.indices, rows, columns, out)
    return out


@inlined
def dot(left: Floats, i: int, right: Floats, j: int) -> float:
    """Return `left[i] @ right[j]`, for padded matrices."""
    width, sums = left.shape[1], zeros(left)
    for f in range(0, width, lanes(left)):
        sums += load(left, i * width + f) * load(right, j * width + f)
    product: float = total(sums)
    return product


@kernel
def _multiply_pairs(
    left: Floats, right: Floats, rows: Indices, columns: Indices, out: Floats
) -> None:
    for p in range(len(out)):
        out[p] = dot(left, rows[p], right, columns[p])


@kernel
def _multiply_cells(
    indptr: Offsets, indices: Indices, left: Floats, right: Floats, out: Floats
) -> None:
    for i in range(len(left)):
        for p in range(indptr[i], indptr[i + 1]):
            out[np.uint64(p - indptr[0])] = dot(left, i, right, at(indices, p))


@kernel
def _subtract_products(
    indptr: Offsets, indices: Indices, values: Floats, out: Floats, left: Floats, right: Floats
) -> None:
    for i in range(len(left)):
        for p in range(indptr[i], indptr[i + 1]):
            out[np.uint64(p)] = at(values, p) - dot(left, i, right, at(indices, p))


@kernel
def _locate_pairs(
    indptr: Offsets, indices: Indices, rows: Indices, columns: Indices, out: Offsets
) -> None:
    for p in range(len(out)):
        low, stop = indptr[rows[p]], indptr[rows[p] + 1]
        high = stop
        while low < high:
            middle = (low + high) >> 1
            if at(indices, middle) < columns[p]:
                low = middle + 1
            else:
                high = middle
        out[p] = low if low < stop and indices[low] == columns[p] else ABSENT
