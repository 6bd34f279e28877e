"""A table that takes one event at a time, at the cost of the row that the event touches.

The rule is the reader's: a rating replaces an earlier one, and counts add up in any order.
"""

from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.compute.sparse.assemble import assemble
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import UNKNOWN, Labels, spelling
from lacunar.data.table import Returns, Table, note_returns

_MANY_ROWS = 2000


class GrowingLabels(Labels):
    """Labels that can be added to in place."""

    def __init__(self, array: pa.Array) -> None:
        self._chunks = [array]

    @property
    def array(self) -> pa.Array:
        """All the labels as one array."""
        if len(self._chunks) > 1:
            self._chunks = [pa.concat_arrays(self._chunks)]
        return self._chunks[0]

    def __len__(self) -> int:
        return len(self._objects)

    def add(self, labels: Labels) -> Indices:
        """Return the positions of distinct `labels`, after adding those that are new."""
        positions = self.find(labels.tolist())
        if (missed := np.flatnonzero(positions == UNKNOWN)).size:
            new = labels.take(missed)
            positions[missed] = np.arange(len(self), len(self) + len(missed))
            typed = Labels(self._chunks[0][:0]).extended(new)
            if typed.array.type == self._chunks[0].type:
                self._positions.update(
                    zip(map(spelling, typed), positions[missed].tolist(), strict=True)
                )
                self._objects.extend(typed)
                self._chunks.append(typed.array)
            else:  # They all become text.
                self.__dict__ = {"_chunks": [self.extended(new).array]}
        return positions


class GrowingCells(Cells):
    """Cells whose rows can be replaced in place. The flat arrays are rebuilt only when read."""

    def __init__(self, cells: Cells, n_fitted_columns: int) -> None:
        self._whole, self._changed = cells, dict[int, tuple[Indices, Floats]]()
        self.shape, self.size, self.dtype = cells.shape, cells.size, cells.dtype
        self._transpose, self._n_fitted = None, n_fitted_columns
        self._added_columns: dict[int, dict[int, float]] = {}
        if cells.shape[1] > n_fitted_columns:
            self._index_added_columns(np.arange(cells.shape[0], dtype=np.int32), cells)

    @property
    def indptr(self) -> Offsets:  # type: ignore[override]
        return self._merged().indptr

    @property
    def indices(self) -> Indices:  # type: ignore[override]
        return self._merged().indices

    @property
    def values(self) -> Floats:  # type: ignore[override]
        return self._merged().values

    def take(self, rows: Indices) -> Cells:
        """Return the given rows, in time that does not depend on the others."""
        if len(rows) > _MANY_ROWS or not len(rows):
            return self._merged().take(rows)
        return self._stacked([self._row(row) for row in rows.tolist()])

    def take_added_columns(self, columns: Indices) -> Cells:
        """Return columns that came after the fit, as rows."""
        lines = [sorted(self._added_columns.get(column, {}).items()) for column in columns.tolist()]
        pairs = np.array([cell for line in lines for cell in line]).reshape(-1, 2)
        indptr = np.cumsum([0, *map(len, lines)])
        return Cells(indptr, pairs[:, 0].astype(np.int32), pairs[:, 1].copy(), self.shape[0])

    def count_added(self, columns: Indices) -> list[int]:
        """Return the number of cells in each of the columns that came after the fit."""
        return [len(self._added_columns.get(column, ())) for column in columns.tolist()]

    def add(self, new: Cells, rows: Indices, shape: tuple[int, int], *, as_counts: bool) -> Cells:
        """Enter `new` at the distinct `rows`, and return those rows.

        Counts add up. Those that total 0 or less are in the result, and are not kept.
        """
        self.shape = shape
        old = self.take(rows)
        totals = assemble(
            np.concatenate([old.row_indices(), new.row_indices()]),
            np.concatenate([old.indices, new.indices]),
            np.concatenate([old.values, new.values]),
            (len(rows), shape[1]),
            add=as_counts,
        ).cells
        self._index_added_columns(rows, totals, as_counts=as_counts)
        cells = totals.where(lambda counts: counts > 0) if as_counts else totals
        for row, start, stop in zip(rows.tolist(), cells.indptr, cells.indptr[1:], strict=False):
            self._changed[row] = cells.indices[start:stop], cells.values[start:stop]
        self.size += cells.size - old.size
        self.dtype = np.promote_types(self.dtype, cells.dtype)
        for cached in "T", "counts", "_blocks":
            vars(self).pop(cached, None)
        return totals

    def _index_added_columns(self, rows: Indices, cells: Cells, *, as_counts: bool = False) -> None:
        if (added := cells.indices >= self._n_fitted).any():
            triples = rows[cells.row_indices()[added]], cells.indices[added], cells.values[added]
            for row, column, value in zip(*(part.tolist() for part in triples), strict=True):
                self._added_columns.setdefault(column, {})[row] = value
                if as_counts and value <= 0:
                    del self._added_columns[column][row]

    def _row(self, row: int) -> tuple[Indices, Floats]:
        if row in self._changed:
            return self._changed[row]
        whole = self._whole
        span = slice(*whole.indptr[row : row + 2]) if row < whole.shape[0] else slice(0)
        return whole.indices[span], whole.values[span]

    def _stacked(self, rows: list[tuple[Indices, Floats]]) -> Cells:
        indices, values = zip(*rows, strict=True)
        indptr = np.cumsum([0, *map(len, indices)])
        return Cells(
            indptr, np.concatenate(indices), np.concatenate(values, dtype=self.dtype), self.shape[1]
        )

    def _merged(self) -> Cells:
        whole = self._whole
        if self._changed or whole.shape != self.shape:
            counts, pieces, position = np.zeros(self.shape[0], np.int64), [], 0
            counts[: whole.shape[0]] = whole.counts
            for row in [*sorted(self._changed), self.shape[0]]:
                span = slice(whole.indptr[position], whole.indptr[min(row, whole.shape[0])])
                pieces += [(whole.indices[span], whole.values[span]), self._row(row)]
                counts[row : row + 1], position = len(pieces[-1][0]), min(row + 1, whole.shape[0])
            flat, indptr = self._stacked(pieces), np.concatenate([[0], np.cumsum(counts)])
            self._whole, self._changed = Cells(indptr, flat.indices, flat.values, self.shape[1]), {}
        return self._whole


