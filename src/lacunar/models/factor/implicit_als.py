"""Weighted matrix factorisation for purchases, plays and likings."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg import dense
from lacunar.compute.linalg.spectrum import noise_level, spectral_norm
from lacunar.compute.ranking.top_n import ItemIndex
from lacunar.compute.row_solvers.regression import Regression
from lacunar.compute.simd import aligned_zeros, padded
from lacunar.compute.sparse.cells import Cells
from lacunar.data.interactions import interactions
from lacunar.data.scale import Scale
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.factor_model import FactorModel
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Reasons
from lacunar.estimator.state import learned
from lacunar.models.convergence import Stop, converge
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Automatic, Count, NonNegative, Positive, Share
from lacunar.validation.hold_out import trial_rows
from lacunar.validation.ranking_trial import RankingTrial
from lacunar.validation.search import Point, climb

_RELAXATION = 1.3
_CELLS_A_TURN, _SELDOM = 20, 9


class _Factors(NamedTuple):
    rows: Floats
    columns: Floats


@dataclass(frozen=True)
class _Weights:
    """The weights of the objective, for a table of one shape."""

    penalty: float
    confidence: float
    exponent: float
    shape: tuple[int, int]

    def ridge(self, cells: Cells) -> Floats:
        """Return each row's penalty, which may grow with the total weight of its cells."""
        weight = cells.shape[1] + self.confidence * cells.counts
        ridge: Floats = self.penalty * (weight / math.sqrt(math.prod(self.shape))) ** self.exponent
        return ridge


