"""Dividing a table's cells into training and test."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from lacunar.compute.kernel import Flags
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.pairs import ABSENT, locate
from lacunar.data.table import Table
from lacunar.runtime.docstrings import documented
from lacunar.runtime.errors import ParameterError, TableError, counted, warn
from lacunar.runtime.parameters import Count, Natural, Positive, check_fields
from lacunar.validation.hold_out import pick, share_of_rows

Method = Literal["random", "k-fold", "leave-n-out", "time", "users"]


class Fold(NamedTuple):
    """A table to fit, and other cells at its positions. Any beyond its shape have new labels.

    `known` holds the cells of held-out users that a model is given after its fit.
    """

    train: Table
    test: Cells
    known: Table | None = None


@documented
@dataclass(frozen=True)
class Split:
    """A way to hold cells out.

    Parameters
    ----------
    method
        - "random": `test_share` of each user's cells, and never all of them.
        - "k-fold": each cell is tested once, with each user's cells dealt evenly over `n_folds`.
        - "leave-n-out": `n_held_out` random cells of each user who has more.
        - "time": the latest `test_share` of all cells. Those at the time of the cut are all test.
        - "users": `test_share` of the users are left out of the fit. They are then folded in
          from their other cells, and tested on `test_share` of their own.
    test_share, n_folds, n_held_out
        How much is held out, as each method above says.
    random_state
        The seed.

    Examples
    --------
    >>> import lacunar as lc
    >>> table = lc.read(np.ones((3, 10)), kind="counts")
    >>> [(fold.train.n_cells, fold.test.size) for fold in Split("k-fold", n_folds=3).folds(table)]
    [(20, 10), (20, 10), (20, 10)]
    """

    method: Method = "random"
    test_share: Positive = 0.2
    n_folds: Count = 5
    n_held_out: Count = 1
    random_state: Natural = 0

    def __post_init__(self) -> None:
        check_fields(self)
        if self.test_share >= 1 or self.n_folds < 2:
            raise ParameterError("A split needs a test_share below 1, and n_folds of 2 or more.")

    def folds(self, table: Table) -> Iterator[Fold]:
        """Yield the folds: `n_folds` of them for "k-fold", and otherwise one.

        Parameters
        ----------
        table
            The `Table` to divide.
        """
        cells, random = table.cells, np.random.default_rng(self.random_state)
        match self.method:
            case "random":
                yield self._fold(
                    table, pick(cells, share_of_rows(cells, self.test_share, random), random)
                )
            case "leave-n-out":
                wanted = np.where(cells.counts > self.n_held_out, self.n_held_out, 0)
                yield self._fold(table, pick(cells, wanted, random))
            case "k-fold":
                rows, turns = cells.row_indices(), np.empty(cells.size, np.int64)
                turns[np.argsort(rows + random.random(cells.size) / 2)] = np.arange(cells.size)
                for number in range(self.n_folds):
                    yield self._fold(table, turns % self.n_folds == number)
            case "time":
                yield self._fold(table, self._latest(table))
            case "users":
                eligible = random.permutation(np.flatnonzero(cells.counts > 1))
                is_out = np.zeros(table.shape[0], np.bool_)
                is_out[eligible[: max(round(self.test_share * len(eligible)), 1)]] = True
                wanted = np.maximum(share_of_rows(cells, self.test_share, random), 1) * is_out
                tested, unfitted = pick(cells, wanted, random), np.repeat(is_out, cells.counts)
                train = self._fold(table, unfitted).train
                yield Fold(train, table.cells.keep(tested), table.keep(unfitted & ~tested))

    def _fold(self, table: Table, tested: Flags) -> Fold:
        if tested.all() or not tested.any():
            raise TableError(
                f"The {self.method} split of {counted(table.n_cells, 'cell')} leaves nothing to "
                f"{'train' if tested.any() else 'test'} on. Choose another, or give more data."
            )
        return Fold(table.keep(~tested), table.cells.keep(tested))

    def _latest(self, table: Table) -> Flags:
        if table.times is None:
            raise TableError("A split by time needs times. Name their field: time= / --time-field.")
        if n_unknown := np.isnan(table.times).sum():
            raise TableError(
                f"A split by time cannot place {counted(n_unknown, 'cell')} with no time. "
                "Leave them out, or choose another split."
            )
        latest: Flags = table.times >= np.quantile(
            table.times, 1 - self.test_share, method="higher"
        )
        return latest


def given_fold(train: Table, test: Cells) -> Fold:
    """Return a fold with the given test cells. Those in both are taken out of the training."""
    pairs = test.row_indices(), test.indices
    known = pairs[0] < train.shape[0]
    found = locate(train.cells, pairs[0][known], pairs[1][known])
    kept = np.ones(train.n_cells, np.bool_)
    kept[found[found != ABSENT]] = False
    if not kept.any():
        raise TableError("Every training cell is in the test table too. Give two separate tables.")
    if not kept.all():
        shared = counted(int(np.sum(~kept)), "cell")
        warn(f"Left {shared} out of the training, for being in the test too.")
    return Fold(train.keep(kept), test)
