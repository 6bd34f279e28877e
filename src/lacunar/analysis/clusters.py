"""Ward clusters on the axes of a correspondence analysis, and what sets each apart."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lacunar.analysis.base import axis_names
from lacunar.analysis.ward_cut import WardCut
from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Count, check_value
from lacunar.runtime.threads import spans

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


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

    @cached_property
    def centres(self) -> Floats:
        """The mean coordinates of each cluster."""
        sums = [self._sum(self.weights * x) for x in self.points.principal[self.positions].T]
        return np.column_stack(sums) / self._sum(self.weights)[:, None]

    @property
    def explained(self) -> float:
        """The share of the spread on the axes that lies between the clusters."""
        costs = self.linkage[:, 2] ** 2
        return float(costs[len(costs) + 1 - self.n_clusters :].sum() / costs.sum())

    def typical_rows(self, n: int = 5) -> "pd.DataFrame":
        """Return the `n` members that lie nearest to each cluster's centre."""
        import pandas as pd

        check_value("n", n, Count)
        offsets = self.points.principal[self.positions] - self.centres[self.numbers - 1]
        distances = np.linalg.norm(offsets, axis=1)
        order = np.lexsort((distances.round(12), self.numbers))
        ranks = np.arange(len(order)) - np.searchsorted(self.numbers[order], self.numbers[order])
        chosen = order[ranks < n]
        labels = self.points.labels.take(self.positions[chosen]).tolist()
        fields = {self.points.side[:-1]: labels, "distance": distances[chosen]}
        return pd.DataFrame({"cluster": self.numbers[chosen], **fields})

    def characteristic_columns(self, n: int = 10) -> "pd.DataFrame":
        """Return the `n` columns that each cluster uses most beyond expectation.

        They are ranked by `test_value`: the signed root of the likelihood-ratio statistic of the
        2 x 2 table (this cluster or not, this column or not). Under independence it is standard
        normal, but the clusters come from the same counts, so it ranks and does not test.
        """
        import pandas as pd

        check_value("n", n, Count)
        table, margin = self.analysis.table_, self.other.margin
        counts = SparsePlusLowRank(table.cells.T if self.points.side == "rows" else table.cells)
        per_observation = self.analysis.counts_per_observation
        sizes = self._sum(self.points.margin.totals[self.positions]) / per_observation
        frames = []
        for batch in spans(self.n_clusters, 8):
            members = np.zeros((len(self.points.labels), batch.stop - batch.start))
            members[self.positions] = self.numbers[:, None] - 1 == np.arange(
                batch.start, batch.stop
            )
            for k, inside in enumerate((counts @ members).T, batch.start):
                scores = _test_values(inside, margin.totals, sizes[k], sizes.sum())
                top = np.argsort(-scores, kind="stable")[:n]
                top = top[scores[top] > 1e-6]
                fields = {
                    self.other.side[:-1]: self.other.labels.take(top).tolist(),
                    "count": inside[top],
                    "share": inside[top] / sizes[k],
                    "overall_share": margin.totals[top] / sizes.sum(),
                    "test_value": scores[top],
                }
                frames.append(pd.DataFrame({"cluster": k + 1, **fields}))
        return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)

    def to_frame(self, n: int = 5) -> "pd.DataFrame":
        """Return a line for each cluster: its size, mass and centre, with `n` of its typical rows
        and of its characteristic columns.
        """
        import pandas as pd

        frame = pd.DataFrame(self.centres, columns=axis_names(self.centres.shape[1]))
        frame.index = pd.RangeIndex(1, self.n_clusters + 1, name="cluster")
        frame.insert(0, "size", np.bincount(self.numbers)[1:])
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

    def _sum(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.numbers - 1, values), np.float64)


def _test_values(inside: Floats, overall: Floats, size: float, total: float) -> Floats:
    from scipy.special import kl_div

    observed = [inside, size - inside, overall - inside, total - size - overall + inside]
    rest = np.maximum(total - overall, 0)
    expected = np.array(
        [size * overall, size * rest, (total - size) * overall, (total - size) * rest]
    )
    terms = kl_div(np.maximum(observed, 0), expected / total)
    deviance = 2 * np.where(expected > 0, terms, 0).sum(axis=0)
    return np.asarray(np.sign(inside - expected[0] / total) * np.sqrt(np.maximum(deviance, 0)))
