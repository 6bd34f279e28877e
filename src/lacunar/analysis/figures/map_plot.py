"""The map of rows and columns, with equal axes and labels that cannot be mistaken."""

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
from lacunar.analysis.figures.layers import SHAPES, Layer, axis_title, key_of, labelled_sides
from lacunar.analysis.ward_cut import WardCut
from lacunar.compute.kernel import Flags, Floats
from lacunar.report import style
from lacunar.report.labelling import Label, place_labels
from lacunar.report.wording import in_a_list, shortened
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import Natural, check_value

Which = Literal["both", "rows", "columns"]

_WIDTH = 9.2
_MARKERS = {"circle": "o", "triangle": "^", "square": "s"}
_FEW, _MANY = 150, 3000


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
    sides = [side for side in SIDES if show in ("both", side)]
    layers = [Layer.of(analysis, side, pair, scaling, clusters) for side in sides]
    # Respondents and line numbers are labelled only when nothing else is.
    named = labelled_sides(analysis) if show == "both" or clusters else SIDES
    named = named if len(pair) == 2 or show == "both" else SIDES
    n_labels = min(n_labels, 14) if style.on_phone() and len(pair) == 2 else n_labels
    wanted = [_labels(analysis, layer, n_labels * (layer.points.side in named)) for layer in layers]
    labels = [label for rank in zip_longest(*wanted) for label in rank if label]
    titles = [axis_title(analysis, axis) for axis in pair]
    counted = [layer for layer in layers if layer.points.side in named]
    if len(pair) == 1:
        figure, ax = _along_one_axis(labels)
        style.tidy(ax, title, titles[0], grid="y")
        _legend(figure, analysis, layers, has_centres=False)
        style.footnote(figure, _count_labels(analysis, counted, labels))
        return figure
    centres = [
        Label("centres", f"Cluster {k}", place, style.colour_of(k))
        for layer in layers
        for k, place in enumerate(layer.centres(), 1)
    ]
    dots = np.vstack([*(layer.coordinates for layer in layers), *(c.place for c in centres)])
    figure, ax = _frame(np.vstack([np.zeros(2), dots]))
    style.tidy(ax, title, *titles)
    for layer, own in zip(layers, wanted, strict=True):
        if ellipses in ("both", layer.points.side):
            _draw_ellipses(ax, analysis, layer, numbers, len(own))
    _legend(figure, analysis, layers, has_centres=True)
    style.footnote(figure, _count_labels(analysis, counted, []))  # It keeps room for the count.
    _freeze(figure, ax)
    main = counted or layers
    solid = np.vstack([layer.coordinates[_is_solid(layer, [], True)] for layer in main])
    placed = place_labels(ax, [*centres, *labels], dots, solid)
    for layer, own in zip(layers, wanted, strict=True):
        labelled = [k for k, label in enumerate(own) if any(label is other for other in placed)]
        _scatter(ax, layer, _is_solid(layer, labelled, layer in main))
    for centre in centres:
        x, y = centre.place
        ax.add_line(Line2D([x], [y], marker="s", color=centre.colour, mec="white", ms=8, zorder=4))
    style.footnote(figure, _count_labels(analysis, counted, placed))
    return figure


def _labels(analysis: Correspondence, layer: Layer, n: int) -> list[Label]:
    # A small table has room to name the points with no weight too.
    n = n if len(layer.positions) <= n else min(n, int(layer.shares.any(axis=1).sum()))
    names = analysis.names(layer.points.side, layer.positions[:n])
    texts = shortened(names, 22 if style.on_phone() else 40)
    return [
        Label(layer.points.side, *label)
        for label in zip(texts, layer.coordinates, layer.colours(), strict=False)
    ]


def _frame(coordinates: Floats) -> tuple[Figure, Axes]:
    """Return a figure in about the shape of the cloud."""
    low, high = coordinates.min(axis=0), coordinates.max(axis=0)
    margin = 0.08 * (high - low).max()
    width, height = high - low + 2 * margin
    tall = 5.2 if style.on_phone() else 1.2 + 8.4 * float(np.clip(height / width, 0.55, 0.85))
    figure = style.new_figure(_WIDTH, tall)
    ax = figure.add_subplot()
    ax.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))
    ax.axhline(0, color=style.RULE, linewidth=0.8, zorder=0)
    ax.axvline(0, color=style.RULE, linewidth=0.8, zorder=0)
    return figure, ax


