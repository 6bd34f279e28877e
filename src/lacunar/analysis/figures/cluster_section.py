"""The part of a report that presents clusters."""

from functools import partial

from lacunar.analysis.base import axes
from lacunar.analysis.clusters import Clusters
from lacunar.analysis.figures.interactive_map import interactive_map
from lacunar.analysis.figures.layers import labelled_sides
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
        f"{own.capitalize()} were grouped by their places on {axes(analysis.n_components_)}. "
        f"A cut into {clusters.n_clusters:,} clusters keeps "
        f"{percent(clusters.explained)} of their differences there."
    )
    chart = interactive_map(analysis, clusters) if interactive else None
    caption = "Clusters that overlap here differ on other axes." * (analysis.n_components_ > 2)
    tree = (
        f"From left to right, the most alike {own} join first. The longer a branch, the more its "
        "group differs from the one that it joins."
    )
    draw_tree = partial(clusters.plot, "dendrogram", n_leaves=60 if is_named else 24)
    blocks: list[Block] = [
        text,
        _profiles(clusters, is_named=is_named),
        Subheading("Where the clusters lie"),
        Picture.of(partial(clusters.plot, "map"), "Map coloured by cluster", caption, chart),
        Subheading("How the clusters relate"),
        Picture.of(draw_tree, "Dendrogram", tree),
        Subheading("Members"),
        "Every member is listed, the most typical first.",
    ]
    for number, lines in clusters.typical_rows(len(clusters.numbers)).groupby("cluster"):
        names = list(map(str, lines.iloc[:, 1]))
        heading = f"Cluster {number}: {len(names):,} of the {own}"
        is_open = len(clusters.numbers) <= _MOST_IN_VIEW
        blocks.append(Folded(heading, joined(names, 300), colour_of(number), is_open))
    return Section("Clusters", blocks)


def _profiles(clusters: Clusters, *, is_named: bool) -> Listing:
    analysis = clusters.analysis
    own, other = (analysis.noun(points.side) for points in (clusters.points, clusters.other))
    table = clusters.to_frame(6).reset_index()
    caption = f"Characteristic {other} are those that a cluster has most beyond the average."
    if is_survey := analysis.counts_per_observation > 1 and clusters.points.side == "rows":
        lines = clusters.characteristic_columns(5)
        texts = lines.column.map(str) + lines.share.map(" ({:.0%}".format).astype(str)
        texts += lines.overall_share.map(" against {:.0%})".format).astype(str)
        table["characteristic"] = table.cluster.map(texts.groupby(lines.cluster).agg("; ".join))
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
