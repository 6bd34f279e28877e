"""A table that takes one event at a time, at the cost of the row that the event touches.

The rule is the reader's: a rating replaces an earlier one, and counts add up in any order.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.compute.sparse.assemble import from_lines
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.times import Lines, Times
from lacunar.data.clock import just_now
from lacunar.data.labels import UNKNOWN, Labels, joined, spelling, typed_like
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
            self._chunks = [joined(self._chunks)]
        return self._chunks[0]

    def __len__(self) -> int:
        return len(self._objects)

    def add(self, labels: Labels) -> Indices:
        """Return the positions of distinct `labels`, after adding those that are new."""
        positions = self.find(labels.tolist())
        if (missed := np.flatnonzero(positions == UNKNOWN)).size:
            new = Labels(typed_like(labels.array.take(missed), self._chunks[0].type))
            positions[missed] = np.arange(len(self), len(self) + len(missed))
            self._positions.update(zip(map(spelling, new), positions[missed].tolist(), strict=True))
            self._objects.extend(new)
            self._chunks.append(new.array)
        return positions


class GrowingCells(Cells):
    """Cells whose rows can be replaced in place. The flat arrays are rebuilt only when read."""

    def __init__(self, cells: Cells, n_fitted_columns: int) -> None:
        self._whole, self._changed = cells, dict[int, Cells]()
        self.shape, self.size, self.dtype = cells.shape, cells.size, cells.dtype
        self._transpose, self._n_fitted = None, n_fitted_columns
        self._added_columns: dict[int, dict[int, float]] = {}
        if cells.shape[1] > n_fitted_columns:
            self._index_added_columns(np.arange(cells.shape[0], dtype=np.int32), cells)

    @property
    def indptr(self) -> Offsets:  # type: ignore[override]
        return self.merged().indptr

    @property
    def indices(self) -> Indices:  # type: ignore[override]
        return self.merged().indices

    @property
    def values(self) -> Floats:  # type: ignore[override]
        return self.merged().values

    @property
    def _times(self) -> Callable[[], Times] | None:  # type: ignore[override]
        return _lazy_times(self.merged())

    @property
    def has_times(self) -> bool:
        """Whether the cells know when their lines happened."""
        return self._whole.has_times

    def take(self, rows: Indices) -> Cells:
        """Return the given rows, in time that does not depend on the others."""
        if len(rows) > _MANY_ROWS or not len(rows):
            return self.merged().take(rows)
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

    def add(self, new: Lines, rows: Indices, shape: tuple[int, int], *, as_counts: bool) -> Cells:
        """Enter `new` at the distinct `rows`, and return those rows.

        Counts add up. Those that total 0 or less are in the result, and are not kept.
        """
        self.shape = shape
        old = self.take(rows)
        totals = from_lines(Lines.joined(old.lines(), new), old.shape, add=as_counts)
        self._index_added_columns(rows, totals, as_counts=as_counts)
        cells = totals.where(lambda counts: counts > 0) if as_counts else totals
        cells = Cells(*cells.arrays, shape[1], times=cells.times)  # Worked out once for all rows.
        for k, row in enumerate(rows.tolist()):
            self._changed[row] = cells.part(slice(k, k + 1))
        self.size += cells.size - old.size
        self.dtype = np.promote_types(self.dtype, cells.dtype)
        for cached in "T", "counts", "memo", "_blocks":
            vars(self).pop(cached, None)
        return totals

    def merged(self) -> Cells:
        """Return the cells as they are now."""
        whole = self._whole
        if self._changed or whole.shape != self.shape:
            pieces, position, n_old = [], 0, whole.shape[0]
            for row in sorted({*self._changed, *range(n_old, self.shape[0])}):
                pieces += [whole.part(slice(position, min(row, n_old))), self._row(row)]
                position = min(row + 1, n_old)
            pieces.append(whole.part(slice(position, n_old)))
            self._whole, self._changed = self._stacked(pieces), {}
        return self._whole

    def _index_added_columns(self, rows: Indices, cells: Cells, *, as_counts: bool = False) -> None:
        if (added := cells.indices >= self._n_fitted).any():
            triples = rows[cells.row_indices()[added]], cells.indices[added], cells.values[added]
            for row, column, value in zip(*(part.tolist() for part in triples), strict=True):
                self._added_columns.setdefault(column, {})[row] = value
                if as_counts and value <= 0:
                    del self._added_columns[column][row]

    def _row(self, row: int) -> Cells:
        if (changed := self._changed.get(row)) is not None:
            return changed
        if row < self._whole.shape[0]:
            return self._whole.part(slice(row, row + 1))
        return Cells(*Cells.empty(1, 0).arrays, 0, times=self._whole.part(slice(0, 0)).times)

    def _stacked(self, parts: list[Cells]) -> Cells:
        cells = parts[0] if len(parts) == 1 else Cells.stacked(parts)
        values = cells.values.astype(self.dtype, copy=False)
        return Cells(cells.indptr, cells.indices, values, self.shape[1], times=_lazy_times(cells))


def _lazy_times(cells: Cells) -> Callable[[], Times] | None:
    return (lambda: cast(Times, cells.times)) if cells.has_times else None


def add_cells(table: Table, n_fitted_columns: int, events: Table) -> tuple[Table, Indices, Indices]:
    """Enter events into a table. Return it, the rows touched, and the columns to fold in.

    The first call makes a growing copy, which later calls change in place. A column that came
    after the fit is folded in again each time its cells double, which bounds the mean cost.
    """
    scale, as_counts = table.scale, table.kind == "counts"
    if not isinstance(table.cells, GrowingCells):
        table = replace(
            table,
            cells=GrowingCells(table.cells, n_fitted_columns),
            rows=GrowingLabels(table.rows.array),
            columns=GrowingLabels(table.columns.array),
            returns=deepcopy(table.returns),
        )
    events = _timed_like(events, table)
    if as_counts:
        events = _without_unmatched(_with_earlier_returns(events, table.returns), table)
    growing: Any = table
    lines, n_before = events.cells.lines(), len(table.columns)
    rows, columns = growing.rows.add(events.rows), growing.columns.add(events.columns)
    added = columns[columns >= n_fitted_columns]
    before = growing.cells.count_added(added)
    shape = len(table.rows), len(table.columns)
    new = lines._replace(columns=columns[lines.columns])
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
    if len(values := events.cells.values) and not as_counts:
        ends = min(scale.lowest, float(values.min())), max(scale.highest, float(values.max()))
        scale = replace(scale, lowest=ends[0], highest=ends[1])
    return table.with_scale(scale), rows, added[np.array(has_doubled, np.bool_)]


def _timed_like(events: Table, table: Table) -> Table:
    """Events have times if the table does. Any with none happen now, after their users' others."""
    if events.cells.has_times or not table.cells.has_times:
        return events if table.cells.has_times else events.without_times()
    rows = table.rows.find(events.rows.tolist())
    times = Times(np.full(events.n_cells, just_now(table.cells.take(rows[rows != UNKNOWN]))))
    return replace(events, cells=Cells(*events.cells.arrays, events.shape[1], times=times))


