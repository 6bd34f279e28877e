"""Figures that suit any factorisation: its heaviest columns, heat maps, and a map of the rows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lacunar.analysis.base import SIDES, Side
from lacunar.analysis.summary import percent
from lacunar.compute.kernel import Floats
from lacunar.report import style
from lacunar.report.factor_map import Label, place_labels
from lacunar.report.factor_view import FactorView
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import Count, check_value

MOST_PANELS = 24

_LINE = 0.17  # Inches for one bar, or one labelled line of a heat map.
_MOST_LINES, _MOST_POINTS = 400, 3000


def bars(view: FactorView, *, n: int = 12, side: Side = "columns") -> Figure:
    """Draw the `n` heaviest columns, or rows, of each of the first 24 factors."""
    check_value("n", n, Count)
    check_value("side", side, Side)
    values = view.of_side(side)
    tops = [view.heaviest(side, k, n) for k in range(min(len(view.fields), MOST_PANELS))]
    across = 2 if len(tops) == 4 else min(len(tops), 3)
    heights = [
        0.3 + _LINE * max(map(len, tops[k : k + across])) for k in range(0, len(tops), across)
    ]
    figure = style.new_figure(max(3.1 * across, 4.5), sum(heights) + 0.6 * len(heights))
    grid = figure.add_gridspec(len(heights), across, height_ratios=heights)
    for k, top in enumerate(tops):
        ax, weights = figure.add_subplot(grid[k]), values[top, k]
        ax.barh(
            range(len(top)), weights, 0.72, color=np.where(weights > 0, style.BLUE, style.ORANGE)
        )
        style.tidy(ax, f"{view.names[k]}: {percent(view.shares[k])}", grid="x")
        style.name_lines(ax, [style.shown(name, 22) for name in view.table.names(side, top)])
        ax.set_ylim(max(map(len, tops[k - k % across :][:across])) - 0.4 or 1, -0.6)
        ax.xaxis.set_major_locator(MaxNLocator(3, integer=values.dtype.kind == "i"))
    return figure


def heatmap(view: FactorView, *, n: int = 40) -> Figure:
    """Draw how each row and each of about `n` telling columns divides among the factors."""
    check_value("n", n, Count)
    rows = view.of_side("rows").astype(np.float64)
    masses = {"rows": rows * view.columns.sum(axis=0), "columns": view.columns * rows.sum(axis=0)}
    n_each = -(-n // len(view.fields))
    # A column that is heavy in every factor tells none of them apart.
    telling = masses["columns"] ** 3 / (masses["columns"].sum(axis=1, keepdims=True) + 1e-30) ** 2
    favourites = np.argsort(-telling, axis=0, kind="stable")[:n_each]
    shown = {
        "rows": np.unique(np.linspace(0, len(rows) - 1, _MOST_LINES).astype(np.int64)),
        "columns": np.arange(len(view.columns))
        if len(view.columns) <= n
        else np.unique(favourites),
    }
    n_lines = max(len(shown["columns"]), len(rows) if len(rows) <= n + 10 else 0)
    figure = style.new_figure(9.4, 1.1 + _LINE * max(n_lines, 10))
    for ax, side in zip(figure.subplots(1, 2), SIDES, strict=True):
        parts, total = masses[side][shown[side]], len(masses[side])
        shares = parts / np.maximum(parts.sum(axis=1, keepdims=True), np.finfo(parts.dtype).tiny)
        order = np.lexsort((-shares.max(axis=1), shares.argmax(axis=1)))
        image = ax.imshow(
            shares[order], "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none"
        )
        count = f"{len(order):,} of {total:,}" if len(order) < total else f"{total:,}"
        style.tidy(ax, f"{count} {side}", "Factor")
        ax.set_yticks([])
        if len(order) <= max(n_lines, 10):
            names = view.table.names(side, shown[side][order])
            style.name_lines(ax, [style.shown(name, 22) for name in names])
        ticks = range(0, len(view.fields), 1 + len(view.fields) // 17)
        ax.set_xticks(ticks, [view.fields[k].rpartition("_")[2] for k in ticks])
    bar = figure.colorbar(image, ax=figure.axes, shrink=0.5, format=PercentFormatter(1))
    bar.set_label("Share of its fitted total", size=9.5, color=style.INK)
    bar.ax.tick_params(color=style.RULE, labelcolor=style.MUTED, labelsize=8.5)
    bar.ax.spines[:].set_visible(False)
    return figure


def scores(view: FactorView, *, axes: Sequence[int] = (1, 2), n: int = 40) -> Figure:
    """Draw the rows on two axes, and name the `n` that lie farthest out."""
    check_value("n", n, Count)
    check_value("axes", axes, Sequence[Count])
    if len(axes) != 2 or max(axes) > len(view.fields):
        raise ParameterError(f"axes must be two numbers from 1 to {len(view.fields)}, not {axes}.")
    points = view.of_side("rows")[:, [k - 1 for k in axes]]
    reach = np.sum(((points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)) ** 2, axis=1)
    named = np.argsort(-reach, kind="stable")[:n]
    drawn = np.union1d(named, np.linspace(0, len(points) - 1, _MOST_POINTS).astype(np.int64))
    figure = style.new_figure(8.4, 6)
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
        names = zip(view.table.names("rows", named), points[named].astype(np.float64), strict=True)
        place_labels(
            ax, [Label("rows", style.shown(name, 22), at, style.INK) for name, at in names]
        )
    return figure


def curve(ax: Axes, x: Floats, y: Floats, chosen: float | None = None) -> None:
    """Draw a line through some points, and a rule at the `chosen` x."""
    ax.plot(x, y, "o-", color=style.BLUE, markersize=4, linewidth=1.3)
    if chosen is not None:
        ax.axvline(chosen, color=style.ORANGE, linewidth=1, linestyle="--", label="Chosen")
