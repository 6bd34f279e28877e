"""An imputer's errors and fills as tables, and in words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lacunar.compute.kernel import Floats
from lacunar.data.labels import Labels, spelling
from lacunar.data.table import Table
from lacunar.models.completion.stack.model import Rows
from lacunar.report.completion_view import Completion, Timing, barely_helped, error_text
from lacunar.runtime.errors import counted, listed
from lacunar.selection.imputer.frames import Fills, FrameFit
from lacunar.selection.imputer.matrices import dense_values

_ERRORS = ["field", "holes", "measure", "error", "simple_guess", "simple_error"]
_INTERVALS = ["row", "field", "value", "lower", "upper", "standard_error", "probability"]
_MOST_LINES = 15


def intervals(fills: Sequence[Fills], level: float) -> pd.DataFrame:
    """Return a line for each hole, by row and then by field."""
    parts = []
    for own in fills:
        forecast = own.forecast
        part: dict[str, Any] = {
            "row": own.rows,
            "field": own.field,
            "value": own.spelled(forecast.fills()),
        }
        if own.classes is None:
            part["lower"], part["upper"] = forecast.interval(level)
            part["standard_error"] = forecast.standard_errors()
        if forecast.domain.is_nominal:
            part["probability"] = forecast.probabilities().max(axis=1)
        parts.append(pd.DataFrame(part))
    lines = pd.concat(parts) if parts else pd.DataFrame({"row": np.zeros(0, np.int64)})
    return lines.reindex(columns=_INTERVALS).sort_values("row", kind="stable", ignore_index=True)


def frame_errors(fit: FrameFit) -> pd.DataFrame:
    """Return the errors of a stack's fields."""
    lines = []
    for model in fit.stack.models:
        j, held = model.guesser.field, model.held_out
        measure = "share wrong" if fit.stack.encoding.domains[j].is_nominal else "RMSE"
        n_holes = int(np.isnan(fit.stack.rows.values[:, j]).sum())
        lines.append(
            (fit.schema.fields[j], n_holes, measure, held.error, held.simple, held.simple_error)
        )
    return pd.DataFrame(lines, columns=_ERRORS)


def matrix_errors(table: Table, errors: Floats) -> pd.DataFrame:
    """Return the errors of one model, from its line of them and the means' line."""
    holes = table.shape[0] - table.cells.column_counts()
    fields = list(map(spelling, table.columns)), holes, "RMSE", errors[0], "the mean", errors[1]
    lines = pd.DataFrame(dict(zip(_ERRORS, fields, strict=True)))
    return lines[(holes > 0) | ~holes.any()].reset_index(drop=True)


def pooled_errors(fit: FrameFit) -> tuple[Floats, int]:
    """Return the figures of `Imputer.scores_`, and the number of held-out cells behind them.

    A field of numbers counts by its holes.
    """
    stack, figures = fit.stack, np.full((3, 5), np.nan)
    figures[:, 4] = 1, 0, 0
    numbers = [
        (model.held_out, stack.rows.values[:, model.guesser.field])
        for model in stack.models
        if model.held_out.n_cells and not stack.encoding.domains[model.guesser.field].is_nominal
    ]
    if numbers:
        errors = np.array([(h.error, h.gaussian_error, h.usual_error) for h, _ in numbers])
        spreads = np.array([[np.nanstd(values)] for _, values in numbers])
        weights = [np.isnan(values).sum() or 1 for _, values in numbers]
        for k, scaled in enumerate([errors, errors / spreads]):
            figures[:, k] = np.sqrt(np.average(scaled**2, axis=0, weights=weights))
    return figures, sum(held.n_cells for held, _ in numbers)


