"""The base of `CA`, `MCA` and `SparseCA`: a fit, with its summary, clusters, plots and page."""

from functools import partial
from typing import TYPE_CHECKING, Literal

from lacunar.analysis.base import Side
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.ca.summary import summarise
from lacunar.analysis.clusters import Clusters
from lacunar.estimator.base import estimator
from lacunar.runtime.files import PathLike

if TYPE_CHECKING:
    from lacunar.report.saving import Plots


@estimator
class CorrespondenceAnalysis(Correspondence):
    """Adds the methods that present a fit. The code that they call imports `Correspondence`."""

    def summary(self) -> str:
        """Describe the table, the test and the axes in a few lines."""
        return summarise(self)

    def clusters(
        self,
        n_clusters: int | None = None,
        *,
        side: Side = "rows",
        weighted: bool | None = None,
        n_axes: int | None = None,
        consolidate: bool | None = None,
    ) -> Clusters:
        """Cut Ward's hierarchy of the rows, on their principal coordinates.

        Parameters
        ----------
        n_clusters
            By default, the number from 3 to 10 that the hierarchy suggests.
        side
            What to cluster.
        weighted
            Weigh each row by its mass. The merges then split the inertia of the axes, and light
            rows cannot form clusters just by lying far out. By default, only a survey's weights do.
        n_axes
            How many axes to use, fitted or not. By default, `n_axes_that_matter`.
        consolidate
            Move rows to the nearest cluster, by k-means from the cut's centres. By default, in a
            survey, and wherever the rows are too many to be named on a dendrogram.
        """
        with self.working():
            return Clusters.find(self, side, n_clusters, weighted, n_axes, consolidate)

    def report(
        self,
        path: PathLike,
        *,
        clusters: int | Clusters | Literal["auto"] | None = "auto",
        title: str | None = None,
        interactive: bool | None = True,
    ) -> None:
        """Write one HTML page that needs no network: maps, axes, clusters and notes.

        Parameters
        ----------
        path, title
            The file, and the page's heading. By default, the method and the data's name.
        clusters
            A number of clusters of rows, the result of `clusters`, or None for none.
        interactive
            False leaves out the script with which maps can be searched, zoomed and pointed at.
        """
        from lacunar.analysis.figures.correspondence_page import write_report

        with self.working():
            write_report(self, path, clusters, title, interactive is not False)

    def _plots(self) -> "Plots":
        from lacunar.analysis.figures import axis_plots, map_plot

        return {"map": partial(map_plot.factor_map, self), **axis_plots.plots_of(self)}
