"""The page that presents a correspondence analysis."""

import re
from typing import Literal, Protocol, runtime_checkable

import pandas as pd

from lacunar.analysis.base import SIDES, Caveat, Side, Sides, axes
from lacunar.analysis.ca.contingency import share_of_low_expected
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.ca.points import orthogonality
from lacunar.analysis.ca.summary import (
    describe_size,
    describe_test,
    inertia_table,
    method_name,
    named_sides,
    poles,
)
from lacunar.analysis.clusters import Clusters
from lacunar.analysis.figures import axis_plots
from lacunar.analysis.figures.interactive_map import interactive_map
from lacunar.analysis.figures.layers import COLOURS, usual_scaling
from lacunar.analysis.figures.map_plot import factor_map
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.data.notes import Decision
from lacunar.report import style
from lacunar.report.page import (
    Block,
    Facts,
    Listing,
    Notes,
    Picture,
    Section,
    can_draw_charts,
    vega_bundle,
    write_page,
)
from lacunar.report.saving import measuring_text
from lacunar.report.tuning_plot import tuning
from lacunar.report.wording import percent
from lacunar.runtime.files import PathLike

_SCREE_AXES, _DESCRIBED_AXES, _DESCRIBED_CLUSTERS = 10, 5, 30
_FEWEST_TO_CLUSTER = 8  # A judgement: fewer rows can be read off the map.


@runtime_checkable
class _HasVariables(Protocol):
    @property
    def correlation_ratios_(self) -> pd.DataFrame: ...


@measuring_text()
def write_report(
    analysis: Correspondence,
    path: PathLike,
    clusters: int | Clusters | Literal["auto"] | None,
    title: str | None,
    interactive: bool | None,
) -> None:
    """Write the report. `CA.report` describes the arguments."""
    if interactive:
        vega_bundle()  # Fail before any work if the extra is missing.
    interactive = can_draw_charts() if interactive is None else interactive
    sections = []
    if analysis.n_components_:
        plain = analysis.plain(max(_SCREE_AXES, analysis.n_components_))
        sections += [_axes(analysis), _plain_map(analysis, plain, interactive)]
        sections += _sparse_map(analysis, interactive)
        if clusters == "auto":
            is_worthwhile = analysis.points("rows").margin.size >= _FEWEST_TO_CLUSTER
            clusters = Clusters.find(analysis, "rows", None, False) if is_worthwhile else None
        elif clusters is not None and not isinstance(clusters, Clusters):
            clusters = Clusters.find(analysis, "rows", clusters, False)
        if clusters is not None:
            sections.append(_clusters(clusters))
    sections.append(_method(analysis))
    subtitle = f"{method_name(analysis) if title else 'A table'} of {describe_size(analysis)}"
    write_page(path, title or method_name(analysis), subtitle, _opening(analysis), sections)


def _opening(analysis: Correspondence) -> list[Block]:
    total = analysis.points("rows").margin.grand_total
    facts = {"Sum of the cells": f"{total:,.0f}" if 100 <= total < 1e15 else f"{total:.4g}"}
    if analysis.counts_per_observation > 1:
        facts = {"Variables": f"{analysis.counts_per_observation:,}"}
    facts["Total inertia"] = f"{analysis.total_inertia_:.4g}"
    if analysis.tau_ is not None:
        facts["Goodman and Kruskal's τ"] = f"{analysis.tau_:.3g}"
    if analysis.n_components_:
        on_map = min(analysis.n_components_, 2)
        facts["Shown by the map"] = percent(analysis.plain(on_map).explained_inertia_[:2].sum())
        if isinstance(analysis, Sparsity):
            facts["Shown by the sparse map"] = percent(analysis.explained_inertia_[:2].sum())
    blocks: list[Block] = [Facts(facts)]
    if test := analysis.chi_square_:
        verdict = "may well be independent, so the map may show only chance"
        if test.p_value < 0.05:
            verdict = "are associated"
        elif share_of_low_expected(Sides(*(analysis.points(s).margin for s in SIDES))) > 0.5:
            verdict = "meet too rarely for the usual test to tell whether they are associated"
        wording = re.sub(" ([<=]) ", "\u00a0\\1\u00a0", str(describe_test(analysis)))
        blocks.append(f"The {' and '.join(analysis.nouns)} {verdict}: {wording}.")
    if analysis.caveats:
        blocks.append(Notes(analysis.caveats))
    return blocks


def _axes(analysis: Correspondence) -> Section:
    shares, (rows, columns) = analysis.plain(_SCREE_AXES).explained_inertia_, analysis.nouns
    caption = "The share of the total inertia that each axis shows."
    if isinstance(analysis, Sparsity):
        caption += " A sparse axis gives up some of it, to be easier to read."
    return Section(
        "Axes",
        [
            f"Inertia measures how much the {rows} differ in their profiles over the {columns}. "
            "Each axis takes as much of it as it can, after those before it. The first "
            + (f"two show {percent(shares[:2].sum())}." if len(shares) > 1 else "shows it all."),
            Picture.of(axis_plots.scree(analysis, n=_SCREE_AXES), "Scree plot", caption),
        ],
    )


