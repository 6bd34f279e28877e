"""Choosing Soft-Impute's penalty: a walk down from λ₀, judged on held-out cells."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.spectrum import noise_level, spectral_norm
from lacunar.compute.simd import aligned_zeros
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import sum_of_squares
from lacunar.compute.sparse.pairs import residuals
from lacunar.models.completion.nuclear_norm import ROUGH, LowRank, Solver, debiasing_gains
from lacunar.validation.hold_out import HoldOut
from lacunar.validation.search import Search

# Judgements: finer steps and a lower threshold find a slightly better penalty, in more time.
_RATIO, _MAX_STEPS = 0.8, 40
_MIN_GAIN = 3e-4  # The least relative fall in error for which a higher rank is worth its time.


class Path(NamedTuple):
    """The steps as lines of (penalty, rank, held-out RMSE), the best penalty, and a Z near it."""

    steps: Floats
    penalty: float
    start: LowRank

    def carried_over(self, sample: Cells, cells: Cells) -> "Path":
        """Return the path for all of `cells`, having walked it on a `sample` of their rows."""
        growth = noise_level(cells) / noise_level(sample)
        left = aligned_zeros(cells.shape[0], self.start.left.shape[1], self.start.left.dtype)
        start = self.start._replace(left=left)
        return Path(self.steps * [growth, 1, 1], self.penalty * growth, start)


def walk(
    folds: list[HoldOut], solver_for: Callable[[Cells], Solver], n_cells: int, *, debias: bool
) -> Path:
    """Lower the penalty on every fold, with warm starts, until the held-out error turns up.

    Penalties are given for all `n_cells`. A fold's is smaller by the root of its share of them,
    as the singular values of noise are.
    """
    solvers = [solver_for(fold.train) for fold in folds]
    share = np.sqrt(folds[0].train.size / n_cells)
    n_held_out = sum(fold.test.size for fold in folds)
    fits = [LowRank.zero(fold.train) for fold in folds]
    steps: list[tuple[float, float, float]] = []
    start = fits[0]

    def penalties() -> Iterator[float]:
        penalty = max(spectral_norm(fold.train, ROUGH) for fold in folds) / share
        for _ in range(_MAX_STEPS if penalty else 1):
            yield penalty
            penalty *= _RATIO if len(fits[0].values) > 8 or search.n_idle else _RATIO**2

    def score(penalty: float) -> float:
        nonlocal start
        for k, solver in enumerate(solvers if steps else []):  # At λ₀, Z is 0.
            fits[k] = solver.solve(penalty * share, ROUGH, fits[k]).z
        squares = sum(_held_out_squares(fold, fits[k], debias) for k, fold in enumerate(folds))
        error = float(np.sqrt(squares / n_held_out))
        if all(error < step[2] for step in steps):
            start = fits[0]
        steps.append((penalty, len(fits[0].values), error))
        return -error

    def margin(best: float) -> float:  # Just under λ₀ little changes, which is no reason to stop.
        return abs(best) * (_MIN_GAIN if len(steps) > 3 else -_MIN_GAIN)

    search, patience = Search(score), 1 if n_held_out > 5000 else 3  # Few cells' error wobbles.
    search.path(penalties(), "Choosing the penalty", patience=patience, margin=margin)
    lines = np.array(steps)
    return Path(lines, _vertex(lines, int(np.argmin(lines[:, 2]))), start)


def _held_out_squares(fold: HoldOut, z: LowRank, debias: bool) -> float:
    left = z.left
    if debias:
        left = left * debiasing_gains(fold.train, left, z.right).astype(left.dtype)
    return sum_of_squares(residuals(fold.test, left, z.right))


def _vertex(steps: Floats, best: int) -> float:
    """Return the penalty at the bottom of the parabola through the best step and its neighbours."""
    if not 0 < best < len(steps) - 1:
        return float(steps[best, 0])
    penalties, _, errors = steps[best - 1 : best + 2].T
    curve, slope, _ = np.polyfit(np.log(penalties), errors, 2)
    return float(np.clip(np.exp(-slope / (2 * curve)), penalties[2], penalties[0]))
