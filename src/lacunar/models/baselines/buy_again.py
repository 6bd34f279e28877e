"""What each user buys most often, and then what sells now."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from lacunar.compute.kernel import Flags, Floats
from lacunar.compute.ranking.heap import Top
from lacunar.compute.ranking.sparse_product import Floor, best_of_product
from lacunar.compute.sparse.cells import Cells
from lacunar.data.occasions import Occasions
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.fading import Fading, fades, recent_shares, usual_clock
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import POPULARITY, Reasons, times_taken

_BESTSELLER_PERIODS = 0.5  # A half-life whose mean age is close to one period.


@estimator
class BuyAgain(Fading):
    """Score an item by `1 + the number of times that the user took it`, plus its recent share.

    The share is below 1, so with `keep_seen` a list holds the user's own items, most frequent
    first, and then recent bestsellers. Without it, only the bestsellers are left. On a table with
    no times, a count is the number of times.

    Examples
    --------
    >>> orders = {"user": ["ann"] * 3, "item": ["tea", "jam", "tea"], "time": [1, 1, 2]}
    >>> BuyAgain().fit(orders).recommend("ann", only_seen=True).item.tolist()
    ['tea', 'jam']
    """

    runs_on_spark: ClassVar[bool] = True
    ranks_only: ClassVar[bool] = True
    usual_periods: ClassVar[float] = 8.0

    @property
    def uses_time(self) -> bool:
        """It always tells occasions apart by their times."""
        return True

    def _fit(self, table: Table) -> None:
        self._set_clock(table)
        clock = usual_clock(table.cells, _BESTSELLER_PERIODS)
        self.popularity_ = recent_shares(table.cells, clock, self.liked_)

    def _scores(self, users: Users) -> Floats:
        own = self._own(users.histories)
        scores = np.tile(self.popularity_, (own.shape[0], 1))
        scores[own.row_indices(), own.indices] += own.values
        return scores

    def _top(self, users: Users, n: int, hidden: Cells, allowed: Flags) -> Top:
        return best_of_product(self._own(users.histories), *self._as_product, n, hidden, allowed)

    @cached_property
    def _as_product(self) -> tuple[Cells, Floor]:
        return Cells.identity(len(self.popularity_)), Floor.of(self.popularity_)

    def _explain(self, user: Users, column: int) -> Reasons:
        own = self._own(user.histories)
        terms: dict[str, float] = {POPULARITY: self.popularity_[column]}
        for value in own.values[own.indices == column]:
            terms[times_taken(user.histories, column, self.table_.kind)] = float(value)
        return Reasons(terms)

    def _own(self, histories: Cells) -> Cells:
        occasions = Occasions(histories, self.liked_)
        if self.liked_ is None and not histories.has_times:
            return occasions.with_values(1 + occasions.cells.values)
        return occasions.with_values(1 + occasions.sums(fades(occasions, self.clock_)))
