"""A two-way table: labelled rows and columns, and the cells that are stored."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags, Floats
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import Labels, spelling
from lacunar.data.scale import Scale

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

Kind = Literal["ratings", "counts"]
Returns = dict[str, dict[str, float]]


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A mostly empty two-way table. Make one with `lacunar.read`. It never changes.

    Attributes
    ----------
    rows, columns
        The labels: users and items, or documents and words.
    kind
        With "ratings" an absent cell is unknown, and a stored 0 is an observation.
        With "counts" an absent cell is zero.
    notes
        What the reader decided, merged and dropped.
    times
        For each stored cell, when it last changed: seconds since 1970, or the source's own
        numbers. NaN where that is unknown.
    titles
        For each column, a name to show, or null.
    returns
        The counts that total less than 0, by the spellings of row and column. They are not cells,
        but later counts of their pairs add to them.
    kind_assumed
        The source was a bare matrix, so a model may take it as the kind that it expects.
    zeros_observed
        While the kind is assumed to be counts: the absent cells were zeros, and not holes.
    first_unknown
        While the kind is assumed: where the first NA was, which counts may not have.
    """

    cells: Cells
    rows: Labels
    columns: Labels
    kind: Kind
    notes: tuple[str, ...] = ()
    times: Floats | None = None
    titles: pa.Array | None = None
    returns: Returns = field(default_factory=dict)
    kind_assumed: bool = False
    zeros_observed: bool = False
    first_unknown: str | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.cells.shape

    @property
    def n_cells(self) -> int:
        """The number of stored cells."""
        return self.cells.size

    @cached_property
    def scale(self) -> Scale:
        """The range, mean and spread of the stored values."""
        return Scale.of(self.cells)

    def keep(self, kept: Flags) -> "Table":
        """Return the table with only the flagged cells, and all of its labels."""
        times = None if self.times is None else self.times[kept]
        zeros_observed = self.zeros_observed and bool(kept.all())
        cells = self.cells.keep(kept)
        return replace(self, cells=cells, times=times, zeros_observed=zeros_observed)

    def restricted(self, rows: Flags, columns: Flags) -> "Table":
        """Return the table with only the flagged rows and columns."""
        if rows.all() and columns.all():
            return self
        times = self.times
        if times is not None:
            times = times[np.repeat(rows, self.cells.counts) & columns[self.cells.indices]]
        return replace(
            self,
            cells=self.cells.restricted(rows, columns),
            rows=self.rows.take(np.flatnonzero(rows)),
            columns=self.columns.take(np.flatnonzero(columns)),
            times=times,
            titles=None if self.titles is None else self.titles.filter(columns),
        )

    def netted(self) -> "Table":
        """Return a table of counts without those of 0 or less. The negative become `returns`."""
        cells, returns = self.cells, {row: dict(own) for row, own in self.returns.items()}
        note_returns(
            returns, cells.where(lambda totals: totals < 0).gathered(), self.rows, self.columns
        )
        if not cells.is_local:
            return replace(self, cells=cells.where(lambda totals: totals > 0), returns=returns)
        return replace(self.keep(cells.values > 0), returns=returns)

    def without_times(self) -> "Table":
        """Return the table without its times."""
        return self if self.times is None else replace(self, times=None).with_scale(self.scale)

    def with_scale(self, scale: Scale) -> "Table":
        """Return the table with a scale that is already known, or that should stand for its own."""
        table = replace(self)
        vars(table)["scale"] = scale
        return table

    def names(self, side: str, positions: NDArray[np.integer[Any]]) -> list[str]:
        """Return what to call some "rows" or "columns": the title if there is one, or the label."""
        labels = (self.rows if side == "rows" else self.columns).take(positions).tolist()
        if side == "rows" or self.titles is None:
            return list(map(str, labels))
        titles = self.titles.take(positions).to_pylist()
        return [str(title or label) for title, label in zip(titles, labels, strict=True)]

    def noting(self, *notes: str) -> "Table":
        """Return the table with more notes."""
        return replace(self, notes=(*self.notes, *notes))

    def to_scipy(self) -> "csr_array":
        """Return the cells as a SciPy CSR array. A rating of 0 stays stored."""
        return self.cells.to_scipy()

    def to_frame(self) -> "pd.DataFrame":
        """Return one line for each cell: row, column, value, and time if there is one."""
        fields = {
            "row": self.rows.array.take(self.cells.row_indices()),
            "column": self.columns.array.take(self.cells.indices),
            "value": self.cells.values.astype(np.float64),
        }
        if self.times is not None:
            fields["time"] = self.times.copy()
        frame: pd.DataFrame = pa.table(fields).to_pandas()
        return frame

    def __repr__(self) -> str:
        n_rows, n_columns = self.shape
        return f"<Table of {self.kind}: {n_rows:,} x {n_columns:,}, {self.n_cells:,} cells>"


def note_returns(returns: Returns, cells: Cells, rows: Labels, columns: Labels) -> None:
    """Enter the negative totals among `cells` into `returns`."""
    if (negative := np.flatnonzero(cells.values < 0)).size:
        owners = rows.take(np.searchsorted(cells.indptr, negative, "right") - 1)
        items, totals = columns.take(cells.indices[negative]), cells.values[negative].tolist()
        for row, column, total in zip(owners, items, totals, strict=True):
            returns.setdefault(str(spelling(row)), {})[str(spelling(column))] = total
