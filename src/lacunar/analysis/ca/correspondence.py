"""What plain, sparse and multiple correspondence analysis share: from a table to coordinates."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from lacunar.analysis.base import SIDES, Analysis, Side, Sides, axes, by_axis, opposite
from lacunar.analysis.ca import contingency
from lacunar.analysis.ca.margins import Margin, cloud, damp, find_margins, residuals
from lacunar.analysis.ca.points import Points, Scaling
from lacunar.analysis.new_data import multiply_new
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.compute.linalg.dense import reciprocal
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import Decomposition
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.connected import connected_blocks
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.io.options import option
from lacunar.runtime.errors import ParameterError, TableError, counted, listed, warn
from lacunar.runtime.parameters import Level, check_value

if TYPE_CHECKING:
    import pandas as pd

NOISE = 1e-7
"""Singular values are at most 1. One below this is rounding."""

# Clusters take up to five axes that are above average, which is FactoMineR's number, and further
# ones only if they stand out. The rest are judgements: in a large survey chance alone would let in
# axes that one category makes, and with many axes Ward's time nears the square of the points.
_USUAL_AXES, _MOST_AXES, _CLEARLY, _MOST_POINTS = 5, 10, 1.5, 30_000


class ChiSquare(NamedTuple):
    """A test of independence between rows and columns."""

    statistic: float
    degrees_of_freedom: int
    p_value: float


@estimator
class Correspondence(Analysis):
    """Places the rows and columns of a table of counts on shared axes. An absent cell is zero.

    Parameters
    ----------
    supplementary_rows, supplementary_columns
        Labels to place on the map without letting them shape it.
    largest_block
        If the table falls into blocks that share no row or column, analyse the heaviest alone.

    Attributes
    ----------
    robust_
        Whether the counts were damped, and the margins regularised.
    """

    is_survey: ClassVar[bool] = False
    _input_tags: ClassVar[dict[str, bool]] = {"positive_only": True}

    supplementary_rows: Sequence[Any] = ()
    supplementary_columns: Sequence[Any] = ()
    largest_block: bool = False

    robust_: bool = learned()
    _row_totals: Floats = learned("rows")
    _column_totals: Floats = learned("columns")
    _active_rows: Flags = learned("rows")
    _active_columns: Flags = learned("columns")
    _passive_columns: Flags | None = learned("columns")
    _row_projections: Floats = learned("rows", "axes")
    _column_projections: Floats = learned("columns", "axes")
    _row_squares: Floats = learned("rows")
    _column_squares: Floats = learned("columns")
    _response: Side | None = learned()
    _why_not_counts: str | None = learned()

    @property
    def eigenvalues_(self) -> Floats:
        """The inertia of each axis: the square of its singular value."""
        return self.singular_values_**2

    @property
    def total_inertia_(self) -> float:
        """The inertia of all axes, fitted or not. In a symmetric analysis it is χ² / n."""
        return float(self._margins.rows.weights @ self._row_squares)

    @property
    def explained_inertia_(self) -> Floats:
        """Each axis's share of the total inertia."""
        return self.eigenvalues_ / (self.total_inertia_ or 1.0)

    @property
    def tau_(self) -> float | None:
        """Goodman and Kruskal's τ: how much the predictor cuts the error in guessing the response.

        None in a symmetric analysis.
        """
        if self._response is None:
            return None
        return self.total_inertia_ / float(1 - np.sum(self._margins.of(self._response).masses ** 2))

    @property
    def chi_square_(self) -> ChiSquare | None:
        """Pearson's test, or None if the cells are not counts of observations, or are damped.

        With a response of J categories, the statistic is Light and Margolin's (n - 1)(J - 1)τ.
        """
        from scipy.special import chdtrc

        if self._why_not_counts or self.robust_:
            return None
        rows, columns = self._margins
        statistic = rows.grand_total * self.total_inertia_
        if self._response is not None and self.tau_ is not None:
            n_responses = self._margins.of(self._response).size
            statistic = (rows.grand_total - 1) * (n_responses - 1) * self.tau_
        freedom = (rows.size - 1) * (columns.size - 1)
        return ChiSquare(statistic, freedom, float(chdtrc(freedom, statistic)))

    @property
    def row_masses_(self) -> "pd.Series[float]":
        """Each row's share of the counts."""
        return self._points.rows.statistics()["mass"]

    @property
    def column_masses_(self) -> "pd.Series[float]":
        """Each column's share of the counts."""
        return self._points.columns.statistics()["mass"]

    @property
    def row_coordinates_(self) -> "pd.DataFrame":
        """Principal coordinates: on each axis, their weighted variance is its eigenvalue."""
        return self._labelled("rows", self._points.rows.principal)

    @property
    def column_coordinates_(self) -> "pd.DataFrame":
        """The columns' principal coordinates."""
        return self._labelled("columns", self._points.columns.principal)

    @property
    def row_contributions_(self) -> "pd.DataFrame":
        """Each row's share in making an axis. They add up to 1."""
        return self._labelled("rows", self._row_vectors**2)

    @property
    def column_contributions_(self) -> "pd.DataFrame":
        """Each column's share in making an axis. They add up to 1."""
        return self._labelled("columns", self._column_vectors**2)

    @property
    def row_cos2_(self) -> "pd.DataFrame":
        """The share of a row's squared distance from the centre that lies along an axis."""
        return self._labelled("rows", self._points.rows.cos2)

    @property
    def column_cos2_(self) -> "pd.DataFrame":
        """The share of a column's squared distance from the centre that lies along an axis."""
        return self._labelled("columns", self._points.columns.cos2)

    @property
    def supplementary_row_coordinates_(self) -> "pd.DataFrame":
        """The supplementary rows' principal coordinates."""
        return self._points.rows.supplementary(self._points.rows.principal)

    @property
    def supplementary_column_coordinates_(self) -> "pd.DataFrame":
        """The supplementary columns' principal coordinates."""
        return self._points.columns.supplementary(self._points.columns.principal)

    @property
    def supplementary_row_cos2_(self) -> "pd.DataFrame":
        """The supplementary rows' cos²."""
        return self._points.rows.supplementary(self._points.rows.cos2)

    @property
    def supplementary_column_cos2_(self) -> "pd.DataFrame":
        """The supplementary columns' cos²."""
        return self._points.columns.supplementary(self._points.columns.cos2)

    @property
    def n_axes_that_matter(self) -> int:
        """How many axes clusters are built on.

        They are the fitted ones if those are sparse, or more than a map's two. Otherwise they are
        up to five whose inertia is above average, or among up to 30,000 points, up to ten that
        stand clearly above it.
        """
        if isinstance(self, Sparsity) or self.n_components > 2:
            return self.n_components_
        eigenvalues = self.plain(_MOST_AXES).singular_values_[:_MOST_AXES] ** 2
        n_possible, longer = self._most_axes(), max(margin.size for margin in self._margins)
        mean = self._margins.rows.weights @ self._row_squares / n_possible
        # The largest eigenvalue of pure noise, by the law of Marchenko and Pastur.
        chance = (1 + np.sqrt(n_possible / longer)) ** 2
        n_clear = int(np.sum(eigenvalues > mean * max(chance, _CLEARLY)))
        n_usual = int(np.sum(eigenvalues[:_USUAL_AXES] > mean))
        return max(self.n_components_, n_usual, n_clear if longer <= _MOST_POINTS else 0)

    def points(self, side: Side) -> Points:
        """Return all that is known of the rows, or the columns, as arrays."""
        check_value("side", side, Side)
        return self._points.of(side)

    def coordinates(self, scaling: Scaling = "principal") -> "Sides[pd.DataFrame]":
        """Return the coordinates of the rows and of the columns.

        Parameters
        ----------
        scaling
            "principal" or "standard" (of variance 1) on both sides. "row-principal" and
            "column-principal" are biplots, with the other side standard. "contribution" is
            Greenacre's biplot: principal rows, and columns whose squares are their contributions.
        """
        check_value("scaling", scaling, Scaling)
        return Sides(*(self._labelled(p.side, p.scaled(scaling)) for p in self._points))

    def to_frame(self) -> "pd.DataFrame":
        """Return a line for each row and column, with its mass, coordinates and diagnostics."""
        import pandas as pd

        return pd.concat([points.to_frame() for points in self._points], ignore_index=True)

    def transform(self, new: Any, side: Side = "rows") -> Any:
        """Return the principal coordinates of new rows, whose columns are matched by label.

        A bare matrix is matched by position. A mapping or a series of counts is one row. With
        `side="columns"`, `new` has the fitted rows and new columns. An empty one is at the centre.
        """
        own, other = self.points(side), self._points.of(opposite(side))
        scores = np.column_stack([other.margin.counted, other.centred_standard()])
        with self.working():
            table = self._new_counts(new, side)
            labels, sums = multiply_new(
                table, side, other.labels, scores, contingency.as_counts, self._damped
            )
        totals = sums[:, 0]
        if (empty := totals <= 0).any():
            warn(f"No count places {contingency.named(labels, empty)}, so it is put at the centre.")
        placed = sums[:, 1:] * reciprocal(own.margin.divisors(totals))[:, None] * own.stretch
        result = by_axis(np.where(empty[:, None], 0.0, placed), labels, side)
        return self._output(result, new) if side == "rows" else result

    def ellipses(
        self, side: Side = "rows", axes: Sequence[int] = (1, 2), level: float = 0.95
    ) -> "pd.DataFrame":
        """Return bootstrap confidence ellipses around the principal coordinates.

        This is the partial bootstrap: each row's observations are drawn again, and the row is
        projected on the fitted axes. The covariance of those replicates has a closed form, so the
        result is that of infinitely many resamples, for the cost of one product.

        Returns
        -------
        For each row: the centre (x, y), the half-lengths (major, minor), and the angle of the
        major axis from the x axis, in degrees.
        """
        check_value("level", level, Level)
        own, other = self.points(side), self._points.of(opposite(side))
        self._require_counts("Confidence ellipses")
        if self.robust_:
            raise TableError(
                "Confidence ellipses need the counts as they are, and a robust analysis damps "
                f"them. Pass {option('robust', False)}."
            )
        if len(pair := self.axis_positions(axes)) != 2:
            raise ParameterError(f"An ellipse needs two axes, not {listed(list(axes))}.")
        cells = self._cells if side == "rows" else self._cells.T
        with self.working():
            return own.ellipses(cells, other, pair, level)

    def plain(self, n_components: int) -> "Correspondence":
        """Return this analysis with no sparsity, and with `n_components` axes or more.

        Scree plots and reports use it to look beyond the fitted axes.
        """
        for known in self._plain_fits:
            if known.n_components >= n_components:
                return known
        fit, source = self._unfitted_plain()
        with fit._atomic_fit(fit.clone(n_components=n_components)) as draft:
            draft.notes_, draft._is_silent = (), True  # This analysis has given the warnings.
            draft._fit(source)
        self._plain_fits.append(fit)
        return fit

    @property
    def counts_per_observation(self) -> int:
        """How many counts one observation adds to the table."""
        return 1

    def _find_axes(
        self, matrix: SparsePlusLowRank, n_axes: int, blocks: Sides[Offsets]
    ) -> Decomposition:
        raise NotImplementedError

    def _new_counts(self, new: Any, side: Side) -> Any:
        return new

    def _weightless_rows(self) -> Flags | bool:
        return False

    def _fitted_rows(self) -> "pd.DataFrame":
        rows = self._points.rows
        return by_axis(np.where(rows.placed[:, None], rows.principal, 0.0), rows.labels, "rows")

    def _unfitted_plain(self) -> tuple["Correspondence", Any]:
        """Return an analysis without sparsity, and what it must be fitted to."""
        raise NotImplementedError

    @cached_property
    def _plain_fits(self) -> list["Correspondence"]:
        return [] if isinstance(self, Sparsity) else [self._copy()]

    @cached_property
    def _cells(self) -> Cells:
        """The cells that are decomposed."""
        return self._damped(self.table_.cells)

    def _damped(self, cells: Cells) -> Cells:
        return cells.apply(damp) if self.robust_ else cells

    def _find_margins(self, cells: Cells, allowed: Sides[Flags]) -> Sides[Margin]:
        return find_margins(cells, allowed, self._passive, self._response, self.robust_)

    @property
    def _passive(self) -> Flags:
        flags = self._passive_columns
        return np.zeros(self.table_.shape[1], np.bool_) if flags is None else flags

    def _analyse(self, allowed: Sides[Flags]) -> None:
        """Fit to the `allowed` rows and columns of `table_`."""
        table, cells = self.table_, self._cells
        margins = self._find_margins(cells, allowed)
        contingency.require_two_way(margins)
        for side, labels, margin in zip(SIDES, (table.rows, table.columns), margins, strict=True):
            if (empty := (margin.totals <= 0) & ~margin.passive).any():
                what = counted(int(empty.sum()), f"empty {side[:-1]}")
                self._warn(f"Left out {what}: {contingency.named(labels, empty)}.")
        margins, blocks = self._separate_blocks(margins)
        rows, columns = margins
        self._row_totals, self._active_rows = rows.totals, rows.active
        self._column_totals, self._active_columns = columns.totals, columns.active
        self._passive_columns = columns.passive if columns.passive.any() else None
        n_possible = self._most_axes()
        n_axes = min(self.n_components, n_possible)
        self._set_axes(self._find_axes(residuals(cells, rows, columns), n_axes, blocks))
        by_row, by_column = cloud(cells, rows, columns), cloud(cells.T, columns, rows)
        self._row_projections = np.ascontiguousarray(by_row @ self._column_vectors)
        self._column_projections = np.ascontiguousarray(by_column @ self._row_vectors)
        self._row_squares = by_row.squared_row_norms()
        self._column_squares = by_column.squared_row_norms()
        if not self.n_components_:
            self._warn("There are no axes: all rows have the same profile, so none differs.")
        elif self.n_components_ < n_axes:
            self._warn(
                f"The table has only {axes(self.n_components_)}: its rank allows no more, and "
                "any other would be rounding noise."
            )
        elif n_axes < self.n_components:
            self._note(f"A table of {rows.size:,} x {columns.size:,} has only {axes(n_axes)}.")

    def _most_axes(self) -> int:
        return min(margin.size for margin in self._margins) - 1

    def _separate_blocks(self, margins: Sides[Margin]) -> tuple[Sides[Margin], Sides[Offsets]]:
        """Number the blocks from the heaviest, and leave out the others if so asked."""
        cells, rows = self._cells, margins.rows
        found = connected_blocks(
            cells, rows.active, margins.columns.counted & (margins.columns.totals > 0)
        )
        if found[0].max() == 0:
            return margins, Sides(*found)
        masses = np.bincount(found[0][rows.active], rows.masses[rows.active])
        ranks = np.append(np.argsort(np.argsort(-masses, kind="stable")), -1)
        blocks = Sides(ranks[found[0]], ranks[found[1]])
        listing = f"The table falls into {contingency.describe_blocks(self.table_, blocks)}."
        if not self.largest_block:
            if self.robust_:  # A small block can no longer take an axis.
                self._note(listing)
            else:
                self._warn(
                    f"{listing} Axes that only tell blocks apart have no direction, and in plain "
                    "CA eigenvalue 1.",
                    advice=f"To analyse the first alone, pass {option('largest_block', True)}.",
                )
            return margins, blocks
        self._note(f"{listing} The first is analysed, with {masses.max():.1%} of the counts.")
        margins = self._find_margins(cells, Sides(blocks.rows == 0, blocks.columns == 0))
        contingency.require_two_way(margins)
        return margins, Sides(*(np.where(block == 0, 0, -1) for block in blocks))

    def _name_dominant_rare_points(self, sides: Sequence[Side], remedy: str | None = None) -> None:
        """Warn of each light point that makes most of an axis. `remedy` is an option."""
        for points in map(self._points.of, sides):
            vectors, side = points.vectors * (self.singular_values_ != 1), points.side
            for label, finding in contingency.dominant_rare_points(
                points.labels, points.margin, vectors, side
            ):
                quoted = listed([label])
                apart = f"supplementary_{side}=[{quoted}] / --supplementary-{side[:-1]} {quoted}"
                self._warn(finding, advice=f"To see past it, pass {remedy or apart}.")

    def _require_counts(self, purpose: str) -> None:
        if self._why_not_counts:
            raise TableError(f"{purpose} need counts of observations. {self._why_not_counts}.")

    def _labelled(self, side: Side, values: Floats) -> "pd.DataFrame":
        return self._points.of(side).active(values)

    @cached_property
    def _margins(self) -> Sides[Margin]:
        rows = self._row_totals, self._active_rows, np.zeros_like(self._active_rows)
        columns = self._column_totals, self._active_columns, self._passive
        return Sides(
            Margin(*rows, self._response == "rows", self.robust_),
            Margin(*columns, self._response == "columns", self.robust_),
        )

    @cached_property
    def _points(self) -> Sides[Points]:
        table, values, (rows, columns) = self.table_, self.singular_values_, self._margins
        by_row = self._row_vectors, self._row_projections, self._row_squares
        by_column = self._column_vectors, self._column_projections, self._column_squares
        return Sides(
            Points("rows", table.rows, rows, values, *by_row, self._weightless_rows()),
            Points("columns", table.columns, columns, values, *by_column),
        )
