"""Item-item collaborative filtering."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.ranking.knn_scoring import as_cells, vote_of_items, vote_on_pairs
from lacunar.compute.sparse.cells import Cells
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Reasons
from lacunar.estimator.state import learned
from lacunar.models.knn.neighbourhood import ALL_KEPT_ON_COUNTS, Neighbourhood
from lacunar.runtime.memory import require_memory

_ALWAYS_KEPT = 4_000_000


@estimator
class ItemKNN(Neighbourhood):
    """Score an item by the user's own ratings, or purchases, of the items most like it.

    `Neighbourhood` has the formula and most parameters. With `max_neighbors="auto"`, a table of
    up to 2,000 rated or 200 bought items keeps every similarity, so the formula is exact. Beyond
    that, an item keeps `n_neighbors` on counts, and on ratings five times as many, or
    4,000,000 / items if that is more.

    Parameters
    ----------
    aggregation
        On counts. "sum" adds the similarities of the neighbours that the user has. "average" is
        the formula for ratings over all kept neighbours, with 1 for bought, 0 for not, and each
        item's popularity as its centre. "auto" sums where every similarity is kept.

    Attributes
    ----------
    neighbors_, similarities_
        Each item's kept neighbours by position, best first. A spare place has similarity -inf.
    """

    runs_on_spark: ClassVar[bool] = True
    between_users: ClassVar[bool] = False

    aggregation: Literal["auto", "sum", "average"] = "auto"

    neighbors_: Indices = learned("columns", "kept", indexes="columns")
    similarities_: Floats = learned("columns", "kept", fill=-np.inf)

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """On counts, also try both aggregations."""
        space = super().search_space(table)
        if table.kind == "ratings":
            return space
        return space | {"aggregation": ["sum", "average"]}

    def _prepare(self, earlier: Self | None) -> None:
        n_items, size = self._n_entities, self._size
        if earlier is not None and earlier._lists_kept.n >= size:
            indices, scores = (
                earlier.neighbors_[:, :size].copy(),
                earlier.similarities_[:, :size].copy(),
            )
        else:
            job = f"Keeping {size:,} neighbours for each of {n_items:,} items"
            require_memory(26 * n_items * size, job, "Lower n_neighbors or max_neighbors.")
            indices, scores = self._similarity.all_nearest(size, self._floor)
            indices[indices == EMPTY] = 0
            self._forget_caches()
        self.neighbors_, self.similarities_ = indices, scores
        is_average = size < n_items if self.aggregation == "auto" else self.aggregation == "average"
        if self._is_counts and is_average:
            self._centre_on_popularity()

    def _centre_on_popularity(self) -> None:
        """Write `p + Σ s (x - p) / Σ |s|` as a shift, plus a multiple of the sum where x is 1."""
        weights = np.nan_to_num(self.similarities_, neginf=0)
        totals = np.abs(weights).sum(axis=1, dtype=np.float64)
        factors = 1 / np.where(totals > 0, totals, 1)
        expected = np.einsum("ik,ik->i", weights, self.popularity_[self.neighbors_]) * factors
        effects = replace(
            self.baseline_, columns=self.popularity_ - expected, column_spreads=factors
        )
        self.baseline_ = self.centring_ = effects

    def _find_entities(self, labels: list[Any]) -> Indices:
        return self.finder.require(labels)

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        users, topics = np.unique(rows, return_inverse=True)
        says = self._says(self.table_.cells.take(users), self.centring_.take_rows(users))
        votes = vote_on_pairs(self._lists_kept, columns, says, topics.astype(np.int32), self._rule)
        return self._from_votes(votes, rows, columns)

    def _scores(self, users: Users) -> Floats:
        says = self._says(users.histories, self.centring_.of_users(users))
        rows, columns, scores = self._blank_scores(users)
        vote_of_items(says, self._lists_kept, self._listed_by, self._rule, rows, columns, scores)
        return scores

    def _explain(self, user: Users, column: int) -> Reasons:
        says = self._says(user.histories, self.centring_.of_users(user))
        return self._reasons(user, column, self._lists_kept.part(slice(column, column + 1)), says)

    def _similar(self, columns: Indices, n: int, allowed: Flags) -> Top:
        if n <= self._lists_kept.n and allowed.all():
            indices, scores = self.neighbors_[columns, :n], self.similarities_[columns, :n]
            return Top(np.where(scores > -np.inf, indices, np.int32(EMPTY)), scores)
        queries = self._similarity.of_entities(columns)
        return self._similarity.engine.nearest(queries, n, above=self._floor, allowed=allowed)

    @property
    def _size(self) -> int:
        n_items, size = self._n_entities, self.n_neighbors_ or 100
        if self.max_neighbors != "auto":
            size = self.max_neighbors
        elif not self._is_counts:
            size = max(5 * size, _ALWAYS_KEPT // n_items)
        elif n_items <= ALL_KEPT_ON_COUNTS:
            size = n_items
        return min(size, n_items)

    @property
    def _lists_kept(self) -> Top:
        return Top(self.neighbors_, self.similarities_)

    @cached_property
    def _listed_by(self) -> Cells:
        return as_cells(self._lists_kept, self._n_entities).T
