"""Ratings as a mean, a user's effect and an item's effect."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.ranking.fixed_order import FixedOrder
from lacunar.compute.ranking.heap import Top
from lacunar.compute.ranking.top_n import Index
from lacunar.compute.sparse.cells import Cells
from lacunar.data.table import Kind, Table
from lacunar.estimator.base import estimator
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Reasons
from lacunar.estimator.rating_model import RatingModel
from lacunar.estimator.state import learned
from lacunar.models.biases import Biases
from lacunar.runtime.parameters import Automatic, NonNegative


@estimator
class Baseline(RatingModel):
    """Predict a rating as `mean + user effect + item effect`, fitted by alternating ridge.

    An absent cell is unknown. Time O(cells) for each of about ten sweeps.

    Parameters
    ----------
    shrinkage
        Pull towards 0, in ratings: a user or item with this many keeps half of its raw effect.
        "auto" estimates it for each side, from how much its effects vary.

    Attributes
    ----------
    effects_
        Its `mean`, `rows` and `columns` are the three terms.
    """

    runs_on_spark: ClassVar[bool] = True
    kinds: ClassVar[tuple[Kind, ...]] = ("ratings",)

    shrinkage: NonNegative | Automatic = "auto"

    effects_: Biases = learned()

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try shrinkages from 1 to 30 beside the estimate."""
        return {"shrinkage": ["auto", 1, 2, 4, 8, 15, 30]}

    def _fit(self, table: Table) -> None:
        self.effects_ = Biases.fit(table.cells, table.scale, self.shrinkage)

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        return self.effects_.predict(rows, columns)

    def _predict_cold(self, rows: Indices, columns: Indices) -> Floats:
        return self.effects_.predict(rows, columns)

    def _scores(self, users: Users) -> Floats:
        effects = self.effects_.of_users(users)
        return effects.mean + effects.rows[:, None] + effects.columns

    def _top(self, users: Users, n: int, hidden: Cells, allowed: Flags) -> Top:
        if not self.ranks_by_prediction:
            return super()._top(users, n, hidden, allowed)
        top = self._catalogue.top(np.empty((hidden.shape[0], 0)), n, hidden, allowed)
        return Top(top.indices, top.scores + self.effects_.of_users(users).rows[:, None])

    def _explain(self, user: Users, column: int) -> Reasons:
        return Reasons(self.effects_.of_users(user).terms(column))

    def _absorb(self, rows: Indices, new_columns: Indices) -> None:
        self.effects_.put_rows(rows, self.effects_.refit_rows(self.table_.cells.take(rows)))

    def _chosen(self) -> dict[str, float]:
        effects = self.effects_
        return {"user shrinkage": effects.row_shrinkage, "item shrinkage": effects.column_shrinkage}

    @cached_property
    def _catalogue(self) -> Index:
        offsets = self.effects_.mean + self.effects_.columns
        return FixedOrder(offsets)