def _with_earlier_returns(events: Table, returns: Returns) -> Table:
    """Move the lines of the pairs that `events` name out of `returns`, and into the events."""
    cells, found = events.cells, list[tuple[float, ...]]()
    for row, label in enumerate(events.rows if returns else ()):
        if own := returns.get(str(spelling(label))):
            for j in cells.indices[cells.indptr[row] : cells.indptr[row + 1]].tolist():
                found += [(row, j, *line) for line in own.pop(str(spelling(events.columns[j])), ())]
    if not found:
        return events
    rows, columns, amounts, times = np.array(found).T
    earlier = Lines(rows.astype(np.int32), columns.astype(np.int32), amounts, times)
    lines = Lines.joined(earlier, cells.lines())
    return replace(events, cells=from_lines(lines, cells.shape, add=True))


def _without_unmatched(events: Table, table: Table) -> Table:
    """Set aside the returns that name a new user or item, so that they bring no label in."""
    cells = events.cells
    if (cells.values > 0).all():
        return events
    rows, columns = table.rows.find(events.rows), table.columns.find(events.columns)
    is_known = np.repeat(rows != UNKNOWN, cells.counts) & (columns != UNKNOWN)[cells.indices]
    note_returns(table.returns, cells.keep(~is_known), events.rows, events.columns)
    return events.keep(is_known | (cells.values > 0)).without_empty()


def settled(table: Table) -> Table:
    """Return `table` as it is now, so that later events do not reach it."""
    if not isinstance(table.cells, GrowingCells):
        return table
    cells = table.cells.merged()
    rows, columns = Labels(table.rows.array), Labels(table.columns.array)
    return replace(table, cells=cells, rows=rows, columns=columns, returns=deepcopy(table.returns))


def added_columns(table: Table, columns: Indices) -> Cells:
    """Return, as rows, columns that `add_cells` added."""
    return cast(GrowingCells, table.cells).take_added_columns(columns)
