"""What a factor map shows, before it is drawn: points, their colours, and which matter most."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lacunar.analysis.base import Side
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.ca.points import Points, Scaling
from lacunar.analysis.ca.summary import drawn_shares, named_sides
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.analysis.ward_cut import WardCut
from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.report.chart import Key, Shape, are_numbered
from lacunar.report.style import BLUE, MUTED, ORANGE, colour_of
from lacunar.report.wording import largest, percent

COLOURS = {"rows": BLUE, "columns": ORANGE}
SHAPES: dict[Side, Shape] = {"rows": "circle", "columns": "triangle"}


@dataclass(frozen=True, eq=False)
class Layer:
    """The placed points of one side, most important first.

    Attributes
    ----------
    positions
        Where they lie among the table's rows, or columns.
    shares
        As `drawn_shares` gives them. Supplementary points rank as average ones.
    is_sparse
        Only some of them have a weight.
    groups
        The cluster of each, or 0, on a map of clusters.
    """

    points: Points
    positions: Offsets
    coordinates: Floats
    shares: Floats
    is_sparse: bool
    groups: Offsets | None

    @classmethod
    def of(
        cls,
        analysis: Correspondence,
        side: Side,
        axes: Sequence[int],
        scaling: Scaling | None = None,
        clusters: WardCut | None = None,
    ) -> "Layer":
        """Lay out a side on the axes at these positions."""
        points = analysis.points(side)
        coordinates = points.scaled(scaling or usual_scaling(analysis))[:, axes]
        shares = drawn_shares(points)[:, axes]
        shares[points.margin.supplementary] = 1 / points.margin.size
        placed = np.flatnonzero(points.placed)
        reach = np.sum(coordinates**2, axis=1)  # Ranks the zero weights.
        order = placed[np.lexsort((-reach[placed], -shares[placed].sum(axis=1)))]
        order = order[_ends_first(shares[order] * np.sign(coordinates[order]))]
        groups = None
        if clusters is not None:
            groups = np.zeros(len(points.labels), np.int64)
            if clusters.points.side == side:
                groups[clusters.positions] = clusters.numbers
            groups = groups[order]
        is_sparse = clusters is None and isinstance(analysis, Sparsity) and analysis.is_sparse(side)
        return cls(points, order, coordinates[order], shares[order], is_sparse, groups)

    @property
    def is_hollow(self) -> Flags:
        """The supplementary points."""
        return self.points.margin.supplementary[self.positions]

    def colours(self) -> list[str]:
        """Return the colour of each point."""
        if self.groups is None:
            return [COLOURS[self.points.side]] * len(self.positions)
        palette = [MUTED, *map(colour_of, range(1, self.groups.max() + 1))]
        return [palette[k] for k in self.groups.tolist()]

    def centres(self) -> Floats:
        """Return the middle of each cluster's points."""
        groups = np.zeros(len(self.positions), np.int64) if self.groups is None else self.groups
        sums = np.column_stack([np.bincount(groups, x) for x in self.coordinates.T])
        return np.asarray(sums[1:] / np.bincount(groups)[1:, None])


def _ends_first(signed_shares: Floats) -> Offsets:
    """Reorder ranked points, so that the leaders of each end of each axis come early."""
    ranks = np.arange(len(signed_shares))
    for pull in *signed_shares.T, *-signed_shares.T:
        leaders = largest(np.maximum(pull, 0), 10)
        ranks[leaders] = np.minimum(ranks[leaders], 3 * np.arange(len(leaders)))
    return np.argsort(ranks, kind="stable")


def labelled_sides(analysis: Correspondence) -> list[Side]:
    """Return the sides whose names tell a reader something: not respondents, or line numbers."""
    sides, table = named_sides(analysis), analysis.table_
    return [s for s in sides if s == "columns" or not are_numbered(table.rows)]


def key_of(analysis: Correspondence, layers: Sequence[Layer]) -> list[Key]:
    """Return what a map's shapes and colours mean. Clusters are named on the map itself."""
    key = []
    for layer in layers:
        side, is_plain = layer.points.side, layer.groups is None
        name = analysis.noun(side).capitalize()
        key.append(Key(name, SHAPES[side], COLOURS[side] if is_plain else MUTED))
        if len(layer.centres()):
            key.append(Key("Centres of clusters", "square", MUTED))
    hollow = [SHAPES[layer.points.side] for layer in layers if layer.is_hollow.any()]
    return key + [Key("Supplementary", shape, MUTED, True) for shape in hollow[:1]]


def usual_scaling(analysis: Correspondence) -> Scaling:
    """Return "principal", or for a non-symmetric analysis the biplot of its predictor."""
    if analysis.points("rows").margin.is_response:
        return "column-principal"
    return "row-principal" if analysis.points("columns").margin.is_response else "principal"


def axis_title(analysis: Correspondence, axis: int) -> str:
    """Name an axis, given by position, with its share of the inertia."""
    return f"Axis {axis + 1} ({percent(analysis.explained_inertia_[axis])})"
