"""The linear autoencoder that has a closed form."""

import math
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.compute.ranking.top_n import top_in_blocks
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin, standardised
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.models.linear.base import LinearModel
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
from lacunar.runtime.parameters import Automatic, Positive, Share
from lacunar.validation.ranking_trial import RankingTrial
from lacunar.validation.search import Point, climb

_MOST_EXACT_ITEMS, _MOST_EXACT_USERS, _MOST_ITEMS = 30_000, 15_000, 100_000
_TUNED_SIDE = 2500
_STEPS = 0.25, 0.25, 0.1  # Of the exponents. The search starts one step above 0.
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
        by_row, by_column = (margin(len(side), factor=side) for side in (rows, columns))
        return standardised(cells, by_row, by_column, np.float32)

    def scales(self, cells: Cells) -> Floats:
        """Return the s for which `W[i, j] s[j] / s[i]` are the weights on the table of ones."""
        exponent = self.frequency_exponent / 2 - self.popularity_exponent
        return _relative(cells.T.counts, exponent).astype(np.float32)


@estimator
class EASE(LinearModel):
    """Predict each item from all the others by ridge regression (Steck 2019).

    With X the interactions as ones and `P = (XᵀX + penalty I)⁻¹`, the scores are X W, where
    `W = I - P / diag(P)`. The exact solution inverts a matrix as wide as the table's smaller side:
    time O(side³), and 4 side² bytes.

    Parameters
    ----------
    penalty
        "auto" chooses by nDCG@10 on held-out cells, among the 2,500 most popular items if both
        sides are larger.
    method
        "items" and "users" are exact, and invert that side. "local" regresses each item on the
        1,500 or so around it. "auto" is exact up to 30,000 items or 15,000 users and local beyond,
        and refuses more than 100,000 items.
    user_exponent, frequency_exponent, popularity_exponent
        Normalisations, which `Auto` sets to "auto". A user's
        row weighs as its number of cells to minus the first, and an item's penalty grows as its
        number to the second. `W[i, j]` is then multiplied by i's number over j's, to the third.
    """

    penalty: Positive | Automatic = "auto"
    method: Method | Automatic = "auto"
    user_exponent: Share | Automatic = 0.0
    frequency_exponent: Share | Automatic = 0.0
    popularity_exponent: float | Automatic = 0.0

    penalty_: float = learned()
    exponents_: Floats = learned(3)
    scales_: Floats = learned("used")
    used_: Indices = learned("used", indexes="columns")
    by_items_: ByItems | None = learned()
    by_users_: ByUsers | None = learned()
    local_: Local | None = learned()

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try penalties, which share one Gram matrix."""
        return {"penalty": (_usual_penalty(table.cells) * 2.0 ** np.arange(-4, 4)).tolist()}

    def _fit_after(self, table: Table, earlier: Self) -> None:
        self._fit(table, earlier)

    def _fit(self, table: Table, earlier: Self | None = None) -> None:
        cells, self.used_ = _trimmed(self._liked(table.cells))
        method = self._method(*cells.shape, table.shape[1])
        setting = self._choose(cells)
        self.penalty_, self.exponents_ = setting.penalty, np.array(setting[1:])
        weighted, self.scales_ = setting.weighted(cells), setting.scales(cells)
        key = method, setting.user_exponent, setting.frequency_exponent
        if earlier and method != "local" and 12 * min(cells.shape) ** 2 < free_memory():
            kept = earlier._grams.get(key)
            self._grams[key] = gram_for(weighted, method) if kept is None else kept
        solution = solve(weighted, method, setting.penalty, self._grams.get(key))
        self.by_items_ = solution if isinstance(solution, ByItems) else None
        self.by_users_ = solution if isinstance(solution, ByUsers) else None
        self.local_ = solution if isinstance(solution, Local) else None

    def _method(self, n_users: int, n_items: int, n_listed: int) -> Method:
        if self.method != "auto":
            method = self.method
        elif n_listed > _MOST_ITEMS:
            raise MemoryLimitError(
                f"EASE's weights between {n_listed:,} items would take "
                f"{format_bytes(4 * n_listed**2)}, and it stops at {_MOST_ITEMS:,} items. "
                + _OTHER_MODELS
            )
        elif n_users <= min(n_items * 2 // 3, _MOST_EXACT_USERS):
            method = "users"
        else:
            fits = n_items <= _MOST_EXACT_ITEMS and 5 * n_items**2 < free_memory()
            method = "items" if fits else "local"
        side = {"items": n_items, "users": n_users, "local": 0}[method]
        require_memory(
            4 * side**2 + 8000 * n_items, f"EASE over {side or n_items:,} {method}", _OTHER_MODELS
        )
        return method

    def _choose(self, cells: Cells) -> _Setting:
        given, usual = [getattr(self, name) for name in _Setting._fields], _usual_penalty(cells)

        def setting_at(point: Point) -> _Setting:
            steps = zip(_STEPS, point[1:], strict=True)
            tried = usual * 2.0 ** point[0], *(step * (k + 1) for step, k in steps)
            pairs = zip(given, tried, strict=True)
            return _Setting(*(value if own == "auto" else float(own) for own, value in pairs))

        if "auto" not in given:
            return setting_at((0, 0, 0, 0))
        if min(cells.shape) > _TUNED_SIDE:
            is_popular = np.zeros(cells.shape[1], np.bool_)
            is_popular[np.argsort(-cells.column_counts(), kind="stable")[:_TUNED_SIDE]] = True
            cells, _ = _trimmed(cells.keep(is_popular[cells.indices]))
        trial = RankingTrial.of(cells, np.random.default_rng(self.random_state), max_users=2000)
        if trial is None:
            return setting_at((-2, 0, 0, 0))
        method: Method = "users" if cells.shape[0] < cells.shape[1] else "items"

        @lru_cache(2)
        def problem(by_user: float, by_item: float) -> tuple[Cells, Floats]:
            weighted = _Setting(0, by_user, by_item, 0).weighted(trial.train)
            return weighted, gram_for(weighted, method)

        @lru_cache(3)
        def solution(penalty: float, *exponents: float) -> Solution:
            weighted, gram = problem(*exponents)
            return solve(weighted, method, penalty, gram)

        def ndcg_at(point: Point) -> float:
            setting = setting_at(point)
            solved, scales = solution(*setting[:3]), setting.scales(trial.train)

            def scores(span: slice) -> Floats:
                out = np.zeros((span.stop - span.start, cells.shape[1]), np.float32)
                _write_scores(solved, scales, trial.histories.part(span), out)
                return out

            return trial.ndcg(top_in_blocks(scores, *trial.request))

        reach = [far * (own == "auto") for far, own in zip((7, 1, 1, 2), given, strict=True)]
        return setting_at(climb(ndcg_at, reach, min_gain=0.002))

    def _add_scores(self, liked: Cells, out: Floats) -> None:
        positions = self._positions[liked.indices]
        used = Cells(liked.indptr, positions, liked.values, len(self.used_)).keep(positions >= 0)
        scores = (
            out
            if len(self.used_) == out.shape[1]
            else np.zeros((len(out), len(self.used_)), np.float32)
        )
        _write_scores(self._solution, self.scales_, used, scores)
        if scores is not out:
            out[:, self.used_] = scores

    def _weights_towards(self, column: int) -> Floats:
        weights = np.zeros(self.n_fitted_items_)
        if (own := int(self._positions[column])) >= 0:
            weights[self.used_] = self._solution.towards(own) * (self.scales_[own] / self.scales_)
        return weights

    def resolved(self) -> Self:
        return self.clone(**self._setting._asdict())

    def _is_coherent(self) -> bool:
        n_solutions = sum(s is not None for s in (self.by_items_, self.by_users_, self.local_))
        is_rising = bool(np.all(np.diff(self.used_, append=self.n_fitted_items_) > 0))
        return super()._is_coherent() and n_solutions == 1 and is_rising and all(self.scales_ > 0)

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
    def _grams(self) -> dict[tuple[Method, float, float], Floats]:
        """In a search, the matrix that the next penalty is added to."""
        return {}


def _usual_penalty(cells: Cells) -> float:
    return 1.2 * math.sqrt(max(cells.size, 1))


def _trimmed(cells: Cells) -> tuple[Cells, Indices]:
    """Return the cells without empty rows and columns, and the columns that are left."""
    is_used = cells.column_counts() > 0
    indptr = cells.indptr[np.append(True, cells.counts > 0)]
    positions = np.cumsum(is_used, dtype=np.int32) - 1
    used = np.flatnonzero(is_used).astype(np.int32)
    return Cells(indptr, positions[cells.indices], cells.values, len(used)), used


def _relative(counts: Offsets, exponent: float) -> Floats:
    """Return a power of the counts, scaled to a mean of 1 over the cells."""
    powers: Floats = np.maximum(counts, 1.0) ** exponent
    return powers * (max(counts.sum(), 1) / (counts @ powers or 1))


def _write_scores(solution: Solution, scales: Floats, liked: Cells, out: Floats) -> None:
    solution.add_scores(
        Cells(liked.indptr, liked.indices, 1 / scales[liked.indices], len(scales)), out
    )
    out *= scales
