"""Recommenders whose score is a sum of item-to-item weights over the user's interactions."""

from typing import ClassVar

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg.operator import sparse_product
from lacunar.compute.sparse.cells import Cells
from lacunar.data.interactions import interactions
from lacunar.estimator.base import estimator
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Reasons
from lacunar.estimator.recommender import Recommender


@estimator
class LinearModel(Recommender):
    """Scores are `x W`, for x a user's interactions. A model supplies two ways to read W.

    An absent cell is no interaction. Items that come with an update have no weights, and score 0.
    """

    ranks_only: ClassVar[bool] = True

    def _add_scores(self, liked: Cells, out: Floats) -> None:
        """Add `liked @ W` to the float32 zeros of `out`."""
        raise NotImplementedError

    def _weights_towards(self, column: int) -> Floats:
        """Return a column of W."""
        raise NotImplementedError

    def _inputs(self, histories: Cells) -> Cells:
        """Return x. By default it is 1 for each interaction."""
        return interactions(histories, self.liked_)

    def _liked(self, histories: Cells) -> Cells:
        """Return x over the items that were fitted."""
        liked = self._inputs(histories)
        if liked.shape[1] > self.n_fitted_items_:
            liked = Cells(
                *liked.keep(liked.indices < self.n_fitted_items_).arrays, self.n_fitted_items_
            )
        return liked

    def _scores(self, users: Users) -> Floats:
        n_users, n_items = users.histories.shape
        scores = np.zeros((n_users, self.n_fitted_items_), np.float32)
        self._add_scores(self._liked(users.histories), scores)
        n_added = n_items - self.n_fitted_items_
        return np.pad(scores, [(0, 0), (0, n_added)]) if n_added else scores

    def _column(self, column: int) -> Floats:
        is_fitted = column < self.n_fitted_items_
        return self._weights_towards(column) if is_fitted else np.zeros(self.n_fitted_items_)

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        if len(rows) < 2 or (columns != columns[0]).any():
            return super()._predict(rows, columns)
        weights = self._column(int(columns[0]))[:, None].astype(np.float64)
        return sparse_product(self._liked(self.table_.cells.take(rows)), weights)[:, 0]

    def _explain(self, user: Users, column: int) -> Reasons:
        _, items, inputs = self._liked(user.histories).arrays
        return Reasons({}, items, inputs * self._column(column)[items].astype(np.float64))


def gram_cost(cells: Cells) -> float:
    """Estimate the operations of XᵀX. They are scattered, so each counts tenfold."""
    return 10 * float(np.square(cells.counts, dtype=np.float64).sum())


def used_shape(cells: Cells) -> tuple[int, int]:
    """Return the numbers of rows and of columns that have a cell, or 1 for none."""
    rows, columns = (int(np.count_nonzero(n)) or 1 for n in (cells.counts, cells.column_counts()))
    return rows, columns
