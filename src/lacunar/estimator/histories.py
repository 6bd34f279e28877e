"""What users have rated or bought: from a table, from a mapping, and with new cells added."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from lacunar.compute.kernel import Indices, Offsets
from lacunar.compute.sparse.assemble import assemble
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import UNKNOWN
from lacunar.data.table import Table
from lacunar.estimator.items import ItemFinder, flat_list
from lacunar.runtime.errors import ParameterError, counted
from lacunar.runtime.parameters import Range, check_value

Value = Annotated[float, Range(-1e15, 1e15)]
"""A single event's value. A larger one would overflow the squares in float32."""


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


class PairGroup(NamedTuple):
    """Some distinct `rows`, the positions of their `pairs`, and which of the rows owns each."""

    rows: Indices
    pairs: Offsets
    owners: Indices


def by_user(rows: Indices, blocks: Callable[[int], list[slice]]) -> list[PairGroup]:
    """Group pairs by their row. `blocks` cuts a number of distinct rows into groups."""
    distinct, owners = np.unique(rows, return_inverse=True)
    order, ends = np.argsort(owners, kind="stable"), np.append(0, np.cumsum(np.bincount(owners)))
    groups = ((span, order[ends[span.start] : ends[span.stop]]) for span in blocks(len(distinct)))
    return [
        PairGroup(distinct[s], pairs, (owners[pairs] - s.start).astype(np.int32))
        for s, pairs in groups
    ]


def histories_of(table: Table, rows: Indices) -> Cells:
    """Return the cells of `rows`. An `UNKNOWN` row has none."""
    if (known := rows != UNKNOWN).all():
        return table.cells.take(rows)
    cells = table.cells.take(rows[known])
    indptr = cells.indptr[np.concatenate([[0], np.cumsum(known)])]
    return Cells(indptr, cells.indices, cells.values, table.shape[1])


def checked_value(name: str, value: Any, table: Table) -> float:
    """Return an event's value, or refuse it. None stands for the top rating, or one purchase."""
    check_value(name, value, Value | None)
    if table.kind == "counts":
        return 1.0 if value is None else float(value)
    scale = table.scale
    if value is not None and not scale.floor <= value <= scale.ceiling:
        raise ParameterError(
            f"{name} is {value:g}, far off the model's ratings of {scale.lowest:g} to "
            f"{scale.highest:g}. Correct it, or if the scale has changed, fit again."
        )
    return scale.highest if value is None else float(value)


def parse_history(history: Any, table: Table, finder: ItemFinder) -> Cells:
    """Return one row of cells from `{item: value}`. A bare item is bought once, or rated top."""
    if hasattr(history, "items") and not hasattr(history, "columns"):
        pairs = list(history.items())
    else:
        pairs = [(item, None) for item in flat_list(history, "A history")]
    values = [checked_value(f"The value of {i!r} in the history", v, table) for i, v in pairs]
    columns = finder.find_known([item for item, _ in pairs], "the history")
    return on_columns(table, np.zeros(len(pairs), np.int32), columns, np.array(values), n_rows=1)


def on_columns(table: Table, rows: Indices, columns: Indices, values: Any, n_rows: int) -> Cells:
    """Return triples as histories over the columns of `table`, skipping `UNKNOWN` columns."""
    known, is_counts = columns != UNKNOWN, table.kind == "counts"
    shape = n_rows, table.shape[1]
    cells = assemble(rows[known], columns[known], values[known], shape, add=is_counts)
    return cells.where(lambda counts: counts > 0) if is_counts else cells


def without_returns(table: Table) -> Table:
    """Drop and report the counts that total 0 or less, which are no sign of a liking."""
    if table.kind != "counts" or not (n_dropped := table.cells.count(lambda counts: counts <= 0)):
        return table
    return table.netted().noting(f"Dropped {counted(n_dropped, 'count')} of 0 or less.")
