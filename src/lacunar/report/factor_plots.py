"""The plots of a factorisation: its heaviest columns, heat maps, ranks, and a map of the rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lacunar.report import style
from lacunar.report.factor_view import SIDES, FactorView, RankSearch, Side
from lacunar.report.labelling import Label, place_labels
from lacunar.report.saving import Plots, draw
from lacunar.report.tuning_plot import tuning
from lacunar.report.wording import percent, shortened
from lacunar.runtime.errors import ParameterError, TableError
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Count, check_value

MOST_PANELS = 24

_MOST_LINES, _MOST_POINTS = 400, 3000


def plot(
    view: FactorView, kind: str | None = None, path: PathLike | None = None, **options: Any
) -> Figure:
    """Draw one of the plots that suit a model. Each function's docstring has its options."""
    return draw(plots_of(view), view.model, kind, path, options)


def plots_of(view: FactorView) -> Plots:
    """Return the plots that suit a model, the default first."""
    if not view.fields:
        raise TableError("There is no factor to show: the baseline explains every cell.")
    named: Plots = {"loadings": bars, "variance": variance, "scores": scores}
    if view.ranks:
        named = {"columns": bars, "heatmap": heatmap}
    plots: Plots = {name: partial(function, view) for name, function in named.items()}
    if view.ranks:
        plots["ranks"] = partial(ranks, view.ranks, len(view.fields))
    if view.surfaces is not None:
        plots["tuning"] = partial(tuning, view.surfaces)
    return plots


def ranks(search: RankSearch, rank: int, *, survey: pd.DataFrame | None = None) -> Figure:
    """Draw the held-out error against the rank, and with `NMF.survey`'s frame the stability too.

    By default it shows the ranks that "auto" tried, or else runs the survey.
    """
    if survey is None:
        survey = search.path if len(search.path) else search.survey()
    names = {
        "error": f"Held-out {search.error}",
        "cophenetic": "Cophenetic correlation",
        "dispersion": "Dispersion of the consensus",
    }
    fields = [field for field in names if field in survey]
    figure, axes = style.panels(len(fields), max(3.1, 6.5 / len(fields)), 3)
    for ax, field in zip(axes, fields, strict=True):
        style.curve(ax, survey["rank"].to_numpy(), survey[field].to_numpy(), rank)
        style.tidy(ax, names[field], "Rank", grid="y")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.footnote(figure, f"The dashed line is at the fitted rank, {rank}.")
    return figure


def variance(view: FactorView) -> Figure:
    """Draw each axis's share, beside that of plain PCA where it compares."""
    if view.plain_shares is not None:
        series = {"Added by this component": view.shares, "Plain PCA": view.plain_shares}
        return style.share_bars(series, view.whole)
    return style.share_bars({"": view.shares}, view.whole)


def bars(view: FactorView, *, n: int = 12, side: Side = "columns") -> Figure:
    """Draw the `n` heaviest columns, or rows, of each of the first 24 factors."""
    check_value("n", n, Count)
    check_value("side", side, Side)
    values = view.of_side(side)
    tops = [view.heaviest(side, k, n) for k in range(min(len(view.fields), MOST_PANELS))]
    across = 2 if len(tops) == 4 else min(len(tops), 3)
    heights = [
        0.3 + style.LINE * max(map(len, tops[k : k + across])) for k in range(0, len(tops), across)
    ]
    figure = style.new_figure(max(3.1 * across, 4.5), sum(heights) + 0.6 * len(heights))
    grid = figure.add_gridspec(len(heights), across, height_ratios=heights)
    for k, top in enumerate(tops):
        ax, weights = figure.add_subplot(grid[k]), values[top, k]
        ax.barh(
            range(len(top)), weights, 0.72, color=np.where(weights > 0, style.BLUE, style.ORANGE)
        )
        style.tidy(ax, f"{view.names[k]}: {percent(view.shares[k])}", grid="x")
        style.name_lines(ax, view.table.names(side, top), limit=24)
        ax.set_ylim(max(map(len, tops[k - k % across :][:across])) - 0.4 or 1, -0.6)
        ax.xaxis.set_major_locator(MaxNLocator(3, integer=values.dtype.kind == "i"))
    return figure


