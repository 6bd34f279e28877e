"""User-user collaborative filtering."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.ranking.heap import Top
from lacunar.compute.ranking.knn_scoring import vote_of_users, vote_on_pairs
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import UNKNOWN
from lacunar.estimator.base import estimator
from lacunar.estimator.histories import Users, by_user
from lacunar.estimator.lists import Reasons
from lacunar.models.knn.neighbourhood import KEPT_ON_COUNTS, Neighbourhood
from lacunar.runtime.errors import UnknownLabelError
from lacunar.runtime.progress import track
from lacunar.runtime.threads import spans

_USUALLY_KEPT = 2000  # A judgement: more find voters for rarer items, and slow every list.
_NEIGHBOURS_AT_ONCE = 1 << 23
_MOST_SHARED = 1 << 25


@estimator
class UserKNN(Neighbourhood):
    """Score an item by the ratings, or purchases, of the most similar users who have it.

    `Neighbourhood` has the formula and the parameters. No similarity is stored: a user's
    neighbours are found when they are needed, so a fit is immediate and an update counts at
    once. With `max_neighbors="auto"`, voters come from the 2,000 most similar users (200 on
    counts), or `n_neighbors` if that is more. The formula is exact up to that many users.
    """

    between_users: ClassVar[bool] = True

    def _prepare(self, earlier: Self | None) -> None:
        if (
            earlier is not None
            and earlier._size == self._size
            and self._size * self._n_entities <= _MOST_SHARED
        ):
            # In a search, every size votes from one pass over the similarities.
            everyone = np.arange(self._n_entities, dtype=np.int32)
            vars(self)["_shared_lists"] = earlier._shared_lists or earlier._nearest(everyone)

    def _absorb(self, rows: Indices, new_columns: Indices) -> None:
        super()._absorb(rows, new_columns)
        self._forget_caches()

    def _find_entities(self, labels: list[Any]) -> Indices:
        rows = self.table_.rows.find(labels)
        for k in np.flatnonzero(rows == UNKNOWN):
            raise UnknownLabelError(f"The model has no user {labels[k]!r}.")
        return rows

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        votes = np.empty(len(rows))
        groups = by_user(rows, lambda n: spans(n, _NEIGHBOURS_AT_ONCE // self._size))
        for users, pairs, owners in track(groups, "Predicting"):
            centred = self._all_centred.T
            votes[pairs] = vote_on_pairs(
                self._nearest(users), owners, centred, columns[pairs], self._rule
            )
        return self._from_votes(votes, rows, columns)

    def _scores(self, users: Users) -> Floats:
        rows, columns, scores = self._blank_scores(users)
        for span in spans(len(rows), _NEIGHBOURS_AT_ONCE // 8 // self._size or 1):
            lists = self._neighbours_of(users.part(span))
            vote_of_users(lists, self._all_centred, self._rule, rows[span], columns, scores[span])
        return scores

    def _explain(self, user: Users, column: int) -> Reasons:
        centred = self._all_centred.T.part(slice(column, column + 1))
        return self._reasons(user, column, self._neighbours_of(user), centred)

    def _neighbours_of(self, users: Users) -> Top:
        if users.rows is not None:
            return self._nearest(users.rows)
        queries = self._similarity.of_strangers(self._compared(users.histories))
        return self._similarity.engine.nearest(queries, self._size, above=self._floor)

    def _nearest(self, rows: Indices) -> Top:
        if (lists := self._shared_lists) is not None:
            return Top(lists.indices[rows], lists.scores[rows])
        queries = self._similarity.of_entities(rows)
        return self._similarity.engine.nearest(queries, self._size, above=self._floor)

    @property
    def _size(self) -> int:
        usual = max(KEPT_ON_COUNTS if self._is_counts else _USUALLY_KEPT, self.n_neighbors_ or 0)
        return min(usual if self.max_neighbors == "auto" else self.max_neighbors, self._n_entities)

    @cached_property
    def _shared_lists(self) -> Top | None:
        return None

    @cached_property
    def _all_centred(self) -> Cells:
        return self._centred(self.table_.cells, self.centring_)