def _plain_map(analysis: Correspondence, plain: Correspondence, interactive: bool) -> Section:
    rows, columns = analysis.nouns
    reading = (
        f"{rows.capitalize()} that lie close together have similar profiles, and so have "
        f"{columns}. The centre is the average. {rows.capitalize()} and {columns} that lie far out "
        "in the same direction go together, though the distance between them means nothing."
    )
    if usual_scaling(analysis) != "principal":
        reading = (
            "A predictor that lies far out in the direction of a response makes that response "
            "likelier. Predictors that lie close together predict alike."
        )
    chart = interactive_map(plain) if interactive else None
    n_described = max(min(analysis.n_components_, _DESCRIBED_AXES), min(plain.n_components_, 2))
    blocks: list[Block] = [
        reading,
        Picture.of(factor_map(plain), "Factor map", chart=chart),
        _ends(plain, min(n_described, plain.n_components_)),
    ]
    if not isinstance(analysis, Sparsity):
        side: Side | None = "columns" if analysis.counts_per_observation > 1 else None
        figure = axis_plots.contributions(plain, side=side, n=12)
        blocks.append(
            Picture.of(figure, "Contributions", "The largest shares in making each axis.")
        )
    if isinstance(plain, _HasVariables):
        ratios = plain.correlation_ratios_.iloc[:, :n_described]
        ratios.columns = pd.Index([f"Axis {k + 1}" for k in range(ratios.shape[1])])
        blocks.append(
            Listing.of(
                ratios.nlargest(40, "Axis 1").rename_axis("Variable").reset_index(),
                dict.fromkeys(ratios.columns, ".2f"),
                "η²: the share of an axis's variance that a variable explains.",
            )
        )
    return Section("Map", blocks)


def _sparse_map(analysis: Correspondence, interactive: bool) -> list[Section]:
    if not isinstance(analysis, Sparsity):
        return []
    sides = " and ".join(
        [analysis.noun(s) for s in SIDES if analysis.is_sparse(s)] or analysis.nouns
    )
    table = inertia_table(analysis).drop(columns="cumulative").rename(columns=str.capitalize)
    counts = {side.capitalize(): f"{analysis.noun(side).capitalize()} kept" for side in SIDES}
    caption = "The adjusted share counts once the inertia that axes have in common."
    if analysis.is_sparse("rows") and analysis.is_sparse("columns"):
        caption += f" It covers all the {analysis.nouns[0]}, so it may be the larger."
    if analysis.n_components_ > 1:
        cosine = orthogonality([analysis.points(s) for s in SIDES])["cosine"].abs().max()
        caption += f" The largest cosine between two axes is {cosine:.2f}, and 0 is orthogonal."
    formats = {"Eigenvalue": ".4g", "Share": ".2%", "Adjusted": ".2%"}
    chart = interactive_map(analysis) if interactive else None
    blocks: list[Block] = [
        f"Here only a few {sides} make each axis, and the others have a weight of zero. Those "
        "are still placed on the map, as faint points.",
        Picture.of(factor_map(analysis), "Sparse factor map", chart=chart),
        _ends(analysis, min(analysis.n_components_, _DESCRIBED_AXES)),
        Listing.of(table.rename(columns=counts), formats, caption),
        Picture.of(axis_plots.weights(analysis), "Weights", "The weights that are not zero."),
    ]
    if analysis.surfaces_:
        caption = "The search for how many weights to keep. The marked points were chosen."
        blocks.append(Picture.of(tuning(analysis.surfaces_), "Tuning surface", caption))
    return [Section("Sparse map", blocks)]


def _ends(analysis: Correspondence, n_axes: int) -> Listing:
    lines, colours = [], []
    for axis in range(n_axes):
        for side in named_sides(analysis):
            low, high = (
                ", ".join(style.shown(name, 48) for name in names)
                for names in poles(analysis, side, axis, 6 if side == "rows" else 10)
            )
            name = f"Axis {axis + 1}: {analysis.noun(side)}"
            lines.append([name, low, high])
            colours.append(COLOURS[side])
    frame = pd.DataFrame(lines, columns=["", "Negative end", "Positive end"])
    return Listing.of(frame, None, "What contributes most to each end, strongest first.", colours)


def _clusters(clusters: Clusters) -> Section:
    analysis = clusters.analysis
    own, other = (analysis.noun(points.side) for points in (clusters.points, clusters.other))
    table = clusters.to_frame(6).reset_index()[:_DESCRIBED_CLUSTERS]
    names = {"typical": f"Typical {own}", "characteristic": f"Characteristic {other}"}
    table = table[["cluster", "size", "mass", *names]].rename(columns=names)
    kind = "sparse " * isinstance(analysis, Sparsity)
    caption = (
        f"Typical {own} lie nearest to their cluster's centre. Characteristic {other} occur in it "
        "most beyond expectation. Mass is its share of the counts."
    )
    if clusters.n_clusters > len(table):
        caption += f" The first {len(table)} clusters are shown."
    return Section(
        "Clusters",
        [
            f"Ward's method groups the {own} by their places on {axes(analysis.n_components_)} "
            f"of the {kind}map. A cut into {clusters.n_clusters:,} keeps "
            f"{percent(clusters.explained)} of their spread there.",
            Picture.of(clusters.plot("dendrogram"), "Dendrogram"),
            Listing.of(
                table.rename(columns=str.capitalize),
                {"Size": ",", "Mass": ".1%"},
                caption,
                [style.colour_of(number) for number in table["cluster"]],
            ),
            Picture.of(clusters.plot("map"), "Map coloured by cluster"),
        ],
    )


def _method(analysis: Correspondence) -> Section:
    notes = [
        f"{note.finding}." if isinstance(note, Decision) else note
        for note in analysis.table_.notes
        if note not in analysis.notes_
    ]
    notes += [note for note in analysis.notes_ if not isinstance(note, Caveat)]
    model = analysis.clone(n_threads=None, progress=False, nouns=type(analysis).nouns)
    return Section("Data and method", [Notes([*notes, f"Fitted as {style.shown(model, 600)}."])])
