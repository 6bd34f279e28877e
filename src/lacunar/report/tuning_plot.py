"""How the criterion of sparseness varies over the grid."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lacunar.compute.kernel import Floats
from lacunar.report import style
from lacunar.report.factor_view import SIDES
from lacunar.report.surface import Criterion, Surface
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import check_value

_NAMES = {"is": "Index of sparseness", "bic": "BIC"}


def tuning(surfaces: Sequence[Surface], *, criterion: Criterion | None = None) -> Figure:
    """Draw each axis's search, with the chosen point ringed.

    A search over both sides is a heat map. One over a single side is two curves: against the
    bound, and against the number of non-zeros.
    """
    check_value("criterion", criterion, Criterion | None)
    if not surfaces:
        raise ParameterError("No search ran. Leave out the bounds and counts, to have them chosen.")
    chosen = criterion or surfaces[0].criterion
    if all(min(surface.values.shape) > 1 for surface in surfaces):
        figure, axes = style.panels(len(surfaces), 4.6, 3.4, across=2)
        for ax, surface in zip(axes, surfaces, strict=True):
            _heat_map(ax, surface, chosen)
    else:
        figure, (by_bound, by_count) = style.panels(2, 4.6, 3, sharey=True)
        for surface in surfaces:
            _curves(by_bound, by_count, surface, chosen)
        by_count.legend(frameon=False, fontsize=9)
    return figure


def _heights(surface: Surface, criterion: Criterion) -> Floats:
    return surface.index if criterion == "is" else surface.bic


def _heat_map(ax: Axes, surface: Surface, criterion: Criterion) -> None:
    colours = "Blues" if criterion == "is" else "Blues_r"
    image = ax.imshow(_heights(surface, criterion), colours, origin="lower", aspect="auto")
    ax.plot(*surface.chosen[::-1], "o", color="white", markerfacecolor=style.ORANGE, markersize=8)
    for axis, levels in (ax.yaxis, surface.row_levels), (ax.xaxis, surface.column_levels):
        ticks = np.arange(len(levels))[:: -(len(levels) // (6 if style.on_phone() else 11) + 1)]
        axis.set_ticks(ticks, [f"{level:.3g}" for level in levels[ticks]])
    y, x = (
        f"Non-zero {side}" if by_count else f"Bound on the {side}"
        for side, by_count in zip(SIDES, surface.by_count, strict=True)
    )
    style.tidy(ax, f"Axis {surface.axis}", x, y)
    style.tidy_key(ax.figure.colorbar(image, ax=ax), _NAMES[criterion])


def _curves(by_bound: Axes, by_count: Axes, surface: Surface, criterion: Criterion) -> None:
    side = int(len(surface.column_levels) > 1)
    line = (surface.chosen[0], slice(None)) if side else (slice(None), surface.chosen[1])
    heights, best = _heights(surface, criterion)[line], surface.chosen[side]
    levels = (surface.row_levels, surface.column_levels)[side]
    norms = (surface.row_norms, surface.column_norms)[side][line]
    counts = (surface.n_rows, surface.n_columns)[side][line]
    colour = style.colour_of(surface.axis)
    for ax, x in (by_bound, norms if surface.by_count[side] else levels), (by_count, counts):
        ax.plot(x, heights, ".-", color=colour, ms=3, lw=1.2, label=f"Axis {surface.axis}")
        ax.plot(x[best], heights[best], "o", color=colour, markerfacecolor="none", markersize=10)
    style.tidy(by_bound, "", f"Bound on the {SIDES[side]}", _NAMES[criterion], grid="y")
    style.tidy(by_count, "", f"Non-zero {SIDES[side]}", grid="y")
