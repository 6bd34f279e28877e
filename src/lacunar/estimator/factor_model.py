"""Recommenders whose score is `offset[item] + user_vector @ item_vector`."""

from functools import cached_property

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.ranking.heap import Top
from lacunar.compute.ranking.top_n import Index, ItemIndex
from lacunar.compute.simd import padded
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.pairs import products
from lacunar.data.growing import added_columns
from lacunar.estimator.base import estimator
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import ITEM_EFFECT, Reasons, Term
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.scorer import Embedding
from lacunar.estimator.state import learned


@estimator
class FactorModel(Recommender):
    """A recommender whose score is `item_offsets()[i] + user vector · item_vectors()[i]`.

    A subclass supplies two hooks, and gets lists, predictions, explanations and updates:

    - `_fit(table)` sets `row_factors_` and `column_factors_`.
    - `_fold_in(histories)` returns the vectors of users with those cells.

    It may also override `item_offsets`, `item_vectors`, and `_fold_in_columns` for new items.

    Attributes
    ----------
    row_factors_, column_factors_
        One row for each user, and for each item.
    """

    row_factors_: Floats = learned("rows", "rank")
    column_factors_: Floats = learned("columns", "rank")

    def _fold_in(self, histories: Cells) -> Floats:
        """Return the vectors of users with these histories."""
        raise NotImplementedError

    def _fold_in_columns(self, columns: Indices, cells: Cells) -> None:
        """Set the factors of new items, from their `cells` by user. By default they stay 0."""

    def _refit_rows(self, rows: Indices) -> None:
        """Set the factors of `rows` from their histories."""
        self.row_factors_[rows] = self._fold_in(self.table_.cells.take(rows))

    def _row_vectors(self, rows: Indices | slice) -> Floats:
        return self.row_factors_[rows]

    def item_vectors(self) -> Floats:
        """Return a vector for each item. By default, its factors."""
        return self.column_factors_

    def item_offsets(self) -> Floats:
        """Return the part of each item's score that is the same for all users. By default, 0."""
        return np.zeros(len(self.column_factors_))

    def _absorb(self, rows: Indices, new_columns: Indices) -> None:
        self._refit_rows(rows)
        if len(new_columns):
            cells = added_columns(self.table_, new_columns)
            self._fold_in_columns(new_columns, cells)
            self._forget_caches()
            self._refit_rows(np.unique(cells.indices))

    def user_vectors(self, users: Users) -> Floats:
        """Return a vector for each user: the fitted one, or else one folded in.

        Parameters
        ----------
        users
            Their histories, and their positions if they were fitted.
        """
        if users.rows is None:
            return self._fold_in(users.histories)
        return self._row_vectors(users.rows)

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        vectors, offsets = self._items_scored
        if len(rows) < len(self.row_factors_):
            users, rows = self._row_vectors(rows), np.arange(len(rows), dtype=np.int32)
        else:
            users = self._row_vectors(slice(None))
        return offsets[columns] + products(users, vectors, rows, columns)

    def _scores(self, users: Users) -> Floats:
        vectors, offsets = self._items_scored
        mine = self.user_vectors(users)
        scores: Floats = mine @ vectors[:, : mine.shape[1]].T
        return scores + offsets if offsets.any() or not self.ranks_only else scores

    def search_for(self, users: Users) -> tuple[Index, Floats]:
        """Return an index of the items, and the queries of some `users`."""
        return self._catalogue, self.user_vectors(users)

    def embedding(self) -> Embedding:
        """Return the vectors whose products are the scores."""
        return Embedding(self.item_vectors(), self.item_offsets(), self._row_vectors)

    def _scores_among(self, users: Users, columns: Indices) -> Floats:
        vectors, offsets = self._items_scored
        rows = np.arange(len(columns), dtype=np.int32).repeat(columns.shape[1])
        pairs = products(self.user_vectors(users), vectors, rows, columns.ravel())
        return offsets[columns] + pairs.reshape(columns.shape)

    @property
    def scores_sparsely(self) -> bool:
        """Whether a list costs less than scoring every item."""
        return self.ranks_only

    def _similar(self, columns: Indices, n: int, allowed: Flags) -> Top:
        if not self.column_factors_.any():
            return super()._similar(columns, n, allowed)
        return self._by_direction.most_alike(columns, n, allowed)

    def _explain(self, user: Users, column: int) -> Reasons:
        vectors, offsets = self._items_scored
        mine = self.user_vectors(user)[0].astype(np.float64)
        terms = {ITEM_EFFECT: offsets[column]} if offsets[column] else {}
        return Reasons(terms | by_factor(mine * vectors[column, : len(mine)]))

    @cached_property
    def _items_scored(self) -> tuple[Floats, Floats]:
        return padded(self.item_vectors()), self.item_offsets()

    @cached_property
    def _catalogue(self) -> Index:
        sample = self._row_vectors(slice(None, None, 1 + len(self.row_factors_) // 1000))
        typical = float(np.median(np.linalg.norm(sample, axis=1)))
        return ItemIndex(self.item_vectors(), self.item_offsets(), typical)

    @cached_property
    def _by_direction(self) -> "Directions":
        return Directions(self.column_factors_, self.table_.cells.column_counts())


class Directions:
    """Cosines between items' factors. A rare item's are mostly noise, so its cosines are shrunk."""

    def __init__(self, factors: Floats, counts: Offsets) -> None:
        # A judgement: with 10 cells, or the mean if that is less, an item is half trusted.
        trust = np.sqrt(counts / (counts + min(float(counts.mean()), 10.0)))
        lengths = np.linalg.norm(factors, axis=1)
        scale = np.divide(trust, lengths, out=np.zeros(len(trust)), where=lengths > 0)
        self._directions = (factors * scale[:, None]).astype(factors.dtype)
        self._catalogue = ItemIndex(self._directions, np.zeros(len(factors)), 1.0)

    def most_alike(self, columns: Indices, n: int, allowed: Flags) -> Top:
        """Rank the other items for each of `columns`."""
        itself = Cells(np.arange(len(columns) + 1), columns, np.ones(len(columns)), len(allowed))
        return self._catalogue.top(self._directions[columns], n, itself, allowed)


def by_factor(contributions: Floats) -> dict[str, float]:
    """Name one contribution for each factor."""
    return {Term(f"factor {k}", "factor"): float(part) for k, part in enumerate(contributions, 1)}
