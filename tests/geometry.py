"""The rule that a map's labels obey, checked on what was drawn."""

from itertools import combinations

import numpy as np


def gap(box, points):
    """Return the distances of points from a box: least x and y, then greatest."""
    return np.linalg.norm(points - np.clip(points, box[:2], box[2:]), axis=-1)


def assert_labels_hold(places, boxes, lines, dots):
    """Each label is nearest to its own dot, or has a line to it. None covers another, or a line.

    All are in pixels. `places` are where the labels' points belong, and a line may be None.
    """
    boxes = np.array(boxes)
    for place, box, line in zip(np.array(places), boxes, lines, strict=True):
        apart = np.linalg.norm(dots - place, axis=1)
        own = dots[apart.argmin()]
        assert apart.min() < 1.5
        if line is None:
            others = dots[(dots != own).any(axis=1)]
            assert gap(box, own) + 2 < min(gap(box, others).min(), 12)
        else:
            start, end = np.reshape(line, (2, 2))
            assert np.linalg.norm(start - place) < 1.5
            assert np.linalg.norm(end - start) > 10
            assert gap(box, end) < 3
            along = np.linspace(start, end, 40)
            assert all(gap(b + np.array([1, 1, -1, -1]), along).min() > 0 for b in boxes)
    for first, second in combinations(boxes, 2):
        assert (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).min() < 0.5
