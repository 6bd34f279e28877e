"""Item-item collaborative filtering."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from lacunar.compute.cells import Cells
from lacunar.compute.heap import EMPTY, Top
from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.votes import as_cells, vote_of_items, vote_on_pairs
from lacunar.estimator.base import estimator
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Reasons
from lacunar.estimator.state import learned
from lacunar.models.neighbourhood import Neighbourhood
from lacunar.runtime.memory import require_memory

_ALWAYS_KEPT = 4_000_000


@estimator
class ItemKNN(Neighbourhood):
    """Score an item by the user's own ratings, or purchases, of the items most like it.

    `Neighbourhood` has the formula and the parameters. With `max_neighbors="auto"`, up to 2,000
    items keep every similarity, so the formula is exact. Beyond that each keeps the more of
    4,000,000 / items and `n_neighbors` (five times that on ratings).

    Attributes
    ----------
    neighbors_, similarities_
        Each item's kept neighbours by position, best first. A spare place has similarity -inf.
    """

    between_users: ClassVar[bool] = False

    neighbors_: Indices = learned("columns", "kept", indexes="columns")
    similarities_: Floats = learned("columns", "kept", fill=-np.inf)

    def _prepare(self, earlier: Self | None) -> None:
        n_items = self._n_entities
        needed = (self.n_neighbors_ or 100) * (1 if self.baseline_ is None else 5)
        size = (
            max(_ALWAYS_KEPT // n_items, needed)
            if self.max_neighbors == "auto"
            else self.max_neighbors
        )
        size = min(size, n_items)
        if earlier is not None and earlier._lists_kept.n >= size:
            indices, scores = (np.ascontiguousarray(part[:, :size]) for part in earlier._lists_kept)
        else:
            job = f"Keeping {size:,} neighbours for each of {n_items:,} items"
            require_memory(26 * n_items * size, job, "Lower n_neighbors or max_neighbors.")
            similarity = self._similarity
            indices, scores = similarity.engine.nearest(
                similarity.of_entities(), size, above=self._floor
            )
            indices[indices == EMPTY] = 0
            self._forget_caches()
        self.neighbors_, self.similarities_ = indices, scores

    def _find_entities(self, labels: list[Any]) -> Indices:
        return self._items.require(labels)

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
            indices, scores = (part[columns, :n] for part in self._lists_kept)
            return Top(np.where(scores > -np.inf, indices, np.int32(EMPTY)), scores)
        queries = self._similarity.of_entities(columns)
        return self._similarity.engine.nearest(queries, n, above=self._floor, allowed=allowed)

    @property
    def _lists_kept(self) -> Top:
        return Top(self.neighbors_, self.similarities_)

    @cached_property
    def _listed_by(self) -> Cells:
        return as_cells(self._lists_kept, self._n_entities).T
