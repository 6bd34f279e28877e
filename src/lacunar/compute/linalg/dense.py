"""Products of tall dense matrices, shared out over the pool in fixed slices of rows."""

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets, kernel
from lacunar.compute.simd import aligned_zeros, at
from lacunar.compute.sparse.cells import Cells, Written
from lacunar.runtime.threads import parallel_map, parallel_sum, spans

_PIECE_OPERATIONS = 8_000_000
_SHORT = 256


def cross(left: Floats, right: Floats) -> Floats:
    """Return `left.T @ right` in float64."""
    if len(left) <= _SHORT:
        return (left.T @ right).astype(np.float64, copy=False)
    product: Floats = parallel_sum(
        lambda rows: (left[rows].T @ right[rows]).astype(np.float64), _pieces(left, right.shape[1])
    )
    return product


def times(tall: Floats, small: Floats) -> Floats:
    """Return `tall @ small` in the precision of `tall`, padded with zero columns for kernels."""
    width = small.shape[1]
    out, small = aligned_zeros(len(tall), width, tall.dtype), small.astype(tall.dtype)
    if len(tall) <= _SHORT:
        np.matmul(tall, small, out=out[:, :width])
        return out
    parallel_map(
        lambda rows: np.matmul(tall[rows], small, out=out[rows, :width]), _pieces(tall, width)
    )
    return out


def add_product(out: Floats, tall: Floats, small: Floats) -> None:
    """Add `tall @ small` to `out`."""
    small = small.astype(out.dtype)

    def add_piece(rows: slice) -> None:
        out[rows] += tall[rows] @ small

    parallel_map(add_piece, _pieces(tall, small.shape[1]))


def column_sums(tall: Floats) -> Floats:
    """Return `tall.sum(axis=0)` in float64."""
    sums = np.zeros(tall.shape[1])
    _add_rows(tall if tall.flags.carray else tall.copy(), sums)
    return sums


def reciprocal(values: Floats) -> Floats:
    """Return 1 / `values`, and 0 where they are 0."""
    out: Floats = np.divide(1, values, out=np.zeros(values.shape), where=values > 0)
    return out


def spread(cells: Cells) -> Floats:
    """Return the cells as an array, with zeros for the absent ones. It may share their memory."""
    if cells.size == cells.shape[0] * cells.shape[1]:
        return cells.values.reshape(cells.shape)
    matrix = np.zeros(cells.shape, cells.dtype)
    cells.run(scatter_rows, Written(matrix))
    return matrix


@kernel
def scatter_rows(indptr: Offsets, indices: Indices, values: Floats, out: Floats) -> None:
    """Write a block's cells to their places in `out`."""
    for i in range(len(out)):
        for p in range(indptr[i], indptr[i + 1]):
            out[i, np.uint32(at(indices, p))] = at(values, p)


@kernel
def _add_rows(tall: Floats, sums: Floats) -> None:
    for i in range(len(tall)):
        for f in range(len(sums)):
            sums[f] += tall[i, f]


def balance(
    left: Floats, right: Floats, left_squares: Floats | None = None
) -> tuple[Floats, Floats, Floats]:
    """Find the SVD of `left @ right.T` from the two small Gram matrices.

    Returns (A, B, d), with d the singular values, falling. `left @ A` and `right @ B` are the
    singular vectors times √d: the same product, with the least sum of squares. Directions lost
    to rounding get d = 0 and zero columns. `left_squares` is the left Gram matrix's diagonal, if
    that is known to be all of it.
    """
    left_root = _root(cross(left, left) if left_squares is None else np.diag(left_squares))
    right_root = _root(cross(right, right))
    u, d, vt = np.linalg.svd(left_root.T @ right_root)
    d[d <= d[:1] * 8 * np.finfo(left.dtype).eps] = 0
    inverse_roots = reciprocal(np.sqrt(d))
    return right_root @ vt.T * inverse_roots, left_root @ u * inverse_roots, d


def is_positive_definite(matrices: Floats) -> bool:
    """Say whether a matrix, or each of a stack, is finite, symmetric and positive definite."""
    is_symmetric = np.isfinite(matrices).all() and np.allclose(matrices, matrices.mT)
    return bool(is_symmetric and (np.linalg.eigvalsh(matrices) > 0).all())


def _root(gram: Floats) -> Floats:
    """Return L with `L @ L.T == gram`."""
    unused = np.diag(gram.diagonal() == 0)
    try:
        root: Floats = np.linalg.cholesky(gram + unused) - unused
    except np.linalg.LinAlgError:
        eigenvalues, vectors = np.linalg.eigh(gram)
        root = vectors * np.sqrt(np.maximum(eigenvalues, 0))
    return root


def _pieces(tall: Floats, width: int) -> list[slice]:
    n_rows, per_row = len(tall), max(tall.shape[1], 8) * max(width, 16)
    n_pieces = min(max(n_rows * per_row // _PIECE_OPERATIONS, 1), 16)
    return spans(n_rows, max(-(-n_rows // n_pieces), _SHORT))
