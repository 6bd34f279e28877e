"""A sparse + low-rank matrix, known only by its products."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lacunar.compute import dense
from lacunar.compute.cells import Cells, Written
from lacunar.compute.kernel import Floats, Indices, Offsets, kernel
from lacunar.compute.simd import aligned_zeros, at, lanes, load, padded, store, zeros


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
        block = x.reshape(len(x), -1)
        scaled = block if self.column_scale is None else block * self.column_scale[:, None]
        out = sparse_product(self.cells, scaled.astype(x.dtype, copy=False))
        if self.row_scale is not None:
            out *= self.row_scale[:, None]
        if self.left is not None and self.right is not None:
            dense.add_product(out, self.left, dense.cross(self.right, block))
        return out if x.ndim == 2 else out[:, 0]


def sparse_product(cells: Cells, block: Floats) -> Floats:
    """Return `cells @ block`, with absent cells as zeros."""
    n_rows, width = cells.shape[0], block.shape[1]
    if width == 1:
        column = np.empty(n_rows, block.dtype)
        cells.run(_multiply_vector, np.require(block[:, 0], requirements="CW"), Written(column))
        return column[:, None]
    out = aligned_zeros(n_rows, width, block.dtype)
    cells.run(_multiply_block, padded(block), Written(out))
    return out[:, :width]


@kernel
def _multiply_vector(
    indptr: Offsets, indices: Indices, values: Floats, x: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        even, odd, p, stop = 0.0, 0.0, indptr[i], indptr[i + 1]
        while p + 2 <= stop:
            even += at(values, p) * at(x, at(indices, p))
            odd += at(values, p + 1) * at(x, at(indices, p + 1))
            p += 2
        if p < stop:
            even += at(values, p) * at(x, at(indices, p))
        out[i] = even + odd


@kernel
def _multiply_block(
    indptr: Offsets, indices: Indices, values: Floats, block: Floats, out: Floats
) -> None:
    width = block.shape[1]
    for i in range(len(out)):
        stop = indptr[i + 1]
        for f in range(0, width, lanes(block)):
            a, b, c, d = zeros(block), zeros(block), zeros(block), zeros(block)
            p = indptr[i]
            while p + 4 <= stop:  # Four sums hide the latency of each.
                a += at(values, p) * load(block, at(indices, p) * width + f)
                b += at(values, p + 1) * load(block, at(indices, p + 1) * width + f)
                c += at(values, p + 2) * load(block, at(indices, p + 2) * width + f)
                d += at(values, p + 3) * load(block, at(indices, p + 3) * width + f)
                p += 4
            while p < stop:
                a += at(values, p) * load(block, at(indices, p) * width + f)
                p += 1
            store(out, i * width + f, (a + b) + (c + d))
