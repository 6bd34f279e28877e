"""Ratings that lie far off the scale of the others, such as 55 among stars."""

from dataclasses import replace

import numpy as np

from lacunar.compute.kernel import Flags, Floats
from lacunar.data.scale import Scale
from lacunar.data.table import Table
from lacunar.runtime.errors import counted, warn


def without_strays(table: Table, scale: Scale | None = None) -> Table:
    """Leave out and name the ratings that are off `scale`, which by default is the table's own."""
    if table.kind != "ratings":
        return table
    own = table.scale
    floor, ceiling = (scale or own).floor, (scale or own).ceiling
    if floor <= own.lowest and own.highest <= ceiling:
        return table

    def belongs(values: Floats) -> Flags:
        return (values >= np.float64(floor)) & (values <= np.float64(ceiling))

    cells = table.cells
    strays = cells.where(lambda values: ~belongs(values)).gathered()
    by_column = strays.column_counts()
    if scale is None and (by_column > np.maximum(cells.column_counts() / 2, 2)).any():
        # That column has a unit of its own, so the table has no one scale to stray from.
        return table.with_scale(replace(own, floor=-np.inf, ceiling=np.inf))
    kept = (
        table.keep(belongs(cells.values))
        if cells.is_local
        else replace(table, cells=cells.where(belongs))
    )
    scale, first = scale or kept.scale, slice(3)
    sides = table.rows.take(strays.row_indices()[first]), table.columns.take(strays.indices[first])
    named = zip(strays.values[first], *sides, strict=True)
    warn(
        f"Left out {counted(strays.size, 'rating')} far off the scale of {scale.lowest:g} to "
        f"{scale.highest:g}: "
        + "; ".join(f"{value:g} in row {row!r}, column {column!r}" for value, row, column in named)
        + f"{'; ...' * (strays.size > 3)}. Correct the data if that is wrong."
    )
    return kept
