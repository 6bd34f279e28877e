"""A table that takes one event at a time, at the cost of the row that the event touches."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from lacunar.compute.assemble import assemble
from lacunar.compute.cells import Cells
from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.data.labels import UNKNOWN, Labels, spelling
from lacunar.data.table import Table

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

    def add(self, labels: Any) -> Indices:
        """Return the positions of distinct `labels`, after adding those that are new."""
        positions = self.find(labels)
        if (missed := np.flatnonzero(positions == UNKNOWN)).size:
            new = Labels.of(labels).take(missed)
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

    def add(self, new: Cells, rows: Indices, shape: tuple[int, int], *, as_counts: bool) -> None:
        """Enter `new` at the distinct `rows`. Counts add up, and go if they total 0 or less."""
        self.shape = shape
        old = self.take(rows)
        cells = assemble(
            np.concatenate([old.row_indices(), new.row_indices()]),
            np.concatenate([old.indices, new.indices]),
            np.concatenate([old.values, new.values]),
            (len(rows), shape[1]),
            add=as_counts,
        ).cells
        self._index_added_columns(rows, cells, as_counts=as_counts)
        cells = cells.where(lambda counts: counts > 0) if as_counts else cells
        for row, start, stop in zip(rows.tolist(), cells.indptr, cells.indptr[1:], strict=False):
            self._changed[row] = cells.indices[start:stop], cells.values[start:stop]
        self.size += cells.size - old.size
        self.dtype = np.promote_types(self.dtype, cells.dtype)
        for cached in "T", "counts", "_blocks":
            vars(self).pop(cached, None)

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


def add_cells(
    table: Table,
    n_fitted_columns: int,
    row_labels: Any,
    column_labels: Any,
    cells: Cells,
    titles: pa.Array | None = None,
) -> tuple[Table, Indices, Indices]:
    """Enter labelled cells into a table. Return it, the rows touched, and columns to fold in.

    The first call makes a growing copy, which later calls change in place. A column that came
    after the fit is folded in again each time its cells double, which bounds the mean cost.
    """
    scale = table.scale
    if not isinstance(table.cells, GrowingCells):
        own_labels = {
            side: GrowingLabels(getattr(table, side).array) for side in ("rows", "columns")
        }
        table = replace(table, cells=GrowingCells(table.cells, n_fitted_columns), **own_labels)  # type: ignore[arg-type]
    growing: Any = table
    n_before = len(table.columns)
    rows, columns = growing.rows.add(row_labels), growing.columns.add(column_labels)
    added = columns[columns >= n_fitted_columns]
    before = growing.cells.count_added(added)
    new = Cells(cells.indptr, columns[cells.indices], cells.values, len(table.columns))
    growing.cells.add(
        new, rows, (len(table.rows), len(table.columns)), as_counts=table.kind == "counts"
    )
    after = growing.cells.count_added(added)
    has_doubled = [a.bit_length() != b.bit_length() for a, b in zip(before, after, strict=True)]

    if table.titles is not None and (is_new := columns >= n_before).any():
        more = pa.nulls(is_new.sum()) if titles is None else titles.filter(is_new)
        table = replace(
            table, titles=pa.concat_arrays([table.titles, more.cast(table.titles.type)])
        )
    if cells.size:
        lowest, highest = (
            min(scale.lowest, cells.values.min()),
            max(scale.highest, cells.values.max()),
        )
        scale = replace(scale, lowest=float(lowest), highest=float(highest))
    return table.with_scale(scale), rows, added[np.array(has_doubled, np.bool_)]


def settled(table: Table) -> Table:
    """Return `table` as it is now, so that later events do not reach it."""
    if not isinstance(table.cells, GrowingCells):
        return table
    cells = Cells(*table.cells.arrays, table.shape[1])
    return replace(
        table, cells=cells, rows=Labels(table.rows.array), columns=Labels(table.columns.array)
    )


def added_columns(table: Table, columns: Indices) -> Cells:
    """Return, as rows, columns that `add_cells` added."""
    return cast(GrowingCells, table.cells).take_added_columns(columns)
