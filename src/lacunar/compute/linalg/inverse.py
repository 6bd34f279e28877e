"""The Gram matrix of a table's columns, and the inverse of a large positive definite matrix."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from lacunar.compute.kernel import Floats, Indices, Offsets, kernel
from lacunar.compute.simd import at
from lacunar.compute.sparse.cells import Cells
from lacunar.runtime.progress import track
from lacunar.runtime.threads import parallel_map, spans

_TILE = 128
_STRIP = 192


def gram_of_columns(cells: Cells) -> Floats:
    """Return the lower triangle of XᵀX in float32. Time O(Σ row length²)."""
    n = cells.shape[1]
    out, by_column = np.zeros((n, n), np.float32), cells.T
    parallel_map(
        lambda s: _add_products(s.start, s.stop, *by_column.arrays, *cells.arrays, out),
        spans(n, _TILE),
    )
    return out


def invert(matrix: Floats) -> None:
    """Replace a positive definite float32 matrix, given by its lower triangle, with its inverse.

    It is block Gauss-Jordan elimination, with a Cholesky factor of each pivot block. That takes
    n³ operations, nearly all in matrix products on fixed strips, and no second matrix.
    """
    n = len(matrix)
    width = _TILE * min(1 + n // 4000, 3)  # Each pivot is a pass over the matrix.
    pivots, strips = spans(n, width), spans(n, max(width, _STRIP))[::-1]  # The longest first.
    for pivot in track(pivots, "Inverting") if n > 3000 else pivots:
        _eliminate(matrix, pivot, strips)

    def negate_and_mirror(rows: slice) -> None:
        below, corner = matrix[rows, : rows.start], np.tril(matrix[rows, rows])
        below *= -1
        for columns in spans(rows.start, _TILE):
            matrix[columns, rows] = below[:, columns].T
        matrix[rows, rows] = -corner - np.tril(corner, -1).T

    parallel_map(negate_and_mirror, spans(n, _TILE))


def _eliminate(matrix: Floats, pivot: slice, strips: list[slice]) -> None:
    from scipy.linalg.lapack import dpotrf, dtrtri

    root, failed = dpotrf(matrix[pivot, pivot], lower=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite to float32's precision.")
    inverse_root = dtrtri(root, lower=True)[0].astype(np.float32)
    half = np.empty((len(matrix), len(root)), np.float32)
    before, after = spans(pivot.start, 4 * _STRIP), spans(len(matrix) - pivot.stop, 4 * _STRIP)
    after = [slice(pivot.stop + s.start, pivot.stop + s.stop) for s in after]

    def scale(rows: slice) -> None:
        column = matrix[pivot, rows].T if rows.start < pivot.start else matrix[rows, pivot]
        np.matmul(column, inverse_root.T, out=half[rows])
        column[:] = half[rows] @ inverse_root

    parallel_map(scale, before + after)
    half[pivot] = 0  # The pivot's own rows and columns are done.
    matrix[pivot, pivot] = -inverse_root.T @ inverse_root
    parallel_map(lambda rows: _subtract_outer(matrix, rows, half), strips)


def _subtract_outer(matrix: Floats, rows: slice, half: Floats) -> None:
    """Do `matrix[rows, :rows.stop] -= half[rows] @ half[:rows.stop].T` in place."""
    # BLAS is called directly: NumPy cannot accumulate, and SciPy copies strips and holds the GIL.
    ints = (rows.stop, rows.stop - rows.start, half.shape[1], len(matrix))
    m, n, k, stride = (ctypes.byref(ctypes.c_int(number)) for number in ints)
    minus, one = (ctypes.byref(ctypes.c_float(number)) for number in (-1, 1))
    a, b, c = (array.ctypes.data for array in (half, half[rows], matrix[rows]))
    _sgemm()(b"T", b"N", m, n, k, minus, a, k, b, k, one, c, stride)


@cache
def _sgemm() -> Any:
    address = get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)(address)


@kernel
def _add_products(
    start: int,
    stop: int,
    column_indptr: Offsets,
    rows: Indices,
    column_values: Floats,
    indptr: Offsets,
    columns: Indices,
    values: Floats,
    out: Floats,
) -> None:
    for j in range(start, stop):
        line = out[j]
        for q in range(column_indptr[j], column_indptr[j + 1]):
            p, weight = indptr[at(rows, q)], at(column_values, q)
            while at(columns, p) < j:  # The row holds j itself, so this ends within it.
                line[np.uint32(at(columns, p))] += weight * at(values, p)
                p += 1
            line[j] += weight * weight
