"""Filling the holes of a matrix or frame, in the manner of a scikit-learn transformer."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags, Floats
from lacunar.data.labels import UNKNOWN, Labels, spelling
from lacunar.data.table import Table
from lacunar.estimator.base import Estimator, estimator
from lacunar.estimator.lists import to_frame
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.state import learned
from lacunar.estimator.transformer import Transformer
from lacunar.estimator.variants import fit_quietly
from lacunar.io.write_back.masked_matrix import MaskedMatrix, with_values
from lacunar.models.completion.gaussian_em import GaussianEM
from lacunar.models.completion.soft_impute import SoftImpute
from lacunar.models.completion.stack.model import Rows
from lacunar.report.completion_view import LEVEL, Completion
from lacunar.runtime.errors import DataWarning, ParameterError, TableError, counted, listed, warn
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Automatic, Count, Level, check_value
from lacunar.selection.imputer import matrices, results
from lacunar.selection.imputer.frames import Fills, FrameFit
from lacunar.selection.imputer.leaderboard import (
    Completer,
    Leaderboard,
    column_ranges,
    needs_scaling,
    suits_gaussian,
)
from lacunar.selection.imputer.schema import Schema

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEANS, STACK = "column means", "Stack"

FieldNames = str | int | Sequence[str | int] | None

_SMALL_TABLE = 10_000  # A judgement: up to here, a second search and a fine tolerance are cheap.


@estimator
class Imputer(Transformer, Estimator):
    """Fill the holes of a frame or an array with possible values, and say how sure they are.

    Each field is predicted from the others, its group and its neighbours in time, by a stack of
    Gaussians, kriging and trees. Numbers, whole numbers, booleans and categories keep their types.
    Ids, dates and free text pass through. A wide or very sparse matrix gets `GaussianEM` or
    `SoftImpute`, whichever errs less on held-out cells.

    Parameters
    ----------
    model
        A name or an unfitted model fills the numbers by that model alone.
    time
        The field that orders the rows, or several such as year and month. "auto" looks among the
        fields, the index and the order of the rows. None treats rows as unordered.
    group
        The field, or fields, whose rows belong together, such as a town's. "auto" looks for one.
    categories
        Fields to treat as categories, such as a region that is coded 1 to 5.
    clip
        True keeps fills within the observed range of their field, and False sets no limit.
        "auto" keeps natural limits, such as 0 and 100%. For one model, it clips if that errs less.
    fill_value
        For a column with no value at all. None leaves it empty, with a warning.

    Attributes
    ----------
    model_
        The one model that was chosen, or beside a stack, the Gaussian of the numbers, if any.
    is_clipped_
        Whether filled cells are kept within their column's observed range.

    Examples
    --------
    >>> rows = np.arange(30.0)[:, None] * [1, 100] + [0, 5]
    >>> Imputer().fit(rows).transform([[7, np.nan]]).round()
    array([[  7., 705.]])
    """

    _input_tags: ClassVar[dict[str, bool]] = {"allow_nan": True}

    model: Literal["auto", "gaussian-em", "soft-impute"] | GaussianEM | SoftImpute = "auto"
    time: FieldNames = "auto"
    group: FieldNames = "auto"
    categories: Sequence[str | int] = ()
    clip: bool | Automatic = "auto"
    fill_value: float | None = None

    model_: Recommender | None = learned()
    frame_fit_: FrameFit | None = learned()
    cautions_: list[str] = learned()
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
        """Learn from an array, a frame, a series or a `Table`. NaN, null and masks mark holes.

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
            if self.frame_fit_ is None:
                return self._with_matrix(matrix, places, self._completed(matrix, places))
            fills = self.frame_fit_.fills(self._rows(matrix))
        return self._with_fills(matrix, places, [(own, own.forecast.fills()) for own in fills])

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return `X` with its holes filled.

        Parameters
        ----------
        X, y
            The table, and a pipeline's target, which is ignored.
        """
        return self.fit(X).transform(X)

    def sample(self, X: Any, n: int = 20) -> list[Any]:
        """Return `n` copies of `X`, each with its holes drawn afresh: multiple imputation.

        The draws vary as the true values may, given the doubt about the model too. Analyse each
        copy, and combine the results with `lacunar.pool`.

        Parameters
        ----------
        X
            An array, a frame or a `Table`, with the fitted columns.
        n
            The number of copies.
        """
        check_value("n", n, Count)
        matrix, places = self._lined_up(X)
        with self.working():
            if self.frame_fit_ is not None:
                drawn = self.frame_fit_.draws(self._rows(matrix), n, self.random_state)
                return [self._with_fills(matrix, places, values) for values in drawn]
            table, errors = self._modelled(matrix, places), self.column_errors_[0]
            full = matrices.draws(self._model, table, errors, n, self.random_state)
            return [self._with_matrix(matrix, places, values) for values in full]

    def intervals(self, X: Any = None, level: float = 0.9) -> pd.DataFrame:
        """Return a line for each hole of `X`: its `row`, `field` and `value`, and how sure that is.

        A number has `lower`, `upper` and `standard_error`, and a category its `probability`.

        Parameters
        ----------
        X
            An array, a frame or a `Table`, with the fitted columns. `row` is then its index.
            With none, the fitted table, whose rows are named as in the report.
        level
            The share of the true values that should lie between `lower` and `upper`.
        """
        check_value("level", level, Level)
        if X is None:
            fitted = self._completion(level)
            return fitted.fills.assign(row=np.array(fitted.labels, object)[fitted.fills.row])
        matrix, places = self._lined_up(X)
        lines = results.intervals(self._fills(matrix, places), level)
        index = matrix.rows.to_pandas() if matrix.frame is None else matrix.frame.index
        names = {spelling(name): name for name in self._features_in()}
        return lines.assign(row=index.to_flat_index()[lines.row], field=lines.field.map(names))

    def standard_errors(self, X: Any) -> Any:
        """Return the numeric columns of `X` as the standard errors of their cells: 0 if observed.

        Each cell has its own, except that under SoftImpute it is the column's held-out RMSE.

        Parameters
        ----------
        X
            An array, a frame or a `Table`, with the fitted columns.
        """
        matrix, places = self._lined_up(X)
        errors = np.where(np.isnan(matrix.values), np.nan, 0.0)
        if self.frame_fit_ is None:
            errors[:, places[self.has_values_]] = self._model_errors(matrix, places)
        else:
            for own in self._fills(matrix, places):
                if own.classes is None:
                    column = places[self.columns_.find([own.field])[0]]
                    errors[own.rows, column] = own.forecast.standard_errors()
        return self._in_fitted_order(matrix.labelled(errors), matrix)

    @property
    def errors_(self) -> pd.DataFrame:
        """A line for each field with holes: its held-out `error` and the `simple_error` to beat.

        The `measure` is the RMSE in the field's own units, or the share of its classes that were
        wrong. `simple_guess` names the best of a line and the mean of all, a group or a category.
        """
        if self.frame_fit_ is not None:
            return results.frame_errors(self.frame_fit_)
        return results.matrix_errors(self._model.table_, self.column_errors_)

    @property
    def scores_(self) -> pd.DataFrame:
        """A line for each model that was tried, and one for column means.

        `rmse` is on held-out numbers, and `relative_rmse` is that in standard deviations.
        `cells_per_parameter` is the observed cells over the model's free parameters.
        """
        names = "rmse", "relative_rmse", "rank", "cells_per_parameter"
        frame = to_frame(
            {"model": self.entrants_, **dict(zip(names, self.figures_.T, strict=False))}
        )
        return frame.astype({"rank": "Int64"}).assign(chosen=self.figures_[:, 4] > 0)

    def summary(self) -> str:
        """Say what was chosen, and how well each model did."""
        if self.frame_fit_ is not None:
            return results.summary(self.frame_fit_)
        lines = [self._model.summary()]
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
        """Draw "path", "columns", "holes" or "series", and write it to `path` if that is given.

        Parameters
        ----------
        kind, path, **options
            Which plot, the file to write it to, and that plot's own options.
        """
        from lacunar.report.completion_plots import plot

        return plot(self, self._completion(), kind, path, **options)

    def report(
        self,
        path: PathLike,
        *,
        title: str | None = None,
        name: str | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        """Write a self-contained HTML page on the fitted table's fills and their errors.

        Parameters
        ----------
        path, title
            The file to write, and the page's heading.
        name, notes
            What to call the data, and any remarks on how they were read.
        """
        from lacunar.report.completion_page import write_report

        write_report(self._completion(), path, title, name, notes)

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

    def _fitted_to(self) -> str | None:
        if fit := vars(self).get("frame_fit_"):
            return f"{len(fit.positions):,} rows of {counted(len(fit.schema.fields), 'field')}"
        return super()._fitted_to()

    def _is_coherent(self) -> bool:
        if self.frame_fit_ is None:
            return self.model_ is not None
        with self.working():
            return self.frame_fit_.is_coherent()

    @property
    def _model(self) -> Recommender:
        assert self.model_ is not None
        return self.model_

    def _fit(self, matrix: MaskedMatrix) -> None:
        self.columns_, self.fields_ = matrix.columns, matrix.fields
        self.n_features_in_ = len(matrix.fields or matrix.columns)
        self.has_values_ = np.asarray(~np.isnan(matrix.values).all(axis=0))
        self.model_, self.frame_fit_, self.cautions_ = None, None, []
        frame, schema = self._frame(matrix), None
        is_told = len(self.categories) or any(
            x not in ("auto", None) for x in (self.time, self.group)
        )
        if is_told and self.model != "auto":
            raise ParameterError(
                "One model uses no time, groups or categories. Leave out the model."
            )
        is_matrix = matrices.is_wide_or_sparse(matrix.values[:, self.has_values_])
        if is_told or (self.model == "auto" and not is_matrix):
            schema = Schema.of(frame, self.time, self.group, self.categories)
        if not (schema.fields if schema else self.has_values_.any()):
            raise TableError(
                "No cell holds a number or a category, so there is nothing to fill the others from."
            )
        empty = matrix.columns.take(np.flatnonzero(~self.has_values_))
        if empty and self.fill_value is None:
            self.cautions_ += [
                f"Left {counted(len(empty), 'column')} with no value empty: {listed(empty)}."
            ]
        table = self._modelled(matrix, np.arange(len(matrix.columns)))
        self.ranges_ = column_ranges(table.cells) if table.n_cells else np.empty((2, 0))
        if schema is None:
            self._fit_one_model(table)
            others = (
                [
                    name
                    for name, field in frame.items()
                    if name not in self.columns_ and field.hasnans
                ]
                if frame.shape[1] > len(self.columns_)
                else []
            )
            self.cautions_ += [
                f"One model fills only numbers, so the holes of {listed(others)} stay."
            ] * bool(others)
        else:
            self._fit_stack(table, frame, schema)
        if self.model_ is not None:
            self.cautions_ += matrices.weak_support(table, self.model_)
        for caution in self.cautions_:
            warn(caution)

    def _fit_stack(self, table: Table, frame: Any, schema: Schema) -> None:
        rows, shrinkage = schema.rows(frame), 1.0
        self.penalty_steps_, self.shrinkage_steps_ = np.empty((0, 3)), np.empty((0, 2))
        if table.n_cells:
            gaussian, order = GaussianEM(tol=1e-4, random_state=self.random_state), rows.sorted()[1]
            # The search holds out cells at random, so it gets the rows in an order of their own.
            some = order[:: len(order) // _SMALL_TABLE + 1].astype(np.int32)
            sample = replace(table, cells=table.cells.take(some), rows=table.rows.take(some))
            searched = fit_quietly(gaussian.clone(), sample)
            self.model_ = fit_quietly(gaussian, table, searched)
            shrinkage, self.shrinkage_steps_ = searched.shrinkage_, searched.steps_
        clip = None if self.clip == "auto" else bool(self.clip)
        fit = FrameFit.fit(frame, schema, rows, clip, shrinkage, self.random_state)
        self.frame_fit_, self.is_clipped_ = fit, bool(clip)
        self.entrants_ = [STACK, GaussianEM.__name__, MEANS]
        self.figures_, self.n_held_out_ = results.pooled_errors(fit)
        errors = results.frame_errors(fit).set_index("field").query("measure == 'RMSE'")
        lines = errors.reindex(list(map(spelling, table.columns)))
        self.column_errors_ = np.array([lines.error, lines.simple_error], float)

    def _fit_one_model(self, table: Table) -> None:
        candidates = self._candidates(table)
        board = Leaderboard.run(candidates, table, self.random_state)
        winner = board.winner() if board else 0
        # A small table's search is cheap, and gains from the last tenth of the cells.
        earlier = board.fits[winner] if board and table.n_cells > _SMALL_TABLE else None
        fitted = candidates[winner].clone()
        self.model_ = fitted.fit_table(table, earlier)  # type: ignore[arg-type]
        is_worthwhile = board is not None and board.gains_by_clipping(winner)
        self.is_clipped_ = is_worthwhile if self.clip == "auto" else bool(self.clip)
        fits = list(board.fits) if board else [fitted]
        fits[winner] = fitted
        self._record(table, fits, winner, board)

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

    def _frame(self, matrix: MaskedMatrix) -> Any:
        """Return all of a source's fields. Bare numbers take the fitted columns' names."""
        if matrix.frame is not None and self.fields_ is not None:
            return matrix.frame
        is_named = matrix.fields is not None and self.fields_ is not None
        names = matrix.columns if is_named else self.columns_
        return pd.DataFrame(matrix.values, matrix.rows.to_pandas(), names.to_pandas())

    def _rows(self, matrix: MaskedMatrix) -> Rows:
        assert self.frame_fit_ is not None
        rows = self.frame_fit_.schema.rows(self._frame(matrix))
        for caution in results.empty_rows(rows, matrix.rows):
            warn(caution)
        return rows

    def _completed(self, matrix: MaskedMatrix, places: NDArray[np.integer[Any]]) -> Floats:
        return np.asarray(self._model.complete(self._modelled(matrix, places)))

    def _model_errors(self, matrix: MaskedMatrix, places: NDArray[np.integer[Any]]) -> Floats:
        if isinstance(self.model_, GaussianEM):
            return np.asarray(self.model_.standard_errors(self._modelled(matrix, places)))
        is_hole = np.isnan(matrix.values[:, places[self.has_values_]])
        return np.where(is_hole, self.column_errors_[0], 0)

    def _fills(self, matrix: MaskedMatrix, places: NDArray[np.integer[Any]]) -> list[Fills]:
        with self.working():
            if self.frame_fit_ is not None:
                return self.frame_fit_.fills(self._rows(matrix))
            values, errors = self._completed(matrix, places), self._model_errors(matrix, places)
        limits = (
            self.ranges_ if self.is_clipped_ else np.full_like(self.ranges_, np.inf) * [[-1], [1]]
        )
        holes = map(np.flatnonzero, np.isnan(matrix.values[:, places[self.has_values_]]).T)
        return [
            Fills(
                spelling(name) or "",
                rows,
                matrices.normal_forecast(values[rows, k], errors[rows, k], limits[:, k]),
            )
            for k, (name, rows) in enumerate(zip(self._model.table_.columns, holes, strict=True))
            if len(rows)
        ]

    def _completion(self, level: float = LEVEL) -> Completion:
        """Describe the fitted table, for plots and reports."""
        if self.frame_fit_ is not None:
            with self.working():
                return results.of_frame(self.frame_fit_, self.cautions_, self.summary(), level)
        table = self._model.table_
        places = np.cumsum(self.has_values_) - 1
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # The page has them.
            fills = self._fills(MaskedMatrix.of_table(table), places)
        return results.of_matrix(table, fills, self.errors_, self.cautions_, self.summary(), level)

    def _with_matrix(
        self, matrix: MaskedMatrix, places: NDArray[np.integer[Any]], full: Floats
    ) -> Any:
        result, own = self._blank(matrix, places), places[self.has_values_]
        full = np.clip(full, *self.ranges_) if self.is_clipped_ else full
        result[:, own] = np.where(np.isnan(result[:, own]), full, result[:, own])
        return self._output(self._in_fitted_order(matrix.rebuilt(result), matrix))

    def _with_fills(
        self,
        matrix: MaskedMatrix,
        places: NDArray[np.integer[Any]],
        fills: list[tuple[Fills, Floats]],
    ) -> Any:
        numbers, others = self._blank(matrix, places), []
        for own, values in fills:
            if (column := self.columns_.find([own.field])[0]) == UNKNOWN:
                others.append((own, values))
            else:
                numbers[own.rows, places[column]] = own.spelled(values)
        result = matrix.rebuilt(numbers)
        for own, values in others:
            j = Labels.of(list(result.columns)).find([own.field])[0]
            result.isetitem(j, with_values(result.iloc[:, j], own.rows, own.spelled(values)))
        return self._output(self._in_fitted_order(result, matrix))

    def _blank(self, matrix: MaskedMatrix, places: NDArray[np.integer[Any]]) -> Floats:
        """Return a copy of the numbers, with any `fill_value` in the columns that had none."""
        result, empty = matrix.values.copy(), places[~self.has_values_]
        if self.fill_value is not None:
            result[:, empty] = np.nan_to_num(result[:, empty], nan=self.fill_value)
        return result

    def _in_fitted_order(self, result: Any, matrix: MaskedMatrix) -> Any:
        if matrix.series is not None and result.shape[1] == 1:
            return result.iloc[:, 0].rename(matrix.series.name)
        if matrix.fields is None or self.fields_ is None:
            return result
        places = self.fields_.find(list(result.columns))
        places[places == UNKNOWN] = len(self.fields_)
        return result.iloc[:, np.argsort(places, kind="stable")]
