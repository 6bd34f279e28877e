"""Filling the holes of a matrix or frame, in the manner of a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags, Floats
from lacunar.compute.sparse.connected import connected_blocks
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.table import Table
from lacunar.estimator.base import Estimator, estimator
from lacunar.estimator.lists import to_frame
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.state import learned
from lacunar.estimator.transformer import Transformer
from lacunar.io.write_back.masked_matrix import MaskedMatrix
from lacunar.models.completion.gaussian_em import GaussianEM
from lacunar.models.completion.soft_impute import SoftImpute
from lacunar.runtime.errors import TableError, counted, listed, warn
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Automatic
from lacunar.selection.imputer.leaderboard import (
    Completer,
    Leaderboard,
    column_ranges,
    needs_scaling,
    suits_gaussian,
)

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MEANS = "column means"

_SMALL_TABLE = 10_000  # A judgement: up to here, a second search and a fine tolerance are cheap.


@estimator
class Imputer(Transformer, Estimator):
    """Fill the holes of an array or a frame with whichever of two models errs less.

    `GaussianEM` and `SoftImpute` are compared on held-out cells, and the better is fitted to all.
    Columns may be in different units. A frame's other fields pass through.

    Parameters
    ----------
    model
        "auto" prefers GaussianEM, which gives standard errors, unless SoftImpute is clearly better
        or the table is too wide. A name or an unfitted model leaves no choice.
    clip
        Keep each filled cell within the observed range of its column. "auto" does so if that
        lowers the held-out error.
    fill_value
        For a column with no value at all. None leaves it empty, with a warning.

    Attributes
    ----------
    model_
        The chosen model, fitted to all the cells of the columns that have any.
    is_clipped_
        Whether filled cells are kept within their column's range.

    Examples
    --------
    >>> rows = np.arange(30.0)[:, None] * [1, 100] + [0, 5]
    >>> Imputer().fit(rows).transform([[7, np.nan]]).round()
    array([[  7., 705.]])
    """

    _input_tags: ClassVar[dict[str, bool]] = {"allow_nan": True}

    model: Literal["auto", "gaussian-em", "soft-impute"] | GaussianEM | SoftImpute = "auto"
    clip: bool | Automatic = "auto"
    fill_value: float | None = None

    model_: Recommender = learned()
    is_clipped_: bool = learned()
    n_features_in_: int = learned()
    columns_: Labels = learned("numeric")
    has_values_: Flags = learned("numeric")
    fields_: Labels | None = learned()
    ranges_: Floats = learned(2, "columns")
    entrants_: list[str] = learned()
    figures_: Floats = learned("candidates", 5)
    column_errors_: Floats = learned(2, "columns")
    penalty_steps_: Floats = learned("penalties", 3)
    shrinkage_steps_: Floats = learned("shrinkages", 2)
    n_held_out_: int = learned()

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from an array, a frame or a `Table`. NaN, null and masked cells are holes.

        Parameters
        ----------
        X, y
            The table, and a pipeline's target, which is ignored.
        """
        with self._atomic_fit(self.clone()) as draft:
            draft._fit(MaskedMatrix.of(X))
        return self

    def transform(self, X: Any) -> Any:
        """Return `X` with its holes filled, with no refit.

        A frame's fields go by name, and come back in the fitted order, before any new ones.

        Parameters
        ----------
        X
            An array, a frame or a `Table`, with the fitted columns.
        """
        matrix, places = self._lined_up(X)
        with self.working():
            filled = np.asarray(self.model_.complete(self._modelled(matrix, places)))
        values = np.full(
            (len(filled), len(places)), np.nan if self.fill_value is None else self.fill_value
        )
        values[:, self.has_values_] = np.clip(filled, *self.ranges_) if self.is_clipped_ else filled
        result = matrix.values.copy()
        result[:, places] = np.where(np.isnan(result[:, places]), values, result[:, places])
        return self._output(self._in_fitted_order(matrix.rebuilt(result), matrix))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return `X` with its holes filled.

        Parameters
        ----------
        X, y
            The table, and a pipeline's target, which is ignored.
        """
        return self.fit(X).transform(X)

    def standard_errors(self, X: Any) -> Any:
        """Return the numeric columns of `X` as the standard errors of their cells: 0 if observed.

        GaussianEM gives each cell its own. Under SoftImpute it is the column's held-out RMSE.

        Parameters
        ----------
        X
            An array, a frame or a `Table`, with the fitted columns.
        """
        matrix, places = self._lined_up(X)
        errors = np.where(np.isnan(matrix.values), np.nan, 0.0)
        own = places[self.has_values_]
        if isinstance(self.model_, GaussianEM):
            errors[:, own] = self.model_.standard_errors(self._modelled(matrix, places))
        else:
            errors[:, own] = np.where(np.isnan(errors[:, own]), self.column_errors_[0], 0)
        return self._in_fitted_order(matrix.labelled(errors), matrix)

    @property
    def scores_(self) -> "pd.DataFrame":
        """A line for each model that was tried, and one for column means.

        `rmse` is on held-out cells, and `relative_rmse` is that in standard deviations.
        `cells_per_parameter` is the observed cells over the model's free parameters.
        """
        names = "rmse", "relative_rmse", "rank", "cells_per_parameter"
        frame = to_frame(
            {"model": self.entrants_, **dict(zip(names, self.figures_.T, strict=False))}
        )
        return frame.astype({"rank": "Int64"}).assign(chosen=self.figures_[:, 4] > 0)

    def summary(self) -> str:
        """Say what was chosen, and how well each model did."""
        lines = [self.model_.summary()]
        if self.n_held_out_:
            lines.append(f"Errors on {counted(self.n_held_out_, 'held-out cell')}:")
        else:
            lines.append("The table is too small to hold cells out, so the error is unknown.")
        for name, (rmse, relative, rank, ratio, _) in zip(
            self.entrants_, self.figures_, strict=True
        ):
            parts = (
                [] if np.isnan(rmse) else [f"RMSE {rmse:.4g} ({relative:.3f} standard deviations)"]
            )
            parts += [] if np.isnan(rank) else [f"rank {rank:.0f}"]
            parts += [f"{ratio:,.1f} observed cells for each free parameter"]
            lines.append(f"  {name:<13} {', '.join(parts)}")
        if self.is_clipped_:
            lines.append("Filled cells are kept within the observed range of their column.")
        return "\n".join(lines)

    def plot(self, kind: str = "path", path: PathLike | None = None, **options: Any) -> "Figure":
        """Draw "path", "columns" or "holes", and write it to `path` if that is given.

        Parameters
        ----------
        kind, path, **options
            Which plot, the file to write it to, and that plot's own options.
        """
        from lacunar.report.completion_plots import plot

        return plot(self, kind, path, **options)

    def report(self, path: PathLike, *, title: str = "Completion") -> None:
        """Write a self-contained HTML page.

        Parameters
        ----------
        path, title
            The file to write, and the page's heading.
        """
        from lacunar.report.completion_page import write_report

        write_report(self, path, title)

    def save(self, path: PathLike) -> None:
        """Write the fitted imputer to one file. A `model` that was given is stored by its name."""
        plain = self._copy()
        if not isinstance(self.model, str):
            plain.model = "gaussian-em" if isinstance(self.model, GaussianEM) else "soft-impute"
        Estimator.save(plain, path)

    def _features_in(self) -> Labels:
        return self.fields_ or self.columns_

    def _features_out(self, input_features: Any) -> Sequence[Any]:
        usual = self.fields_ or [f"x{j}" for j in range(self.n_features_in_)]
        return usual if input_features is None else input_features

    def _fit(self, matrix: MaskedMatrix) -> None:
        self.columns_, self.fields_ = matrix.columns, matrix.fields
        self.n_features_in_ = len(matrix.fields or matrix.columns)
        self.has_values_ = np.asarray(~np.isnan(matrix.values).all(axis=0))
        if not self.has_values_.any():
            raise TableError("No cell holds a number, so there is nothing to fill the others from.")
        empty = matrix.columns.take(np.flatnonzero(~self.has_values_))
        if empty and self.fill_value is None:
            warn(f"Left {counted(len(empty), 'column')} with no value empty: {listed(empty)}.")
        table = self._modelled(matrix, np.arange(len(matrix.columns)))
        candidates = self._candidates(table)
        board = Leaderboard.run(candidates, table, self.random_state)
        winner = board.winner() if board else 0
        # A small table's search is cheap, and gains from the last tenth of the cells.
        earlier = board.fits[winner] if board and table.n_cells > _SMALL_TABLE else None
        fitted = candidates[winner].clone()
        self.model_ = fitted.fit_table(table, earlier)  # type: ignore[arg-type]
        self.ranges_ = column_ranges(table.cells)
        is_worthwhile = board is not None and board.gains_by_clipping(winner)
        self.is_clipped_ = is_worthwhile if self.clip == "auto" else bool(self.clip)
        fits = list(board.fits) if board else [fitted]
        fits[winner] = fitted
        self._record(table, fits, winner, board)
        _check_support(table, fitted)

    def _candidates(self, table: Table) -> list[Completer]:
        if not isinstance(self.model, str):
            return [self.model]
        # EM's last steps settle columns that are seldom seen together, and barely move a fill.
        tol = 1e-4 if table.n_cells > _SMALL_TABLE else GaussianEM.tol
        gaussian = GaussianEM(tol=tol, random_state=self.random_state)
        soft = SoftImpute(scale=needs_scaling(table), random_state=self.random_state)
        if self.model != "auto":
            return [gaussian if self.model == "gaussian-em" else soft]
        return [gaussian, soft] if suits_gaussian(table.cells) else [soft]

    def _record(
        self, table: Table, fits: list[Completer], winner: int, board: Leaderboard | None
    ) -> None:
        n_rows, n_columns = table.shape
        self.entrants_ = [*(type(fit).__name__ for fit in fits), MEANS]
        self.figures_ = np.full((len(self.entrants_), 5), np.nan)
        self.figures_[-1, 3], self.figures_[winner, 4] = table.n_cells / n_columns, 1
        self.penalty_steps_, self.shrinkage_steps_ = np.empty((0, 3)), np.empty((0, 2))
        for line, fit in zip(self.figures_, fits, strict=False):
            if isinstance(fit, GaussianEM):
                self.shrinkage_steps_, n_free = fit.steps_, n_columns * (n_columns + 3) // 2
            else:
                self.penalty_steps_, rank = fit.steps_, len(fit.singular_values_)
                line[2], n_free = rank, rank * (n_rows + n_columns - rank) or n_rows + n_columns - 1
            line[3] = table.n_cells / n_free
        self.column_errors_, self.n_held_out_ = np.full((2, n_columns), np.nan), 0
        if board:
            errors = board.clipped if self.is_clipped_ else board.errors
            self.n_held_out_, counts = errors.shape[1], np.bincount(board.columns, None, n_columns)
            for place, scaled in enumerate([errors, errors / board.units]):
                self.figures_[:, place] = np.sqrt(np.mean(scaled**2, axis=1))
            for line, own in zip(self.column_errors_, errors[[winner, -1]], strict=True):
                squares = np.bincount(board.columns, own**2, n_columns)
                line[counts > 0] = np.sqrt(squares[counts > 0] / counts[counts > 0])

    def _lined_up(self, source: Any) -> tuple[MaskedMatrix, NDArray[np.integer[Any]]]:
        """Return `source`, and where each of the fitted columns is in it."""
        matrix = MaskedMatrix.of(source, numeric=self.columns_ if self.fields_ else None)
        if matrix.fields is None or self.fields_ is None:
            if len(matrix.columns) != len(self.columns_):
                raise TableError(
                    f"There are {counted(len(matrix.columns), 'column')} of numbers, and the "
                    f"imputer was fitted to {len(self.columns_):,}."
                )
            return matrix, np.arange(len(matrix.columns))
        places = matrix.columns.find(self.columns_)
        if lacking := self.columns_.take(np.flatnonzero(places == UNKNOWN)):
            raise TableError(f"The table lacks {listed(lacking)}. Add it, if need be empty.")
        return matrix, places

    def _modelled(self, matrix: MaskedMatrix, places: NDArray[np.integer[Any]]) -> Table:
        table = matrix.table(places[self.has_values_])
        return replace(table, columns=self.columns_.take(np.flatnonzero(self.has_values_)))

    def _in_fitted_order(self, result: Any, matrix: MaskedMatrix) -> Any:
        if matrix.fields is None or self.fields_ is None:
            return result
        places = self.fields_.find(list(result.columns))
        places[places == UNKNOWN] = len(self.fields_)
        return result.iloc[:, np.argsort(places, kind="stable")]


def _check_support(table: Table, model: Completer) -> None:
    """Say where the observed cells are too few, or too loosely tied, to settle the holes."""
    cells = table.cells
    everything = (np.ones(length, np.bool_) for length in cells.shape)
    if (n_blocks := int(connected_blocks(cells.apply(np.ones_like), *everything)[1].max()) + 1) > 1:
        warn(
            f"The cells form {n_blocks:,} blocks that share no row or column. Nothing ties them "
            "together, so the cells between them get little more than column means."
        )
    rank = len(model.singular_values_) if isinstance(model, SoftImpute) else 0
    thin = np.flatnonzero(
        (cells.counts > 0) & (cells.counts < min(rank, cells.size / len(cells.counts) / 4))
    )
    if len(thin):
        warn(
            f"{counted(len(thin), 'row')} with fewer cells than the rank, {rank}, and far fewer "
            f"than usual, will lean towards the column means: {listed(table.rows.take(thin))}."
        )
