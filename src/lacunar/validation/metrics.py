"""How good predictions and lists are."""

from functools import cached_property

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.pairs import ABSENT, locate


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
    n
        The length that was asked for.
    """

    def __init__(self, lists: Indices, relevant: Cells, n: int) -> None:
        n_users, self.n = len(lists), n
        rows = np.repeat(np.arange(n_users, dtype=np.int32), lists.shape[1])
        self._hits = (locate(relevant, rows, lists.ravel()) != ABSENT).reshape(lists.shape)
        self._n_relevant = relevant.counts

    @property
    def ndcg(self) -> Floats:
        """The sum of 1 / log2(1 + rank) over the hits, as a share of the best possible."""
        length = self._hits.shape[1]
        longest = min(self.n, int(self._n_relevant.max(initial=0)))
        gains = 1 / np.log2(2 + np.arange(max(length, longest)))
        ideal = np.cumsum(gains)[np.minimum(self._n_relevant, self.n) - 1]
        ndcg: Floats = self._hits @ gains[:length] / ideal
        return ndcg

    @property
    def precision(self) -> Floats:
        """The hits over n, however short the list is."""
        return self._n_hits / self.n

    @property
    def recall(self) -> Floats:
        """The hits over the number of relevant items."""
        return self._n_hits / self._n_relevant

    @property
    def hit_rate(self) -> Floats:
        """1 if there is any hit."""
        return np.minimum(self._n_hits, 1.0)

    @property
    def map(self) -> Floats:
        """The sum of the precision up to each hit, over the number of relevant items."""
        precisions = np.cumsum(self._hits, axis=1) / np.arange(1, self._hits.shape[1] + 1)
        average: Floats = np.sum(precisions * self._hits, axis=1) / self._n_relevant
        return average

    @property
    def mrr(self) -> Floats:
        """1 / the rank of the first hit, or 0."""
        reciprocal: Floats = self.hit_rate / (1 + np.argmax(self._hits, axis=1))
        return reciprocal

    @cached_property
    def _n_hits(self) -> Floats:
        n_hits: Floats = self._hits.sum(axis=1, dtype=np.float64)
        return n_hits
