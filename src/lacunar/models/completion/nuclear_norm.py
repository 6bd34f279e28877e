"""Minimising `½ Σ_observed (X - Z)² + penalty ‖Z‖_*`: Soft-Impute's two solvers.

X is taken to have a mean square of about 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Literal, NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.compute.linalg import dense
from lacunar.compute.linalg.operator import SparsePlusLowRank, sparse_product
from lacunar.compute.linalg.spectrum import spectral_norm
from lacunar.compute.linalg.svd import truncated_svd
from lacunar.compute.row_solvers.regression import Regression
from lacunar.compute.simd import aligned_zeros, padded, padded_width
from lacunar.compute.sparse.cells import Cells, PerRow
from lacunar.compute.sparse.margins import sum_of_squares
from lacunar.compute.sparse.pairs import residuals
from lacunar.models.convergence import relaxation_of
from lacunar.runtime.memory import require_memory
from lacunar.runtime.progress import track
from lacunar.runtime.threads import spans

ROUGH = 1e-3
"""A tolerance that is enough to judge a rank or a penalty by."""


class LowRank(NamedTuple):
    """Z = `left @ right.T`. Each side is the singular vectors times the roots of `values`.

    The sides may have more columns than there are values. Those are zero.
    """

    left: Floats
    right: Floats
    values: Floats

    @classmethod
    def zero(cls, cells: Cells) -> "LowRank":
        """Return Z = 0."""
        left, right = (aligned_zeros(length, 0, cells.dtype) for length in cells.shape)
        return cls(left, right, np.empty(0))

    @classmethod
    def balanced(cls, left: Floats, right: Floats) -> "LowRank":
        """Return the product of any two factors in this form."""
        to_left, to_right, values = dense.balance(left, right)
        return cls(dense.times(left, to_left), dense.times(right, to_right), values[values > 0])


class Solution(NamedTuple):
    """Where a solver ended, and by what share its last iteration lowered the objective."""

    z: LowRank
    n_iter: int
    last_gain: float


@dataclass(frozen=True)
class Solver:
    """The cells of X, and how to solve for Z.

    The rank is not known beforehand. The solver works with some spare components, and takes
    more whenever the penalty fails to remove them.
    """

    cells: Cells
    method: Literal["als", "svd"]
    max_rank: int
    max_iter: int
    random: np.random.Generator

    def solve(self, penalty: float, tol: float, start: LowRank | None = None) -> Solution:
        """Iterate until the objective falls by less than `tol` of itself."""
        z = start or self._approach(penalty)
        needed = len(z.values) * 5 // 4 + 4 if start else 32
        if penalty == 0 or (not start and self.max_rank <= 128):
            needed = self.max_rank
        n_iter = 0
        while True:
            width = min(padded_width(needed, self.cells.dtype), self.max_rank)
            stage_tol = tol if width == self.max_rank else max(tol, ROUGH)
            z, n_done, gain = self._iterate(z, penalty, width, stage_tol)
            n_iter += n_done
            if stage_tol > tol and not self._is_cramped(z, width):
                z, n_done, gain = self._iterate(z, penalty, width, tol)
                n_iter += n_done
            if not self._is_cramped(z, width):
                return Solution(z, n_iter, gain)
            needed = width * 3 // 2

    def _is_cramped(self, z: LowRank, width: int) -> bool:
        return width < self.max_rank and len(z.values) > width - 2

    def _approach(self, penalty: float) -> LowRank:
        """Come to a small penalty by way of larger ones: from cold, it stalls or goes astray."""
        ladder = np.sqrt(self.cells.size / min(self.cells.shape)) / 4.0 ** np.arange(1, 5)
        if ladder[0] <= 2 * penalty:
            return LowRank.zero(self.cells)
        width, matrix = min(self.max_rank, 128), SparsePlusLowRank(self.cells)
        z = _shrunk(*truncated_svd(matrix, width, tol=0.01, dtype=self.cells.dtype), ladder[0])
        for step in ladder[ladder > 2 * penalty]:
            z = self._iterate(z, step, width, ROUGH).z
        return z

    def _iterate(self, z: LowRank, penalty: float, width: int, tol: float) -> Solution:
        require_memory(
            4 * sum(self.cells.shape) * width * self.cells.dtype.itemsize,
            f"Soft-Impute at rank {width:,}",
            "Set n_components to cap the rank, or raise the penalty.",
        )
        left, right = self._seeded(z, width, penalty)
        method = _alternate if self.method == "als" else _impute
        steps = islice(method(self.cells, left, right, penalty), self.max_iter)
        exact = self.cells.size * (8 * float(np.finfo(self.cells.dtype).eps)) ** 2
        previous, gain, n_iter = np.inf, np.inf, 0
        for state in track(steps, "Soft-Impute"):
            (z, objective), n_iter = state, n_iter + 1
            gain = (previous - objective) / objective if objective > exact else 0.0
            if gain <= tol:
                break
            previous = objective
        if self.method == "als" and penalty > 0:
            z = _threshold(self.cells, z, penalty)
        return Solution(z, n_iter, gain)

    def _seeded(self, z: LowRank, width: int, penalty: float) -> tuple[Floats, Floats]:
        """Return the same Z at `width`, with random directions in the unused right factors."""
        rank = min(len(z.values), width)
        left, right = (aligned_zeros(n, width, self.cells.dtype) for n in self.cells.shape)
        left[:, :rank], right[:, :rank] = z.left[:, :rank], z.right[:, :rank]
        seeds = self.random.standard_normal((len(right), width - rank), np.float32)
        seeds *= np.sqrt(self.cells.T.counts * max(penalty, 1) / self.cells.size)[:, None]
        right[:, rank:width] = seeds
        return left, right


def _alternate(
    cells: Cells, left: Floats, right: Floats, penalty: float
) -> Iterator[tuple[LowRank, float]]:
    """Ridge regressions on each side in turn, which reach the same optimum (Hastie et al. 2015)."""
    steps = 5 if cells.is_small else 2  # Near the optimum, long rows too gain from a second.
    for relaxation in map(relaxation_of, count()):
        for side, other, own in (cells, right, left), (cells.T, left, right):
            regression = Regression(other, side.T.counts)
            total = regression.improve(side, own, penalty, steps=steps, relaxation=relaxation)
        squares = total - penalty * np.einsum("ij,ij->i", right, right).sum(dtype=np.float64)
        left, right, values = z = LowRank.balanced(left, right)
        yield z, squares / 2 + penalty * values.sum()


def _impute(
    cells: Cells, left: Floats, right: Floats, penalty: float
) -> Iterator[tuple[LowRank, float]]:
    """Fill the holes with Z and shrink the singular values (Mazumder et al. 2010).

    Each SVD is one power step from the last. Momentum is added, and dropped when it overshoots.
    """
    basis = _orthonormal(right)
    z = before = LowRank(left, right, np.empty(0))
    objective, run = np.inf, 0
    while True:
        push = run / (run + 3)
        ahead = (
            np.hstack([(1 + push) * z.left, -push * before.left]),
            np.hstack([z.right, before.right]),
        )
        filled = _filled(cells, *ahead)
        left, _, _ = _within(filled, basis)
        basis, values, left = _within(filled.T, left)
        candidate = _shrunk(left, values, basis, penalty)
        reached = objective_of(cells, candidate, penalty)
        if reached > objective and run:
            run = 0
            continue
        before, z, objective, run = z, candidate, reached, run + 1
        yield z, objective


def _threshold(cells: Cells, z: LowRank, penalty: float) -> LowRank:
    """One imputation step within Z's row space, which makes dying components exactly zero."""
    basis = dense.times(z.right[:, : len(z.values)], np.diag(z.values**-0.5))
    return _shrunk(*_within(_filled(cells, z.left, z.right), basis), penalty)


