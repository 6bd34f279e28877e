"""Ward's hierarchy on the axes of a correspondence analysis, and where it is cut."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lacunar.analysis.base import Side, opposite
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.ca.points import Points
from lacunar.analysis.k_means import centres_of, consolidated
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.analysis.survey.base import Survey
from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.ward import cut, ward
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import Count, check_value

# The range of the default cut. A judgement: two say little, and plots have ten colours.
_FEWEST, _MOST = 3, 10
_MOST_ON_A_TREE = 60  # A dendrogram names so many rows, and their clusters should be its branches.


@dataclass(frozen=True, eq=False, repr=False)
class WardCut:
    """A cut of Ward's hierarchy. Clusters are numbered from 1, in the order of their first rows.

    Attributes
    ----------
    coordinates
        The active rows' principal coordinates, on the axes that were used.
    linkage
        The whole hierarchy of the active rows, as `scipy.cluster.hierarchy` takes it.
    numbers, cut_numbers
        The cluster of each active row, and the one that it had before any consolidation.
    weights
        What each active row counts for. Their mean is 1.
    """

    analysis: Correspondence
    points: Points
    other: Points
    coordinates: Floats
    linkage: Floats
    numbers: Offsets
    cut_numbers: Offsets
    weights: Floats
    is_consolidated: bool

    @classmethod
    def find(
        cls,
        analysis: Correspondence,
        side: Side,
        n_clusters: int | None,
        weighted: bool | None = None,
        n_axes: int | None = None,
        consolidate: bool | None = None,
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
        coordinates = _coordinates(analysis, side, n_axes)
        if weighted is None:
            weighted = analysis.is_survey and side == "rows"
        if consolidate is None:
            consolidate = analysis.is_survey or margin.size > _MOST_ON_A_TREE
        weights = (
            margin.weights[margin.active] if analysis.robust_ else margin.masses[margin.active]
        )
        weights = weights / weights.mean() if weighted else np.ones(margin.size)
        linkage = ward(coordinates, weights)
        heads = cut(linkage, n_clusters or _natural_cut(linkage, analysis.is_survey))
        branches = np.unique(heads, return_inverse=True)[1]
        codes = consolidated(coordinates, weights, branches) if consolidate else branches
        ranks = np.argsort(np.argsort(np.unique(codes, return_index=True)[1])) + 1
        numbers = ranks[codes], ranks[branches]
        return cls(analysis, points, other, coordinates, linkage, *numbers, weights, consolidate)

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return int(self.numbers.max())

    @property
    def n_axes(self) -> int:
        """The number of axes that the clusters were built on."""
        return int(self.coordinates.shape[1])

    @property
    def suggested(self) -> int:
        """The number of clusters that the hierarchy suggests, from 3 to 10."""
        return _natural_cut(self.linkage, self.analysis.is_survey)

    @property
    def n_moved(self) -> int:
        """The number of rows that consolidation moved to another cluster."""
        return int(np.sum(self.numbers != self.cut_numbers))

    @cached_property
    def centres(self) -> Floats:
        """The mean coordinates of each cluster."""
        return centres_of(self.coordinates, self.weights, self.numbers - 1)

    @cached_property
    def positions(self) -> Offsets:
        """Where the active rows lie among the table's."""
        return np.flatnonzero(self.points.margin.active)

    @property
    def headcounts(self) -> Floats:
        """How many each active row stands for: one, or its frequency if it has one."""
        if (survey := self._survey) and survey.has_frequencies:
            return survey.frequencies[self.positions]
        return np.ones(len(self.positions))

    @property
    def _survey(self) -> Survey | None:
        """The analysis, if these are clusters of a survey's respondents."""
        is_of_rows = self.points.side == "rows"
        return self.analysis if isinstance(self.analysis, Survey) and is_of_rows else None


def _coordinates(analysis: Correspondence, side: Side, n_axes: int | None) -> Floats:
    """Return the active points on `n_axes`, or as many as there are. Fit more if need be."""
    check_value("n_axes", n_axes, Count | None)
    n_axes = n_axes or analysis.n_axes_that_matter
    if isinstance(analysis, Sparsity):
        analysis.axis_positions([n_axes])
    elif n_axes > analysis.n_components_:
        analysis = analysis.plain(n_axes)
    points = analysis.points(side)
    return points.principal[points.margin.active, :n_axes]


def _natural_cut(linkage: Floats, is_survey: bool) -> int:
    """Return the k with the largest ratio height(k → k - 1 clusters) / height(k + 1 → k).

    Respondents seldom fall into groups with gaps between, so that ratio would be noise. A survey
    takes HCPC's rule: the k that leaves the least of the spread that was within k - 1 clusters.
    """
    heights = linkage[::-1, 2]
    n_distinct = int(np.sum(heights > 1e-9 * heights[0])) + 1
    cuts = np.arange(_FEWEST, min(_MOST, n_distinct, len(heights) // 2 + 1) + 1)
    if not len(cuts):
        return min(2, n_distinct)
    levels = np.cumsum(linkage[:, 2] ** 2)[::-1] if is_survey else heights
    return int(cuts[np.argmin(levels[cuts - 1] / levels[cuts - 2])])
