"""The map of rows and columns, with equal axes and labels that do not overlap."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lacunar.analysis.base import SIDES
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.ca.points import Scaling
from lacunar.analysis.ca.summary import named_sides
from lacunar.analysis.figures.layers import COLOURS, Layer, axis_title, usual_scaling
from lacunar.analysis.ward_cut import WardCut
from lacunar.compute.kernel import Floats
from lacunar.report import style
from lacunar.report.style import Label
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import Natural, check_value

Which = Literal["both", "rows", "columns"]

_WIDTH = 9.2
_MARKERS = {"rows": "o", "columns": "^"}
_MANY = 3000
_LONGEST_LEGEND = 12


def factor_map(
    analysis: Correspondence,
    *,
    axes: Sequence[int] | None = None,
    scaling: Scaling | None = None,
    show: Which = "both",
    n_labels: int = 45,
    ellipses: Which | None = None,
    clusters: WardCut | None = None,
    title: str = "",
) -> Figure:
    """Draw the rows and columns on two axes, or along one.

    Parameters
    ----------
    axes
        Counted from 1. By default, the first two.
    scaling
        As in `CA.coordinates`. By default principal, and a biplot if there is a response.
    show
        The sides to draw.
    n_labels
        How many of the main contributors to label, on each side.
    ellipses
        The sides whose labelled points get 95% bootstrap ellipses.
    clusters
        Colour the points by these clusters.
    title
        The figure's heading.
    """
    check_value("scaling", scaling, Scaling | None)
    check_value("show", show, Which)
    check_value("ellipses", ellipses, Which | None)
    check_value("n_labels", n_labels, Natural)
    numbers = (1, 2)[: analysis.n_components_] if axes is None else axes
    if len(pair := analysis.axis_positions(numbers)) > 2:
        raise ParameterError(f"A map has one axis or two, not {len(pair)}.")
    layers = [
        Layer.of(analysis.points(side), pair, scaling or usual_scaling(analysis))
        for side in SIDES
        if show in ("both", side)
    ]
    colours = [_colours(layer, clusters) for layer in layers]
    # In MCA, the individuals are labelled only when they are shown alone.
    named = named_sides(analysis) if show == "both" else SIDES
    wanted = [
        _labels(analysis, layer, colour, n_labels) if layer.points.side in named else []
        for layer, colour in zip(layers, colours, strict=True)
    ]
    labels = [label for rank in zip_longest(*wanted) for label in rank if label]
    titles = [axis_title(analysis, axis) for axis in pair]
    if len(pair) == 1:
        figure, ax = _along_one_axis(labels)
        style.tidy(ax, title, titles[0], grid="y")
        _legend(figure, analysis, layers, clusters)
        style.footnote(figure, _count_labels(analysis, layers, labels))
        return figure
    everything = np.vstack([np.zeros((1, 2)), *(layer.coordinates for layer in layers)])
    figure, ax = _frame(everything)
    style.tidy(ax, title, *titles)
    for layer, colour, own in zip(layers, colours, wanted, strict=True):
        _scatter(ax, layer, colour, len(own))
        if ellipses in ("both", layer.points.side):
            _draw_ellipses(ax, analysis, layer, numbers, len(own), colour)
    _legend(figure, analysis, layers, clusters)
    style.footnote(figure, "Room for the count of labels")
    _freeze(figure, ax)
    style.footnote(figure, _count_labels(analysis, layers, style.place_labels(ax, labels)))
    return figure


def _colours(layer: Layer, clusters: WardCut | None) -> list[str]:
    if clusters is None:
        return [COLOURS[layer.points.side]] * len(layer.positions)
    numbers = np.zeros(len(layer.points.labels), int)
    if clusters.points.side == layer.points.side:
        numbers[clusters.positions] = clusters.numbers
    return [style.colour_of(k) if k else style.MUTED for k in numbers[layer.positions].tolist()]


def _labels(analysis: Correspondence, layer: Layer, colours: list[str], n: int) -> list[Label]:
    # A small table has room to name the points with no weight too.
    n = n if len(layer.positions) <= n else min(n, int(np.count_nonzero(layer.importance)))
    names = analysis.names(layer.points.side, layer.positions[:n])
    return [
        Label(layer.points.side, style.shown(name, 28), place, colour)
        for name, place, colour in zip(names, layer.coordinates, colours, strict=False)
    ]


def _frame(coordinates: Floats) -> tuple[Figure, Axes]:
    """Return a figure in about the shape of the cloud."""
    low, high = coordinates.min(axis=0), coordinates.max(axis=0)
    margin = 0.08 * (high - low).max()
    width, height = high - low + 2 * margin
    figure = style.new_figure(_WIDTH, 1.2 + 8.4 * float(np.clip(height / width, 0.55, 0.85)))
    ax = figure.add_subplot()
    ax.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))
    ax.axhline(0, color=style.RULE, linewidth=0.8, zorder=0)
    ax.axvline(0, color=style.RULE, linewidth=0.8, zorder=0)
    return figure, ax


def _freeze(figure: Figure, ax: Axes) -> None:
    """Fix the layout and make the two units equal, so that placed labels stay apart."""
    for _ in range(2):  # New limits bring new tick labels, which move the panel.
        figure.draw_without_rendering()
        limits, pixels = np.array([ax.get_xlim(), ax.get_ylim()]), ax.bbox.size
        halves = pixels * (np.ptp(limits, axis=1) / pixels).max() / 2
        (left, bottom), (right, top) = limits.mean(axis=1) - halves, limits.mean(axis=1) + halves
        ax.set(xlim=(left, right), ylim=(bottom, top))
    figure.set_layout_engine("none")
    ax.set_aspect("equal")


def _scatter(ax: Axes, layer: Layer, colours: list[str], n_labelled: int) -> None:
    n, marker = len(layer.positions), _MARKERS[layer.points.side]
    is_active = layer.points.margin.active[layer.positions]
    is_main = np.arange(n) < n_labelled
    faint = {"markersize": 2 if n > _MANY else 3.4, "alpha": 0.3 if n_labelled else 0.45}
    shades = np.array(colours)
    for colour in dict.fromkeys(colours):
        for chosen, look in (
            (~is_main & is_active, {**faint, "markeredgewidth": 0, "rasterized": n > _MANY}),
            (is_main & is_active, {"markersize": 5.6, "markeredgewidth": 0, "zorder": 3}),
            (~is_active, {"markersize": 5.6, "markerfacecolor": "white", "zorder": 3}),
        ):
            x, y = layer.coordinates[chosen & (shades == colour)].T
            ax.add_line(Line2D(x, y, linestyle="none", marker=marker, color=colour, **look))


def _draw_ellipses(
    ax: Axes,
    analysis: Correspondence,
    layer: Layer,
    axes: Sequence[int],
    n: int,
    colours: list[str],
) -> None:
    principal = layer.points.principal[layer.positions][:, analysis.axis_positions(axes)]
    if not np.array_equal(principal, layer.coordinates):
        raise ParameterError(f"Ellipses need the {layer.points.side} in principal coordinates.")
    lines = np.searchsorted(np.flatnonzero(layer.points.placed), layer.positions[:n])
    x, y, major, minor, angle = analysis.ellipses(layer.points.side, axes).to_numpy()[lines].T
    shapes = EllipseCollection(
        2 * major,
        2 * minor,
        angle,
        units="xy",
        offsets=np.column_stack([x, y]),
        offset_transform=ax.transData,
        facecolors=[(colour, 0.07) for colour in colours[:n]],
        edgecolors=[(colour, 0.5) for colour in colours[:n]],
        linewidths=0.7,
    )
    ax.add_collection(shapes, autolim=False)
    across = np.hypot(major * np.cos(np.radians(angle)), minor * np.sin(np.radians(angle)))
    up = np.sqrt(np.maximum(major**2 + minor**2 - across**2, 0))
    xs, ys = [*ax.get_xlim(), *x - across, *x + across], [*ax.get_ylim(), *y - up, *y + up]
    ax.set(xlim=(min(xs), max(xs)), ylim=(min(ys), max(ys)))


def _along_one_axis(labels: list[Label]) -> tuple[Figure, Axes]:
    """Give each label a line of its own."""
    labels = sorted(labels, key=lambda label: -label.place[0])
    figure = style.new_figure(7.5, 1.5 + 0.19 * len(labels))
    ax = figure.add_subplot()
    ax.axvline(0, color=style.RULE, linewidth=0.8)
    for line, label in enumerate(labels):
        ax.plot(label.place[0], line, _MARKERS[label.side], color=label.colour)
    style.name_lines(ax, [label.text for label in labels])
    return figure, ax


def _legend(
    figure: Figure, analysis: Correspondence, layers: list[Layer], clusters: WardCut | None
) -> None:
    def key(name: str, marker: str, colour: str, fill: str | None = None) -> Line2D:
        return Line2D([], [], ls="none", marker=marker, color=colour, mfc=fill, label=name)

    keys = []
    for side in (layer.points.side for layer in layers):
        if clusters is None or clusters.points.side != side:
            colour = COLOURS[side] if clusters is None else style.MUTED
            keys.append(key(analysis.noun(side).capitalize(), _MARKERS[side], colour))
        elif clusters.n_clusters <= _LONGEST_LEGEND:
            numbers = range(1, clusters.n_clusters + 1)
            keys += [key(f"Cluster {k}", _MARKERS[side], style.colour_of(k)) for k in numbers]
    if any(layer.points.margin.supplementary.any() for layer in layers):
        keys.append(key("Supplementary", "o", style.MUTED, "white"))
    if keys:
        look = {"frameon": False, "fontsize": 9, "handletextpad": 0.1, "columnspacing": 1}
        legend = figure.legend(handles=keys, loc="outside upper right", ncols=8, **look)
        for text in legend.get_texts():
            text.set_parse_math(False)


def _count_labels(analysis: Correspondence, layers: list[Layer], labels: list[Label]) -> str:
    """Say how many points have a label, and how many have none."""
    if len(layers) > 1:
        layers = [layer for layer in layers if layer.points.side in named_sides(analysis)]
    n_hidden = sum(len(layer.positions) for layer in layers) - len(labels)
    parts = [
        f"{sum(label.side == layer.points.side for label in labels):,} of "
        f"{len(layer.positions):,} {analysis.noun(layer.points.side)}"
        for layer in layers
    ]
    hidden = f"{n_hidden:,} labels are hidden" if n_hidden > 1 else "1 label is hidden"
    return f"The main contributors are named: {' and '.join(parts)}. {hidden}." * bool(n_hidden)
