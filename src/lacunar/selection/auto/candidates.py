"""The few items of a large catalogue that a mix scores for each user."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.ranking.fixed_order import FixedOrder
from lacunar.compute.ranking.sparse_product import distinct_columns, side_by_side
from lacunar.compute.sparse.cells import Cells
from lacunar.estimator.histories import Users
from lacunar.models.linear.base import LinearModel, Ranker

# Judgements. The benchmark `large-catalogue` measures what lists lose by them.
_BY_TASTE, _BY_LATEST, _BY_SALES, _USUAL_LIST = 100, 30, 40, 20
_PLACES_AT_ONCE = 200_000


class Candidates(NamedTuple):
    """A user's own items, the best by a sparse model of tastes, and those that sell."""

    by_taste: Ranker
    sales: list[FixedOrder]

    @classmethod
    def of(cls, model: LinearModel, appeal: Floats, sales: Floats) -> "Candidates":
        """Take two scores of every item. A mix adds about `appeal` to the logarithm of a taste."""
        return cls(model.tilted(np.exp(appeal)), [FixedOrder(appeal), FixedOrder(sales)])

    def usual(self, views: list[Users]) -> Indices:
        """Return each user's candidates, which depend on their history alone."""
        histories = views[0].histories
        return self._gather(_USUAL_LIST, histories, np.ones(histories.shape[1], np.bool_), views)

    def for_request(
        self, n: int, hidden: Cells, allowed: Flags
    ) -> Callable[[list[Users]], Indices] | None:
        """Return how to find enough candidates for these lists, or None if the usual ones do."""
        if n <= _USUAL_LIST and allowed.all():
            return None
        return partial(self._gather, max(n, _USUAL_LIST), hidden, allowed)

    def _gather(self, n: int, hidden: Cells, allowed: Flags, views: list[Users]) -> Indices:
        def depth(usual: int) -> int:
            return min(usual + n - _USUAL_LIST, len(allowed))

        nobody = np.empty((hidden.shape[0], 0))
        tops = [
            self.by_taste(views[0], depth(_BY_TASTE), hidden, allowed),
            self.by_taste(views[-1], depth(_BY_LATEST), hidden, allowed),
            *(index.top(nobody, depth(_BY_SALES), hidden, allowed) for index in self.sales),
        ]
        return distinct_columns(side_by_side(views[0].histories), *(top.indices for top in tops))


def by_length(lengths: Offsets) -> list[Indices]:
    """Group rows of like length, so that little is spent on padding them to the longest."""
    order = np.argsort(lengths, kind="stable").astype(np.int32)
    widths = lengths[order] + _BY_TASTE + _BY_LATEST + 2 * _BY_SALES
    groups = np.cumsum(widths) // _PLACES_AT_ONCE
    return np.split(order, np.flatnonzero(np.diff(groups)) + 1) if len(order) else []
