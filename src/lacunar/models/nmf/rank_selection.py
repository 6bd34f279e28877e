"""Choosing NMF's rank and penalty on held-out cells, and judging a rank by its stability."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.simd import padded
from lacunar.compute.sparse.margins import margin, row_moments, standardised
from lacunar.models.nmf.engine import Factors, Objective, Solver
from lacunar.models.nmf.rows import RowProblem
from lacunar.models.nmf.starts import Starts
from lacunar.models.nmf.target import Target
from lacunar.runtime.progress import track
from lacunar.validation.hold_out import hold_out
from lacunar.validation.search import climb

RANKS = (*range(1, 11), 12, 14, 16, 20, 24, 32, 48, 64)

_ROUGH, _ROUGH_SWEEPS = 1e-4, 150
_WORTHWHILE, _PATIENCE = 1e-3, 3
_PENALTY_STEP, _PENALTY_REACH = 1.6, 20
_MOST_HELD_ROWS, _N_PARTS = 4000, 5
_LONGEST = 4  # In median rows.
_FARTHEST = 10  # A factor's squares in the hidden columns, over those in the others.
_SURPRISE = 0.05  # In mean cells. A held-out count that is predicted as 0 must not cost infinity.


@dataclass(frozen=True)
class _Fold:
    starts: Starts
    test: Target
    column_parts: Indices | None = None


class Trial:
    """Fits to part of a table, judged on the rest.

    A table with holes gives up scattered cells. A complete one gives up whole rows, each fifth
    of whose cells is predicted from the other four (Owen and Perry, 2009): its zeros are
    judged too, and yet never listed.
    """

    def __init__(
        self, target: Target, mean: float, solver: Solver, random: np.random.Generator
    ) -> None:
        n_folds = min(_N_PARTS, 1 + 10_000 // target.cells.size)
        if not target.is_complete:
            splits = [_hold_out_cells(target, random) for _ in range(n_folds)]
        else:
            order = random.permutation(target.shape[0] * (min(target.shape) > 1))
            fifths = (order[k::_N_PARTS][:_MOST_HELD_ROWS] for k in range(n_folds))
            splits = [_hold_out_rows(target, held, random) for held in fifths if len(held)]
        self._folds = [
            _Fold(Starts(train, mean, random), test, parts)
            for train, test, parts in splits
            if train.cells.size and test.counts.any()
        ]
        self._solver, self._mean = solver, mean
        self.error = cache(self._error)

    def __bool__(self) -> bool:
        return bool(self._folds)

    @property
    def highest_rank(self) -> int:
        """The highest rank that the folds can be fitted with."""
        return min(min(fold.starts.target.shape) for fold in self._folds)

    def best_penalty(self, objective: Objective) -> Objective:
        """Walk from the objective's penalty for each cell to the best one."""

        def at(step: int) -> Objective:
            return replace(objective, per_cell=objective.per_cell * _PENALTY_STEP**step)

        steps = climb(lambda point: -self.error(at(-point[0])), [_PENALTY_REACH], min_gain=2e-4)
        return at(-steps[0])

    def best_rank(self, objective: Objective) -> tuple[Objective, Floats]:
        """Raise the rank until that stops paying. Return the best, and lines of (rank, error)."""
        lines: list[tuple[int, float]] = []
        best, size = 0, self._mean ** (0.5 if objective.loss == "kl" else 1)
        ranks = [rank for rank in RANKS if rank <= self.highest_rank]
        for step, rank in enumerate(track(ranks, "Choosing the rank", open_ended=True)):
            lines.append((rank, self.error(replace(objective, n_parts=rank))))
            # Rough fits cannot tell a smaller fall from unfinished convergence.
            resolution = _WORTHWHILE * lines[0][1] + 1e-6 * size
            if lines[step][1] < lines[best][1] * (1 - _WORTHWHILE) - resolution:
                best = step
            if step - best >= _PATIENCE:
                break
        return replace(objective, n_parts=lines[best][0]), np.array(lines)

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


def _fold_in(problem: RowProblem, rows: Target, columns: Floats, hidden: Flags) -> Floats:
    """Solve without the `hidden` columns. A factor that lies mostly in them is held back."""
    seen, rank = padded(columns * ~hidden), len(problem.linear)
    inside, outside = (np.sum(part[:, :rank] ** 2, axis=0) for part in (seen, columns - seen))
    ridge = np.maximum(outside / _FARTHEST - inside, 0) * (problem.loss == "frobenius")
    return (
        replace(problem, matrix=problem.matrix + np.diag(ridge)).with_zeros(seen).solve(rows, seen)
    )


_Split = tuple[Target, Target, Indices | None]


def _hold_out_cells(target: Target, random: np.random.Generator) -> _Split:
    share, seed = min(0.1, 200_000 / target.cells.size), random.integers(2**63)
    split = cache(lambda cells: hold_out(cells, share, np.random.default_rng(seed)))
    return target.derived(lambda c: split(c).train), target.derived(lambda c: split(c).test), None


def _hold_out_rows(target: Target, held: Offsets, random: np.random.Generator) -> _Split:
    n_rows, n_columns = target.shape
    kept, columns = ~np.isin(np.arange(n_rows), held), np.ones(n_columns, np.bool_)
    return (
        target.derived(lambda cells: cells.restricted(kept, columns)),
        clip_row_norms(target.derived(lambda cells: cells.take(np.sort(held).astype(np.int32)))),
        (random.permutation(n_columns) % _N_PARTS).astype(np.int32),
    )


def clip_row_norms(rows: Target) -> Target:
    """Shrink the few rows that are far longer than the rest, or their errors alone would decide."""
    cells, (n_rows, n_columns) = rows.cells, rows.shape
    lengths = np.sqrt(row_moments(cells, np.zeros(n_rows), margin(n_columns))[2])
    longest = _LONGEST * np.median(lengths[lengths > 0]) if lengths.any() else 1.0
    factors = margin(n_rows, factor=longest / np.maximum(lengths, longest))
    cells = standardised(cells, factors, margin(n_columns), cells.dtype)
    return Target.of(cells, has_zeros=True, weights=rows.weights)


def stability(fits: Iterable[Factors], rank: int) -> tuple[float, float]:
    """Return the cophenetic correlation and the dispersion of the columns' consensus matrix.

    Its entries are the share of the fits in which two columns have the same largest factor. Both
    figures are 1 if the fits agree (Brunet and others, 2004; Kim and Park, 2007).
    """
    from scipy.cluster.hierarchy import cophenet, linkage
    from scipy.spatial.distance import pdist

    sized = (fit.columns[:, :rank] * np.linalg.norm(fit.rows[:, :rank], axis=0) for fit in fits)
    apart = pdist(np.column_stack([columns.argmax(axis=1) for columns in sized]), "hamming")
    if not len(apart):
        return 1.0, 1.0
    heights = cophenet(linkage(apart, "average"))
    is_flat = min(np.ptp(apart), np.ptp(heights)) < 1e-12
    correlation = 1.0 if is_flat else float(np.corrcoef(apart, heights)[0, 1])
    return correlation, float(np.mean((2 * apart - 1) ** 2))
