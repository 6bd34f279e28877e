"""The linear autoencoder that has a closed form."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from lacunar.compute.cells import Cells
from lacunar.compute.inverse import gram_of_columns
from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.operator import sparse_product
from lacunar.compute.top_n import top_in_blocks
from lacunar.compute.weighted_rows import add_dense_rows, add_sparse_rows, quadratic_forms
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned, shaped
from lacunar.models import ease_solvers
from lacunar.models.linear import LinearModel
from lacunar.runtime.errors import MemoryLimitError
from lacunar.runtime.memory import format_bytes, free_memory, require_memory
from lacunar.runtime.parameters import Automatic, Positive
from lacunar.validation.ranking_trial import RankingTrial
from lacunar.validation.search import Point, climb

Method = Literal["items", "users", "local"]

_MOST_EXACT_ITEMS, _MOST_EXACT_USERS, _MOST_ITEMS = 30_000, 15_000, 100_000
_TUNED_SIDE = 2500
_OTHER_MODELS = "Use ImplicitALS or ItemKNN, or set method='local'."


@dataclass(frozen=True)
class ByItems:
    """W itself, over the items that have any interaction."""

    weights: Floats = shaped("used", "used")

    def add_scores(self, liked: Cells, out: Floats) -> None:
        """Add `liked @ W` to `out`."""
        add_dense_rows(liked, self.weights, out)

    def towards(self, column: int) -> Floats:
        """Return a column of W."""
        return self.weights[:, column]


@dataclass(frozen=True)
class ByUsers:
    """W as `(Xᵀ K X - diag(leverages)) / (1 - leverages)`, with `K = (X Xᵀ + penalty I)⁻¹`."""

    cells: Cells = shaped("users", "used")
    inverse: Floats = shaped("users", "users")
    leverages: Floats = shaped("used")

    def add_scores(self, liked: Cells, out: Floats) -> None:
        """Add `liked @ W` to `out`."""
        own = liked.row_indices(), liked.indices
        x = np.zeros(out.shape[::-1], np.float32)
        x[own[::-1]] = 1
        projected = self._project(x).T
        projected[own] -= self.leverages[liked.indices]
        out += projected / (1 - self.leverages)

    def towards(self, column: int) -> Floats:
        """Return a column of W."""
        is_own = np.arange(len(self.leverages)) == column
        projected = self._project(is_own[:, None].astype(np.float32))[:, 0]
        return np.where(is_own, 0, projected / (1 - self.leverages[column]))

    def _project(self, x: Floats) -> Floats:
        return sparse_product(self.cells.T, self.inverse @ sparse_product(self.cells, x))


@dataclass(frozen=True)
class Local:
    """The largest weights towards each item, which come from a regression on the items near it."""

    weights: Cells = shaped("used", "used")

    def add_scores(self, liked: Cells, out: Floats) -> None:
        """Add `liked @ W` to `out`."""
        add_sparse_rows(liked, self.weights, out)

    def towards(self, column: int) -> Floats:
        """Return a column of W."""
        weights: Floats = self.weights.T.part(slice(column, column + 1)).to_scipy().toarray()[0]
        return weights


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
    """

    penalty: Positive | Automatic = "auto"
    method: Method | Automatic = "auto"

    penalty_: float = learned()
    used_: Indices = learned("used", indexes="columns")
    by_items_: ByItems | None = learned()
    by_users_: ByUsers | None = learned()
    local_: Local | None = learned()

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try penalties, which share one Gram matrix."""
        return {"penalty": (_usual_penalty(table.cells) * 2.0 ** np.arange(-4, 4)).tolist()}

    def _fit_after(self, table: Table, earlier: Self) -> None:
        self._fit(table, earlier._gram if earlier.method == self.method else None, keep_gram=True)

    def _fit(self, table: Table, gram: Floats | None = None, *, keep_gram: bool = False) -> None:
        cells, self.used_ = _trimmed(self._liked(table.cells))
        method = self._method(*cells.shape, table.shape[1])
        self.penalty_ = (
            self._choose_penalty(cells) if self.penalty == "auto" else float(self.penalty)
        )
        if (
            keep_gram
            and gram is None
            and method != "local"
            and 12 * min(cells.shape) ** 2 < free_memory()
        ):
            gram = _gram(cells, method)
        vars(self)["_gram"] = gram
        solution = _solve(cells, method, self.penalty_, gram)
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

    def _choose_penalty(self, cells: Cells) -> float:
        usual = _usual_penalty(cells)
        if min(cells.shape) > _TUNED_SIDE:
            is_popular = np.zeros(cells.shape[1], np.bool_)
            is_popular[np.argsort(-cells.column_counts(), kind="stable")[:_TUNED_SIDE]] = True
            cells, _ = _trimmed(cells.keep(is_popular[cells.indices]))
        trial = RankingTrial.of(cells, np.random.default_rng(self.random_state), max_users=2000)
        if trial is None:
            return usual / 4
        method: Method = "users" if cells.shape[0] < cells.shape[1] else "items"
        gram = _gram(trial.train, method)

        def ndcg_at(point: Point) -> float:
            solution = _solve(trial.train, method, usual * 2.0 ** point[0], gram)

            def scores(span: slice) -> Floats:
                out = np.zeros((span.stop - span.start, cells.shape[1]), np.float32)
                solution.add_scores(trial.histories.part(span), out)
                return out

            return trial.ndcg(top_in_blocks(scores, *trial.request))

        return usual * 2.0 ** climb(ndcg_at, [7], min_gain=0.002)[0]

    def _add_scores(self, liked: Cells, out: Floats) -> None:
        positions = self._positions[liked.indices]
        used = Cells(liked.indptr, positions, liked.values, len(self.used_)).keep(positions >= 0)
        scores = (
            out
            if len(self.used_) == out.shape[1]
            else np.zeros((len(out), len(self.used_)), np.float32)
        )
        self._solution.add_scores(used, scores)
        if scores is not out:
            out[:, self.used_] = scores

    def _weights_towards(self, column: int) -> Floats:
        weights = np.zeros(self.n_fitted_items_)
        if self._positions[column] >= 0:
            weights[self.used_] = self._solution.towards(int(self._positions[column]))
        return weights

    def _settled(self) -> Self:
        return self.clone(penalty=self.penalty_)

    def _is_coherent(self) -> bool:
        n_solutions = sum(s is not None for s in (self.by_items_, self.by_users_, self.local_))
        is_rising = bool(np.all(np.diff(self.used_, append=self.n_fitted_items_) > 0))
        return super()._is_coherent() and n_solutions == 1 and is_rising

    def _chosen(self) -> dict[str, float]:
        return {"penalty": self.penalty_}

    @property
    def _solution(self) -> ByItems | ByUsers | Local:
        return next(s for s in (self.by_items_, self.by_users_, self.local_) if s is not None)

    @cached_property
    def _positions(self) -> Indices:
        """Where each item is in `used_`, or -1."""
        positions = np.full(self.table_.shape[1], -1, np.int32)
        positions[self.used_] = np.arange(len(self.used_))
        return positions

    @cached_property
    def _gram(self) -> Floats | None:
        """In a search, the matrix that the next penalty is added to."""
        return None


def _usual_penalty(cells: Cells) -> float:
    return 1.2 * math.sqrt(max(cells.size, 1))


def _trimmed(cells: Cells) -> tuple[Cells, Indices]:
    """Return the cells without empty rows and columns, and the columns that are left."""
    is_used = cells.column_counts() > 0
    indptr = cells.indptr[np.append(True, cells.counts > 0)]
    positions = np.cumsum(is_used, dtype=np.int32) - 1
    used = np.flatnonzero(is_used).astype(np.int32)
    return Cells(indptr, positions[cells.indices], cells.values, len(used)), used


def _gram(cells: Cells, method: Method) -> Floats:
    return gram_of_columns(cells if method == "items" else cells.T)


def _solve(
    cells: Cells, method: Method, penalty: float, gram: Floats | None
) -> ByItems | ByUsers | Local:
    if method == "local":
        return Local(ease_solvers.local_weights(cells, penalty))
    inverse = ease_solvers.ridge_inverse(
        _gram(cells, method) if gram is None else gram.copy(), penalty
    )
    if method == "users":
        return ByUsers(
            Cells(*cells.arrays, cells.shape[1]), inverse, quadratic_forms(cells.T, inverse)
        )
    return ByItems(ease_solvers.as_weights(inverse))
