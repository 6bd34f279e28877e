"""Putting the lines of pairs that total 0 or less back among a table's cells."""

from dataclasses import replace

import numpy as np

from lacunar.compute.sparse.assemble import from_lines
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.times import Lines
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.table import Table


def with_returns(table: Table) -> Table:
    """Return a table that has the lines of `table.returns` too."""
    pairs = [(user, *pair) for user, own in table.returns.items() for pair in own.items()]
    found = [(user, item, *line) for user, item, lines in pairs for line in lines]
    if not found:
        return table
    users, items, amounts, times = map(list, zip(*found, strict=True))
    rows, columns, titles = table.rows, table.columns, table.titles
    if table.cells.is_local:  # On Spark the shape is fixed, so labels with no other line stay out.
        rows = rows.extended(Labels.of(dict.fromkeys(users)))
        columns = columns.extended(Labels.of(dict.fromkeys(items)))
    i, j = rows.find(users), columns.find(items)

    def joined(block: Cells, span: slice) -> Cells:
        n_rows = len(rows) if table.cells.is_local else block.shape[0]
        own = (i >= span.start) & (i < span.start + n_rows) & (j != UNKNOWN)
        more = Lines(
            i[own] - np.int32(span.start), j[own], np.array(amounts)[own], np.array(times)[own]
        )
        return from_lines(Lines.joined(block.lines(), more), (n_rows, len(columns)), add=True)

    if titles is not None:
        titles = titles.take([*range(len(titles)), *[None] * (len(columns) - len(titles))])
    cells = table.cells.rewrite(joined)
    return replace(table, cells=cells, rows=rows, columns=columns, titles=titles, returns={})