def _filled(cells: Cells, left: Floats, right: Floats) -> SparsePlusLowRank:
    return SparsePlusLowRank(residuals(cells, left, right), left, right)


def _within(matrix: SparsePlusLowRank, basis: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the SVD of `matrix` restricted to the orthonormal, or zero, columns of `basis`."""
    image = matrix @ basis
    values, rotation, inverses = _spectrum(image)
    return dense.times(image, rotation * inverses), values, dense.times(basis, rotation)


def _orthonormal(block: Floats) -> Floats:
    _, rotation, inverses = _spectrum(block)
    return dense.times(block, rotation * inverses)


def _spectrum(block: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the singular values, the right vectors, and 1 / value or else 0 for rounding noise."""
    squares, rotation = np.linalg.eigh(dense.cross(block, block))
    is_real = squares > squares[-1] * max(1e-14, (32 * np.finfo(block.dtype).eps) ** 2)
    values = np.sqrt(np.where(is_real, squares, 0))
    return values[::-1], rotation[:, ::-1], dense.reciprocal(values[::-1])


def _shrunk(left: Floats, values: Floats, right: Floats, penalty: float) -> LowRank:
    values = values[values > penalty * (1 + 1e-9)] - penalty
    roots = np.sqrt(values).astype(left.dtype)
    return LowRank(
        padded(left[:, : len(roots)] * roots), padded(right[:, : len(roots)] * roots), values
    )


def objective_of(cells: Cells, z: LowRank, penalty: float) -> float:
    """Return the objective at Z."""
    return sum_of_squares(residuals(cells, z.left, z.right)) / 2 + penalty * float(z.values.sum())


class Certificate(NamedTuple):
    """The objective, a bound on how far above the optimum it is, and the residuals' norm."""

    objective: float
    gap: float
    residual_norm: float


def certify(cells: Cells, z: LowRank, penalty: float, tol: float) -> Certificate:
    """Bound the distance to the optimum.

    The residuals R, scaled down to a spectral norm of at most `penalty`, are a point Y of the
    dual problem, whose value <Y, X> - ½‖Y‖² is below every objective.
    """
    left_over = residuals(cells, z.left, z.right)
    squares, norm = sum_of_squares(left_over), spectral_norm(left_over, tol)
    overlap = squares + float(np.sum(sparse_product(left_over, z.right) * z.left, dtype=np.float64))
    objective = squares / 2 + penalty * float(z.values.sum())
    shrink = min(1.0, penalty / norm) if norm else 0.0
    return Certificate(
        objective, max(objective - shrink * overlap + shrink**2 * squares / 2, 0), norm
    )


def debiasing_gains(cells: Cells, left: Floats, right: Floats) -> Floats:
    """Return the multiple of each component that fits the observed cells best."""
    normal = cells.run(_normal_equations, PerRow(left), right)
    gains: Floats = np.linalg.lstsq(normal[:-1, :-1], normal[:-1, -1])[0]
    return gains


def _normal_equations(
    indptr: Offsets, indices: Indices, values: Floats, left: Floats, right: Floats
) -> Floats:
    rows, stored = np.repeat(np.arange(len(left)), np.diff(indptr)), slice(indptr[0], indptr[-1])
    columns, targets = indices[stored], values[stored]
    normal = np.zeros((left.shape[1] + 1,) * 2)
    for part in spans(len(rows), 4096):
        design = np.column_stack([left[rows[part]] * right[columns[part]], targets[part]])
        normal += design.T @ design
    return normal
