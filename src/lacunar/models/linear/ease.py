"""The linear autoencoder that has a closed form."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import scaled
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.models.linear.base import FadingLinearModel, gram_cost, used_shape
from lacunar.models.linear.ease_solvers import (
    ByItems,
    ByUsers,
    Local,
    Method,
    Solution,
    gram_for,
    solve,
)
from lacunar.runtime.errors import MemoryLimitError
from lacunar.runtime.memory import format_bytes, free_memory, require_memory
from lacunar.runtime.parameters import Automatic, Count, Positive, Share
from lacunar.validation.hold_out import FOR_LISTS
from lacunar.validation.search import NDCG_GAIN, Axis, Search

# Judgements. An exact solution ranks a little better, in cubic time and 3.6 GB at 30,000 items.
_MOST_EXACT_ITEMS, _MOST_EXACT_USERS, MOST_ITEMS = 30_000, 15_000, 100_000
TUNED_SIDE, _POLICY = 1500, replace(FOR_LISTS, max_rows=2000)  # They bound the search's time.
_FORGOTTEN = 0.01  # A judgement: a fit gains nothing from what has faded this far.
_OTHER_MODELS = "Use ImplicitALS or ItemKNN, or set method='local'."


class _Setting(NamedTuple):
    penalty: float
    user_exponent: float
    frequency_exponent: float
    popularity_exponent: float

    def weighted(self, cells: Cells) -> Cells:
        """Return the table on which an even penalty has the effect of these exponents."""
        if not (self.user_exponent or self.frequency_exponent):
            return cells
        rows = _relative(cells.counts, -self.user_exponent) ** 0.5
        columns = _relative(cells.T.counts, self.frequency_exponent) ** -0.5
        return scaled(cells, rows, columns, np.float32)

    def scales(self, cells: Cells) -> Floats:
        """Return the s for which `W[i, j] s[j] / s[i]` are the weights on the table of ones."""
        exponent = self.frequency_exponent / 2 - self.popularity_exponent
        return _relative(cells.T.counts, exponent).astype(np.float32)


@estimator
class EASE(FadingLinearModel):
    """Predict each item from all the others by ridge regression (Steck 2019).

    With X the interactions as ones, or fading, and `P = (XᵀX + penalty I)⁻¹`, the scores are X W,
    where `W = I - P / diag(P)`. The exact solution inverts a matrix as wide as the table's smaller
    side: time O(side³), and 4 side² bytes.

    Parameters
    ----------
    penalty
        "auto" chooses by nDCG@10 on held-out cells, among the 1,500 most popular items if both
        sides are larger. "usual" is where that search starts, `1.2 sqrt(Σ X²)`.
    method
        "items" and "users" are exact, and invert that side. "local" regresses each item on the
        1,500 or so around it. "auto" is exact up to 30,000 items or 15,000 users and local beyond,
        and refuses more than 100,000 items. Too little memory for the method is a refusal.
    user_exponent
        User u has weight `n_u ** -user_exponent`, where n_u is the user's number of items.
    frequency_exponent
        Item i's penalty is multiplied by `d_i ** frequency_exponent`, for its d_i users.
    popularity_exponent
        `W[i, j]` is multiplied by `(d_i / d_j) ** popularity_exponent`. Each of the three
        exponents may be "auto".
    max_neighbors
        Keeps only so many of the largest weights from each item, which makes lists quicker and
        files smaller. An inverse over users that takes less room than those stays exact.
    """

    penalty: Positive | Literal["auto", "usual"] = "auto"
    method: Method | Automatic = "auto"
    user_exponent: Share | Automatic = 0.0
    frequency_exponent: Share | Automatic = 0.0
    popularity_exponent: float | Automatic = 0.0
    max_neighbors: Count | None = None

    penalty_: float = learned()
    exponents_: Floats = learned(3)
    scales_: Floats = learned("used")
    used_: Indices = learned("used", indexes="columns")
    by_items_: ByItems | None = learned()
    by_users_: ByUsers | None = learned()
    local_: Local | None = learned()
    is_stored_: Flags | None = learned("rows", optional=True)  # Who has a row in `by_users_`.

    def cost(self, cells: Cells) -> float:
        """Estimate the operations of a fit: the Gram matrix, and its inverse or local ones."""
        n_users, n_items = used_shape(cells)
        side = min(n_users, n_items)
        is_exact = side <= _MOST_EXACT_USERS or n_items <= _MOST_EXACT_ITEMS
        return 1.5 * gram_cost(cells) + (side**3 if is_exact else 5e7 * n_items)

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try penalties, which share one Gram matrix."""
        return {
            "penalty": (
                _usual_penalty(table.cells.apply(np.ones_like)) * 2.0 ** np.arange(-4, 4)
            ).tolist()
        }

    def _fit_after(self, table: Table, earlier: Self) -> None:
        self._fit(table, earlier)

    def _fit(self, table: Table, earlier: Self | None = None) -> None:
        cells = self._training_cells(table)
        cells = cells.where(lambda weights: weights > _FORGOTTEN)
        is_stored, (cells, self.used_) = cells.counts > 0, _trimmed(cells)
        method = self._method(*cells.shape, table.shape[1])
        setting = self._choose(cells)
        self.penalty_, self.exponents_ = setting.penalty, np.array(setting[1:])
        weighted, self.scales_ = setting.weighted(cells), setting.scales(cells)
        key = method, self.half_life, setting.user_exponent, setting.frequency_exponent
        # Keeping the Gram matrix saves time in a search, and changes no answer.
        if earlier and method != "local" and 12 * min(cells.shape) ** 2 < free_memory():
            kept = earlier._grams.get(key)
            self._grams[key] = gram_for(weighted, method) if kept is None else kept
        solution = solve(weighted, method, setting.penalty, self._grams.get(key))
        n_users, n_items = cells.shape
        if not isinstance(solution, Local) and (most := self.max_neighbors or n_items) < n_items:
            is_compact = isinstance(solution, ByUsers) and n_users**2 <= 2 * most * n_items
            solution = solution if is_compact else solution.pruned(most)
        self.by_items_ = solution if isinstance(solution, ByItems) else None
        self.by_users_ = solution if isinstance(solution, ByUsers) else None
        self.local_ = solution if isinstance(solution, Local) else None
        self.is_stored_ = is_stored if self.by_users_ else None

    def _forget(self, kept: Flags, table: Table) -> dict[str, Any]:
        """The solution by users holds their histories."""
        if self.by_users_ is None:
            return {}
        if self.is_stored_ is None:  # The file does not say whose each row is.
            fit = self.resolved().set_params(method="users").fit_table(table)
            own = "n_fitted_items_", "scales_", "used_", "by_users_", "is_stored_"
            return {name: getattr(fit, name) for name in own}
        gone = ~kept[self.is_stored_]
        return {"by_users_": self.by_users_.without(gone)} if gone.any() else {}

    def _method(self, n_users: int, n_items: int, n_listed: int) -> Method:
        if self.method != "auto":
            method = self.method
        elif n_listed > MOST_ITEMS:
            raise MemoryLimitError(
                f"EASE's weights between {n_listed:,} items would take "
                f"{format_bytes(4 * n_listed**2)}, and it stops at {MOST_ITEMS:,} items. "
                + _OTHER_MODELS
            )
        elif n_users <= min(n_items * 2 // 3, _MOST_EXACT_USERS):
            method = "users"
        else:
            method = "items" if n_items <= _MOST_EXACT_ITEMS else "local"
        side = {"items": n_items, "users": n_users, "local": 0}[method]
        require_memory(
            4 * side**2 + 8000 * n_items, f"EASE over {side or n_items:,} {method}", _OTHER_MODELS
        )
        return method

    def _choose(self, cells: Cells) -> _Setting:
        exponents, usual = Axis([0.0, 0.25, 0.5], 1), _usual_penalty(cells)
        popularity = Axis([-0.1, 0.0, 0.1, 0.2, 0.3], 2)
        tried = Axis.geometric(usual, 2.0, 7), exponents, exponents, popularity
        given = [getattr(self, name) for name in _Setting._fields]
        given[0] = usual if self.penalty == "usual" else self.penalty
        axes = list(map(Axis.unless, tried, given))
        first = _Setting(*(float(axis.values[axis.start]) for axis in axes))
        if "auto" not in given:
            return first
        if min(cells.shape) > TUNED_SIDE:
            is_popular = np.zeros(cells.shape[1], np.bool_)
            is_popular[np.argsort(-cells.column_counts(), kind="stable")[:TUNED_SIDE]] = True
            cells, _ = _trimmed(cells.keep(is_popular[cells.indices]))
        if not (folds := _POLICY.folds(cells, np.random.default_rng(self.random_state))):
            return first._replace(penalty=usual / 4) if self.penalty == "auto" else first
        (fold,) = folds
        method: Method = "users" if cells.shape[0] < cells.shape[1] else "items"

        @lru_cache(2)
        def problem(by_user: float, by_item: float) -> tuple[Cells, Floats]:
            weighted = _Setting(0, by_user, by_item, 0).weighted(fold.train)
            return weighted, gram_for(weighted, method)

        @lru_cache(3)
        def solution(penalty: float, *exponents: float) -> Solution:
            weighted, gram = problem(*exponents)
            return solve(weighted, method, penalty, gram)

        def ndcg(values: tuple[float, ...]) -> float:
            scales = _Setting(*values).scales(fold.train)
            return fold.ndcg_of_scores(partial(_write_scores, solution(*values[:3]), scales))

        return _Setting(*map(float, Search(ndcg).climb(*axes, min_gain=NDCG_GAIN)))

    def _add_scores(self, liked: Cells, out: Floats) -> None:
        if self.scores_sparsely:
            return super()._add_scores(liked, out)
        positions = self._positions[liked.indices]
        used = Cells(liked.indptr, positions, liked.values, len(self.used_)).keep(positions >= 0)
        shape = len(out), len(self.used_)
        scores = out if out.shape == shape else np.zeros(shape, np.float32)
        _write_scores(self._solution, self.scales_, used, scores)
        if scores is not out:
            out[:, self.used_] = scores
        return None

    @cached_property
    def sparse_weights(self) -> Cells | None:
        """W, if it is sparse."""
        if self.local_ is None:
            return None
        weights, n_items = self.local_.weights, self.n_fitted_items_
        ratios = self.scales_[weights.indices] / self.scales_.repeat(weights.counts)
        counts = np.zeros(n_items + 1, np.int64)
        counts[self.used_ + 1] = weights.counts
        return Cells(counts.cumsum(), self.used_[weights.indices], weights.values * ratios, n_items)

    def _weights_towards(self, column: int) -> Floats:
        weights = np.zeros(self.n_fitted_items_)
        if (own := int(self._positions[column])) >= 0:
            weights[self.used_] = self._solution.towards(own) * (self.scales_[own] / self.scales_)
        return weights

    def resolved(self) -> Self:
        """Return an unfitted copy with the penalty and exponents that were used."""
        return self.clone(**self._setting._asdict())

    def _is_coherent(self) -> bool:
        n_solutions = sum(s is not None for s in (self.by_items_, self.by_users_, self.local_))
        is_sound = bool(np.all(np.diff(self.used_, append=self.n_fitted_items_) > 0))
        if self.by_users_ and self.is_stored_ is not None:
            is_sound &= max(self.is_stored_.sum(), 1) == max(len(self.by_users_.inverse), 1)
        return super()._is_coherent() and n_solutions == 1 and is_sound and all(self.scales_ > 0)

    def _chosen(self) -> dict[str, float]:
        return {name: value for name, value in self._setting._asdict().items() if value}

    @property
    def _setting(self) -> _Setting:
        return _Setting(self.penalty_, *self.exponents_.tolist())

    @property
    def _solution(self) -> Solution:
        return next(s for s in (self.by_items_, self.by_users_, self.local_) if s is not None)

    @cached_property
    def _positions(self) -> Indices:
        """Where each item is in `used_`, or -1."""
        positions = np.full(self.table_.shape[1], -1, np.int32)
        positions[self.used_] = np.arange(len(self.used_))
        return positions

    @cached_property
    def _grams(self) -> dict[tuple[Any, ...], Floats]:
        """In a search, the matrix that the next penalty is added to."""
        return {}


def _usual_penalty(cells: Cells) -> float:
    """Return where the search starts. The formula is a judgement."""
    return 1.2 * math.sqrt(max(np.square(cells.values, dtype=np.float64).sum(), 1))


def _trimmed(cells: Cells) -> tuple[Cells, Indices]:
    """Return the cells without empty rows and columns, and the columns that are left."""
    is_used = cells.column_counts() > 0
    trimmed = cells.without_times().restricted(cells.counts > 0, is_used)
    return trimmed, np.flatnonzero(is_used).astype(np.int32)


def _relative(counts: Offsets, exponent: float) -> Floats:
    """Return a power of the counts, scaled to a mean of 1 over the cells."""
    powers: Floats = np.maximum(counts, 1.0) ** exponent
    return powers * (max(int(counts.sum()), 1) / (counts @ powers or 1))


def _write_scores(solution: Solution, scales: Floats, liked: Cells, out: Floats) -> None:
    solution.add_scores(
        Cells(liked.indptr, liked.indices, liked.values / scales[liked.indices], len(scales)), out
    )
    out *= scales
