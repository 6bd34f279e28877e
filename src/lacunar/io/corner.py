"""A table of counts whose supplementary rows and columns meet in an empty corner."""

import io
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lacunar.data.kinds import as_kind
from lacunar.data.labels import spelling
from lacunar.data.notes import Note
from lacunar.data.table import Kind, Table
from lacunar.io.formats.files import rereadable
from lacunar.io.layouts.blanks import is_wide, noting_blanks
from lacunar.io.options import LayoutError
from lacunar.io.read import as_table
from lacunar.runtime.errors import TableError, listed

CORNER = "corner"
"""The topic of a note whose value has such rows, such columns, and whether they are the last."""


def read_counts(source: Any, is_expected: bool = False, **options: Any) -> Table:
    """Read `source` as counts. The cells without a number may be exactly those of a corner.

    That is where the last rows meet the last columns, at least two of each. If one `is_expected`,
    it may lie anywhere, and be of any size.
    """
    source = rereadable(source)

    def read(kind: Kind) -> Table:
        if isinstance(source, io.BytesIO):
            source.seek(0)
        return as_table(source, kind, net_returns=False, **options)

    try:
        table = read("counts")
    except LayoutError:
        raise
    except TableError:  # It may be for an NA.
        with suppress(TableError):
            if cornered := _cornered(read("ratings"), is_expected):
                return cornered
        raise
    if table.kind == "ratings":
        return _cornered(table, is_expected) or table
    if is_wide(table) and table.cells.is_local and _ends_empty(table):  # Blanks, or zeros.
        with suppress(TableError):
            return _cornered(read("ratings"), False) or table
    return table


def _ends_empty(table: Table) -> bool:
    last = table.cells.part(slice(max(table.shape[0] - 2, 0), table.shape[0]))
    is_full_enough = 4 * table.n_cells > math.prod(table.shape)  # Or no second reading.
    return is_full_enough and bool(last.indices.max(initial=0) < table.shape[1] - 2)


def _cornered(table: Table, is_expected: bool) -> Table | None:
    (n_rows, n_columns), cells = table.shape, table.cells
    if table.kind != "ratings":
        return None
    rows = np.flatnonzero(cells.counts < n_columns)
    columns = np.flatnonzero(cells.column_counts() < n_rows)
    is_block = 0 < len(rows) * len(columns) == n_rows * n_columns - cells.size
    if not is_block or min(n_rows - len(rows), n_columns - len(columns)) < 2:
        return None
    is_last = (rows[0], columns[0]) == (n_rows - len(rows), n_columns - len(columns))
    is_evident = bool(is_last and min(len(rows), len(columns)) > 1)
    if not (is_expected or is_evident):
        return None
    named = table.rows.take(rows), table.columns.take(columns)
    text = (
        f"There are no counts where the rows {listed(named[0])} meet the columns "
        f"{listed(named[1])}, so all of these are supplementary."
    )
    counts = as_kind(replace(table, guess=None), "counts", "as the job expects")
    return noting_blanks(counts, 0).noting(
        Note(text, CORNER, [*(list(map(spelling, labels)) for labels in named), is_evident])
    )