def summary(fit: FrameFit) -> str:
    """Say what the fills go by, and give each field's error beside the simple guess's."""
    errors, lines = frame_errors(fit), [f"Each hole is filled from {_sources(fit)}."]
    if passed := listed(fit.schema.passed, 8):
        lines.append(f"Not used or filled, as ids, dates or free text: {passed}.")
    if errors.error.isna().all():
        return "\n".join(
            [*lines, "The table is too small to hold cells out, so the error is unknown."]
        )
    unknown, errors = list(errors.field[errors.error.isna()]), errors.dropna(subset="error")
    # An error matters by the field's holes, and is as sure as its values are many.
    weights = errors.holes.clip(upper=len(fit.positions) - errors.holes)
    shown = errors.loc[sorted(weights.nlargest(_MOST_LINES).index)]
    cells = [("Field", "Holes", "Error", "Simple guess")] + [
        (
            str(line.field)[:40],
            f"{line.holes:,}",
            error_text(line.error, line.measure),
            f"{error_text(line.simple_error, line.measure)}, by {line.simple_guess}",
        )
        for line in _lines(shown)
    ]
    a, b, c, _ = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines.append(
        "Errors on cells that were hidden as the holes are (a number's RMSE, in its own units):"
    )
    lines += [
        f"  {name:<{a}}  {n:>{b}}  {error:>{c}}  {simple}".rstrip()
        for name, n, error, simple in cells
    ]
    if len(errors) > len(shown):
        lines.append(f"  and {counted(len(errors) - len(shown), 'more field')}")
    if unknown:
        lines.append(f"Too few values to measure the error: {listed(unknown, 8)}.")
    if weak := barely_helped(errors):
        lines.append(f"Barely better than the simple guess, or no better: {listed(weak, 8)}.")
    return "\n".join(lines)


def empty_rows(rows: Rows, labels: Labels) -> list[str]:
    """Warn of rows with no value, no time and no group to go by."""
    is_lone = np.isnan(rows.times) & ~(rows.groups > 0).any()
    empty = np.flatnonzero(np.isnan(rows.values).all(axis=1) & is_lone)
    caution = (
        f"No cell is observed in {counted(len(empty), 'row')}, which only the columns' typical "
        f"values can fill: {listed(labels.take(empty))}."
    )
    return [caution] if len(empty) else []


def of_frame(fit: FrameFit, cautions: list[str], printed: str, level: float) -> Completion:
    """Describe the table that a stack was fitted to."""
    rows, schema, labels, timing = fit.rows, fit.schema, fit.labels.to_pylist(), None
    if schema.time or schema.order_evidence:
        moments = fit.moments.to_pylist() if schema.time else labels
        timing = Timing(rows.times, moments, rows.groups, schema.group_labels.tolist())
    return Completion(
        labels,
        schema.fields,
        rows.values,
        timing,
        intervals(fit.fills(rows), level),
        frame_errors(fit),
        _sources(fit),
        [*cautions, *empty_rows(rows, Labels.of(labels))],
        printed,
    )


def of_matrix(
    table: Table,
    fills: list[Fills],
    errors: pd.DataFrame,
    cautions: list[str],
    printed: str,
    level: float,
) -> Completion:
    """Describe the table that one model was fitted to."""
    is_numbered = table.rows == list(range(table.shape[0]))
    labels = [f"row {label + 1}" if is_numbered else str(spelling(label)) for label in table.rows]
    values, nothing = dense_values(table), np.zeros(len(labels))
    at_random = (
        "The errors were measured on cells that were hidden at random. They are too low for holes "
        "in rows with few observed cells."
    )
    return Completion(
        labels,
        [str(spelling(name)) for name in table.columns],
        values,
        None,
        intervals(fills, level),
        errors,
        "the other numbers in its row",
        [
            *cautions,
            *empty_rows(Rows(values, nothing, nothing * np.nan), Labels.of(labels)),
            at_random,
        ],
        printed,
    )


def _sources(fit: FrameFit) -> str:
    holed = np.flatnonzero(np.isnan(fit.stack.rows.values).any(axis=0))
    return fit.schema.sources([fit.schema.fields[j] for j in holed])


def _lines(frame: pd.DataFrame) -> list[Any]:
    return list(frame.itertuples())
