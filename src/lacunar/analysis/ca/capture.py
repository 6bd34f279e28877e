"""Telling when a few rows of a large table have captured an axis."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from lacunar.analysis.ca.margins import Margin
from lacunar.compute.kernel import Floats
from lacunar.compute.sparse.cells import Cells

# Judgements. An axis among the first five is captured if ten rows make a quarter of it, and also
# twice what the ten outermost would make of an axis with normal coordinates.
N_AXES, _FEW, _TOO_MUCH, _BEYOND_NORMAL = 5, 10, 0.25, 2


class Capture(NamedTuple):
    """The position of an axis, and the share of it that ten rows make."""

    axis: int
    share: float

    def told(self, rows: str) -> str:
        """Word it as a clause."""
        return f"ten {rows} make {self.share:.0%} of axis {self.axis + 1}"


def may_be_captured(cells: Cells) -> bool:
    """Say whether a table is mostly empty, and has rows enough for ten to be few.

    In a full table, such as votes by district, logarithms would flatten what is being studied.
    """
    return 2 * cells.size < math.prod(cells.shape) and _most_allowed(cells.shape[0]) < 1


def find_capture(vectors: Floats, rows: Margin) -> Capture | None:
    """Return the worst captured of the leading axes, given the rows' unit `vectors`."""
    if rows.size <= _FEW or not vectors.shape[1]:
        return None
    squares = vectors[:, :N_AXES] ** 2
    shares = np.partition(squares, -_FEW, axis=0)[-_FEW:].sum(axis=0)
    axis = int(shares.round(2).argmax())
    return Capture(axis, float(shares[axis])) if shares[axis] >= _most_allowed(rows.size) else None


def _most_allowed(n_rows: int) -> float:
    tail, normal = min(_FEW / max(n_rows, 1), 1), NormalDist()
    edge = -normal.inv_cdf(tail / 2)
    return max(_TOO_MUCH, _BEYOND_NORMAL * (tail + 2 * edge * normal.pdf(edge)))
