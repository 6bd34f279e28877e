"""The margins of a contingency table, and the matrices that they make of its cells.

Rows and columns that take no part get a scale of zero, so the cells are never copied.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lacunar.analysis.base import Side, Sides
from lacunar.compute.kernel import Flags, Floats
from lacunar.compute.linalg.dense import reciprocal
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.sparse.cells import Cells


@dataclass(frozen=True, eq=False)
class Margin:
    """One side of a table. The docstrings speak of rows, and hold for columns too.

    Attributes
    ----------
    totals
        Each row's sum over the active and the passive columns.
    active
        The rows that shape the axes. The others are passive, supplementary or empty.
    passive
        The rows that keep their part in the other side's totals, and have none in the axes.
    is_response
        This side is predicted by the other, so that its rows all weigh the same.
    is_regularised
        Each row is weighed and placed as if it also held the counts of the average row.
    """

    totals: Floats
    active: Flags
    passive: Flags
    is_response: bool
    is_regularised: bool

    @cached_property
    def size(self) -> int:
        """The number of active rows."""
        return int(self.active.sum())

    @cached_property
    def counted(self) -> Flags:
        """The rows whose cells are in the other side's totals."""
        return self.active | self.passive

    @cached_property
    def grand_total(self) -> float:
        """The sum of the counted cells."""
        return float(self.totals[self.counted].sum())

    @cached_property
    def masses(self) -> Floats:
        """Each active row's share of the grand total, and 0 for the others."""
        return self.totals * self.active / self.grand_total

    @cached_property
    def weights(self) -> Floats:
        """What each row counts for in the inertia."""
        return self.divisors(self.totals) * self.active / self.grand_total

    @cached_property
    def standardiser(self) -> Floats:
        """The factor that turns a unit vector into standard coordinates."""
        return reciprocal(np.sqrt(self.weights))

    @property
    def supplementary(self) -> Flags:
        """The rows that are placed on the map without shaping it."""
        return ~self.counted & (self.totals > 0)

    def divisors(self, totals: Floats) -> Floats:
        """Return what rows with these `totals` are divided by, to become points of the cloud."""
        if self.is_response:
            return np.full(len(totals), self.grand_total)
        return totals + self.grand_total / self.size if self.is_regularised else totals


def damp(counts: Floats) -> Floats:
    """Return log(1 + n). `log1p` is four times slower, and needed only for small fractions."""
    damped: Floats = np.log(counts + 1)
    return np.log1p(counts, out=damped, where=counts < 1)


def find_margins(
    cells: Cells, allowed: Sides[Flags], passive: Flags, response: Side | None, robust: bool
) -> Sides[Margin]:
    """Sum the table over the `allowed` rows and columns.

    Those that are not empty are active, but for the columns that are flagged as `passive`.
    """
    counts = SparsePlusLowRank(cells)
    by_row = counts @ allowed.columns.astype(np.float64)
    by_column = counts.T @ allowed.rows.astype(np.float64)
    rows, columns = allowed.rows & (by_row > 0), allowed.columns & (by_column > 0)
    return Sides(
        Margin(by_row, rows, np.zeros_like(rows), response == "rows", robust),
        Margin(
            by_column, columns & ~passive, allowed.columns & passive, response == "columns", robust
        ),
    )


def residuals(cells: Cells, rows: Margin, columns: Margin) -> SparsePlusLowRank:
    """Return X = (P - rc') / √(ab'), with P the shares, r and c the masses, a and b the weights."""
    return SparsePlusLowRank(
        cells,
        -(rows.masses * rows.standardiser)[:, None],
        (columns.masses * columns.standardiser)[:, None],
        rows.standardiser / rows.grand_total,
        columns.standardiser,
    )


def cloud(cells: Cells, own: Margin, other: Margin) -> SparsePlusLowRank:
    """Return the rows as points, supplementary ones too: centred profiles, over √b.

    Their lengths are the chi-square distances, and their products with q the coordinates.
    """
    scale = reciprocal(own.divisors(own.totals))
    centre = (other.masses * other.standardiser)[:, None]
    return SparsePlusLowRank(
        cells, -(own.totals * scale)[:, None], centre, scale, other.standardiser
    )
