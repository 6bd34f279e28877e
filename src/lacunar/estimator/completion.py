"""A table as a full matrix: its stored cells, and a model's scores in the holes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.ranking.top_n import row_blocks
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.table import Table
from lacunar.estimator.histories import Users, on_columns
from lacunar.estimator.inputs import new_cells_for
from lacunar.estimator.items import ItemFinder
from lacunar.runtime.errors import TableError, counted, listed, warn
from lacunar.runtime.memory import require_memory
from lacunar.runtime.threads import parallel_map

Scores = Callable[[Users], Floats]


def filled(
    table: Table, finder: ItemFinder, new_rows: Any, scores: Scores, *, keep: bool = True
) -> Any:
    """Return `table`, or else `new_rows`, labelled and with `scores` in the holes.

    `finder` matches the labels of new rows to the table's columns. The other cells `keep` their
    values, or else are 0.
    """
    if new_rows is None:
        return of_fitted(table, scores, keep)
    by_label = None if is_unlabelled(new_rows) else finder
    return of_new(table, new_cells_for(table, new_rows), by_label, scores, keep)


def of_fitted(table: Table, scores: Scores, keep: bool = True) -> Any:
    """Complete the table that was fitted."""
    users = Users(table.cells, np.arange(table.shape[0], dtype=np.int32))
    return labelled(_filled(users, table.rows, scores, keep), table.rows, table.columns)


def of_new(
    table: Table, new: Table, finder: ItemFinder | None, scores: Scores, keep: bool = True
) -> Any:
    """Complete rows that were not fitted. With no `finder`, their columns go by position.

    If they have all the columns, their order is kept.
    """
    cells, columns = lined_up(table, new, finder)
    matrix = _filled(Users(cells), new.rows, scores, keep)
    if len(set(columns) - {UNKNOWN}) == len(columns) == table.shape[1]:
        return labelled(matrix[:, columns], new.rows, new.columns)
    return labelled(matrix, new.rows, table.columns)


def lined_up(table: Table, new: Table, finder: ItemFinder | None) -> tuple[Cells, Indices]:
    """Return new rows over the columns of `table`, and where each of their own columns went."""
    if finder is None:
        if new.shape[1] != table.shape[1]:
            raise TableError(
                f"The new rows have {counted(new.shape[1], 'column')}, and the model has "
                f"{table.shape[1]:,}. Give them all, or give a frame with labels."
            )
        columns = np.arange(table.shape[1], dtype=np.int32)
    else:
        columns = finder.find_known(new.columns, "the new rows")
    triples = new.cells.row_indices(), columns[new.cells.indices], new.cells.values
    return on_columns(table, *triples, n_rows=new.shape[0]), columns


def is_unlabelled(source: Any) -> bool:
    """Say whether `source` is a bare array, sparse matrix or list of lists."""
    is_lists = isinstance(source, list) and all(isinstance(line, list) for line in source)
    return is_lists or isinstance(source, np.ndarray) or hasattr(type(source), "tocsr")


def _filled(users: Users, labels: Labels, scores: Scores, keep: bool) -> Floats:
    n_rows, n_columns = users.histories.shape
    job = f"The full {n_rows:,} x {n_columns:,} matrix"
    require_memory(8 * n_rows * n_columns, job, "Use predict or recommend for the cells you need.")
    if (empty := np.flatnonzero(users.histories.counts == 0)).size:
        warn(
            f"No cell is observed in {counted(len(empty), 'row')}, which only the columns' "
            f"typical values can fill: {listed(labels.take(empty))}."
        )
    matrix = np.empty((n_rows, n_columns))

    def fill(span: slice) -> None:
        part = users.part(span)
        matrix[span] = scores(part)
        cells = part.histories
        matrix[span][cells.row_indices(), cells.indices] = cells.values if keep else 0

    parallel_map(fill, row_blocks(n_rows, n_columns))
    return matrix


def labelled(matrix: Floats, rows: Labels, columns: Labels, names: Labels | None = None) -> Any:
    """Return `matrix` as a frame, unless `rows` and `columns` just count from 0.

    `names` head the frame in place of `columns`.
    """
    if all(side.array.equals(Labels.numbered(len(side)).array) for side in (rows, columns)):
        return matrix
    import pandas as pd

    return pd.DataFrame(matrix, rows.to_pandas(), (names or columns).to_pandas(), copy=False)
