"""Row and column effects and spreads: what is taken out of ratings before the rest is modelled."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg.dense import reciprocal
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin, row_moments, standardised
from lacunar.data.labels import UNKNOWN
from lacunar.data.scale import Scale
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import ITEM_EFFECT, MEAN, USER_EFFECT
from lacunar.estimator.state import shaped

# Judgements, in cells. More shrinkage steadies rare rows and columns, and hides real differences.
_LEAST_SHRINKAGE_OF_STARS = 3.0  # An item's first raters are its fans, which variances cannot see.
_MOST_SHRINKAGE, _SPREAD_SHRINKAGE = 1e6, 10.0


@dataclass(frozen=True)
class Biases:
    """Writes a cell as `mean + rows[i] + columns[j] + spread row_spreads[i] column_spreads[j] z`.

    A shrinkage is counted in cells: a row with that many keeps half of its raw effect. An
    infinite one leaves the effects at 0, or the spreads at 1.
    """

    mean: float
    spread: float
    row_shrinkage: float
    column_shrinkage: float
    spread_shrinkage: float
    rows: Floats = shaped("rows")
    columns: Floats = shaped("columns")
    row_spreads: Floats = shaped("rows", fill=1)
    column_spreads: Floats = shaped("columns", fill=1)

    @classmethod
    def none(cls, shape: tuple[int, int], mean: float = 0.0) -> "Biases":
        """Return effects that take out nothing but `mean`."""
        effects, spreads = map(np.zeros, shape), map(np.ones, shape)
        return cls(mean, 1.0, np.inf, np.inf, np.inf, *effects, *spreads)

    @classmethod
    def fit(
        cls,
        cells: Cells,
        scale: Scale,
        shrinkage: float | Literal["auto"] = "auto",
        *,
        center: bool = True,
        spreads: bool = False,
    ) -> "Biases":
        """Fit rows and columns in turn, by ridge.

        "auto" takes each side's shrinkage from the data, as the variance of the residuals over
        that of its effects (empirical Bayes, by Fisher's scoring).
        """
        is_auto = isinstance(shrinkage, str)
        first = 5.0 if isinstance(shrinkage, str) else float(shrinkage)
        effects = cls.none(cells.shape, scale.mean if center else 0.0)
        if center:
            effects = replace(effects, row_shrinkage=first, column_shrinkage=first)
        if spreads:
            effects = replace(effects, spread_shrinkage=_SPREAD_SHRINKAGE if is_auto else first)
        tol, max_sweeps = (1e-10, 1000) if cells.is_small and not is_auto else (1e-3, 50)
        least = _LEAST_SHRINKAGE_OF_STARS if scale.is_short else 1e-3
        for _ in range(max_sweeps if center or spreads else 0):
            before = effects
            effects = effects.T._fit_rows(cells.T)[0].T
            effects, squares = effects._fit_rows(cells)
            if spreads:
                effects = effects._with_pooled_spread(cells)
            elif first:
                effects = effects._with_least_penalty(cells)
            if is_auto and center:
                effects = effects._with_estimated_shrinkage(cells, squares, least)
            moves = effects.rows - before.rows, effects.columns - before.columns
            moved = np.abs(np.concatenate(moves)).max() / (scale.spread or 1)
            if max(moved, np.abs(effects.row_spreads - before.row_spreads).max()) <= tol:
                break
        return effects.refit_rows(cells)

    @classmethod
    def of_column_units(cls, cells: Cells, *, center: bool) -> "Biases":
        """Return each column's own mean and standard deviation, as its effect and spread.

        A column with no cells takes the others' median.
        """
        by_column, effects = cells.T, cls.none(cells.shape)
        counts, unshifted = np.maximum(by_column.counts, 1), margin(cells.shape[0])
        means = row_moments(by_column, effects.columns, unshifted)[1] / counts * center
        spreads = np.sqrt(row_moments(by_column, means, unshifted)[2] / counts)
        spreads[spreads <= 1e-12 * np.abs(means)] = 0  # A constant column stays constant.
        means[by_column.counts == 0] = np.median(means[by_column.counts > 0])
        return replace(effects, columns=means, column_spreads=spreads)

    @property
    def T(self) -> "Biases":
        """The effects of the transposed table."""
        shrinkages = self.column_shrinkage, self.row_shrinkage, self.spread_shrinkage
        sides = self.columns, self.rows, self.column_spreads, self.row_spreads
        return Biases(self.mean, self.spread, *shrinkages, *sides)

    def predict(self, rows: Indices, columns: Indices) -> Floats:
        """Return the mean plus the known effects. Positions may be `UNKNOWN`."""
        row_effects = np.where(rows == UNKNOWN, 0, self.rows[rows])
        return self.mean + row_effects + np.where(columns == UNKNOWN, 0, self.columns[columns])

    def standardise(self, cells: Cells, dtype: DTypeLike, unit: float = 1.0) -> Cells:
        """Return the z of each cell, in units of `unit`."""
        rows = margin(len(self.rows), self.rows, reciprocal(self.row_spreads * self.spread * unit))
        return standardised(cells, rows, self._column_margin(), dtype)

    def refit_rows(self, cells: Cells) -> "Biases":
        """Return the effects for other rows over the same columns."""
        n_rows = cells.shape[0]
        effects = replace(self, rows=np.zeros(n_rows), row_spreads=np.ones(n_rows))
        is_fixed = self.row_shrinkage == self.spread_shrinkage == np.inf
        return effects if is_fixed else effects._fit_rows(cells)[0]

    def take_rows(self, rows: Indices | slice) -> "Biases":
        """Return the effects of some rows."""
        return replace(self, rows=self.rows[rows], row_spreads=self.row_spreads[rows])

    def take_columns(self, columns: Indices) -> "Biases":
        """Return the effects of some columns."""
        return self.T.take_rows(columns).T

    def of_users(self, users: Users) -> "Biases":
        """Return the effects of fitted users, or of those known by their histories."""
        return (
            self.refit_rows(users.histories) if users.rows is None else self.take_rows(users.rows)
        )

    def put_rows(self, rows: Indices, effects: "Biases") -> None:
        """Overwrite the effects of some rows."""
        self.rows[rows], self.row_spreads[rows] = effects.rows, effects.row_spreads

    def terms(self, column: int) -> dict[str, float]:
        """Name the effects of the first row and `column`, for an explanation."""
        return {MEAN: self.mean, USER_EFFECT: self.rows[0], ITEM_EFFECT: self.columns[column]}

    def _column_margin(self) -> Floats:
        return margin(len(self.columns), self.mean + self.columns, reciprocal(self.column_spreads))

    def _fit_rows(self, cells: Cells) -> tuple["Biases", float]:
        """Return the effects with the rows refitted, and about their residual sum of squares."""
        columns = self._column_margin()
        weights, sums, squares = row_moments(cells, self.rows, columns)
        rows = (sums + weights * self.rows) * reciprocal(weights + self.row_shrinkage)
        if self.spread_shrinkage == np.inf:
            step = rows - self.rows
            return replace(self, rows=rows), float(
                np.sum(squares - step * (2 * sums - step * weights))
            )
        squares, prior = row_moments(cells, rows, columns)[2], self.spread_shrinkage
        spreads = np.sqrt((squares / self.spread**2 + prior) * reciprocal(cells.counts + prior))
        spreads[spreads < 1e-9] = 1
        return replace(self, rows=rows, row_spreads=spreads), float(squares.sum())

    def _with_least_penalty(self, cells: Cells) -> "Biases":
        """Move the constant from columns to rows that lowers the penalty most. Fits are equal."""
        rows, columns = cells.counts > 0, cells.T.counts > 0
        by_rows, by_columns = self.row_shrinkage, self.column_shrinkage
        excess = by_columns * self.columns.sum() - by_rows * self.rows.sum()
        shift = excess / (by_rows * rows.sum() + by_columns * columns.sum() or 1)
        return replace(self, rows=self.rows + shift * rows, columns=self.columns - shift * columns)

    def _with_pooled_spread(self, cells: Cells) -> "Biases":
        """Move the overall size of the spreads to `spread`, so that 1 is a typical one."""
        sizes = [
            np.sqrt(np.average(spreads**2, weights=side.counts))
            for spreads, side in ((self.row_spreads, cells), (self.column_spreads, cells.T))
        ]
        return replace(
            self,
            spread=float(self.spread * sizes[0] * sizes[1]),
            row_spreads=self.row_spreads / sizes[0],
            column_spreads=self.column_spreads / sizes[1],
        )

    def _with_estimated_shrinkage(self, cells: Cells, squares: float, least: float) -> "Biases":
        sides = (cells, self.row_shrinkage), (cells.T, self.column_shrinkage)
        kept = [side.counts / (side.counts + shrinkage) for side, shrinkage in sides]
        noise = max(squares, 0) / max(cells.size - sum(shares.sum() for shares in kept), 1)

        def estimate(shares: Floats, effects: Floats, shrinkage: float) -> float:
            variance = noise / shrinkage
            variance += float((effects @ effects - variance * shares.sum()) / (shares @ shares))
            ratio = noise / variance if variance * _MOST_SHRINKAGE > noise else _MOST_SHRINKAGE
            return float(max(ratio, least))

        rows = estimate(kept[0], self.rows, self.row_shrinkage)
        columns = estimate(kept[1], self.columns, self.column_shrinkage)
        return replace(self, row_shrinkage=rows, column_shrinkage=columns)


def have_different_units(cells: Cells, scale: Scale) -> bool:
    """Say whether the columns are measurements whose spreads differ beyond chance."""
    counts = cells.column_counts()
    if scale.is_short or np.quantile(counts[counts > 0], 0.1) < 3:
        return False
    spreads = Biases.of_column_units(cells, center=True).column_spreads
    usable = (counts >= 3) & (spreads > 0)
    if not usable.any():
        return False
    logs, doubts = np.log(spreads[usable]), 3 / np.sqrt(counts[usable] - 1)
    return bool(np.max(logs - doubts) - np.min(logs + doubts) > np.log(2))
