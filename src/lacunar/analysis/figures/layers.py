"""What a factor map shows, before it is drawn: points, their colours, and which matter most."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.ca.points import Points, Scaling
from lacunar.compute.kernel import Floats, Offsets
from lacunar.report.style import BLUE, ORANGE
from lacunar.report.wording import percent

COLOURS = {"rows": BLUE, "columns": ORANGE}


@dataclass(frozen=True, eq=False)
class Layer:
    """The placed points of one side, most important first.

    Attributes
    ----------
    positions
        Where they lie among the table's rows, or columns.
    importance
        The contribution to the axes shown. Supplementary points rank as average ones.
    """

    points: Points
    positions: Offsets
    coordinates: Floats
    importance: Floats

    @classmethod
    def of(cls, points: Points, axes: Sequence[int], scaling: Scaling) -> "Layer":
        """Lay out a side on the axes at these positions."""
        coordinates = points.scaled(scaling)[:, axes]
        importance = np.mean(points.vectors[:, axes] ** 2, axis=1)
        importance[points.margin.supplementary] = 1 / points.margin.size
        placed = np.flatnonzero(points.placed)
        spread = points.margin.masses * np.sum(coordinates**2, axis=1)  # Ranks the zero weights.
        order = placed[np.lexsort((-spread[placed], -importance[placed]))]
        return cls(points, order, coordinates[order], importance[order])


def usual_scaling(analysis: Correspondence) -> Scaling:
    """Return "principal", or for a non-symmetric analysis the biplot of its predictor."""
    if analysis.points("rows").margin.is_response:
        return "column-principal"
    return "row-principal" if analysis.points("columns").margin.is_response else "principal"


def axis_title(analysis: Correspondence, axis: int) -> str:
    """Name an axis, given by position, with its share of the inertia."""
    return f"Axis {axis + 1} ({percent(analysis.explained_inertia_[axis])})"
