"""Totals that were left in a table: margins, and the last line of an export."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import Labels
from lacunar.data.notes import omitted
from lacunar.data.table import Table
from lacunar.io.fields.names import is_total_name
from lacunar.io.fields.profile import Profile
from lacunar.io.grid import Grid, flags, is_text

_ROUNDING = 0.02  # A judgement: it admits rounded sums, at the risk of a near miss named "All".


def without_total_line(grid: Grid, fields: list[int], confirm: Callable[[], bool]) -> Grid:
    """Drop a last line that says "Total" in one of `fields`.

    Among numbers or dates the word is proof enough. Among labels it may be one of them, and
    `confirm` decides.
    """
    texts = [grid.fields[j] for j in fields if is_text(grid.fields[j])] if len(grid) > 1 else []
    above = [Profile(field[:-1]) for field in texts if is_total_name(field[-1].as_py())]
    if not above or not (above[0].is_numeric or above[0].is_date or confirm()):
        return grid
    note = omitted("unused", f"{grid.place(len(grid) - 1)}: it holds totals.")
    return replace(grid, fields=[field[:-1] for field in grid.fields]).noting(note)


def without_totals(table: Table) -> Table:
    """Leave out a row and a column that are the sums of the others, with a note.

    One with a name such as "Total" may stand anywhere, and its sums may be rounded. Any other
    must be the first or the last, with exact sums in a table where that is no coincidence.
    The limits on size for that are judgements: lower ones would drop real rows of tiny tables.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        kept_rows = _not_totals(table.rows, table.cells)
        kept_columns = _not_totals(table.columns, table.cells.T)
    sides = ("row", table.rows, kept_rows), ("column", table.columns, kept_columns)
    notes = [
        omitted("margin", f"{side} {labels[k]!r}: it is the total of the other {side}s.")
        for side, labels, kept in sides
        for k in np.flatnonzero(~kept).tolist()
    ]
    return table.restricted(kept_rows, kept_columns).noting(*notes) if notes else table


def _not_totals(labels: Labels, cells: Cells) -> Flags:
    kept, width = np.ones(len(labels), np.bool_), cells.shape[1]
    if len(labels) < 3:
        return kept
    sums = cells.run(_sum_columns, width)
    n_filled = cells.count(lambda values: values != 0)

    def line(position: int) -> tuple[Floats, Flags]:
        own = cells.take(np.array([position], np.int32))
        dense, stored = np.zeros(width), np.zeros(width, np.bool_)
        dense[own.indices], stored[own.indices] = own.values, True
        return dense, stored

    named = _named_like_totals(labels)
    for position in (*named, len(labels) - 1, 0):
        total, stored = line(position)
        if position in named:
            agrees = np.isclose(total, sums - total, rtol=_ROUNDING, atol=0)[stored]
            is_total = total.any() and 5 * agrees.sum() >= 4 * len(agrees)
        else:
            is_total = (
                np.allclose(total, sums - total, rtol=1e-9, atol=0)
                and np.count_nonzero(total) > 1
                and n_filled - np.count_nonzero(total) >= max(6, 1.5 * stored.sum())
                and np.abs(total).sum() >= 20
                and not _is_proportional(total, line(1)[0])
            )
        if is_total:
            kept[position] = False
            break
    return kept


def _sum_columns(indptr: Offsets, indices: Indices, values: Floats, width: int) -> Floats:
    stored = slice(indptr[0], indptr[-1])
    return np.bincount(indices[stored], values[stored], width).astype(np.float64)


def _named_like_totals(labels: Labels) -> list[int]:
    if not is_text(labels.array):
        return []
    hints = pc.match_substring_regex(labels.array, "(?i)tot|sum|som|all|marg|gesamt|ensemble")
    return [i for i in np.flatnonzero(flags(hints)).tolist() if is_total_name(labels[i])][-5:]


def _is_proportional(a: Floats, b: Floats) -> bool:
    """In an independent table, one row can be the sum of the others and yet be no margin."""
    return bool(b.any() and np.allclose(a * b.sum(), b * a.sum(), rtol=1e-9, atol=0))
