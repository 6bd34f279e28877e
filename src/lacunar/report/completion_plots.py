"""The plots that say how well a matrix was completed."""

from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg import dense
from lacunar.report import style
from lacunar.report.saving import Plots, draw
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.files import PathLike

_MOST_BANDS = 300


class Imputation(Protocol):
    """What is shown of a fitted `Imputer`, which describes each attribute."""

    model_: Any
    penalty_steps_: Floats
    shrinkage_steps_: Floats
    column_errors_: Floats
    n_held_out_: int
    is_clipped_: bool

    @property
    def scores_(self) -> pd.DataFrame: ...


def plot(imputer: Imputation, kind: str | None, path: PathLike | None, **options: Any) -> Figure:
    """Draw one of the plots of a fitted imputer."""
    named: Plots = {"path": penalty_path, "columns": columns, "holes": holes}
    plots: Plots = {name: partial(function, imputer) for name, function in named.items()}
    return draw(plots, imputer, kind, path, options)


def penalty_path(imputer: Imputation) -> Figure:
    """Draw the held-out error along each model's search, and Soft-Impute's rank along its own."""
    model, soft, gaussian = imputer.model_, imputer.penalty_steps_, imputer.shrinkage_steps_
    panels: list[tuple[str, str, str, Floats, Floats, float | None]] = []
    if len(soft):
        penalty = getattr(model, "penalty_", None)
        panels += [
            ("Soft-Impute", "Penalty", "Held-out RMSE", soft[:, 0], soft[:, 2], penalty),
            ("Its rank", "Penalty", "Rank", soft[:, 0], soft[:, 1], penalty),
        ]
    if len(gaussian):
        shrinkage = getattr(model, "shrinkage_", None)
        sizes, errors = gaussian.T
        panels += [("Gaussian EM", "Shrinkage, in rows", "Held-out RMSE", sizes, errors, shrinkage)]
    if not panels:
        raise ParameterError("No penalty was searched: it was given, or no cell could be spared.")
    figure = style.new_figure(max(3.1 * len(panels), 5), 3.2)
    for ax, (title, x, y, sizes, heights, chosen) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        style.curve(ax, sizes, heights, chosen)
        if (sizes > 0).all():
            ax.set_xscale("log")
            is_short = sizes.max() < 200 * sizes.min()
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_short else (1,), numticks=8))
            ax.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
            ax.xaxis.set_minor_formatter(NullFormatter())
        if y == "Rank":
            ax.yaxis.set_major_locator(MaxNLocator(integer=True))
        ax.invert_xaxis()
        style.tidy(ax, title, x, y, grid="y")
    style.footnote(figure, "Models grow more flexible to the right. The dashed line is the choice.")
    return figure


def columns(imputer: Imputation, *, n: int = 40) -> Figure:
    """Draw the held-out error of the `n` columns with most holes, as a share of their mean's."""
    lines = by_column(imputer).dropna().query("Baseline > 0")
    lines = lines.head(n).assign(share=lambda own: own.RMSE / own.Baseline).sort_values("share")
    figure = style.new_figure(7.5, 0.9 + 0.18 * max(len(lines), 5))
    ax = figure.add_subplot()
    colours = np.where(lines.share < 1, style.BLUE, style.ORANGE)
    ax.barh(range(len(lines)), lines.share, 0.72, color=colours)
    ax.axvline(1, color=style.MUTED, linewidth=0.8)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.tidy(ax, "", "Held-out RMSE, as a share of that of the column's mean", grid="x")
    style.name_lines(ax, list(map(str, lines.Column)))
    return figure


def holes(imputer: Imputation) -> Figure:
    """Draw where the holes are. On a large table a pixel is the mean of several cells."""
    table = imputer.model_.table_
    shares = dense.spread(table.cells.apply(lambda values: np.ones(len(values), np.float32)))
    for axis, length in enumerate(table.shape):
        cuts = np.unique(np.linspace(0, length, _MOST_BANDS + 1).astype(np.int64))
        shares = np.add.reduceat(shares, cuts[:-1], axis) / np.expand_dims(np.diff(cuts), 1 - axis)
    figure = style.new_figure(8.4, 4.2)
    ax, (n_rows, n_columns) = figure.add_subplot(), table.shape
    edges = 0.5, n_columns + 0.5, n_rows + 0.5, 0.5
    ax.imshow(shares, "Blues", vmin=0, vmax=1.3, aspect="auto", interpolation="none", extent=edges)
    style.tidy(ax, "", "Column", "Row")
    for direction in ax.xaxis, ax.yaxis:
        direction.set_major_locator(MaxNLocator(integer=True))
    if n_columns <= 12:
        names = [style.shown(name, 12) for name in table.columns]
        ax.set_xticks(range(1, n_columns + 1), names, **style.literal())
    return figure


def by_column(imputer: Imputation) -> pd.DataFrame:
    """Return each column's holes and held-out errors, with the most holes first."""
    table, (errors, baseline) = imputer.model_.table_, imputer.column_errors_
    fields = {
        "Column": list(map(str, table.columns)),
        "Holes": table.shape[0] - table.cells.column_counts(),
        "RMSE": errors,
        "Baseline": baseline,
    }
    return pd.DataFrame(fields).sort_values("Holes", ascending=False, kind="stable")
