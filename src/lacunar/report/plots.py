"""The plots that `plot` can name. Each function's docstring has its options."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from lacunar.analysis.base import Analysis
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.clusters import Clusters
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.report.axis_plots import contributions, scree, weights
from lacunar.report.dendrogram import dendrogram
from lacunar.report.map_plot import factor_map
from lacunar.report.saving import figure_format, measuring_text, save_figure
from lacunar.report.tuning_plot import tuning
from lacunar.runtime.errors import ParameterError, listed, suggestion
from lacunar.runtime.files import PathLike

Plots = dict[str, Callable[..., Figure]]


def plot_analysis(
    analysis: Analysis, kind: str | None, path: PathLike | None, **options: Any
) -> Figure:
    """Draw one of the plots that suit an analysis."""
    plots: Plots = {"map": factor_map} if isinstance(analysis, Correspondence) else {}
    if isinstance(analysis, Sparsity):
        plots |= {"weights": weights, "tuning": tuning}
    plots |= {"scree": scree, "contributions": contributions}
    return draw(plots, analysis, kind, path, options)


def plot_clusters(clusters: Clusters, kind: str, path: PathLike | None, **options: Any) -> Figure:
    """Draw the dendrogram, or the map coloured by cluster."""
    if kind == "map":
        options = {"clusters": clusters, "show": clusters.points.side, **options}
        return draw({"map": factor_map}, clusters.analysis, kind, path, options)
    return draw({"dendrogram": dendrogram, "map": factor_map}, clusters, kind, path, options)


def draw(
    plots: Plots, subject: object, kind: Any, path: PathLike | None, options: dict[str, Any]
) -> Figure:
    """Draw the plot named `kind`, or else the first, and write it to any `path`.

    A file's name in place of the kind is the path, so that `plot("map.png")` works.
    """
    if path is None and kind is not None and Path(str(kind)).suffix:
        kind, path = None, kind
    kind = kind or next(iter(plots))
    if kind not in plots:
        raise ParameterError(
            f"A {type(subject).__name__} has no plot {kind!r}. Choose from {listed(list(plots))}."
            f"{suggestion(str(kind), plots)}"
        )
    known = list(inspect.signature(plots[kind]).parameters)[1:]
    for name in options.keys() - known:
        raise ParameterError(
            f"The plot {kind!r} has no option {name!r}. It has {', '.join(known)}."
            f"{suggestion(name, known)}"
        )
    if path is not None:
        figure_format(path)
    with measuring_text():
        figure = plots[kind](subject, **options)
    if path is not None:
        save_figure(figure, path)
    return figure
