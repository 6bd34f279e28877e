"""The objective of every variant of NMF, and the alternation that lowers it."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg import dense
from lacunar.compute.row_solvers.nonnegative import ALS, CD, MU, PG
from lacunar.compute.simd import aligned_zeros
from lacunar.models.convergence import Factors
from lacunar.models.nmf.rows import FLOOR, RowProblem
from lacunar.models.nmf.target import Loss, Target
from lacunar.runtime.progress import track

Solver = Literal["cd", "mu", "als", "pg"]
Side = Literal["rows", "columns"]

PRIOR_CELLS = 60
"""Under a penalty for each cell, a row is drawn to the mean row as if by this many cells.

A judgement: more steadies rows with few cells, and makes them less personal.
"""

_SOLVERS = {"cd": CD, "mu": MU, "als": ALS, "pg": PG}
_CHECK_EVERY, _STEADY_CHECKS = 10, 40  # Brunet's stopping rule, as in R's NMF package.
_EXACT = 1e-3


class Penalty(NamedTuple):
    """`l1 Σ F + ½ l2 ‖F‖² + ½ overlap Σ_{a≠b} f_a·f_b`, over the factors f of one side F."""

    l1: float = 0.0
    l2: float = 0.0
    overlap: float = 0.0

    def matrix(self, rank: int) -> Floats:
        """Return what the penalty adds to a Gram matrix."""
        return (self.l2 - self.overlap) * np.eye(rank) + self.overlap

    def parts(self, factors: Floats, scales: Floats) -> tuple[Floats, Floats]:
        """Return each factor's linear and quadratic term, once multiplied by its scale."""
        rank = len(scales)
        gram = dense.cross(factors, factors)[:rank, :rank] * np.outer(scales, scales)
        sums = dense.column_sums(factors)[:rank] * scales
        return self.l1 * sums, (self.matrix(rank) * gram).sum(axis=1) / 2