def _freeze(figure: Figure, ax: Axes) -> None:
    """Fix the layout and make the two units equal, so that placed labels stay apart."""
    for _ in range(2):  # New limits bring new tick labels, which move the panel.
        figure.draw_without_rendering()
        limits, pixels = np.array([ax.get_xlim(), ax.get_ylim()]), np.array(ax.bbox.size)
        halves = pixels * (np.ptp(limits, axis=1) / pixels).max() / 2
        (left, bottom), (right, top) = limits.mean(axis=1) - halves, limits.mean(axis=1) + halves
        ax.set(xlim=(left, right), ylim=(bottom, top))
    figure.set_layout_engine("none")
    ax.set_aspect("equal")


def _is_solid(layer: Layer, labelled: list[int], is_main: bool) -> Flags:
    """Flag the points that are not faint. On a sparse side, they are those with a weight."""
    if layer.is_sparse:
        return np.asarray(layer.shares.any(axis=1))
    n = len(layer.positions)
    return np.isin(np.arange(n), labelled) | (n <= _FEW and is_main)


def _scatter(ax: Axes, layer: Layer, is_strong: Flags) -> None:
    n, marker = len(layer.positions), _MARKERS[SHAPES[layer.points.side]]
    size = 5 if n <= _FEW else 3.4 if n <= _MANY else 2
    alpha = 0.25 if layer.is_sparse else 0.4 if layer.groups is None else 0.7
    faint = {"markersize": size, "alpha": alpha, "rasterized": n > _MANY}
    shades, is_hollow = np.array(layer.colours()), layer.is_hollow
    for colour in np.unique(shades):
        for chosen, look in (
            (~is_strong & ~is_hollow, {**faint, "markeredgewidth": 0}),
            (is_strong & ~is_hollow, {"markersize": 5.6, "markeredgewidth": 0, "zorder": 3}),
            (is_hollow, {"markersize": 5.6, "markerfacecolor": "white", "zorder": 3}),
        ):
            x, y = layer.coordinates[chosen & (shades == colour)].T
            ax.add_line(Line2D(x, y, linestyle="none", marker=marker, color=colour, **look))


def _draw_ellipses(
    ax: Axes, analysis: Correspondence, layer: Layer, axes: Sequence[int], n: int
) -> None:
    colours = layer.colours()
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
        ax.plot(label.place[0], line, "o" if label.side == "rows" else "^", color=label.colour)
    style.name_lines(ax, [label.text for label in labels])
    return figure, ax


def _legend(
    figure: Figure, analysis: Correspondence, layers: list[Layer], *, has_centres: bool
) -> None:
    entries = [key for key in key_of(analysis, layers) if has_centres or key.shape != "square"]
    keys = [
        Line2D([], [], ls="none", marker=_MARKERS[shape], color=colour, label=style.shown(name))
        for name, shape, colour, _ in entries
    ]
    for key, entry in zip(keys, entries, strict=True):
        key.set_markerfacecolor("white" if entry.is_hollow else entry.colour)
    look = {"frameon": False, "fontsize": 9, "handletextpad": 0.1, "columnspacing": 1}
    across = 2 if style.on_phone() else 8
    legend = figure.legend(handles=keys, loc="outside upper right", ncols=across, **look)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _count_labels(analysis: Correspondence, layers: list[Layer], labels: list[Label]) -> str:
    """Say how many points have a label, unless all have."""
    counts = [sum(label.side == layer.points.side for label in labels) for layer in layers]
    parts = [
        f"{n:,} of {len(layer.positions):,} {analysis.noun(layer.points.side)}"
        for n, layer in zip(counts, layers, strict=True)
    ]
    is_partial = sum(counts) < sum(len(layer.positions) for layer in layers)
    return f"Named here: {in_a_list(parts)}." * is_partial