def add_cells(table: Table, n_fitted_columns: int, events: Table) -> tuple[Table, Indices, Indices]:
    """Enter events into a table. Return it, the rows touched, and the columns to fold in.

    The first call makes a growing copy, which later calls change in place. A column that came
    after the fit is folded in again each time its cells double, which bounds the mean cost.
    """
    scale, as_counts = table.scale, table.kind == "counts"
    if not isinstance(table.cells, GrowingCells):
        table = replace(
            table.without_times(),
            cells=GrowingCells(table.cells, n_fitted_columns),
            rows=GrowingLabels(table.rows.array),
            columns=GrowingLabels(table.columns.array),
            returns=deepcopy(table.returns),
        )
    if as_counts:
        events = _without_unmatched(_with_earlier_returns(events, table.returns), table)
    growing: Any = table
    cells, n_before = events.cells, len(table.columns)
    rows, columns = growing.rows.add(events.rows), growing.columns.add(events.columns)
    added = columns[columns >= n_fitted_columns]
    before = growing.cells.count_added(added)
    shape = len(table.rows), len(table.columns)
    new = Cells(cells.indptr, columns[cells.indices], cells.values, shape[1])
    totals = growing.cells.add(new, rows, shape, as_counts=as_counts)
    if as_counts:
        note_returns(table.returns, totals, events.rows, table.columns)
    after = growing.cells.count_added(added)
    has_doubled = [a.bit_length() != b.bit_length() for a, b in zip(before, after, strict=True)]

    if table.titles is not None and (is_new := columns >= n_before).any():
        more = pa.nulls(is_new.sum()) if events.titles is None else events.titles.filter(is_new)
        table = replace(
            table, titles=pa.concat_arrays([table.titles, more.cast(table.titles.type)])
        )
    if cells.size and not as_counts:
        ends = min(scale.lowest, cells.values.min()), max(scale.highest, cells.values.max())
        scale = replace(scale, lowest=float(ends[0]), highest=float(ends[1]))
    return table.with_scale(scale), rows, added[np.array(has_doubled, np.bool_)]


def _with_earlier_returns(events: Table, returns: Returns) -> Table:
    """Move the negative totals of the pairs that `events` name out of `returns`, and into them."""
    cells, found = events.cells, list[tuple[int, int, float]]()
    for row, label in enumerate(events.rows if returns else ()):
        if own := returns.get(str(spelling(label))):
            columns = cells.indices[cells.indptr[row] : cells.indptr[row + 1]].tolist()
            names = {j: str(spelling(events.columns[j])) for j in columns}
            found += [(row, j, own.pop(name)) for j, name in names.items() if name in own]
    if not found:
        return events
    sides = zip((cells.row_indices(), cells.indices, cells.values), np.array(found).T, strict=True)
    i, j, values = (np.append(*side) for side in sides)
    cells = assemble(i.astype(np.int32), j.astype(np.int32), values, cells.shape, add=True)[0]
    return replace(events, cells=cells, times=None)


def _without_unmatched(events: Table, table: Table) -> Table:
    """Set aside the returns that name a new user or item, so that they bring no label in."""
    cells = events.cells
    if (cells.values > 0).all():
        return events
    rows, columns = table.rows.find(events.rows), table.columns.find(events.columns)
    is_known = np.repeat(rows != UNKNOWN, cells.counts) & (columns != UNKNOWN)[cells.indices]
    note_returns(table.returns, cells.keep(~is_known), events.rows, events.columns)
    events = events.keep(is_known | (cells.values > 0))
    return events.restricted(events.cells.counts > 0, events.cells.column_counts() > 0)


def settled(table: Table) -> Table:
    """Return `table` as it is now, so that later events do not reach it."""
    if not isinstance(table.cells, GrowingCells):
        return table
    cells = Cells(*table.cells.arrays, table.shape[1])
    rows, columns = Labels(table.rows.array), Labels(table.columns.array)
    return replace(table, cells=cells, rows=rows, columns=columns, returns=deepcopy(table.returns))


def added_columns(table: Table, columns: Indices) -> Cells:
    """Return, as rows, columns that `add_cells` added."""
    return cast(GrowingCells, table.cells).take_added_columns(columns)
