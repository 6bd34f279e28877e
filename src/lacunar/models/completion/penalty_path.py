"""Choosing Soft-Impute's penalty: a walk down from λ₀, judged on held-out cells."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.spectrum import noise_level, spectral_norm
from lacunar.compute.simd import aligned_zeros
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import sum_of_squares
from lacunar.compute.sparse.pairs import residuals
from lacunar.models.completion.nuclear_norm import ROUGH, LowRank, Solver, debiasing_gains
from lacunar.runtime.progress import track
from lacunar.validation.hold_out import HoldOut

_RATIO = 0.8
_MAX_STEPS = 40
_WORTHWHILE = 3e-4  # The least relative fall in error for which a higher rank is worth its time.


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
    patience = 1 if n_held_out > 5000 else 3  # A small sample's error wobbles.
    penalty = max(spectral_norm(fold.train, ROUGH) for fold in folds) / share
    fits = [LowRank.zero(fold.train) for fold in folds]
    steps: list[tuple[float, float, float]] = []
    best, start, n_idle = 0, fits[0], 0
    for step in track(range(_MAX_STEPS), "Choosing the penalty", open_ended=True):
        if step:
            penalty *= _RATIO if len(fits[0].values) > 8 or n_idle else _RATIO**2
            fits = [
                s.solve(penalty * share, ROUGH, z).z for s, z in zip(solvers, fits, strict=True)
            ]
        squares = sum(
            _held_out_squares(fold, z, debias) for fold, z in zip(folds, fits, strict=True)
        )
        error = np.sqrt(squares / n_held_out)
        steps.append((penalty, len(fits[0].values), error))
        # Just under λ₀ nothing changes yet, which is no reason to stop.
        is_flat = error >= steps[best][2] * (1 - (_WORTHWHILE if step > 2 else -_WORTHWHILE))
        n_idle = n_idle + 1 if is_flat else 0
        if error < steps[best][2]:
            best, start = step, fits[0]
        if n_idle >= patience or not penalty:
            break
    lines = np.array(steps)
    return Path(lines, _vertex(lines, best), start)


def _held_out_squares(fold: HoldOut, z: LowRank, debias: bool) -> float:
    left = (
        z.left * debiasing_gains(fold.train, z.left, z.right).astype(z.left.dtype)
        if debias
        else z.left
    )
    return sum_of_squares(residuals(fold.test, left, z.right))


def _vertex(steps: Floats, best: int) -> float:
    """Return the penalty at the bottom of the parabola through the best step and its neighbours."""
    if not 0 < best < len(steps) - 1:
        return float(steps[best, 0])
    penalties, _, errors = steps[best - 1 : best + 2].T
    curve, slope, _ = np.polyfit(np.log(penalties), errors, 2)
    return float(np.clip(np.exp(-slope / (2 * curve)), penalties[2], penalties[0]))
