"""A table to fit and the cells to test on, from a cut by time or from a second table."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Indices
from lacunar.compute.sparse.assemble import assemble, from_lines
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.pairs import ABSENT, locate
from lacunar.data.labels import UNKNOWN, Labels, uniform
from lacunar.data.table import Table
from lacunar.runtime.errors import TableError, counted, warn
from lacunar.validation.backtest import time_spans

_MOSTLY = 0.9  # A judgement: if so many users' tests follow their histories, it is a backtest.


class Fold(NamedTuple):
    """A table to fit, and other cells at its positions. Any beyond its shape have new labels.

    Attributes
    ----------
    known
        The cells of held-out users that a model is given after its fit.
    labels
        Of the test's rows and columns, where those are not the training table's.
    is_backtest
        The test came after the training. Lists are then judged for returning users alone.
    """

    train: Table
    test: Cells
    known: Table | None = None
    labels: tuple[Labels, Labels] | None = None
    is_backtest: bool = False

    @classmethod
    def of(cls, train: Table, test: Table, *, is_backtest: bool = False) -> "Fold":
        """Put the cells of `test` at the positions of `train`."""
        rows, columns = train.rows.extended(test.rows), train.columns.extended(test.columns)
        at_rows, at_columns, cells = rows.find(test.rows), columns.find(test.columns), test.cells
        triples = at_rows[cells.row_indices()], at_columns[cells.indices], cells.values
        cells = assemble(*triples, (len(rows), len(columns)), add=False)
        return cls(train, cells, None, (rows, columns), is_backtest)

    @property
    def judged(self) -> Cells:
        """The test cells by which lists are judged."""
        if not self.is_backtest:
            return self.test
        is_known = np.zeros(self.test.shape[0], np.bool_)
        is_known[: self.train.shape[0]] = self.train.cells.counts > 0
        return self.test.keep(is_known.repeat(self.test.counts))


def given_fold(train: Table, test: Table, *, keep_seen: bool) -> Fold:
    """Return a fold with the given test cells.

    If they came later, or with `keep_seen`, a pair that is in both is a repeat. Otherwise it is a
    leak, and is taken out of the training.
    """
    fold = Fold.of(train, test, is_backtest=_comes_later(test, train))
    if fold.is_backtest or keep_seen:
        return fold
    rows, columns = fold.test.row_indices(), fold.test.indices
    found = locate(train.cells, *(side[rows < train.shape[0]] for side in (rows, columns)))
    kept = np.ones(train.n_cells, np.bool_)
    kept[found[found != ABSENT]] = False
    if not kept.any():
        raise TableError("Every training cell is in the test table too. Give two separate tables.")
    if not kept.all():
        shared = counted(int(np.sum(~kept)), "cell")
        warn(f"Left {shared} out of the training, for being in the test too.")
    return fold._replace(train=train.keep(kept))


def backtest_fold(whole: Table, before: Cells, after: Cells) -> Fold:
    """Return a fold whose table is what reading the lines `before` a cut alone would give."""
    train, test = (replace(whole, cells=cells, returns={}) for cells in (before, after.gathered()))
    if whole.kind == "counts":
        train, test = train.netted(), test.netted()
    if not train.n_cells or not test.n_cells:
        raise TableError(
            f"The cut by time leaves nothing to {'test' if train.n_cells else 'train'} on. "
            "Choose another cut, a shorter horizon or fewer folds."
        )
    train, test = (
        t.restricted(t.cells.counts > 0, t.cells.column_counts() > 0) for t in (train, test)
    )
    return Fold.of(_sorted(train) if train.cells.is_local else train, test, is_backtest=True)


def _sorted(table: Table) -> Table:
    """Order the labels as the reader does, so that nothing after the cut can move a tie."""
    rows, columns = (_order(side) for side in (table.rows, table.columns))
    lines = table.cells.lines()
    i = np.argsort(rows).astype(np.int32)[lines.rows]
    j = np.argsort(columns).astype(np.int32)[lines.columns]
    return replace(
        table,
        cells=from_lines(
            lines._replace(rows=i, columns=j), table.shape, add=table.kind == "counts"
        ),
        rows=table.rows.take(rows),
        columns=table.columns.take(columns),
        titles=None if table.titles is None else table.titles.take(columns),
    )


def _order(labels: Labels) -> Indices:
    from lacunar.io.fields.ids import in_order  # Late: a saved model needs no reader.

    return labels.find(in_order(uniform(labels.array)))


def _comes_later(test: Table, train: Table) -> bool:
    if not (test.cells.has_times and train.cells.has_times):
        return False
    rows = train.rows.find(test.rows)
    starts, ends = time_spans(test.cells)[0], time_spans(train.cells)[1][rows]
    is_later = (starts >= ends)[rows != UNKNOWN]
    return bool(len(is_later) and is_later.mean() >= _MOSTLY)
