"""A two-way table: labelled rows and columns, and the cells that are stored."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags, Floats
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import Labels, spelling, to_frame
from lacunar.data.scale import Scale

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

Kind = Literal["ratings", "counts"]
Returns = dict[str, dict[str, list[tuple[float, float]]]]


class Guess(NamedTuple):
    """What is needed to take a bare matrix as the other kind after all."""

    first_unknown: str | None = None  # Where the first NA was. Counts may have none.
    n_nonzero: int | None = None  # If the matrix was full: the cells left without its zeros.


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A mostly empty two-way table. Make one with `lacunar.read`. It never changes.

    Parameters
    ----------
    cells
        The stored cells, as compressed sparse rows.
    rows, columns
        The labels: users and items, or documents and words.
    kind
        With "ratings" an absent cell is unknown, and a stored 0 is an observation.
        With "counts" an absent cell is zero.
    notes
        What the reader decided, merged and dropped, as sentences.
    titles
        For each column, a name to show, or null.
    returns
        The pairs whose counts total 0 or less, by the spellings of row and column: the amount and
        the time of each line. They are not cells, but later counts add to them.
    guess
        Set while `kind` is only a guess, as for a bare matrix. A model file does not keep it.
    event_weights
        What each kind of event weighs, if the lines had kinds. The counts hold these weights.
    name
        What reports call the data: the name of the file that was read, without its folder.
    """

    cells: Cells
    rows: Labels
    columns: Labels
    kind: Kind
    notes: tuple[str, ...] = ()
    titles: pa.Array | None = None
    returns: Returns = field(default_factory=dict)
    guess: Guess | None = None
    event_weights: dict[str, float] = field(default_factory=dict)
    name: str = ""

    @property
    def kind_assumed(self) -> bool:
        """Whether the kind is a guess, so that a model may take the table as the kind it needs."""
        return self.guess is not None

    @property
    def zeros_observed(self) -> bool:
        """Whether the kind is guessed to be counts, and each absent cell was written as a 0."""
        return self.guess is not None and self.guess.n_nonzero == self.n_cells

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.cells.shape

    @property
    def n_cells(self) -> int:
        """The number of stored cells."""
        return self.cells.size

    @property
    def times(self) -> Floats | None:
        """When each cell last changed: seconds since 1970, the source's own numbers, or NaN."""
        times = self.cells.times
        return times and times.latest

    @cached_property
    def scale(self) -> Scale:
        """The range, mean and spread of the stored values."""
        return Scale.of(self.cells)

    def keep(self, kept: Flags) -> "Table":
        """Return the table with only the flagged cells, and all of its labels."""
        return replace(self, cells=self.cells.keep(kept))

    def restricted(self, rows: Flags, columns: Flags) -> "Table":
        """Return the table with only the flagged rows and columns."""
        if rows.all() and columns.all():
            return self
        cells = self.cells.restricted(rows, columns)
        return replace(
            self,
            cells=cells,
            guess=Guess(n_nonzero=cells.size) if self.zeros_observed else self.guess,
            rows=self.rows.take(np.flatnonzero(rows)),
            columns=self.columns.take(np.flatnonzero(columns)),
            titles=None if self.titles is None else self.titles.filter(columns),
        )

    def without_empty(self) -> "Table":
        """Return the table without the rows and columns that have no cell."""
        if self.cells.is_local:  # Reading a small file should not have to load a kernel.
            used = np.zeros(self.shape[1], np.bool_)
            used[self.cells.indices] = True
        else:
            used = self.cells.column_counts() > 0
        return self.restricted(self.cells.counts > 0, used)

    def netted(self) -> "Table":
        """Return a table of counts without those of 0 or less. The negative become `returns`."""
        returns, spent = deepcopy(self.returns), self.cells.where(lambda totals: totals <= 0)
        note_returns(returns, spent.gathered(), self.rows, self.columns)
        return replace(self, cells=self.cells.where(lambda totals: totals > 0), returns=returns)

    def without_zeros(self) -> "Table":
        """Return a table of counts without those of 0. A full return's lines become `returns`."""
        kept = self.keep(self.cells.values != 0)
        if not self.cells.has_times:
            return kept
        return replace(kept, returns=self.keep(self.cells.values == 0).netted().returns)

    def without_times(self) -> "Table":
        """Return the table without its times."""
        if not self.cells.has_times:
            return self
        return replace(self, cells=self.cells.without_times()).with_scale(self.scale)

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
        return to_frame(fields)

    def __repr__(self) -> str:
        n_rows, n_columns = self.shape
        return f"<Table of {self.kind}: {n_rows:,} x {n_columns:,}, {self.n_cells:,} cells>"


def note_returns(returns: Returns, cells: Cells, rows: Labels, columns: Labels) -> None:
    """Enter into `returns` the cells that total less than 0, or whose lines show a full return."""
    spent, own = cells.values < 0, cells.times
    if own is not None and own.amounts is not None and (cells.values == 0).any():
        spent |= (cells.values == 0) & (
            np.minimum.reduceat(own.amounts, own.counts.cumsum() - own.counts) < 0
        )
    if spent.any():
        i, j, amounts, times = cells.keep(spent).lines()
        when = np.full(len(i), np.nan) if times is None else times
        sides = (map(spelling, side) for side in (rows.take(i), columns.take(j)))
        for row, column, amount, time in zip(*sides, amounts.tolist(), when.tolist(), strict=True):
            returns.setdefault(row, {}).setdefault(column, []).append((amount, time))
