"""Products of sparse histories with an item-by-item matrix of weights."""

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets, kernel
from lacunar.compute.simd import at, lanes, load, prefetch, store
from lacunar.compute.sparse.cells import Cells, Written

_PANEL = 2048


def add_dense_rows(histories: Cells, weights: Floats, out: Floats) -> None:
    """Add `histories @ weights` to `out`."""
    _add_dense(*histories.astype(np.float32).arrays, weights, out)


def add_sparse_rows(histories: Cells, weights: Cells, out: Floats) -> None:
    """Add `histories @ weights` to `out`."""
    _add_sparse(*histories.arrays, *weights.arrays, out)


def dense_column(weights: Cells, column: int) -> Floats:
    """Return one column of sparse `weights`, with its zeros."""
    own, out = weights.T.part(slice(column, column + 1)), np.zeros(weights.shape[0], weights.dtype)
    out[own.indices] = own.values
    return out


def quadratic_forms(cells: Cells, matrix: Floats) -> Floats:
    """Return `x @ matrix @ x` for each row x."""
    out = np.empty(cells.shape[0], np.float32)
    cells.run(_sum_submatrices, matrix, Written(out))
    return out


@kernel
def _add_dense(
    indptr: Offsets, indices: Indices, values: Floats, weights: Floats, out: Floats
) -> None:
    width, n_lanes = weights.shape[1], lanes(weights)
    for left in range(0, width, _PANEL):  # A panel's popular rows stay cached from user to user.
        right = min(left + _PANEL, width)
        whole = right - (right - left) % n_lanes
        for i in range(len(out)):
            line, p, stop = out[i], indptr[i], indptr[i + 1]
            while p + 4 <= stop:
                a, b = at(indices, p) * width, at(indices, p + 1) * width
                c, d = at(indices, p + 2) * width, at(indices, p + 3) * width
                w, x, y, z = at(values, p), at(values, p + 1), at(values, p + 2), at(values, p + 3)
                for f in range(left, whole, n_lanes):
                    part = load(line, f) + w * load(weights, a + f) + x * load(weights, b + f)
                    store(line, f, part + y * load(weights, c + f) + z * load(weights, d + f))
                p += 4
            for q in range(p, stop):
                a, w = at(indices, q) * width, at(values, q)
                for f in range(left, whole, n_lanes):
                    store(line, f, load(line, f) + w * load(weights, a + f))
            for f in range(whole, right):
                for q in range(indptr[i], stop):
                    line[f] += at(values, q) * at(weights, at(indices, q) * width + f)


@kernel
def _add_sparse(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    weight_indptr: Offsets,
    columns: Indices,
    weights: Floats,
    out: Floats,
) -> None:
    for i in range(len(out)):
        line = out[i]
        for q in range(indptr[i], indptr[i + 1]):
            j, value = at(indices, q), at(values, q)
            first, stop = at(weight_indptr, j), at(weight_indptr, j + 1)
            ahead = at(weight_indptr, at(indices, min(q + 1, len(indices) - 1))) - first
            while first + 16 <= stop:  # Each cache line of this row fetches one of the next.
                prefetch(columns, first + ahead)
                prefetch(weights, first + ahead)
                for p in range(16):
                    line[np.uint32(at(columns, first + p))] += value * at(weights, first + p)
                first += 16
            for p in range(first, stop):
                line[np.uint32(at(columns, p))] += value * at(weights, p)


@kernel
def _sum_submatrices(
    indptr: Offsets, indices: Indices, values: Floats, matrix: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        result = 0.0
        for p in range(indptr[i], indptr[i + 1]):
            row, inner = at(indices, p) * len(matrix), 0.0
            for q in range(indptr[i], p):
                inner += at(values, q) * at(matrix, row + at(indices, q))
            result += at(values, p) * (2 * inner + at(values, p) * at(matrix, row + at(indices, p)))
        out[i] = result
