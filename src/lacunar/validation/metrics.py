"""How good predictions and lists are."""

from functools import cached_property

import numpy as np

from lacunar.compute.cells import Cells
from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.pairs import ABSENT, locate


def rmse(predicted: Floats, actual: Floats) -> float:
    """Return the root of the mean squared error."""
    return float(np.sqrt(np.mean(np.square(predicted - actual, dtype=np.float64))))


class Hits:
    """Which places of each user's list hold a relevant item. Each metric has one value a user.

    Parameters
    ----------
    lists
        One row of column positions for each user, best first. A short list is padded with
        positions that no column has.
    relevant
        The same users' relevant items. Each has at least one.
    """

    def __init__(self, lists: Indices, relevant: Cells) -> None:
        n_users, self.n = lists.shape
        rows = np.repeat(np.arange(n_users, dtype=np.int32), self.n)
        self._hits = (locate(relevant, rows, lists.ravel()) != ABSENT).reshape(lists.shape)
        self._n_relevant = relevant.counts

    @cached_property
    def ndcg(self) -> Floats:
        """The sum of 1 / log2(1 + rank) over the hits, as a share of the best possible."""
        gains = 1 / np.log2(np.arange(2, self.n + 2))
        ndcg: Floats = self._hits @ gains / np.cumsum(gains)[self._n_possible - 1]
        return ndcg

    @property
    def _n_possible(self) -> Indices:
        return np.minimum(self._n_relevant, self.n).astype(np.int32)