class Fit(NamedTuple):
    """Where an alternation ended. If `max_iter` ended it, `last_gain` is the share still gained."""

    factors: Factors
    n_iter: int
    last_gain: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Objective:
    """A loss, and the penalties on `n_parts` factors.

    Attributes
    ----------
    size
        Of a typical cell.
    per_cell
        Adds `½ per_cell (cells ‖x‖² + PRIOR_CELLS ‖x - mean x‖²)` for each row and column x.
    offset
        The side that has an offset: one more factor, which is 1 on the other side.
    """

    loss: Loss
    n_parts: int
    size: float
    rows: Penalty = Penalty()
    columns: Penalty = Penalty()
    per_cell: float = 0.0
    smoothing: float = 0.0
    offset: Side | None = None

    @property
    def rank(self) -> int:
        """The number of factors, the offset included."""
        return self.n_parts + (self.offset is not None)

    @property
    def T(self) -> "Objective":
        """The objective of the transposed table."""
        offset: Side | None = self.offset and ("columns" if self.offset == "rows" else "rows")
        return replace(self, rows=self.columns, columns=self.rows, offset=offset)

    @property
    def is_anchored(self) -> bool:
        """Whether W has unit factors, since growing them would dodge a penalty on H alone."""
        return any(self.columns) and not any(self.rows) and not self.per_cell

    def smoothed(self, factors: Floats) -> Floats:
        """Return `factors @ S`, with S = (1 - θ) I + θ 11ᵀ / k."""
        if not self.smoothing:
            return factors
        k, mixing = self.n_parts, np.eye(factors.shape[1])
        mixing[:k, :k] = (1 - self.smoothing) * np.eye(k) + self.smoothing / k
        return dense.times(factors, mixing)

    def row_problem(self, factors: Factors, *, has_zeros: bool) -> RowProblem:
        """Return the problem that each row of W solves."""
        k, rank = self.n_parts, self.rank
        is_only_a_start = has_zeros and not self.per_cell
        sample = factors.rows[:: 1 + is_only_a_start * len(factors.rows) // 1000]
        typical = dense.column_sums(sample)[:rank] / len(sample)
        prior = self.per_cell * PRIOR_CELLS
        matrix, linear = np.zeros((rank, rank)), -prior * typical
        matrix.flat[:: rank + 1] = prior
        if any(self.rows):
            matrix[:k, :k] += self.rows.matrix(k)
            linear[:k] += self.rows.l1
        if self.is_anchored:  # The penalty on H diag(‖w‖) is at most this ridge, by AM-GM.
            first, second = self.columns.parts(factors.columns, np.ones(k))
            matrix[:k, :k] += np.diag(first + 2 * second)
        n_free = rank - (self.offset == "columns")
        problem = RowProblem(self.loss, self.per_cell, n_free, self.size, matrix, linear, typical)
        return problem.with_zeros(self.smoothed(factors.columns)) if has_zeros else problem

    def value(self, target: Target, factors: Factors) -> float:
        """Return the loss plus the penalties."""
        columns = self.smoothed(factors.columns)
        loss = target.loss(self.loss, factors.rows, columns, FLOOR * self.size)
        return loss + self._penalty(target, factors) + self.T._penalty(target.T, factors.T)

    def improve_rows(self, target: Target, factors: Factors, solver: int) -> float:
        """Take a step on W, in place, and return its gain to first order."""
        problem = self.row_problem(factors, has_zeros=target.is_complete)
        gain = problem.improve(target, factors.rows, self.smoothed(factors.columns), solver)
        self._anchor(factors)
        return gain

    def minimise(
        self,
        target: Target,
        start: Factors,
        solver: Solver,
        *,
        tol: float,
        max_iter: int,
        by_clusters: bool = False,
    ) -> Fit:
        """Alternate from `start`, in place, until a sweep gains less than the share `tol`."""
        code, value, clusters = _SOLVERS[solver], np.inf, _Clusters()
        sides = (self, target, start), (self.T, target.T, start.T)
        for objective, _, factors in sides:
            objective._anchor(factors)
        bulk = float(target.counts.sum()) * self.size ** (1 if self.loss == "kl" else 2)
        rounding = bulk * (16 * float(np.finfo(start.rows.dtype).eps)) ** 2
        for sweep in track(range(1, max_iter + 1), "NMF", open_ended=tol > 0):
            gain = sum(side.improve_rows(cells, own, code) for side, cells, own in sides) / 2
            if by_clusters:
                if sweep % _CHECK_EVERY == 0 and clusters.have_settled(start.columns):
                    return Fit(start, sweep)
            elif tol and gain <= tol * value + rounding:
                value = self.value(target, start)  # It only falls, so the last one served till now.
                if gain <= tol * value + rounding:
                    return Fit(start, sweep)
        # Towards an exact fit, the share gained never shrinks, though nothing is left to gain.
        return Fit(start, max_iter, tol and gain / (self.value(target, start) + _EXACT * bulk))

    def finish(
        self, target: Target, factors: Factors, *, has_zeros: bool, exactly: bool
    ) -> tuple[Factors, RowProblem]:
        """Return the factors normalised, largest sum first, and the problem of a new row.

        W first takes one more step, or `exactly` becomes what folding its rows in would give.
        """
        if exactly:  # A multiplicative update leaves no exact zeros.
            self.T.improve_rows(target.T, factors.T, CD)
        if not exactly or target.is_complete:
            self.improve_rows(target, factors, ALS if exactly else MU if self.loss == "kl" else CD)
        factors = self._normalised(factors)
        problem = self.row_problem(factors, has_zeros=has_zeros)
        if not target.is_complete:
            for side, cells in (factors.rows, target), (factors.columns, target.T):
                side[cells.counts == 0] = side[cells.counts > 0].mean(axis=0)
            if exactly:
                own = self.row_problem(factors, has_zeros=False)
                factors = factors._replace(rows=own.solve(target, self.smoothed(factors.columns)))
                problem = problem if has_zeros else own
        return factors, problem

    def blank(self, shape: tuple[int, int], dtype: type) -> Factors:
        """Return factors of zeros, but for the offset's ones."""
        factors = Factors(*(aligned_zeros(length, self.rank, dtype) for length in shape))
        if self.offset is not None:
            factors[self.offset == "rows"][:, self.n_parts] = 1
        return factors

    def _penalty(self, target: Target, factors: Factors) -> float:
        """Return the penalties on W."""
        penalty, k = 0.0, self.n_parts
        if any(self.rows):
            scales = _lengths(factors.columns, k) if self.T.is_anchored else np.ones(k)
            penalty += float(np.sum(self.rows.parts(factors.rows, scales)))
        if self.per_cell:
            free = factors.rows[:, : self.rank - (self.offset == "columns")].astype(np.float64)
            squares = target.counts @ np.einsum("ij,ij->i", free, free)
            penalty += self.per_cell * (squares + PRIOR_CELLS * len(free) * free.var(0).sum()) / 2
        return penalty

    def _anchor(self, factors: Factors) -> None:
        if self.is_anchored:
            _transfer(factors, _lengths(factors.rows, self.n_parts))

    def _normalised(self, factors: Factors) -> Factors:
        k, measure = self.n_parts, _sums if self.loss == "kl" else _lengths
        rows, columns = (measure(side, k) for side in factors)
        order = np.argsort(-_sums(factors.rows, k) * _sums(factors.columns, k), kind="stable")
        scales = np.ones((2, k))
        if not (any(self.rows) or any(self.columns) or self.per_cell):
            unit = np.where(columns > 0, columns, 1)
            scales[0] = unit.mean() if self.smoothing else unit  # S mixes the factors' scales.
            scales[1] = 1 / scales[0]
        if not self.smoothing:
            scales[:, rows * columns == 0] = 0
        turned = []
        for side, scale in zip(factors, scales, strict=True):
            turn = np.eye(side.shape[1])
            turn[:k, :k] = np.diag(scale)[:, order]
            turned.append(dense.times(side, turn))
        return Factors(*turned)


class _Clusters:
    """Brunet's stopping rule: which columns share their largest factor no longer changes."""

    def __init__(self) -> None:
        self._last, self._n_steady = np.empty(0, np.int64), 0

    def have_settled(self, columns: Floats) -> bool:
        leading = columns.argmax(axis=1)
        self._n_steady = self._n_steady + 1 if np.array_equal(leading, self._last) else 0
        self._last = leading
        return self._n_steady >= _STEADY_CHECKS


def _lengths(factors: Floats, rank: int) -> Floats:
    return np.sqrt(np.diag(dense.cross(factors, factors))[:rank])


def _sums(factors: Floats, rank: int) -> Floats:
    return dense.column_sums(factors)[:rank]


def _transfer(factors: Factors, scales: Floats) -> None:
    """Divide W's factors by their scales, and multiply H's."""
    scales = np.where(scales > 0, scales, 1)
    factors.rows[:, : len(scales)] /= scales
    factors.columns[:, : len(scales)] *= scales
