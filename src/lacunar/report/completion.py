"""The plots and the page that say how well a matrix was completed."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)

from lacunar.analysis.summary import percent
from lacunar.compute import dense
from lacunar.compute.kernel import Floats
from lacunar.models.gaussian_em import GaussianEM
from lacunar.models.soft_impute import SoftImpute
from lacunar.report import style
from lacunar.report.factor_plots import curve
from lacunar.report.page import Block, Facts, Listing, Picture, Section, write_page
from lacunar.report.plots import draw
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.files import PathLike
from lacunar.selection.imputer import Imputer

_MOST_BANDS = 300


def plot(imputer: Imputer, kind: str | None, path: PathLike | None, **options: Any) -> Figure:
    """Draw one of the plots of a fitted imputer."""
    return draw(
        {"path": penalty_path, "columns": columns, "holes": holes}, imputer, kind, path, options
    )


def penalty_path(imputer: Imputer) -> Figure:
    """Draw the held-out error along each model's search, and Soft-Impute's rank along its own."""
    model, soft, gaussian = imputer.model_, imputer.penalty_steps_, imputer.shrinkage_steps_
    panels: list[tuple[str, str, str, Floats, Floats, float | None]] = []
    if len(soft):
        penalty = model.penalty_ if isinstance(model, SoftImpute) else None
        panels += [
            ("Soft-Impute", "Penalty", "Held-out RMSE", soft[:, 0], soft[:, 2], penalty),
            ("Its rank", "Penalty", "Rank", soft[:, 0], soft[:, 1], penalty),
        ]
    if len(gaussian):
        shrinkage = model.shrinkage_ if isinstance(model, GaussianEM) else None
        sizes, errors = gaussian.T
        panels += [("Gaussian EM", "Shrinkage, in rows", "Held-out RMSE", sizes, errors, shrinkage)]
    if not panels:
        raise ParameterError("No penalty was searched: it was given, or no cell could be spared.")
    figure = style.new_figure(max(3.1 * len(panels), 5), 3.2)
    for ax, (title, x, y, sizes, heights, chosen) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        curve(ax, sizes, heights, chosen)
        if (sizes > 0).all():
            ax.set_xscale("log")
            is_short = sizes.max() < 200 * sizes.min()
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_short else (1,), numticks=8))
            ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            ax.xaxis.set_minor_formatter(NullFormatter())
        if y == "Rank":
            ax.yaxis.set_major_locator(MaxNLocator(integer=True))
        ax.invert_xaxis()
        style.tidy(ax, title, x, y, grid="y")
    style.footnote(figure, "Models grow more flexible to the right. The dashed line is the choice.")
    return figure


def columns(imputer: Imputer, *, n: int = 40) -> Figure:
    """Draw the held-out error of the `n` columns with most holes, as a share of their mean's."""
    lines = _by_column(imputer).dropna().query("Baseline > 0")
    lines = lines.head(n).assign(share=lambda own: own.RMSE / own.Baseline).sort_values("share")
    figure = style.new_figure(7.5, 0.9 + 0.18 * max(len(lines), 5))
    ax = figure.add_subplot()
    ax.barh(
        range(len(lines)),
        lines.share,
        0.72,
        color=np.where(lines.share < 1, style.BLUE, style.ORANGE),
    )
    ax.axvline(1, color=style.MUTED, linewidth=0.8)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.tidy(ax, "", "Held-out RMSE, as a share of that of the column's mean", grid="x")
    style.name_lines(ax, list(map(str, lines.Column)))
    return figure


def holes(imputer: Imputer) -> Figure:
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


def write_report(imputer: Imputer, path: PathLike, title: str) -> None:
    """Write the page."""
    table, scores = imputer.model_.table_, imputer.scores_
    (n_rows, n_columns), chosen = table.shape, scores[scores.chosen].iloc[0]
    n_holes = n_rows * n_columns - table.n_cells
    facts = {
        "Holes": f"{n_holes:,} ({percent(n_holes / n_rows / n_columns)})",
        "Model": chosen.model,
    }
    sections = []
    if imputer.n_held_out_:
        facts["Held-out RMSE"] = f"{chosen.rmse:.4g}"
        facts["Column means' RMSE"] = f"{scores.rmse.iloc[-1]:.4g}"
        sections += [_models(imputer), _columns(imputer)]
    picture = Picture.of(holes(imputer), "The pattern of holes", "Observed cells are dark.")
    caution = (
        "The errors were measured on observed cells that were hidden at random. They are too low "
        "for holes in rows with few observed cells, and for values that are missing because of "
        "what they were."
    )
    sections.append(Section("Holes", [caution, picture]))
    subtitle = f"A matrix of {n_rows:,} rows and {n_columns:,} columns"
    write_page(path, title, subtitle, [Facts(facts)], sections)


def _models(imputer: Imputer) -> Section:
    names = "Model", "RMSE", "In standard deviations", "Rank", "Cells for each parameter"
    lines = imputer.scores_.iloc[:, :5].set_axis(list(names), axis=1)
    formats = dict(zip(names[1:], (".4g", ".3f", ".0f", ",.1f"), strict=True))
    text = (
        f"Each model predicted {imputer.n_held_out_:,} observed cells that were hidden from it. "
        f"{imputer.model_.summary()}"
    )
    if imputer.is_clipped_:
        text += " Filled cells are kept within the observed range of their column."
    blocks: list[Block] = [text, Listing.of(lines, formats)]
    if len(imputer.penalty_steps_) or len(imputer.shrinkage_steps_):
        caption = "Each search has its own held-out cells and units, so the panels do not compare."
        blocks.append(Picture.of(plot(imputer, "path", None), "The penalty path", caption))
    return Section("Models", blocks)


def _columns(imputer: Imputer) -> Section:
    lines = _by_column(imputer).rename(columns={"Baseline": "RMSE of its mean"})
    formats = {"Holes": ",", "RMSE": ".4g", "RMSE of its mean": ".4g"}
    caption = "The columns with most holes, with errors in their own units."
    return Section(
        "Columns",
        [
            "A column that the others say little about is filled hardly better than by its mean.",
            Picture.of(plot(imputer, "columns", None, n=20), "Errors by column"),
            Listing.of(lines.head(20), formats, caption),
        ],
    )


def _by_column(imputer: Imputer) -> pd.DataFrame:
    table, (errors, baseline) = imputer.model_.table_, imputer.column_errors_
    fields = {
        "Column": list(map(str, table.columns)),
        "Holes": table.shape[0] - table.cells.column_counts(),
        "RMSE": errors,
        "Baseline": baseline,
    }
    return pd.DataFrame(fields).sort_values("Holes", ascending=False, kind="stable")
