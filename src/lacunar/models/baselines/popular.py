"""The same best-sellers for everyone."""

from typing import ClassVar

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.ranking.top_n import Index
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.fading import Fading, recent_shares
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import POPULARITY, Reasons


@estimator
class Popular(Fading):
    """Score an item by the share of users who bought it, or rated it in the top quarter.

    It is the bar that any personal list must clear. An absent cell is no interaction. With a
    `half_life`, it lists recent bestsellers.

    Examples
    --------
    >>> import lacunar as lc
    >>> Popular().fit(lc.read([[1, 1, 0], [0, 1, 0]], kind="counts")).popularity_.tolist()
    [0.5, 1.0, 0.0]
    """

    runs_on_spark: ClassVar[bool] = True
    ranks_only: ClassVar[bool] = True
    usual_periods: ClassVar[float] = 0.25

    def _fit(self, table: Table) -> None:
        self._set_clock(table)
        if self.clock_:  # Otherwise it is the `popularity_` that every recommender learns.
            self.popularity_ = recent_shares(table.cells, self.clock_, self.liked_)

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        return self.popularity_[columns]

    def _scores(self, users: Users) -> Floats:
        return np.tile(self.popularity_, (users.histories.shape[0], 1))

    def search_for(self, users: Users) -> tuple[Index, Floats]:
        """Return an index of the items, and the queries of some `users`."""
        return self._popular_search(users.histories.shape[0])

    def _scores_among(self, users: Users, columns: Indices) -> Floats:
        return self.popularity_[columns]

    @property
    def scores_sparsely(self) -> bool:
        """Whether a list costs less than scoring every item."""
        return True

    def _explain(self, user: Users, column: int) -> Reasons:
        return Reasons({POPULARITY: self.popularity_[column]})
