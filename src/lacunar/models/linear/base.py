"""Recommenders whose score is a sum of item-to-item weights over the user's interactions."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.linalg.operator import sparse_product
from lacunar.compute.ranking.heap import Top
from lacunar.compute.ranking.sparse_product import Floor, best_of_product, product_among
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import scaled
from lacunar.compute.sparse.weighted_rows import add_sparse_rows, dense_column
from lacunar.data.interactions import interactions
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.fading import Fading
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import TIE_BREAK, Reasons
from lacunar.estimator.recommender import Recommender

Ranker = Callable[[Users, int, Cells, Flags], Top]


@estimator
class LinearModel(Recommender):
    """Scores are `x W`, for x a user's interactions. A model supplies W, or two ways to read it.

    An absent cell is no interaction. Items that come with an update have no weights, and score 0.
    """

    ranks_only: ClassVar[bool] = True

    @property
    def sparse_weights(self) -> Cells | None:
        """W, if it is sparse. A list then costs what the history reaches."""
        return None

    @property
    def scores_sparsely(self) -> bool:
        """Whether a list costs less than scoring every item."""
        return self.sparse_weights is not None

    def _add_scores(self, liked: Cells, out: Floats) -> None:
        """Add `liked @ W` to the float32 zeros of `out`."""
        add_sparse_rows(liked, self._sparse, out)

    def _weights_towards(self, column: int) -> Floats:
        """Return a column of W."""
        return dense_column(self._sparse, column)

    @property
    def _sparse(self) -> Cells:
        if self.sparse_weights is None:
            raise NotImplementedError
        return self.sparse_weights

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
        scores = np.pad(scores, [(0, 0), (0, n_added)]) if n_added else scores
        if self.scores_sparsely:
            scores += self._floor.scores
        return scores

    def _top(self, users: Users, n: int, hidden: Cells, allowed: Flags) -> Top:
        if not self.scores_sparsely:
            return super()._top(users, n, hidden, allowed)
        return self._top_by(self._sparse, users, n, hidden, allowed)

    def tilted(self, factors: Floats) -> Ranker:
        """Return how a sparse model ranks if each item's score is multiplied by its factor."""
        return partial(self._top_by, scaled(self._sparse, columns=factors[: self.n_fitted_items_]))

    def _top_by(self, weights: Cells, users: Users, n: int, hidden: Cells, allowed: Flags) -> Top:
        liked = self._liked(users.histories)
        return best_of_product(liked, weights, self._floor, n, hidden, allowed)

    def _scores_among(self, users: Users, columns: Indices) -> Floats:
        if not self.scores_sparsely:
            return super()._scores_among(users, columns)
        return self.with_spreads(users, columns)[0]

    def with_spreads(self, users: Users, columns: Indices) -> tuple[Floats, Floats]:
        """Return a sparse model's scores of each user's `columns`, and their spread over all."""
        return product_among(self._liked(users.histories), self._sparse, columns)

    @cached_property
    def _floor(self) -> Floor:
        return Floor.of(TIE_BREAK * self.popularity_)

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


@estimator
class FadingLinearModel(LinearModel, Fading):
    """With a half-life, x fades from the user's latest interaction, however long ago that was."""

    def _inputs(self, histories: Cells) -> Cells:
        if self.clock_ is None:
            return super()._inputs(histories)
        return self._faded(histories, from_latest=True)

    def _training_cells(self, table: Table) -> Cells:
        """Set the clock, and return X: the interactions as ones, or fading."""
        self._set_clock(table)
        return self._faded(table.cells) if self.clock_ else self._liked(table.cells)


def gram_cost(cells: Cells) -> float:
    """Estimate the operations of XᵀX. They are scattered, so each counts tenfold."""
    return 10 * float(np.square(cells.counts, dtype=np.float64).sum())


def used_shape(cells: Cells) -> tuple[int, int]:
    """Return the numbers of rows and of columns that have a cell, or 1 for none."""
    rows, columns = (int(np.count_nonzero(n)) or 1 for n in (cells.counts, cells.column_counts()))
    return rows, columns
