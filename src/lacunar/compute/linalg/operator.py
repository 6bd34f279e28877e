"""A sparse + low-rank matrix, known only by its products."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg import dense, products
from lacunar.compute.simd import aligned_zeros, padded
from lacunar.compute.sparse.cells import Cells, PerRow, Written

_THIN_RANK = 8
_QUICK_ANYWAY = 500_000
_THIN_BLOCK = 200_000  # With a few columns, fewer cells are done sooner than handed to a thread.


@dataclass(frozen=True, eq=False)
class SparsePlusLowRank:
    """The matrix `diag(row_scale) S diag(column_scale) + left @ right.T`, never formed.

    S holds `cells`, with absent cells as zeros. Any other part may be left out.
    """

    cells: Cells
    left: Floats | None = None
    right: Floats | None = None
    row_scale: Floats | None = None
    column_scale: Floats | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.cells.shape

    @cached_property
    def T(self) -> "SparsePlusLowRank":
        """The transpose."""
        return SparsePlusLowRank(
            self.cells.T, self.right, self.left, self.column_scale, self.row_scale
        )

    def plus(self, left: Floats, right: Floats) -> "SparsePlusLowRank":
        """Return this matrix plus `left @ right.T`. The two may be vectors."""
        left, right = left.reshape(len(left), -1), right.reshape(len(right), -1)
        if self.left is not None and self.right is not None:
            left, right = np.hstack([self.left, left]), np.hstack([self.right, right])
        return replace(self, left=left, right=right)

    def __matmul__(self, x: Floats) -> Floats:
        """Multiply by a vector or a matrix, in the precision of `x`.

        Up to one full SIMD vector of columns (8 in float64) costs little more than one column.
        """
        block = x if x.ndim == 2 else x[:, None]
        n_rows, width = self.shape[0], block.shape[1]
        task: Callable[..., None]
        if width == 1:
            task, out = products.multiply_vector, np.empty((n_rows, 1), x.dtype)
        else:
            task, out = products.multiply_block, aligned_zeros(n_rows, width, x.dtype)
        cells = self._for_few_columns if width == 1 else self.cells
        cells.run(task, *self._operands(block), Written(out))
        out = out[:, :width]
        if self.left is not None and self.right is not None and not self._has_thin_rank:
            dense.add_product(out, self.left, dense.cross(self.right, block))
        return out if x.ndim == 2 else out[:, 0]

    def times_sparse(self, x: Floats) -> Floats:
        """Return `self @ x`, from only the columns where `x` is not zero if those are few."""
        used = np.flatnonzero(x.reshape(len(x), -1).any(axis=1)).astype(np.int32)
        if not 0 < self.cells.T.counts[used].sum() < (self.cells.size - _QUICK_ANYWAY) / 10:
            return self @ x
        left, right, row_scale, column_scale = self._parts
        taken = self.cells.T.take(used).T
        return SparsePlusLowRank(taken, left, right[used], row_scale, column_scale[used]) @ x[used]

    @property
    def is_narrow(self) -> bool:
        """Whether `gram_product` has a short cut for four columns of float64."""
        # Each block of rows sums into an array of its own, which must be small beside its cells.
        return self._has_thin_rank and self.shape[1] <= self.cells.size // 50

    def gram_product(self, block: Floats) -> Floats:
        """Return `self.T @ (self @ block)`.

        The short cut makes one pass over the cells, and all its scattered reads and writes fall
        in two arrays as short as the block.
        """
        n_columns, width = block.shape
        if not (self.is_narrow and width == 4 and block.dtype == np.float64):
            return self.T @ (self @ block)
        left, right, row_scale, column_scale = self._parts
        scaled = np.multiply(block, column_scale[:, None], out=products.aligned_fours(n_columns))
        operands = PerRow(row_scale), PerRow(left), scaled, right.T @ block
        sums = self._for_few_columns.run(products.multiply_there_and_back, *operands)
        out: Floats = sums[:n_columns] * column_scale[:, None] + right @ sums[n_columns:]
        return out

    def squared_row_norms(self) -> Floats:
        """Return each row's sum of squares, in time O(cells x rank).

        Stored cells are squared after the low-rank part is added, so that a full row that nearly
        cancels keeps its precision.
        """
        left, right, row_scale, column_scale = self._parts
        uncovered = np.einsum("ij,ij->i", left @ dense.cross(right, right), left)
        out = np.empty(self.shape[0])
        per_row = PerRow(row_scale), PerRow(left), PerRow(uncovered)
        self.cells.run(products.sum_squares, *per_row, column_scale, right, Written(out))
        return out

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """Return the entries at some rows and columns, both in rising order, as a dense array."""
        if self.cells.counts[rows].sum() > self.T.cells.counts[columns].sum():
            return self.T.block(columns, rows).T
        left, right, row_scale, column_scale = self._parts
        places = np.full(self.shape[1], -1, np.int32)
        places[columns] = np.arange(len(columns))
        out = np.zeros((len(rows), len(columns)))
        self.cells.take(rows).run(products.spread_columns, places, Written(out))
        out *= row_scale[rows, None] * column_scale[columns]
        out += left[rows] @ right[columns].T
        return out

    def gram_of_rows(self, rows: Indices) -> Floats:
        """Return the inner products of some rows, given in rising order, from their cells alone."""
        left, right, row_scale, column_scale = self._parts
        taken, left, scale = self.cells.take(rows), left[rows], row_scale[rows, None]
        out, by_column = np.zeros((len(rows), len(rows))), taken.T
        columns = by_column.indptr, by_column.indices, by_column.values
        taken.run(products.multiply_rows, *columns, column_scale, Written(out))
        mixed = scale * sparse_product(taken, right * column_scale[:, None]) @ left.T
        return out * scale * scale.T + mixed + mixed.T + left @ (right.T @ right) @ left.T

    @property
    def _has_thin_rank(self) -> bool:
        return self.left is None or self.left.shape[1] <= _THIN_RANK

    def _operands(self, block: Floats) -> tuple[Any, ...]:
        """Return what the kernels of `products` take. A rank over `_THIN_RANK` is left to BLAS."""
        matrix = self if self._has_thin_rank else self._sparse_part
        left, right, row_scale, column_scale = matrix._parts
        if block.shape[1] == 1:
            scaled = (block * column_scale[:, None]).astype(block.dtype, copy=False)
            mixing = (right.T @ block).astype(block.dtype, copy=False)
        else:
            scaled = padded(block)
            mixing = np.zeros((right.shape[1], scaled.shape[1]), block.dtype)
            if self.column_scale is not None or len(mixing):
                source, scaled = scaled, aligned_zeros(len(block), block.shape[1], block.dtype)
                products.scale_and_mix(source, column_scale, right, scaled, mixing)
        return PerRow(row_scale), PerRow(left), scaled, mixing

    @cached_property
    def _for_few_columns(self) -> Cells:
        return self.cells.reblocked(smallest=_THIN_BLOCK)

    @cached_property
    def _sparse_part(self) -> "SparsePlusLowRank":
        return replace(self, left=None, right=None)

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Left, right and the two scales in float64, with neutral ones for any left out."""
        m, n = self.shape

        def filled(part: Floats | None, *shape: int) -> Floats:
            if part is None:
                return np.ones(shape)
            return part.astype(np.float64, "C", copy=not part.flags.writeable)

        low_rank = filled(self.left, m, 0), filled(self.right, n, 0)
        return *low_rank, filled(self.row_scale, m), filled(self.column_scale, n)


def sparse_product(cells: Cells, block: Floats) -> Floats:
    """Return `cells @ block`, with absent cells as zeros."""
    return SparsePlusLowRank(cells) @ block
