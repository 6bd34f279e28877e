"""Choosing NMF's rank and penalty by its own fits, where the cells are not counts."""

import copy
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.compute.simd import padded
from lacunar.compute.sparse.margins import margin, row_moments, scaled
from lacunar.models.nmf.engine import Objective, Solver
from lacunar.models.nmf.rows import RowProblem
from lacunar.models.nmf.starts import Starts
from lacunar.models.nmf.target import Target
from lacunar.runtime.errors import ConvergenceWarning, warn
from lacunar.validation.hold_out import FOR_ERRORS, HoldOutPolicy
from lacunar.validation.search import ERROR_GAIN, Axis, Search

RANKS = (*range(1, 11), 12, 14, 16, 20, 24, 32, 48, 64)

# All judgements. Rougher fits and less patience are quicker, and may stop at too low a rank.
_ROUGH, _ROUGH_SWEEPS = 1e-4, 150
_MIN_GAIN, _PATIENCE, _PILOT_RANK, _N_PARTS = 1e-3, 3, 10, 5
_BY_ROWS = HoldOutPolicy(by="rows", share=0.2, max_rows=4000, max_folds=5)
_LONGEST = 4  # In median rows.
_FARTHEST = 10  # A factor's squares in the hidden columns, over those in the others.
_SURPRISE = 0.05  # In mean cells. A held-out count that is predicted as 0 must not cost infinity.


@dataclass(frozen=True)
class _Fold:
    starts: Starts
    test: Target
    column_parts: Offsets | None


class HeldOutFits:
    """Fits to part of a table, judged on the rest.

    A table with holes gives up scattered cells. A complete one gives up whole rows, each fifth
    of whose cells is predicted from the other four (Owen and Perry, 2009): its zeros are
    judged too, and yet never listed.
    """

    def __init__(self, starts: Starts, solver: Solver) -> None:
        self._folds, self._solver, self._mean = _folds(starts), solver, starts.mean
        self._most_parts = min(starts.target.shape)
        self.highest_rank = min((min(f.starts.target.shape) for f in self._folds), default=0)
        self.error = cache(self._error)

    def best(
        self, objective: Objective, of_rank: bool, of_penalty: bool
    ) -> tuple[Objective, Floats]:
        """Return `objective` with the best rank, penalty or both, and lines of (rank, error)."""
        lines: Floats = np.empty((0, 2))
        if not self._folds:  # The table is too small to spare a cell.
            return objective, lines
        rank = min(_PILOT_RANK if of_rank else objective.n_parts, self.highest_rank)
        best = replace(objective, n_parts=rank)
        best = self._best_penalty(best) if of_penalty else best
        if not of_rank:
            return replace(best, n_parts=objective.n_parts), lines
        best, lines = self._best_rank(best)
        return self._best_penalty(best) if of_penalty else best, lines

    def _best_penalty(self, objective: Objective) -> Objective:
        search = Search[tuple[float, ...]](lambda s: -self.error(replace(objective, per_cell=s[0])))
        (best,) = search.climb(Axis.geometric(objective.per_cell, 1 / 1.6, 20), min_gain=ERROR_GAIN)
        return replace(objective, per_cell=best)

    def _best_rank(self, objective: Objective) -> tuple[Objective, Floats]:
        search = Search[int](lambda rank: -self.error(replace(objective, n_parts=rank)))
        size = self._mean ** (0.5 if objective.loss == "kl" else 1)

        def margin(best: float) -> float:  # Rough fits cannot resolve a smaller fall in error.
            return _MIN_GAIN * abs(best + search.score(1)) + 1e-6 * size

        ranks = [rank for rank in RANKS if rank <= self.highest_rank]
        best = search.path(ranks, "Choosing the rank", patience=_PATIENCE, margin=margin)
        warn_of_highest_rank(best, self._most_parts)
        return replace(objective, n_parts=best), np.array([*search.scores.items()]) * [1, -1]

    def _error(self, objective: Objective) -> float:
        """Return the root of twice the mean held-out loss: the RMSE, or the root mean deviance."""
        losses = sum(self._loss(objective, fold) for fold in self._folds)
        return float(np.sqrt(2 * max(losses, 0) / sum(f.test.counts.sum() for f in self._folds)))

    def _loss(self, objective: Objective, fold: _Fold) -> float:
        start = fold.starts.usual(objective, self._solver)
        factors = objective.minimise(
            fold.starts.target, start, self._solver, tol=_ROUGH, max_iter=_ROUGH_SWEEPS
        ).factors
        rows, columns = factors.rows, objective.smoothed(factors.columns)
        if fold.column_parts is not None:
            problem, k = objective.row_problem(factors, has_zeros=False), objective.rank
            hidden = [(fold.column_parts == part)[:, None] for part in np.unique(fold.column_parts)]
            owns = [_fold_in(problem, fold.test, columns, flags)[:, :k] for flags in hidden]
            rows = padded(np.hstack(owns))
            columns = padded(np.hstack([columns[:, :k] * flags for flags in hidden]))
        return fold.test.loss(objective.loss, rows, columns, _SURPRISE * self._mean)


def warn_of_highest_rank(best: int, most: int) -> None:
    """Say so if the search ended at its own limit, and not at the `most` that the table allows."""
    if best == RANKS[-1] < most:
        warn(
            f"The held-out error was still falling at rank {RANKS[-1]}, the highest that "
            "'auto' tries. For more factors, or fewer, set n_components.",
            ConvergenceWarning,
        )


def _fold_in(problem: RowProblem, rows: Target, columns: Floats, hidden: Flags) -> Floats:
    """Solve without the `hidden` columns. A factor that lies mostly in them is held back."""
    seen, rank = padded(columns * ~hidden), len(problem.linear)
    inside, outside = (np.sum(part[:, :rank] ** 2, axis=0) for part in (seen, columns - seen))
    ridge = np.maximum(outside / _FARTHEST - inside, 0) * (problem.loss == "frobenius")
    return (
        replace(problem, matrix=problem.matrix + np.diag(ridge)).with_zeros(seen).solve(rows, seen)
    )


def _folds(starts: Starts) -> list[_Fold]:
    target, random = starts.target, starts.random
    is_complete, n_columns = target.is_complete, target.shape[1]
    if is_complete and min(target.shape) == 1:
        return []
    policy, folds = _BY_ROWS if is_complete else FOR_ERRORS, []
    # The weights are of the same cells, so the same draws divide them alike.
    split = [] if target.weights is None else policy.folds(target.weights, copy.deepcopy(random))
    for k, fold in enumerate(policy.folds(target.cells, random)):
        weights = (split[k].train, split[k].test) if split else (None, None)
        train = Target.of(fold.train, has_zeros=is_complete, weights=weights[0])
        test = Target.of(fold.test, has_zeros=is_complete, weights=weights[1])
        parts = None
        if is_complete:
            test, parts = clip_row_norms(test), random.permutation(n_columns) % _N_PARTS
        if train.cells.size:
            folds.append(_Fold(Starts(train, starts.mean, random), test, parts))
    return folds


def clip_row_norms(rows: Target) -> Target:
    """Shrink the few rows that are far longer than the rest, or their errors alone would decide."""
    cells, (n_rows, n_columns) = rows.cells, rows.shape
    lengths = np.sqrt(row_moments(cells, np.zeros(n_rows), margin(n_columns))[2])
    longest = _LONGEST * np.median(lengths[lengths > 0]) if lengths.any() else 1.0
    cells = scaled(cells, longest / np.maximum(lengths, longest))
    return Target.of(cells, has_zeros=True, weights=rows.weights)
