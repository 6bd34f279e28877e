"""Naming the points of a plot, so that no name can be taken for another point's.

A name stands beside its dot if that is clearly the nearest, and otherwise has a line to it.
`templates/map.js` follows the same rule in the browser, where the view changes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text

from lacunar.compute.kernel import Flags, Floats
from lacunar.report import style

# Pixels, at 100 to the inch. Judgements, made by reading maps.
_BESIDE, _AWAY = 6.0, (15.0, 24.0, 36.0, 52.0, 72.0, 100.0)  # From a dot to its name.
_CLEARLY = 5.0  # How much farther from a name the next dot must be.
_DOT = 4.5
_DETOUR = 30.0  # How much longer a line may be, to keep clear of one dot.
_CROWD = 2000  # Among more dots than this, every name has a line.

# Right, left, above and below come first, since they are the easiest to read.
_ANGLES = np.radians([0, 180, 90, 270, 45, 135, 315, 225, 22, 158, 338, 202, 68, 112, 292, 248])
_WAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_SIDES = np.sign(_WAYS.round(9))
_GAPS = np.repeat([_BESIDE, *_AWAY], len(_WAYS))


class Label(NamedTuple):
    """A name, and the point that it belongs to."""

    side: str
    text: str
    place: Floats
    colour: str


def place_labels(ax: Axes, labels: Sequence[Label], dots: Floats, solid: Floats) -> list[Label]:
    """Write the labels that find room, the first ones first, and return those.

    `dots` are all the points that are drawn, and `solid` the few that labels should keep clear of.
    The layout of the figure must be final.
    """
    if not labels:
        return []
    size = 8 if len(labels) > 40 or style.on_phone() else 9.5
    look = {"size": size, "zorder": 5, **style.literal()}
    to_pixels, to_data = ax.transData.transform, ax.transData.inverted().transform
    named, drawn = to_pixels([label.place for label in labels]), to_pixels(dots)
    bold = to_pixels(solid[:_CROWD])
    ways, sides = (np.tile(own, (1 + len(_AWAY), 1)) for own in (_WAYS, _SIDES))
    boxes, lines, placed = np.empty((0, 4)), np.empty((0, 4)), []
    for label, dot in zip(labels, named, strict=True):
        probe = Text(text=label.text, figure=ax.figure, **look)
        extent = probe.get_window_extent().size + np.array([2, 1])
        anchors = dot + _GAPS[:, None] * ways
        corners = anchors + (sides - 1) / 2 * extent
        spots = np.hstack([corners, corners + extent])
        leaders = np.hstack([np.broadcast_to(dot, anchors.shape), anchors])
        others = named[np.abs(named - dot).max(axis=1) > 1e-6]
        is_free = (spots[:, :2] >= ax.bbox.min).all(axis=1)
        is_free &= (spots[:, 2:] <= ax.bbox.max).all(axis=1)
        is_free &= ~_overlap(spots, boxes).any(axis=1) & ~_cross(lines, spots).any(axis=0)
        is_free &= _distances(spots, others).min(axis=1, initial=np.inf) > _DOT + 2
        is_beside = _GAPS == _BESIDE
        offsets = np.abs(drawn - dot)
        rivals = drawn[(offsets < extent + 20).all(axis=1) & (offsets.max(axis=1) > 1e-6)]
        nearest = _distances(spots[is_beside], rivals[:_CROWD]).min(axis=1, initial=np.inf)
        is_free[is_beside] &= (nearest > _BESIDE + _CLEARLY) & (len(rivals) <= _CROWD)
        is_free &= is_beside | ~_cross(leaders, boxes).any(axis=1)
        if not is_free.any():
            continue
        # A line that passes over another dot could be taken to end there.
        apart = np.vstack([others, bold])
        apart = apart[np.abs(apart - dot).max(axis=1) > _DOT]
        grazes = _cross(leaders, np.hstack([apart - 3, apart + 3])).any(axis=1)
        covers = np.sum(_distances(spots, bold) < _DOT, axis=1)
        best = np.argmin(np.where(is_free, _GAPS + _DETOUR * (3 * grazes + covers), np.inf))
        x, y = to_data(anchors[best])
        across, up = sides[best].astype(int) + 1
        ax.text(
            x,
            y,
            label.text,
            color=label.colour,
            ha=("right", "center", "left")[across],
            va=("top", "center", "bottom")[up],
            bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0},
            **look,
        )
        if not is_beside[best]:
            ends = [label.place[0], x], [label.place[1], y]
            ax.plot(*ends, color=label.colour, lw=0.6, zorder=4, scalex=False, scaley=False)
            lines = np.vstack([lines, leaders[best]])
        boxes = np.vstack([boxes, spots[best]])
        placed.append(label)
    return placed


def _distances(boxes: Floats, points: Floats) -> Floats:
    """Return how far each point lies from each box: left, bottom, right, top."""
    gaps = np.maximum(np.maximum(boxes[:, None, :2] - points, points - boxes[:, None, 2:]), 0)
    return np.asarray(np.hypot(gaps[..., 0], gaps[..., 1]))


def _overlap(boxes: Floats, others: Floats) -> Flags:
    meet = (boxes[:, None, :2] < others[:, 2:] + 1) & (others[:, :2] < boxes[:, None, 2:] + 1)
    return np.asarray(meet.all(axis=2))


def _cross(lines: Floats, boxes: Floats) -> Flags:
    """Say whether each line, from x, y to x, y, passes through each box."""
    starts, steps = lines[:, None, :2], lines[:, None, 2:] - lines[:, None, :2] + 1e-9
    times = (boxes[:, :2] - starts) / steps, (boxes[:, 2:] - starts) / steps
    enters, leaves = np.minimum(*times).max(axis=2), np.maximum(*times).min(axis=2)
    return np.asarray(np.maximum(enters, 0) <= np.minimum(leaves, 1))
