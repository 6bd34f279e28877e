"""The part of a report that presents clusters."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from lacunar.analysis.base import axes
from lacunar.analysis.clusters import Clusters
from lacunar.analysis.figures.interactive_map import interactive_map
from lacunar.analysis.figures.layers import labelled_sides
from lacunar.analysis.figures.survey_section import FEWEST_PEOPLE, NOTABLE
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.report.page import Block, Folded, Listing, Picture, Section, Subheading
from lacunar.report.style import colour_of
from lacunar.report.wording import joined, percent

_MOST_IN_VIEW = 400  # Longer lists of members start closed, and so are not printed.


def cluster_section(clusters: Clusters, *, interactive: bool) -> Section:
    """Say what marks each cluster, where it lies, and who is in it."""
    analysis = clusters.analysis
    own = analysis.noun(clusters.points.side)
    is_named = clusters.points.side in labelled_sides(analysis)
    text = (
        f"{own.capitalize()} were grouped by their places on {axes(clusters.n_axes)}. "
        f"A cut into {clusters.n_clusters:,} clusters keeps "
        f"{percent(clusters.explained)} of their differences there."
    )
    if clusters.suggested != clusters.n_clusters:
        text += f" The data alone suggest {clusters.suggested:,}."
    elif clusters.n_clusters > 1:
        text += " That is the number with the clearest gaps between them."
    deeper = analysis if isinstance(analysis, Sparsity) else analysis.plain(clusters.n_axes)
    chart = interactive_map(deeper, clusters) if interactive else None
    caption = "Clusters that overlap here differ on other axes." * (clusters.n_axes > 2)
    tree = (
        f"From left to right, the most alike {own} join first. The longer a branch, the more its "
        "group differs from the one that it joins."
    )
    if clusters.n_moved:
        tree += f" After the cut, {clusters.n_moved:,} moved to a cluster whose centre was nearer."
    draw_tree = partial(clusters.plot, "dendrogram", n_leaves=60 if is_named else 24)
    is_numbered = clusters.points.labels == list(range(len(clusters.points.labels)))
    numbering = " They are numbered from 0, in the order of the data." * is_numbered
    blocks: list[Block] = [
        text,
        _profiles(clusters, is_named=is_named),
        *_numbers(clusters),
        Subheading("Where the clusters lie"),
        Picture.of(partial(clusters.plot, "map"), "Map coloured by cluster", caption, chart),
        Subheading("How the clusters relate"),
        Picture.of(draw_tree, "Dendrogram", tree),
        Subheading("Members"),
        f"Every member is listed, the most typical first.{numbering}",
    ]
    for number, names in clusters.members().items():
        heading = f"Cluster {number}: {clusters.sizes[number - 1]:,} of the {own}"
        is_open = len(clusters.numbers) <= _MOST_IN_VIEW
        blocks.append(Folded(heading, joined(names, 300), colour_of(number), is_open))
    return Section("Clusters", blocks)


def characteristics(clusters: Clusters, n: int) -> pd.DataFrame:
    """Return up to `n` characteristic columns for each cluster, of those that stand out clearly."""
    lines = clusters.characteristic_columns(n)
    return lines[(lines.test_value >= NOTABLE) & (lines["count"] >= FEWEST_PEOPLE)]


def _profiles(clusters: Clusters, *, is_named: bool) -> Listing:
    analysis = clusters.analysis
    own, other = (analysis.noun(points.side) for points in (clusters.points, clusters.other))
    table = clusters.to_frame(6).reset_index()
    caption = f"Characteristic {other} are those that a cluster has most beyond the average."
    if is_survey := analysis.is_survey and clusters.points.side == "rows":
        texts = defaultdict(list)
        for line in characteristics(clusters, 5).to_dict("records"):
            shares = f"{line['share']:.0%} against {line['overall_share']:.0%}"
            texts[line["cluster"]].append(f"{line['column']} ({shares})")
        table["characteristic"] = pd.Series([texts[k] for k in table.cluster], dtype=object)
        caption += " In brackets: the share of the cluster who gave that answer, and of everyone."
    share = f"Share of {own}" if is_survey else "Share of counts"
    names = {"cluster": "Cluster", "size": "Size", "mass": share}
    if is_named:
        names["typical"] = f"Typical {own}"
        caption = f"Typical {own} lie nearest to their cluster's centre. {caption}"
    names["characteristic"] = f"Characteristic {other}"
    colours = list(map(colour_of, table["cluster"]))
    table = table[list(names)].rename(columns=names)
    return Listing.of(table, {"Size": ",", share: ".1%"}, caption, colours)


def _numbers(clusters: Clusters) -> list[Block]:
    """Show the mean of each numeric variable in each cluster."""
    if not len(means := clusters.numeric_means()):
        return []
    tests, n = means.test_value, clusters.n_clusters
    marks = np.select([tests >= NOTABLE, tests <= -NOTABLE], [" ▲", " ▼"], "")
    texts = (means["mean"].map(_mean) + marks).to_numpy().reshape(n, -1)
    first = means[: texts.shape[1]]
    groups = [*(f"Cluster {k + 1}" for k in range(n)), "Everyone"]
    table = pd.DataFrame([*texts, list(map(_mean, first.overall_mean))], groups, first.variable)
    table = table.T if table.shape[1] > n else table  # The longer side runs down the page.
    caption = "▲ and ▼ mark a mean that is clearly above, or below, everyone's."
    listing = Listing.of(table.reset_index(names="Means"), None, caption)
    return [replace(listing, is_number=[False] + [True] * table.shape[1])]


def _mean(value: float) -> str:
    return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
