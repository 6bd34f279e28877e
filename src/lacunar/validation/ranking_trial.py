"""Judging lists on interactions that were held out."""

from dataclasses import dataclass

import numpy as np

from lacunar.compute.kernel import Flags, Indices
from lacunar.compute.ranking.heap import Top
from lacunar.compute.sparse.cells import Cells
from lacunar.validation.hold_out import hold_out
from lacunar.validation.metrics import Hits

_LIST_LENGTH = 10
_FEWEST_USERS = 30


@dataclass(frozen=True)
class RankingTrial:
    """Cells to train on, and the `rows` whose `relevant` cells a list should find."""

    train: Cells
    rows: Indices
    histories: Cells
    relevant: Cells

    @classmethod
    def of(
        cls, cells: Cells, random: np.random.Generator, max_users: int = 5000
    ) -> "RankingTrial | None":
        """Hold out a fifth of some users' cells. With too few users to judge by, return None."""
        train, test = hold_out(cells, 0.2, random, max_rows=max_users)
        rows = np.flatnonzero(test.counts).astype(np.int32)
        if len(rows) < _FEWEST_USERS:
            return None
        return cls(train, rows, train.take(rows), test.take(rows))

    @property
    def request(self) -> tuple[int, Cells, Flags]:
        """The length of a list, the cells that it must not hold, and the allowed columns."""
        return _LIST_LENGTH, self.histories, np.ones(self.train.shape[1], np.bool_)

    def ndcg(self, top: Top) -> float:
        """Return the mean nDCG of the lists for `rows`."""
        return float(Hits(top.indices, self.relevant, _LIST_LENGTH).ndcg.mean())
