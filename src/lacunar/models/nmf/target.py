"""The table that a non-negative product approximates, and the sums that its losses need."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.compute.linalg import dense
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.row_solvers.divergence import ratio_product
from lacunar.compute.simd import padded
from lacunar.compute.sparse.assemble import from_dense
from lacunar.compute.sparse.cells import Cells, PerRow
from lacunar.compute.sparse.margins import sum_of_squares
from lacunar.compute.sparse.pairs import block_products, products, residuals
from lacunar.runtime.threads import parallel_map, spans

Loss = Literal["frobenius", "kl"]

_DENSE, _WORTH_BLAS = 0.3, 4096
_DENSE_BLOCK = 1 << 17


@dataclass(frozen=True, eq=False)
class Target:
    """Cells, with what an absent one means.

    Attributes
    ----------
    is_complete
        Every cell counts, and an absent one is a zero of weight 1. Otherwise it is unknown.
    weights
        Of the same cells, or None if each weighs 1.
    matrix
        A complete table as an array, where that makes BLAS the faster way.
    """

    cells: Cells
    is_complete: bool
    weights: Cells | None = None
    matrix: Floats | None = None

    @classmethod
    def of(cls, cells: Cells, *, has_zeros: bool, weights: Cells | None = None) -> "Target":
        """Describe `cells`, whose absent ones are zeros if `has_zeros`."""
        area = cells.shape[0] * cells.shape[1]
        if weights is not None:
            return cls(cells, has_zeros, weights)
        is_complete = has_zeros or cells.size == area
        if not (is_complete and cells.is_local and cells.size >= max(_DENSE * area, _WORTH_BLAS)):
            return cls(cells, is_complete)
        return cls(cells, True, matrix=dense.spread(cells))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.cells.shape

    @cached_property
    def T(self) -> "Target":
        """The transpose. That of a dense table has its cells in `matrix` alone."""
        if self.matrix is not None:
            return Target(Cells.empty(*self.shape[::-1]), True, matrix=self.matrix.T)
        return Target(self.cells.T, self.is_complete, self.weights and self.weights.T)

    @cached_property
    def counts(self) -> Offsets:
        """The number of cells that count in each row."""
        return np.full(self.shape[0], self.shape[1]) if self.is_complete else self.cells.counts

    @cached_property
    def weighted(self) -> Cells:
        """Each stored value times its weight."""
        if self.matrix is not None and not self.cells.size:
            return from_dense(self.matrix, self.matrix > 0).astype(self.matrix.dtype)
        if self.weights is None:
            return self.cells
        indptr, indices, values = self.cells.arrays
        return Cells(indptr, indices, values * self.weights.values, self.shape[1])

    @cached_property
    def surplus(self) -> Cells | None:
        """What each cell weighs beyond an absent one, or None if that is nothing."""
        if self.weights is None:
            return None if self.is_complete else self.cells.apply(np.ones_like)
        return self.weights.apply(lambda weights: weights - 1) if self.is_complete else self.weights

    def product(self, other: Floats) -> Floats:
        """Return the weighted values times `other`, padded."""
        if self.matrix is None:
            return padded(self._operator @ other)
        if self.shape[1] > 8 * self.shape[0]:
            return padded(dense.cross(self.matrix.T, other), other.dtype)
        return dense.times(self.matrix, other)

    def ratio_product(self, own: Floats, other: Floats, floor: float) -> Floats:
        """As `product`, with each value divided by its prediction."""
        if (matrix := self.matrix) is None:
            return ratio_product(self.weighted, own, other, floor)

        def multiply(rows: slice) -> Floats:
            ratios = own[rows] @ other.T
            ratios += floor
            product: Floats = np.divide(matrix[rows], ratios, out=ratios) @ other
            return product

        return padded(np.concatenate(parallel_map(multiply, self._dense_blocks)))

    def loss(self, loss: Loss, own: Floats, other: Floats, floor: float) -> float:
        """Return `Σ weight ½ (x - y)²`, or `Σ weight (x log(x / y) - x + y)`, for y = own otherᵀ.

        Inside the logarithm y is raised by `floor`.
        """
        if (matrix := self.matrix) is not None:
            parts = parallel_map(
                lambda rows: _sum_losses(loss, matrix[rows], own[rows] @ other.T, floor),
                self._dense_blocks,
            )
            return sum(parts)
        if self.weights is not None:
            predictions = products(own, other, self.cells.row_indices(), self.cells.indices)
            stored = float(
                self.weights.values @ _losses(loss, self.cells.values, predictions, floor)
            )
            stored -= self.is_complete * _sum_losses(loss, 0 * predictions, predictions, floor)
        elif loss == "frobenius" and not self.is_complete:
            stored = sum_of_squares(residuals(self.cells, own, other)) / 2
        else:
            stored = self.cells.run(_sum_stored, PerRow(own), other, loss, floor, self.is_complete)
        return stored + (_loss_of_zeros(loss, own, other) if self.is_complete else 0.0)

    @cached_property
    def _operator(self) -> SparsePlusLowRank:
        return SparsePlusLowRank(self.weighted)

    @property
    def _dense_blocks(self) -> list[slice]:
        return spans(self.shape[0], max(_DENSE_BLOCK // self.shape[1], 32))


def _sum_stored(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    own: Floats,
    other: Floats,
    loss: Loss,
    floor: float,
    less_zeros: bool,
) -> float:
    """Sum one block's losses, if asked less what they would be for zeros."""
    x, y = values[indptr[0] : indptr[-1]], block_products(indptr, indices, own, other)
    if not less_zeros:
        return _sum_losses(loss, x, y, floor)
    terms = x / 2 - y if loss == "frobenius" else _log_ratios(x, y, floor) - 1
    return float(np.sum(x * terms, dtype=np.float64))


def _sum_losses(loss: Loss, x: Floats, y: Floats, floor: float) -> float:
    return float(np.sum(_losses(loss, x, y, floor), dtype=np.float64))


def _losses(loss: Loss, x: Floats, y: Floats, floor: float) -> Floats:
    return (x - y) ** 2 / 2 if loss == "frobenius" else x * _log_ratios(x, y, floor) + (y - x)


def _log_ratios(x: Floats, y: Floats, floor: float) -> Floats:
    ratios: Floats = np.log((x + floor) / (y + floor))
    return ratios


def _loss_of_zeros(loss: Loss, own: Floats, other: Floats) -> float:
    if loss == "kl":
        return float(dense.column_sums(own) @ dense.column_sums(other))
    wide = (side.astype(np.float64, copy=False) for side in (own, other))
    return float(np.vdot(*(dense.cross(side, side) for side in wide))) / 2
