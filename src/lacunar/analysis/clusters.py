"""Ward clusters on the axes of a correspondence analysis, and what sets each apart."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lacunar.analysis.base import axes, axis_names
from lacunar.analysis.survey.significance import by_exact_test, by_likelihood_ratio
from lacunar.analysis.ward_cut import WardCut
from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.report.wording import percent
from lacunar.runtime.errors import counted
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Count, check_value
from lacunar.runtime.threads import spans

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SUMMARISED = 20
_NOTABLE = 1.96  # The test value of p = 0.05.


@dataclass(frozen=True, eq=False, repr=False)
class Clusters(WardCut):
    """Ward clusters, with their members, centres and characteristic columns.

    The docstrings speak of clusters of rows. For clusters of columns, exchange the two words.
    """

    @property
    def labels(self) -> "pd.Series[int]":
        """Each row's cluster."""
        import pandas as pd

        index = self.points.labels.take(self.positions).to_pandas(self.points.side[:-1])
        return pd.Series(self.numbers, index, name="cluster", copy=True)

    @property
    def sizes(self) -> Offsets:
        """How many each cluster holds. A line with a frequency counts as that many."""
        return self._sum(self.headcounts).astype(np.int64)

    @property
    def explained(self) -> float:
        """The share of the spread on the axes that lies between the clusters."""
        offsets = self.coordinates - np.average(self.coordinates, 0, self.weights)
        within = self.weights @ self._distances**2
        return float(1 - within / (self.weights @ offsets**2).sum())

    def members(self) -> dict[int, list[str]]:
        """Return the names of each cluster's members, from the nearest to its centre."""
        parts = np.split(self.positions[self._order], np.cumsum(np.bincount(self.numbers))[1:-1])
        return {k: self.analysis.names(self.points.side, part) for k, part in enumerate(parts, 1)}

    def typical_rows(self, n: int = 5) -> "pd.DataFrame":
        """Return the `n` members that lie nearest to each cluster's centre."""
        import pandas as pd

        check_value("n", n, Count)
        distances, order = self._distances, self._order
        ranks = np.arange(len(order)) - np.searchsorted(self.numbers[order], self.numbers[order])
        chosen = order[ranks < n]
        labels = self.points.labels.take(self.positions[chosen]).tolist()
        fields = {self.points.side[:-1]: labels, "distance": distances[chosen]}
        return pd.DataFrame({"cluster": self.numbers[chosen], **fields})

    def characteristic_columns(self, n: int = 10) -> "pd.DataFrame":
        """Return the `n` columns that each cluster uses most beyond expectation.

        They are ranked by the `test_value` of `profiles`. In a survey it must reach 1.96.
        """
        check_value("n", n, Count)

        def choose(scores: Floats) -> Offsets:
            top = np.argsort(-scores, kind="stable")[:n]
            return top[scores[top] > (_NOTABLE if self._survey else 1e-6)]

        return self._profiles(choose)

    def profiles(self) -> "pd.DataFrame":
        """Return each column's count and share in each cluster, from the most over-represented.

        The `test_value` is that of the 2 x 2 table: this cluster or not, this column or not. For a
        survey's respondents it comes from the hypergeometric law, as in FactoMineR's catdes, and
        otherwise it is the signed root of the likelihood-ratio statistic. Under independence it
        is standard normal. It tests a supplementary column, and only ranks one that made the axes.
        """
        return self._profiles(lambda scores: np.argsort(-scores, kind="stable"))

    def numeric_means(self) -> "pd.DataFrame":
        """Return the mean of each of a survey's numeric variables in each cluster.

        The `test_value` is its distance from the overall mean, in standard errors.
        """
        import pandas as pd

        names: list[str] = []
        figures: Floats = np.empty((3, 0))
        if survey := self._survey:
            groups = np.zeros(len(self.points.labels), np.int64)  # The others weigh nothing.
            groups[self.positions] = self.numbers - 1
            names = survey.measures.names
            figures = survey.measures.by_group(groups, self.n_clusters)
        fields = dict(
            zip(("mean", "overall_mean", "test_value"), map(np.ravel, figures), strict=True)
        )
        numbers = np.arange(1, self.n_clusters + 1).repeat(len(names))
        return pd.DataFrame({"cluster": numbers, "variable": names * self.n_clusters, **fields})

    def to_frame(self, n: int = 5) -> "pd.DataFrame":
        """Return a line for each cluster: its size, mass and centre, with `n` of its typical rows
        and of its characteristic columns.
        """
        import pandas as pd

        frame = pd.DataFrame(self.centres, columns=axis_names(self.centres.shape[1]))
        frame.index = pd.RangeIndex(1, self.n_clusters + 1, name="cluster")
        frame.insert(0, "size", self.sizes)
        frame.insert(1, "mass", self._sum(self.points.margin.masses[self.positions]))
        for name, points, lines in (
            ("typical", self.points, self.typical_rows(n)),
            ("characteristic", self.other, self.characteristic_columns(n)),
        ):
            positions = points.labels.find(lines[points.side[:-1]].tolist())
            names = pd.Series(self.analysis.names(points.side, positions), dtype=object)
            joined = names.groupby(lines["cluster"]).agg(", ".join)
            frame[name] = joined.reindex(frame.index, fill_value="")
        return frame

    def summary(self) -> str:
        """Describe how the clusters were made, and up to 20 of them, in a line each."""
        how = f", consolidated by k-means ({self.n_moved:,} moved)" * self.is_consolidated
        lines = [
            f"{counted(self.n_clusters, 'Ward cluster')} on {axes(self.n_axes)}{how}, with "
            f"{percent(self.explained)} of the spread. The hierarchy suggests {self.suggested}."
        ]
        means = self.numeric_means().sort_values("test_value", key=abs, ascending=False)
        for number, line in self.to_frame().iloc[:_SUMMARISED].iterrows():
            own = means[(means["cluster"] == number) & (means["test_value"].abs() > _NOTABLE)][:3]
            numbers = [_compared(*x) for x in own[["variable", "mean", "overall_mean"]].to_numpy()]
            who = f", {percent(line['mass'])}" if self._survey else f", such as {line['typical']}"
            marks = "; ".join(filter(None, [line["characteristic"], *numbers]))
            lines.append(f"Cluster {number} ({line['size']:,}{who}): {marks}")
        return "\n".join(lines)

    def plot(
        self, kind: str = "dendrogram", path: PathLike | None = None, **options: Any
    ) -> "Figure":
        """Draw the "dendrogram", or the "map" coloured by cluster, and write it to any `path`."""
        from lacunar.analysis.figures.dendrogram import dendrogram
        from lacunar.analysis.figures.map_plot import factor_map
        from lacunar.report.saving import Plots, draw

        coloured = partial(factor_map, self.analysis, clusters=self, show=self.points.side)
        plots: Plots = {"dendrogram": partial(dendrogram, self), "map": coloured}
        return draw(plots, self, kind, path, options)

    def __repr__(self) -> str:
        return f"<{self.n_clusters:,} Ward clusters of {len(self.numbers):,} {self.points.side}>"

    @cached_property
    def _distances(self) -> Floats:
        return np.asarray(np.linalg.norm(self.coordinates - self.centres[self.numbers - 1], axis=1))

    @cached_property
    def _order(self) -> Offsets:
        """The active rows by cluster, and then from the centre outwards."""
        return np.lexsort((self._distances.round(12), self.numbers))

    def _profiles(self, choose: Callable[[Floats], Offsets]) -> "pd.DataFrame":
        """Describe in each cluster the columns that `choose` picks by their test values."""
        import pandas as pd

        if survey := self._survey:
            counts, totals, rate = survey.choosers, survey.frequencies, by_exact_test
        else:
            cells = self.analysis.table_.cells  # As they were counted, also in a robust analysis.
            counts = SparsePlusLowRank(cells.T if self.points.side == "rows" else cells)
            totals = counts.T @ self.other.margin.counted.astype(np.float64)
            rate = by_likelihood_ratio
        sizes = self._sum(totals[self.positions])
        overall = counts @ self.points.margin.active.astype(np.float64)
        frames = []
        for batch in spans(self.n_clusters, 8):
            members = np.zeros((len(self.points.labels), batch.stop - batch.start))
            members[self.positions] = self.numbers[:, None] - 1 == np.arange(
                batch.start, batch.stop
            )
            for k, inside in enumerate((counts @ members).T, batch.start):
                scores = rate(inside, overall, sizes[k], float(sizes.sum()))
                top = choose(scores)
                fields = {
                    self.other.side[:-1]: self.other.labels.take(top).tolist(),
                    "count": inside[top],
                    "share": inside[top] / sizes[k],
                    "overall_share": overall[top] / sizes.sum(),
                    "test_value": scores[top],
                }
                frames.append(pd.DataFrame({"cluster": k + 1, **fields}))
        return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)

    def _sum(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.numbers - 1, values), np.float64)


def _compared(name: str, mean: float, overall: float) -> str:
    """Word two means that differ, to two digits of their difference."""
    decimals = max(1 - math.floor(math.log10(abs(mean - overall))), 0)
    return f"{name} averages {mean:z,.{decimals}f} against {overall:z,.{decimals}f}"