@estimator
class ImplicitALS(FactorModel):
    """Rank items by factors that minimise `Σ_all cells c (p - x·y)² + penalty (‖X‖² + ‖Y‖²)`.

    An interaction has p = 1 and c = 1 + confidence × log2(1 + count). Every other cell has
    p = 0 and c = 1. On ratings, each rating in the top quarter of the scale counts as 1. A sweep
    takes time O(cells × n_components). Hu, Koren and Volinsky (2008).

    Parameters
    ----------
    penalty, confidence
        "auto" chooses by nDCG@10 on held-out cells. Beyond 25 million cells it does so on a sample
        of the users, and scales the penalty to the whole table.
    frequency_exponent
        Above 0, a row's penalty grows with this power of its total weight, as in Rendle,
        Krichene, Zhang and Koren (2022).
    max_iter, tol
        Stop when a sweep lowers the objective by less than the share `tol`. With `tol=0`, run
        exactly `max_iter` sweeps.

    Attributes
    ----------
    penalty_, confidence_, objective_, n_iter_
        The values used, and where the fit ended.
    """

    runs_on_spark: ClassVar[bool] = True
    ranks_only: ClassVar[bool] = True

    n_components: Count = 64
    penalty: Positive | Automatic = "auto"
    confidence: NonNegative | Automatic = "auto"
    frequency_exponent: Share = 0.0
    max_iter: Count = 50
    tol: NonNegative = 5e-4

    penalty_: float = learned()
    confidence_: float = learned()
    objective_: float = learned()
    n_iter_: int = learned()
    user_gram_: Floats = learned("rank", "rank")
    item_gram_: Floats = learned("rank", "rank")

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try sizes, and the two kinds of penalty. Each fit chooses its own "auto" weights."""
        sizes = [size for size in (16, 32, 64, 128, 256) if size <= max(16, min(table.shape))]
        return {"frequency_exponent": [0.0, 0.5], "n_components": sizes}

    def _fit(self, table: Table) -> None:
        cells, rank = self._graded(table.cells), min(self.n_components, *table.shape)
        require_memory(
            4 * rank * (3 * sum(table.shape) + 12 * rank),
            f"ImplicitALS with {rank:,} components",
            "Lower n_components.",
        )
        random = np.random.default_rng(self.random_state)
        factors = _Factors(*(aligned_zeros(length, rank, np.float32) for length in table.shape))
        factors.columns[:, :rank] = random.standard_normal((table.shape[1], rank), np.float32)
        factors.columns[:] *= np.sqrt(cells.T.counts / max(cells.size, 1))[:, None].astype(
            np.float32
        )
        weights = self._choose_weights(cells, factors, random)
        self.penalty_, self.confidence_ = weights.penalty, weights.confidence

        # On a small table, a change of basis takes longer than several sweeps. Weights from
        # a search, which needs it at every step, are best served by the same solver.
        every = 1 if any(self._is_auto) or cells.size > _CELLS_A_TURN * rank**2 else _SELDOM
        factors, stop = _alternate(cells, weights, factors, self.max_iter, self.tol, every)
        stop.warn_if_short(self.tol)
        self.n_iter_ = stop.n_iter
        # A user's factors end exactly as those that the same history would be given.
        factors, regression = _diagonalised(factors, cells, weights)
        objective = regression.solve(cells, factors.rows, weights.ridge(cells))
        self.objective_ = objective + _penalty(factors.columns, weights.ridge(cells.T))
        self.row_factors_, self.column_factors_ = (
            np.ascontiguousarray(f[:, :rank]) for f in factors
        )

        self.user_gram_, self.item_gram_ = (dense.cross(f, f)[:rank, :rank] for f in factors)

    def _choose_weights(
        self, cells: Cells, start: _Factors, random: np.random.Generator
    ) -> _Weights:
        is_auto = self._is_auto
        if not any(is_auto):
            return self._grid(cells)((0, 0))
        if (sample := trial_rows(cells, random)) is not cells:
            start = _Factors(padded(start.rows[: sample.shape[0]]), start.columns)
        weights_at = self._grid(cells)
        on_sample = weights_at if sample is cells else self._grid(sample)
        if (trial := RankingTrial.of(sample, random)) is None:
            return weights_at((-2, 0))  # Err low: the usual penalty can erase a tiny table.
        usual = _alternate(trial.train, on_sample((0, 0)), start, 4, 0.0)[0]

        def ndcg_at(point: Point) -> float:
            rows, columns = _alternate(trial.train, on_sample(point), usual, 3, 0.0)[0]
            catalogue = ItemIndex(columns, np.zeros(len(columns)), 1.0)
            return trial.ndcg(catalogue.top(rows[trial.rows], *trial.request))

        return weights_at(climb(ndcg_at, [6 * is_auto[0], 5 * is_auto[1]], min_gain=0.005))

    def _grid(self, cells: Cells) -> Callable[[Point], _Weights]:
        """Return the weights at each point of a grid whose origin usually suits such a table."""
        is_auto = self._is_auto
        typical = (Scale.of(cells).mean or 1.0) if any(is_auto) else 1.0
        top_value = (spectral_norm(cells.apply(np.ones_like), 0.01) or 1.0) if is_auto[0] else 1.0

        def weights_at(point: Point) -> _Weights:
            confidence = 8 * 2.0 ** point[1] / typical if is_auto[1] else float(self.confidence)
            usual = (1 + confidence * typical) ** 0.75 * noise_level(cells)
            ceiling = 0.7 * (1 + confidence * typical) * top_value  # Near 1, every factor is 0.
            penalty = min(usual * 1.5 ** point[0], ceiling) if is_auto[0] else self.penalty
            return _Weights(float(penalty), confidence, self.frequency_exponent, cells.shape)

        return weights_at

    def _graded(self, cells: Cells) -> Cells:
        return interactions(cells, self.liked_, graded=True)

    def _fold_in(self, histories: Cells) -> Floats:
        return self._regress(histories, self.column_factors_, self.item_gram_)

    def _fold_in_columns(self, columns: Indices, cells: Cells) -> None:
        self.column_factors_[columns] = self._regress(cells, self.row_factors_, self.user_gram_)

    def _regress(self, cells: Cells, other: Floats, gram: Floats) -> Floats:
        cells = self._graded(cells)
        ridge, (cells, used) = self._weights.ridge(cells), cells.compacted()
        regression = Regression(
            padded(other[used]), cells.column_counts(), gram, confidence=self.confidence_
        )
        return regression.fit(cells, ridge)[:, : len(gram)]

    def _explain(self, user: Users, column: int) -> Reasons:
        cells, items = self._graded(user.histories), self.column_factors_
        regression = Regression(items, cells.counts, self.item_gram_, confidence=self.confidence_)
        ridge = self._weights.ridge(cells)[0]
        parts = regression.contributions(cells.indices, cells.values, ridge, items[column])
        return Reasons({}, cells.indices, parts)

    def resolved(self) -> Self:
        return self.clone(penalty=self.penalty_, confidence=self.confidence_)

    def _is_coherent(self) -> bool:
        return super()._is_coherent() and bool(
            np.isfinite([self.user_gram_, self.item_gram_]).all()
        )

    def _chosen(self) -> dict[str, float]:
        return {"penalty": self.penalty_, "confidence": self.confidence_, "sweeps": self.n_iter_}

    @property
    def _is_auto(self) -> tuple[bool, bool]:
        return self.penalty == "auto", self.confidence == "auto"

    @property
    def _weights(self) -> _Weights:
        return _Weights(self.penalty_, self.confidence_, self.frequency_exponent, self.table_.shape)


def _diagonalised(
    factors: _Factors, cells: Cells, weights: _Weights
) -> tuple[_Factors, Regression]:
    """Return new factors with the same product, and the rows' regression on the columns'.

    Under an even penalty they are also balanced, which lowers that penalty for nothing.
    """
    if weights.exponent or not factors.rows.any():
        squares, rotation = np.linalg.eigh(dense.cross(factors.columns, factors.columns))
        squares, to_rows = np.maximum(squares[::-1], 0), rotation[:, ::-1]
        to_columns = to_rows
    else:
        to_rows, to_columns, squares = dense.balance(*factors)
    factors = _Factors(dense.times(factors.rows, to_rows), dense.times(factors.columns, to_columns))
    return factors, Regression(
        factors.columns, cells.T.counts, squares, confidence=weights.confidence
    )


def _alternate(
    cells: Cells, weights: _Weights, factors: _Factors, max_iter: int, tol: float, every: int = 1
) -> tuple[_Factors, Stop]:
    """Sweep, and diagonalise before one half sweep in `every`."""
    sides = [(side, weights.ridge(side)) for side in (cells, cells.T)]

    def sweep(number: int) -> float:
        nonlocal factors
        relaxation = _RELAXATION if number else 1.0
        for half, (side, ridge) in enumerate(sides):
            if (2 * (number - 1) + half) % every == 0:
                factors, regression = _diagonalised(factors, side, weights)
            else:
                other, gram = factors.columns, dense.cross(factors.columns, factors.columns)
                regression = Regression(other, side.T.counts, gram, confidence=weights.confidence)
            objective = regression.improve(side, factors.rows, ridge, relaxation=relaxation)
            factors = _Factors(factors.columns, factors.rows)
        return objective + _penalty(factors.rows, sides[0][1])

    stop = converge(sweep, "ImplicitALS", max_iter, tol)
    return factors, stop


def _penalty(factors: Floats, ridge: Floats) -> float:
    return float(ridge @ np.einsum("ij,ij->i", factors, factors))