def heatmap(view: FactorView, *, n: int = 40) -> Figure:
    """Draw how each row and each of about `n` distinctive columns divides among the factors."""
    check_value("n", n, Count)
    rows = view.of_side("rows").astype(np.float64)
    masses = {"rows": rows * view.columns.sum(axis=0), "columns": view.columns * rows.sum(axis=0)}
    n_each = -(-n // len(view.fields))
    # Rank a factor's columns by mass × share², since one that is heavy in all tells none apart.
    distinctive = (
        masses["columns"] ** 3 / (masses["columns"].sum(axis=1, keepdims=True) + 1e-30) ** 2
    )
    favourites = np.argsort(-distinctive, axis=0, kind="stable")[:n_each]
    shown = {
        "rows": np.unique(np.linspace(0, len(rows) - 1, _MOST_LINES).astype(np.int64)),
        "columns": np.arange(len(view.columns))
        if len(view.columns) <= n
        else np.unique(favourites),
    }
    n_lines = max(len(shown["columns"]), len(rows) if len(rows) <= n + 10 else 0)
    figure, axes = style.panels(2, 4.6, 1.1 + style.LINE * max(n_lines, 10))
    for ax, side in zip(axes, SIDES, strict=True):
        parts, total = masses[side][shown[side]], len(masses[side])
        shares = parts / np.maximum(parts.sum(axis=1, keepdims=True), np.finfo(parts.dtype).tiny)
        order = np.lexsort((-shares.max(axis=1), shares.argmax(axis=1)))
        image = ax.imshow(
            shares[order], "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none"
        )
        count = f"{len(order):,} of {total:,}" if len(order) < total else f"{total:,}"
        style.tidy(ax, f"{count} {view.nouns[SIDES.index(side)]}", view.part.capitalize())
        ax.set_yticks([])
        if len(order) <= max(n_lines, 10):
            style.name_lines(ax, view.table.names(side, shown[side][order]), limit=22)
        ticks = range(0, len(view.fields), 1 + len(view.fields) // (9 if style.on_phone() else 17))
        ax.set_xticks(ticks, [view.fields[k].rpartition("_")[2] for k in ticks])
    look = {"location": "bottom", "pad": 0.01} if style.on_phone() else {"shrink": 0.5}
    bar = figure.colorbar(image, ax=axes, format=PercentFormatter(1), **look)
    style.tidy_key(bar, "Share of its fitted total")
    return figure


def scores(view: FactorView, *, axes: Sequence[int] = (1, 2), n: int = 40) -> Figure:
    """Draw the rows on two axes, and name the `n` that lie farthest out."""
    check_value("n", n, Count)
    check_value("axes", axes, Sequence[Count])
    if len(axes) != 2 or max(axes) > len(view.fields):
        raise ParameterError(f"axes must be two numbers from 1 to {len(view.fields)}, not {axes}.")
    points = view.of_side("rows")[:, [k - 1 for k in axes]]
    reach = np.sum(((points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)) ** 2, axis=1)
    named = np.argsort(-reach, kind="stable")[: min(n, 20) if style.on_phone() else n]
    drawn = np.union1d(named, np.linspace(0, len(points) - 1, _MOST_POINTS).astype(np.int64))
    figure = style.new_figure(8.4, 4.5 if style.on_phone() else 6)
    ax = figure.add_subplot()
    is_crowded = len(drawn) > 300
    x, y = points[drawn].T
    ax.scatter(x, y, 7 if is_crowded else 20, style.BLUE, alpha=1 - 0.6 * is_crowded, lw=0)
    style.tidy(ax, "", *(f"{view.names[k - 1]}: {percent(view.shares[k - 1])}" for k in axes))
    ax.margins(0.08)
    if len(drawn) < len(points):
        style.footnote(figure, f"{len(drawn):,} of {len(points):,} rows.")
    if view.table.rows != list(range(len(points))):
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # Names are placed for this layout.
        names = zip(shortened(view.table.names("rows", named), 22), points[named], strict=True)
        labels = [Label("rows", name, at.astype(np.float64), style.INK) for name, at in names]
        place_labels(ax, labels, points[drawn], points[named if is_crowded else drawn])
    return figure
