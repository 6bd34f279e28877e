"""Half a sweep: each row's own problem, with the other side held."""

from dataclasses import dataclass

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg import dense
from lacunar.compute.linalg.operator import sparse_product
from lacunar.compute.row_solvers import divergence, nonnegative
from lacunar.compute.row_solvers.nonnegative import ALS, CD, MU, Shared
from lacunar.compute.simd import aligned_zeros, padded
from lacunar.estimator.state import shaped
from lacunar.models.nmf.target import Loss, Target

FLOOR = 1e-11
"""In units of a typical cell, the least prediction whose logarithm is taken."""


@dataclass(frozen=True)
class RowProblem:
    """A row's x ≥ 0 minimises its stored cells' part of the loss, plus

        ½ xᵀ matrix x + linear·x + ½ per_cell × cells × ‖x‖².

    Attributes
    ----------
    n_free
        The factors after these are held at 1.
    size
        Of a typical cell.
    typical
        The mean row, which stands for one of which nothing is known.
    """

    loss: Loss
    per_cell: float
    n_free: int
    size: float
    matrix: Floats = shaped("rank", "rank")
    linear: Floats = shaped("rank")
    typical: Floats = shaped("rank")

    def with_zeros(self, other: Floats, sign: int = 1) -> "RowProblem":
        """Count a cell of value 0 for each row of `other`, or with `sign=-1` no longer."""
        rank = len(self.linear)
        matrix, linear = self.matrix, self.linear
        if self.per_cell:
            matrix = matrix + sign * self.per_cell * len(other) * np.eye(rank)
        if self.loss == "kl":
            linear = linear + sign * dense.column_sums(other)[:rank]
        else:
            matrix = matrix + sign * dense.cross(other, other)[:rank, :rank]
        return RowProblem(
            self.loss, self.per_cell, self.n_free, self.size, matrix, linear, self.typical
        )

    def improve(self, target: Target, own: Floats, other: Floats, solver: int) -> float:
        """Move `own` towards the solution, and return the gain to first order.

        For a complete `target`, the problem must already count its zeros.
        """
        shared = self._shared(other)
        if self.loss == "frobenius" and target.is_complete and target.surplus is None:
            return nonnegative.improve_alike(own, target.product(other), shared, solver)
        ridges = (self.per_cell * (not target.is_complete) * target.counts).astype(own.dtype)
        if self.loss == "kl":
            surplus = target.surplus
            costs = own[:0] if surplus is None else padded(sparse_product(surplus, other))
            floor = FLOOR * self.size
            if solver == MU:
                pulls = target.ratio_product(own, other, floor)
                return divergence.rescale(own, pulls, costs, ridges, shared)
            cells = target.weighted
            return divergence.descend(cells, own, other, costs, ridges, shared, solver, floor)
        if target.weights is None or target.surplus is None:
            return nonnegative.improve_each(target.cells, own, other, None, ridges, shared, solver)
        pulls = target.product(other)
        return nonnegative.improve_each(target.surplus, own, other, pulls, ridges, shared, solver)

    def solve(self, target: Target, other: Floats) -> Floats:
        """Return the solution of each row. Where it is not unique, the same cells get the same."""
        rank = len(self.linear)
        own = aligned_zeros(target.shape[0], rank, other.dtype)
        own[:, :rank] = self.typical
        for _ in range(3):  # Cheap steps that find most of the zeros.
            self.improve(target, own, other, MU if self.loss == "kl" else CD)
        self.improve(target, own, other, ALS)
        own[target.counts == 0, :rank] = self.typical
        return own

    def _shared(self, other: Floats) -> Shared:
        rank, width = len(self.linear), other.shape[1]
        matrix = aligned_zeros(width + 1, width, other.dtype)
        matrix[:rank, :rank], matrix[width, :rank] = self.matrix, self.linear
        negligible = 1e-12 * float(self.typical.max())
        return Shared(matrix[:width], matrix[width], rank, self.n_free, negligible)
