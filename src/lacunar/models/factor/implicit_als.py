"""Weighted matrix factorisation for purchases, plays and likings."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.linalg import dense
from lacunar.compute.linalg.spectrum import noise_level, spectral_norm
from lacunar.compute.ranking.top_n import ItemIndex
from lacunar.compute.row_solvers.regression import Regression
from lacunar.compute.simd import aligned_zeros, padded
from lacunar.compute.sparse.cells import Cells
from lacunar.data.clock import Clock
from lacunar.data.interactions import interactions
from lacunar.data.occasions import Occasions
from lacunar.data.scale import Scale
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.factor_model import FactorModel
from lacunar.estimator.fading import Fading, fades
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Reasons
from lacunar.estimator.state import learned
from lacunar.models.convergence import Factors, Stop, converge, relaxation_of
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Count, NonNegative, Positive, Share
from lacunar.validation.hold_out import FOR_LISTS, sample_rows
from lacunar.validation.search import Axis, Search

_MIN_GAIN = 0.005  # A judgement: a smaller gain in nDCG after three sweeps is mostly noise.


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


class _Swept(NamedTuple):
    """The cells, and those that a sweep visits: if many rows and columns are empty, not those."""

    whole: Cells
    visited: Cells
    used: tuple[Flags, Flags] | None

    @classmethod
    def of(cls, cells: Cells) -> "_Swept":
        used = cells.counts > 0, cells.T.counts > 0
        if cells.is_local and 0 < used[0].sum() + used[1].sum() < 0.8 * sum(cells.shape):
            return cls(cells, cells.restricted(*used), used)
        return cls(cells, cells, None)


@estimator
class ImplicitALS(FactorModel, Fading):
    """Rank items by factors that minimise `Σ_all cells c (p - x·y)² + penalty (‖X‖² + ‖Y‖²)`.

    An interaction has p = 1 and c = 1 + confidence × log2(1 + count). Every other cell has
    p = 0 and c = 1. On ratings, each rating in the top quarter of the scale counts as 1. A sweep
    takes time O(cells × n_components). Hu, Koren and Volinsky (2008).

    Parameters
    ----------
    n_components
        The number of factors of each user and item.
    penalty, confidence
        "auto" chooses by nDCG@10 on held-out cells. Beyond 25 million cells it does so on a sample
        of the users, and scales the penalty to the whole table. "usual" is where it starts.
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
    penalty: Positive | Literal["auto", "usual"] = "auto"
    confidence: NonNegative | Literal["auto", "usual"] = "auto"
    frequency_exponent: Share = 0.0
    max_iter: Count = 50
    tol: NonNegative = 5e-4

    penalty_: float = learned()
    confidence_: float = learned()
    objective_: float = learned()
    n_iter_: int = learned()
    user_gram_: Floats = learned("rank", "rank")
    item_gram_: Floats = learned("rank", "rank")

    def cost(self, cells: Cells) -> float:
        """Estimate the operations of a fit, with any search for its weights."""
        n_sweeps = min(self.max_iter, 9) + 30 * ("auto" in (self.penalty, self.confidence))
        n_vectors = sum(cells.shape) * self.n_components / 8  # Each is also turned, densely.
        return 50.0 * n_sweeps * self.n_components * (cells.size + n_vectors)

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try sizes, and the two kinds of penalty. Each fit chooses its own "auto" weights."""
        sizes = [size for size in (16, 32, 64, 128, 256) if size <= max(16, min(table.shape))]
        return {"frequency_exponent": [0.0, 0.5], "n_components": sizes}

    def _fit_from(self, table: Table, start: Self) -> None:
        self._fit(table, start)

    def _fit(self, table: Table, start: Self | None = None) -> None:
        self._set_clock(table)
        cells, rank = self._graded(table.cells), min(self.n_components, *table.shape)
        size = 4 * rank * (3 * sum(table.shape) + 12 * rank)
        require_memory(size, f"ImplicitALS with {rank:,} components", "Lower n_components.")
        random = np.random.default_rng(self.random_state)
        factors = Factors(*(aligned_zeros(length, rank, np.float32) for length in table.shape))
        factors.columns[:, :rank] = random.standard_normal((table.shape[1], rank), np.float32)
        shares = cells.T.counts / max(cells.size, 1)
        factors.columns[:] *= np.sqrt(shares)[:, None].astype(np.float32)
        if start is not None:
            factors.rows[:, :rank] = start.row_factors_
            factors.columns[:, :rank] = start.column_factors_
        weights = self._choose_weights(cells, factors, random)
        self.penalty_, self.confidence_ = weights.penalty, weights.confidence

        factors, stop = _alternate(_Swept.of(cells), weights, factors, self.max_iter, self.tol)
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
        self, cells: Cells, start: Factors, random: np.random.Generator
    ) -> _Weights:
        if "auto" not in (self.penalty, self.confidence):
            return self._relative_weights(cells)(1, 1)
        if (sample := sample_rows(cells, random)) is not cells:
            start = Factors(padded(start.rows[: sample.shape[0]]), start.columns)
        on_table = self._relative_weights(cells)
        on_sample = on_table if sample is cells else self._relative_weights(sample)
        if not (folds := FOR_LISTS.folds(sample, random)):
            return on_table(1.5**-2, 1)  # Err low: the usual penalty can erase a tiny table.
        (fold,) = folds
        train = _Swept.of(fold.train)
        warm = _alternate(train, on_sample(1, 1), start, 4, 0.0)[0]

        def ndcg(multiples: tuple[float, ...]) -> float:
            rows, columns = _alternate(train, on_sample(*multiples), warm, 3, 0.0)[0]
            items = ItemIndex(columns, np.zeros(len(columns)), 1.0)
            return fold.ndcg(partial(items.top, rows[fold.rows]))

        penalties = Axis.geometric(1, 1.5, 6 * (self.penalty == "auto"))
        confidences = Axis.geometric(1, 2.0, 5 * (self.confidence == "auto"))
        return on_table(*Search(ndcg).climb(penalties, confidences, min_gain=_MIN_GAIN))

    def _relative_weights(self, cells: Cells) -> Callable[[float, float], _Weights]:
        """Return a function from multiples of the usual penalty and confidence to the weights.

        The usual values are judgements, and only where the search starts. Given ones are kept.
        """
        is_auto = isinstance(self.penalty, str), isinstance(self.confidence, str)
        typical = (Scale.of(cells).mean or 1.0) if any(is_auto) else 1.0
        top_value = (spectral_norm(cells.apply(np.ones_like), 0.01) or 1.0) if is_auto[0] else 1.0

        def weights_at(of_penalty: float, of_confidence: float) -> _Weights:
            confidence = 8 * of_confidence / typical if is_auto[1] else float(self.confidence)
            usual = (1 + confidence * typical) ** 0.75 * noise_level(cells)
            ceiling = 0.7 * (1 + confidence * typical) * top_value  # Near 1, every factor is 0.
            penalty = min(usual * of_penalty, ceiling) if is_auto[0] else self.penalty
            return _Weights(float(penalty), confidence, self.frequency_exponent, cells.shape)

        return weights_at

    def _graded(self, cells: Cells) -> Cells:
        if self.clock_ is None or not cells.has_times:
            return interactions(cells, self.liked_, graded=True)
        return cells.rewrite(partial(_faded_grades, self.clock_, self.liked_))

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
        """Return an unfitted copy with the penalty and confidence that were used."""
        return self.clone(penalty=self.penalty_, confidence=self.confidence_)

    def _is_coherent(self) -> bool:
        grams = [self.user_gram_, self.item_gram_]
        return super()._is_coherent() and bool(np.isfinite(grams).all())

    def _chosen(self) -> dict[str, float]:
        return {"penalty": self.penalty_, "confidence": self.confidence_, "sweeps": self.n_iter_}

    @property
    def _weights(self) -> _Weights:
        return _Weights(self.penalty_, self.confidence_, self.frequency_exponent, self.table_.shape)


def _faded_grades(clock: Clock, liked: float | None, block: Cells, _: slice) -> Cells:
    """Return log2(1 + count), where each occasion counts what is left of it."""
    occasions = Occasions(block, liked)
    return occasions.with_values(np.log2(1 + occasions.sums(fades(occasions, clock))))


def _diagonalised(
    factors: Factors, cells: Cells, weights: _Weights, row_squares: Floats | None = None
) -> tuple[Factors, Regression]:
    """Return new factors with the same product, and the rows' regression on the columns'.

    Under an even penalty they are also balanced, which lowers that penalty for nothing.
    """
    if weights.exponent or not factors.rows.any():
        squares, rotation = np.linalg.eigh(dense.cross(factors.columns, factors.columns))
        squares, to_rows = np.maximum(squares[::-1], 0), rotation[:, ::-1]
        to_columns = to_rows
    else:
        to_rows, to_columns, squares = dense.balance(*factors, row_squares)
    factors = Factors(dense.times(factors.rows, to_rows), dense.times(factors.columns, to_columns))
    return factors, Regression(
        factors.columns, cells.T.counts, squares, confidence=weights.confidence
    )


def _alternate(
    swept: _Swept, weights: _Weights, factors: Factors, max_iter: int, tol: float
) -> tuple[Factors, Stop]:
    """Sweep both sides, and diagonalise before each."""
    whole, cells, used = swept
    ridges = [weights.ridge(side) for side in (whole, whole.T)]
    if used:
        ridges = list(map(np.extract, used, ridges))
        factors = Factors(*(padded(own[kept]) for own, kept in zip(factors, used, strict=True)))
    squares = None

    def sweep(number: int) -> float:
        nonlocal factors, squares
        relaxation = relaxation_of(number)
        for side, ridge in zip((cells, cells.T), ridges, strict=True):
            factors, regression = _diagonalised(factors, side, weights, squares)
            objective = regression.improve(side, factors.rows, ridge, relaxation=relaxation)
            factors, squares = factors.T, np.asarray(regression.base)
        return objective + _penalty(factors.rows, ridges[0])

    stop = converge(sweep, "ImplicitALS", max_iter, tol)
    return (Factors(*map(_among_zeros, factors, used)) if used else factors), stop


def _among_zeros(factors: Floats, places: Flags) -> Floats:
    out = aligned_zeros(len(places), factors.shape[1], factors.dtype)
    out[places] = factors
    return out


def _penalty(factors: Floats, ridge: Floats) -> float:
    return float(ridge @ np.einsum("ij,ij->i", factors, factors))
