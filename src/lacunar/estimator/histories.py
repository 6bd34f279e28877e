"""What users have rated or bought: from a table, from a mapping, and with new cells added."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lacunar.compute.assemble import assemble
from lacunar.compute.cells import Cells
from lacunar.compute.kernel import Indices
from lacunar.data.labels import UNKNOWN
from lacunar.data.table import Table
from lacunar.estimator.items import ItemFinder, as_list
from lacunar.estimator.parameters import check_value
from lacunar.runtime.errors import counted


class Users(NamedTuple):
    """The users to score. Those with no `rows` in the fitted table are known by history alone."""

    histories: Cells
    rows: Indices | None = None

    def take(self, positions: Indices) -> "Users":
        """Return some of the users."""
        rows = None if self.rows is None else self.rows[positions]
        return Users(self.histories.take(positions), rows)

    def part(self, span: slice) -> "Users":
        """Return a run of the users."""
        return Users(self.histories.part(span), None if self.rows is None else self.rows[span])


def histories_of(table: Table, rows: Indices) -> Cells:
    """Return the cells of `rows`. An `UNKNOWN` row has none."""
    known = rows != UNKNOWN
    cells = table.cells.take(rows[known])
    indptr = cells.indptr[np.concatenate([[0], np.cumsum(known)])]
    return Cells(indptr, cells.indices, cells.values, table.shape[1])


def parse_history(history: Any, table: Table, finder: ItemFinder) -> Cells:
    """Return one row of cells from `{item: value}`. A bare item is bought once, or rated top."""
    if not isinstance(history, Mapping) and not hasattr(history, "items"):
        history = dict.fromkeys(as_list(history))
    pairs = list(history.items())
    for item, value in pairs:
        check_value(f"The value of {item!r} in the history", value, float | None)
    default = table.scale.highest if table.kind == "ratings" else 1.0
    values = np.array([default if value is None else value for _, value in pairs], np.float64)
    columns = finder.find_known([item for item, _ in pairs], "the history")
    return on_columns(table, np.zeros(len(pairs), np.int32), columns, values, n_rows=1)


def on_columns(table: Table, rows: Indices, columns: Indices, values: Any, n_rows: int) -> Cells:
    """Return triples as histories over the columns of `table`, skipping `UNKNOWN` columns."""
    known, is_counts = columns != UNKNOWN, table.kind == "counts"
    shape = n_rows, table.shape[1]
    cells = assemble(rows[known], columns[known], values[known], shape, add=is_counts).cells
    return cells.where(lambda counts: counts > 0) if is_counts else cells


def without_returns(table: Table) -> Table:
    """Drop and report the counts that total 0 or less, which are no sign of a liking."""
    if table.kind != "counts" or table.scale.lowest > 0:
        return table
    kept = table.keep(table.cells.values > 0)
    if kept.n_cells == table.n_cells:
        return table
    return kept.noting(f"Dropped {counted(table.n_cells - kept.n_cells, 'count')} of 0 or less.")


def merged(table: Table, new: Table) -> Table:
    """Return `table` with the cells of `new`. Ratings replace the old ones, and counts add."""
    rows, columns = table.rows.extended(new.rows), table.columns.extended(new.columns)
    old, added = table.cells, new.cells
    cells = assemble(
        np.concatenate([old.row_indices(), rows.find(new.rows)[added.row_indices()]]),
        np.concatenate([old.indices, columns.find(new.columns)[added.indices]]),
        np.concatenate([old.values, added.values]),
        (len(rows), len(columns)),
        add=table.kind == "counts",
    ).cells
    titles = table.titles
    if titles is not None:
        positions = new.columns.find(columns[len(titles) :])
        more = pa.nulls(len(positions)) if new.titles is None else new.titles.take(positions)
        titles = pa.concat_arrays([titles, more.cast(titles.type)])
    return without_returns(replace(table, cells=cells, rows=rows, columns=columns, titles=titles))
