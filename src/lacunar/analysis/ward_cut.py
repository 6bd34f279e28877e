"""Ward's hierarchy on the axes of a correspondence analysis, and where it is cut."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lacunar.analysis.base import Side, opposite
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.ca.points import Points
from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.ward import cut, ward
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import Count, check_value

# The range of the default cut. A judgement: two say little, and plots have ten colours.
_FEWEST, _MOST = 3, 10


@dataclass(frozen=True, eq=False, repr=False)
class WardCut:
    """A cut of Ward's hierarchy. Clusters are numbered from 1, in the order of their first rows.

    Attributes
    ----------
    linkage
        The whole hierarchy of the active rows, as `scipy.cluster.hierarchy` takes it.
    numbers
        The cluster of each active row.
    weights
        What each active row counts for. Their mean is 1.
    """

    analysis: Correspondence
    points: Points
    other: Points
    linkage: Floats
    numbers: Offsets
    weights: Floats

    @classmethod
    def find(
        cls, analysis: Correspondence, side: Side, n_clusters: int | None, weighted: bool
    ) -> Self:
        """Cluster the active points of one side. `CA.clusters` describes the arguments."""
        check_value("n_clusters", n_clusters, Count | None)
        points, other = analysis.points(side), analysis.points(opposite(side))
        analysis.axis_positions([1])
        margin = points.margin
        if n_clusters is not None and n_clusters > margin.size:
            raise ParameterError(
                f"Cannot make {n_clusters:,} clusters of {margin.size:,} {points.side}. "
                "Ask for fewer."
            )
        weights = margin.masses[margin.active] * margin.size if weighted else np.ones(margin.size)
        linkage = ward(points.principal[margin.active], weights)
        heads = cut(linkage, n_clusters or _natural_cut(linkage))
        _, firsts, codes = np.unique(heads, return_index=True, return_inverse=True)
        numbers = np.argsort(np.argsort(firsts))[codes] + 1
        return cls(analysis, points, other, linkage, numbers, weights)

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return int(self.numbers.max())

    @cached_property
    def positions(self) -> Offsets:
        """Where the active rows lie among the table's."""
        return np.flatnonzero(self.points.margin.active)


def _natural_cut(linkage: Floats) -> int:
    """Return the k with the largest ratio height(k → k - 1 clusters) / height(k + 1 → k)."""
    heights = linkage[::-1, 2]
    n_distinct = int(np.sum(heights > 1e-9 * heights[0])) + 1
    cuts = np.arange(_FEWEST, min(_MOST, n_distinct, len(heights) // 2 + 1) + 1)
    if not len(cuts):
        return min(2, n_distinct)
    return int(cuts[np.argmin(heights[cuts - 1] / heights[cuts - 2])])
