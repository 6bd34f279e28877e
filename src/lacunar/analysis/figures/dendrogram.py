"""The top of a hierarchy, with its cut."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lacunar.analysis.figures.layers import labelled_sides
from lacunar.analysis.ward_cut import WardCut
from lacunar.compute.ward import cut
from lacunar.report import style
from lacunar.report.wording import shortened
from lacunar.runtime.parameters import Count, check_value


def dendrogram(clusters: WardCut, *, n_leaves: int = 60, title: str = "") -> Figure:
    """Draw the hierarchy down to `n_leaves` branches, coloured by cluster."""
    check_value("n_leaves", n_leaves, Count)
    linkage, n = clusters.linkage, len(clusters.numbers)
    n_leaves = min(max(n_leaves, 2), n)
    leaves, firsts, own = np.unique(cut(linkage, n_leaves), return_index=True, return_inverse=True)
    sizes = np.bincount(own, clusters.headcounts).astype(np.int64)
    first = dict(zip(leaves.tolist(), firsts.tolist(), strict=True))  # A node's first member.
    size = dict(zip(leaves.tolist(), sizes.tolist(), strict=True))
    children = {}
    for node in range(2 * n - n_leaves, 2 * n - 1):
        children[node] = sorted(linkage[node - n, :2].astype(int).tolist(), key=first.__getitem__)
        first[node] = first[children[node][0]]
    order, pending = [], [2 * n - 2]
    while pending:
        node = pending.pop()
        pending += children.get(node, [])[::-1]
        order += [] if node in children else [node]

    def colour(node: int) -> str:
        is_inside = node < 2 * n - clusters.n_clusters
        return style.colour_of(int(clusters.cut_numbers[first[node]])) if is_inside else style.MUTED

    places = {leaf: (0.0, float(line)) for line, leaf in enumerate(order)}
    branches, colours = [], list[str]()
    for node, pair in children.items():
        x, y = places[node] = linkage[node - n, 2], (places[pair[0]][1] + places[pair[1]][1]) / 2
        branches += [[places[child], (x, places[child][1]), (x, y)] for child in pair]
        colours += map(colour, pair)

    figure = style.new_figure(8.5, 1.0 + 0.175 * n_leaves)
    ax = figure.add_subplot()
    ax.add_collection(LineCollection(branches, colors=colours, linewidths=1.3))
    ax.set_xlim(0, 1.02 * linkage[-1, 2])
    if 1 < clusters.n_clusters < n:
        level = float(linkage[n - clusters.n_clusters - 1 : n - clusters.n_clusters + 1, 2].mean())
        ax.axvline(level, color=style.MUTED, linewidth=0.8, linestyle=(0, (4, 3)))
        words = f"{clusters.n_clusters:,} clusters"
        ax.text(level, -0.9, words, size=8.5, color=style.MUTED, ha="center")
    style.tidy(ax, title, "Ward distance")
    ax.spines["left"].set_visible(False)
    members = clusters.positions[[first[leaf] for leaf in order]]
    names = clusters.analysis.names(clusters.points.side, members)
    limit = (16 if n_leaves < n else 22) if style.on_phone() else 30
    texts = [
        f"{name} +{size[leaf] - 1:,}" if n_leaves < n and size[leaf] > 1 else name
        for name, leaf in zip(shortened(names, limit), order, strict=True)
    ]
    side, key = clusters.points.side, " +3 means 3 more."
    if n_leaves < n and side not in labelled_sides(clusters.analysis):
        groups = clusters.cut_numbers[[first[leaf] for leaf in order]]
        texts = [f"Cluster {k}: {size[leaf]:,}" for k, leaf in zip(groups, order, strict=True)]
        key = " Each has its size."
    style.name_lines(ax, texts, list(map(colour, order)), limit=48)
    if n_leaves < n:
        noun = clusters.analysis.noun(side)
        style.footnote(figure, f"The top {n_leaves} branches of {sizes.sum():,} {noun}.{key}")
    return figure
