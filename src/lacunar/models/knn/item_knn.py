"""Item-item collaborative filtering."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.ranking.knn_scoring import as_cells, vote_of_items, vote_on_pairs
from lacunar.compute.ranking.sparse_product import Floor, best_of_product
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import scaled
from lacunar.data.interactions import interactions, without_robots
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Reasons
from lacunar.estimator.state import learned
from lacunar.estimator.variants import best_value
from lacunar.models.knn.neighbourhood import KEPT_ON_COUNTS, Neighbourhood
from lacunar.models.linear.base import gram_cost
from lacunar.runtime.memory import require_memory
from lacunar.validation.hold_out import sample_rows

_ALWAYS_KEPT = 4_000_000  # A judgement: so many similarities take only 32 MB.
_AGGREGATIONS = "average", "root", "sum"
_SAMPLE = 1_000_000  # A judgement: it bounds the time that the choice among them takes.


@estimator
class ItemKNN(Neighbourhood):
    """Score an item by the user's own ratings, or purchases, of the items most like it.

    With `max_neighbors="auto"`, an item keeps `n_neighbors` on counts, or 200 if that is None. On
    ratings it keeps five times as many, or 4,000,000 / items if that is more, so that the formula
    is exact up to 2,000 items.

    Parameters
    ----------
    aggregation
        On counts, with s the similarities of an item's kept neighbours, x 1 for those that the
        user has, and p an item's popularity. "sum" is `Σ s x`, "root" is `p + Σ s x / √Σ |s|`, and
        "average" is the formula for ratings, `p + Σ s (x - p) / Σ |s|`. "auto" chooses among them
        by nDCG@10 on held-out cells.

    Attributes
    ----------
    neighbors_, similarities_
        Each item's kept neighbours by position, best first. A spare place has similarity -inf.
    """

    runs_on_spark: ClassVar[bool] = True
    between_users: ClassVar[bool] = False

    aggregation: Literal["auto", "average", "root", "sum"] = "auto"

    aggregation_: str | None = learned()
    neighbors_: Indices = learned("columns", "kept", indexes="columns")
    similarities_: Floats = learned("columns", "kept", fill=-np.inf)

    def cost(self, cells: Cells) -> float:
        """Estimate the operations of a fit: one pass over the pairs of each user's items."""
        return gram_cost(without_robots(cells))

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """On counts, also try each aggregation."""
        space = super().search_space(table)
        if table.kind == "ratings":
            return space
        return space | {"aggregation": list(_AGGREGATIONS)}

    def _prepare(self, earlier: Self | None) -> None:
        n_items, size = self._n_entities, self._size
        if earlier is not None and earlier._lists_kept.n >= size:
            indices = earlier.neighbors_[:, :size].copy()
            scores = earlier.similarities_[:, :size].copy()
        else:
            job = f"Keeping {size:,} neighbours for each of {n_items:,} items"
            require_memory(26 * n_items * size, job, "Lower n_neighbors or max_neighbors.")
            indices, scores = self._similarity.all_nearest(size, self._floor)
            indices[indices == EMPTY] = 0
            self._forget_caches()
        self.neighbors_, self.similarities_ = indices, scores
        self.aggregation_ = self.aggregation if self._is_counts else None
        if self.aggregation_ == "auto":
            sample = sample_rows(
                self.table_.cells, np.random.default_rng(self.random_state), most=_SAMPLE
            )
            table = replace(self.table_, cells=sample)
            fixed = self.clone(n_neighbors=self.n_neighbors_)
            self.aggregation_ = best_value(fixed, table, "aggregation", _AGGREGATIONS) or "sum"
        if self.aggregation_ in ("average", "root"):
            self._centre_on_popularity()

    def _while_sizing(self) -> Self:
        return self.clone(aggregation="root") if self.aggregation == "auto" else self

    def resolved(self) -> Self:
        """Return an unfitted copy with the aggregation that was used."""
        return self.clone(aggregation=self.aggregation_ or self.aggregation)

    def _chosen(self) -> dict[str, Any]:
        return super()._chosen() | ({"aggregation": self.aggregation_} if self.aggregation_ else {})

    def _centre_on_popularity(self) -> None:
        """Write the aggregation as a shift for each item, plus a multiple of `Σ s x`."""
        weights, shifts = np.nan_to_num(self.similarities_, neginf=0), self.popularity_.copy()
        totals = np.abs(weights).sum(axis=1, dtype=np.float64)
        factors = np.where(totals > 0, totals, 1) ** (
            -1 if self.aggregation_ == "average" else -0.5
        )
        if self.aggregation_ == "average":
            shifts = shifts - np.einsum("ik,ik->i", weights, shifts[self.neighbors_]) * factors
        biases = replace(self.baseline_, columns=shifts, column_spreads=factors)
        self.baseline_ = self.centring_ = biases

    def _find_entities(self, labels: list[Any]) -> Indices:
        return self.finder.require(labels)

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        users, topics = np.unique(rows, return_inverse=True)
        centred = self._centred(self.table_.cells.take(users), self.centring_.take_rows(users))
        votes = vote_on_pairs(
            self._lists_kept, columns, centred, topics.astype(np.int32), self._rule
        )
        return self._from_votes(votes, rows, columns)

    def _scores(self, users: Users) -> Floats:
        centred = self._centred(users.histories, self.centring_.of_users(users))
        rows, columns, scores = self._blank_scores(users)
        vote_of_items(centred, self._lists_kept, self._listed_by, self._rule, rows, columns, scores)
        return scores

    def _top(self, users: Users, n: int, hidden: Cells, allowed: Flags) -> Top:
        if not self._is_counts or self._rule.k < self._lists_kept.n:
            return super()._top(users, n, hidden, allowed)
        # Every kept neighbour votes, so the scores are a sparse product.
        ones = interactions(users.histories, None)
        return best_of_product(ones, *self._as_product, n, hidden, allowed)

    def _explain(self, user: Users, column: int) -> Reasons:
        centred = self._centred(user.histories, self.centring_.of_users(user))
        return self._reasons(
            user, column, self._lists_kept.part(slice(column, column + 1)), centred
        )

    def _similar(self, columns: Indices, n: int, allowed: Flags) -> Top:
        if n <= self._lists_kept.n and allowed.all():
            indices, scores = self.neighbors_[columns, :n], self.similarities_[columns, :n]
            return Top(np.where(scores > -np.inf, indices, np.int32(EMPTY)), scores)
        queries = self._similarity.of_entities(columns)
        return self._similarity.engine.nearest(queries, n, above=self._floor, allowed=allowed)

    @property
    def _size(self) -> int:
        n_items, size = self._n_entities, self.n_neighbors_ or KEPT_ON_COUNTS
        if self.max_neighbors != "auto":
            size = self.max_neighbors
        elif not self._is_counts:
            size = max(5 * (self.n_neighbors_ or 100), _ALWAYS_KEPT // n_items)
        return min(size, n_items)

    @property
    def _lists_kept(self) -> Top:
        return Top(self.neighbors_, self.similarities_)

    @cached_property
    def _listed_by(self) -> Cells:
        return as_cells(self._lists_kept, self._n_entities).T

    @cached_property
    def _as_product(self) -> tuple[Cells, Floor]:
        weights = scaled(self._listed_by, columns=self.centring_.column_spreads)
        return weights, Floor.of(self.centring_.columns)
