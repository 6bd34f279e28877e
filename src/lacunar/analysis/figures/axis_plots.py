"""Bar charts of an analysis's axes: their shares, and what each is made of."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lacunar.analysis.base import SIDES, Analysis, Side
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.compute.kernel import Floats, Offsets
from lacunar.report import style
from lacunar.report.saving import Plots
from lacunar.report.tuning_plot import tuning
from lacunar.report.wording import largest
from lacunar.runtime.parameters import Count, check_value


def plots_of(analysis: Analysis, shares: dict[str, Floats] | None = None) -> Plots:
    """Return the plots that suit an analysis. One that is no CA gives its axes' `shares`."""
    plots: Plots = {}
    if isinstance(analysis, Sparsity):
        plots["weights"] = partial(weights, analysis)
        plots["tuning"] = partial(tuning, analysis.surfaces_)
    plots["scree"] = partial(scree, analysis, shares)
    return plots | {"contributions": partial(contributions, analysis)}


def scree(analysis: Analysis, shares: dict[str, Floats] | None = None, *, n: int = 10) -> Figure:
    """Draw the share of each axis. Sparse axes stand beside the `n` leading ones of plain CA."""
    check_value("n", n, Count)
    analysis.axis_positions([1])
    if not isinstance(analysis, Correspondence):
        return style.share_bars(shares or {}, "sum of squares")
    series = {"Plain": analysis.plain(n).explained_inertia_[:n]}
    if isinstance(analysis, Sparsity):
        series["Sparse"] = analysis.explained_inertia_
    return style.share_bars(series, "total inertia")


def contributions(
    analysis: Analysis, *, axes: Sequence[int] | None = None, side: Side | None = None, n: int = 15
) -> Figure:
    """Draw the `n` largest contributions to each axis, for one side or both."""
    figure, panels = _panels(analysis, axes, [side] if side else SIDES, n)
    for ax, own, axis, top in panels:
        entries = analysis.unit_vectors(own)[top, axis]
        style.tidy(ax, f"Axis {axis + 1}: {analysis.noun(own)}", "Contribution", grid="x")
        _bars(ax, entries**2, entries, analysis.names(own, top))
        ax.xaxis.set_major_formatter(style.as_percent)
    keys = [
        Patch(color=style.BLUE, label="Positive end"),
        Patch(color=style.ORANGE, label="Negative end"),
    ]
    figure.legend(handles=keys, loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    return figure


def weights(
    analysis: Sparsity, *, axes: Sequence[int] | None = None, side: Side | None = None, n: int = 50
) -> Figure:
    """Draw the non-zero weights of each axis, up to the `n` that contribute most.

    By default, of the sides that are sparse.
    """
    sparse_sides = [s for s in SIDES if analysis.is_sparse(s)]
    figure, panels = _panels(analysis, axes, [side] if side else sparse_sides or SIDES, n)
    for ax, own, axis, top in panels:
        values = analysis.weights_of(own)[:, axis]
        part = f"{len(top)} of " if len(top) < (n_weights := np.count_nonzero(values)) else ""
        style.tidy(
            ax, f"Axis {axis + 1}: {part}{n_weights:,} {analysis.noun(own)}", "Weight", grid="x"
        )
        order = top[np.argsort(-values[top], kind="stable")]
        _bars(ax, values[order], values[order], analysis.names(own, order))
        ax.axvline(0, color=style.MUTED, linewidth=0.8)
    return figure


def _panels(
    analysis: Analysis, axes: Sequence[int] | None, sides: Sequence[Side], n: int
) -> tuple[Figure, list[tuple[Axes, Side, int, Offsets]]]:
    """Return a panel for each side and axis, with the positions of its `n` largest entries."""
    check_value("n", n, Count)
    check_value("side", sides[0], Side)
    positions = analysis.axis_positions(axes or (1, 2)[: analysis.n_components_])
    tops = [[largest(analysis.unit_vectors(s)[:, k], n) for k in positions] for s in sides]
    heights = [0.2 + style.LINE * max(map(len, row)) for row in tops]
    figure = style.new_figure(4.6 * len(positions), 0.2 + sum(heights) + 0.75 * len(sides))
    grid = figure.subplots(len(sides), len(positions), squeeze=False, height_ratios=heights)
    for panels, row in zip(grid, tops, strict=True):
        for ax in panels:  # Bars are equally thick, however few.
            ax.set_ylim(max(map(len, row)) - 0.4, -0.6)
    return figure, [
        (grid[i, j], side, axis, tops[i][j])
        for i, side in enumerate(sides)
        for j, axis in enumerate(positions)
    ]


def _bars(ax: Axes, lengths: Floats, signs: Floats, names: list[str]) -> None:
    ax.barh(range(len(names)), lengths, 0.72, color=np.where(signs > 0, style.BLUE, style.ORANGE))
    limits = ax.get_ylim()
    style.name_lines(ax, names, limit=30)
    ax.set_ylim(limits)
