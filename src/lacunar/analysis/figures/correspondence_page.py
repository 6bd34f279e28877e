"""The page that presents a correspondence analysis."""

from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from lacunar.analysis.base import SIDES, Side
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.ca.points import orthogonality
from lacunar.analysis.ca.summary import describe_test, inertia_table, method_name, poles
from lacunar.analysis.clusters import Clusters
from lacunar.analysis.figures import axis_plots
from lacunar.analysis.figures.cluster_section import cluster_section
from lacunar.analysis.figures.findings import findings
from lacunar.analysis.figures.interactive_map import interactive_map
from lacunar.analysis.figures.layers import COLOURS, labelled_sides, usual_scaling
from lacunar.analysis.figures.map_plot import factor_map
from lacunar.analysis.figures.survey_section import (
    by_question,
    survey_section,
    survey_size,
    survey_terms,
)
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.analysis.survey.base import Survey
from lacunar.report.chart import MOST_AXES
from lacunar.report.page import (
    Bars,
    Block,
    Listing,
    Notes,
    Page,
    Panels,
    Picture,
    Section,
    Subheading,
    described,
    for_readers,
    reading_notes,
    titled,
)
from lacunar.report.tuning_plot import tuning
from lacunar.report.wording import in_a_list, joined, largest, percent
from lacunar.runtime.files import PathLike

_SCREE_AXES, _MOST_CONTRIBUTIONS, _MOST_WEIGHTS = 10, 12, 50
_ASTRAY = "†"
_FEWEST_TO_CLUSTER = 8  # A judgement: fewer rows can be read off the map.

_ROBUST = (
    "This is a robust analysis. Large counts were damped, and rare {0} and {1} drawn towards the "
    "centre, so that a few odd ones cannot take over the map. Its shares cannot be compared with "
    "those of an ordinary correspondence analysis."
)


def write_report(
    analysis: Correspondence,
    path: PathLike,
    clusters: int | Clusters | Literal["auto"] | None,
    title: str | None,
    interactive: bool,
) -> None:
    """Write the report. `CA.report` describes the arguments."""
    sections, groups = [], None
    if analysis.n_components_:
        plain = analysis.plain(max(_SCREE_AXES, analysis.n_components_))
        groups, is_sparse = _clusters(analysis, clusters), isinstance(analysis, Sparsity)
        sections = [_map(analysis, analysis if is_sparse else plain, interactive), _axes(analysis)]
        if isinstance(analysis, Survey):
            sections.append(survey_section(analysis))
        if groups:
            sections.append(cluster_section(groups, interactive=interactive))
        if is_sparse:
            text = "For comparison, this is the map in whose axes everything has a part."
            blocks = [text, *_drawn(plain, min(plain.n_components_, 2), interactive)]
            sections.append(Section("Plain map", blocks))
    Page(
        title=title or titled(method_name(analysis), analysis.table_),
        subtitle=described(_size(analysis), analysis.table_),
        findings=findings(analysis, groups),
        cautions=[_ROBUST.format(*analysis.nouns)] * analysis.robust_
        + for_readers(analysis.caveats),
        sections=sections,
        terms=_terms(analysis) if sections else {},
        appendix=_appendix(analysis),
    ).write(path)


def _clusters(
    analysis: Correspondence, asked: int | Clusters | Literal["auto"] | None
) -> Clusters | None:
    if asked is None or isinstance(asked, Clusters):
        return asked
    if asked == "auto" and analysis.points("rows").margin.size < _FEWEST_TO_CLUSTER:
        return None
    return Clusters.find(analysis, "rows", None if asked == "auto" else asked)


def _size(analysis: Correspondence) -> str:
    if isinstance(analysis, Survey):
        return survey_size(analysis)
    return in_a_list([f"{analysis.points(s).margin.size:,} {analysis.noun(s)}" for s in SIDES])


def _map(analysis: Correspondence, drawn: Correspondence, interactive: bool) -> Section:
    """Present the map. A plain one is `drawn` with more axes than were fitted, to choose from."""
    rows, columns = analysis.nouns
    reading = (
        f"{rows.capitalize()} that lie close together are alike, and so are {columns}. The centre "
        f"is the average. {rows.capitalize()} and {columns} that lie far out in the same direction "
        "go together, though the distance between them means nothing."
    )
    if analysis.is_survey:
        reading = (
            f"Triangles are answers, and dots are {rows}. Answers that lie close together tend to "
            f"be given by the same {rows}. The centre is the average: an answer that lies far out "
            "is rare, or sets those who gave it well apart."
        )
    elif usual_scaling(analysis) != "principal":
        reading = (
            "A predictor that lies far out in the direction of a response makes that response "
            "likelier. Predictors that lie close together predict alike."
        )
    n_axes = min(max(analysis.n_components_, 2), drawn.n_components_, MOST_AXES)
    heading = "Sparse map" if isinstance(analysis, Sparsity) else "Map"
    return Section(heading, [reading, *_drawn(drawn, n_axes, interactive)])


def _drawn(analysis: Correspondence, n_axes: int, interactive: bool) -> list[Block]:
    """Return a map, and the table of what lies at the ends of its axes."""
    name, caption = "Factor map", ""
    if isinstance(analysis, Sparsity):
        name = "Sparse factor map"
        if sides := in_a_list([analysis.noun(s) for s in SIDES if analysis.is_sparse(s)]):
            caption = (
                f"The {sides} that make an axis are drawn solid. The faint {sides} "
                "have no weight on either axis shown, and are only placed on them."
            )
    chart = interactive_map(analysis) if interactive else None
    lines, colours = [], []
    for axis in range(n_axes):
        for side in labelled_sides(analysis):
            n = 6 if side == "rows" else 10
            ends = (_listed(analysis, names) for names in poles(analysis, side, axis, n))
            lines.append([f"Axis {axis + 1}: {analysis.noun(side)}", *ends])
            colours.append(COLOURS[side])
    frame = pd.DataFrame(lines, columns=["", "Negative end", "Positive end"])
    under = "What marks each end, strongest first. The negative end is the left, or the bottom."
    return [
        Picture.of(partial(factor_map, analysis), name, caption, chart),
        Listing.of(frame, None, under, colours),
    ]


def _listed(analysis: Correspondence, names: list[str]) -> str | list[str]:
    if not isinstance(analysis, Survey):
        return joined(names)
    return [f"{q}={joined(own)}" for q, own in by_question(analysis, names).items()]


def _axes(analysis: Correspondence) -> Section:
    text = (
        f"Each axis is one way in which the {analysis.nouns[0]} differ. The first shows as much of "
        "their differences, or inertia, as one line can. Each later one shows the most of what is "
        "left."
    )
    positions = range(min(analysis.n_components_, MOST_AXES))
    if isinstance(analysis, Sparsity):
        text += " A sparse axis gives up some of it, to be easier to read."
        sides = [side for side in labelled_sides(analysis) if analysis.is_sparse(side)]
        panels = [[_weights(analysis, side, axis) for axis in positions] for side in sides]
        caption = "The weights that are not zero: blue is positive, and orange negative."
        if any(_ASTRAY in text for line in panels for panel in line for text in panel.texts):
            caption += (
                f" A place on the map comes from all of a point's counts, and {_ASTRAY} marks one "
                "that lies near the centre, or across it, despite its weight."
            )
    else:
        sides = labelled_sides(analysis)
        panels = [[_contributions(analysis, side, axis) for axis in positions] for side in sides]
        caption = (
            "The largest contributions. Blue bars lie at an axis's positive end, and orange bars "
            "at its negative end."
        )
    scree = Picture.of(partial(axis_plots.scree, analysis, n=_SCREE_AXES), "Scree plot")
    parts: list[Block] = [Subheading("What makes each axis"), *map(Panels, panels, [caption, ""])]
    return Section("Axes", [text, scree, *parts * bool(panels)])


def _contributions(analysis: Correspondence, side: Side, axis: int) -> Bars:
    entries = analysis.unit_vectors(side)[:, axis]
    top = largest(entries * (entries**2 > 1e-4 / len(entries)), _MOST_CONTRIBUTIONS)
    shares = entries[top] ** 2
    title, signed = f"Axis {axis + 1}: {analysis.noun(side)}", shares * np.sign(entries[top])
    return Bars(title, analysis.names(side, top), signed.tolist(), list(map(percent, shares)))


def _weights(analysis: Correspondence, side: Side, axis: int) -> Bars:
    points = analysis.points(side)
    weights, top = points.weights[:, axis], largest(points.vectors[:, axis], _MOST_WEIGHTS)
    top = top[np.argsort(-weights[top], kind="stable")]
    is_astray = np.sign(weights) * points.principal[:, axis] < 0.1 * points.values[axis]
    part = f"{len(top)} of " if len(top) < (n_weights := np.count_nonzero(weights)) else ""
    return Bars(
        f"Axis {axis + 1}: {part}{n_weights:,} {analysis.noun(side)}",
        analysis.names(side, top),
        weights[top].tolist(),
        [f"{_ASTRAY * bool(is_astray[k])} {weights[k]:.3f}".strip() for k in top],
    )


def _terms(analysis: Correspondence) -> dict[str, str]:
    rows, columns = analysis.nouns
    terms = {
        "Inertia": (
            f"How much the {rows} differ in the way that they are spread over the {columns}. The "
            "percentage beside an axis is its share of this."
        ),
        "Contribution": "A point's share in making an axis. It grows with size and distance.",
    }
    if isinstance(analysis, Survey):
        terms |= survey_terms(analysis)
    if isinstance(analysis, Sparsity):
        terms["Weight"] = "How much a point counts in building a sparse axis. Most weights are 0."
    if any(analysis.points(side).margin.supplementary.any() for side in SIDES):
        terms["Supplementary"] = "Placed on the map afterwards, without shaping its axes."
    return terms


def _appendix(analysis: Correspondence) -> list[Block]:
    facts = [f"{method_name(analysis)}. Total inertia {analysis.total_inertia_:.4g}"]
    if analysis.tau_ is not None:
        facts.append(f"Goodman and Kruskal's τ {analysis.tau_:.3g}")
    if test := describe_test(analysis):
        facts.append(test)
    blocks: list[Block] = [f"{'; '.join(facts)}."]
    if analysis.n_components_:
        blocks.append(_eigenvalues(analysis))
    if isinstance(analysis, Sparsity) and analysis.surfaces_:
        caption = "The search for how many weights to keep. The marked points were chosen."
        blocks.append(Picture.of(partial(tuning, analysis.surfaces_), "Tuning surface", caption))
    model = analysis.clone(n_threads=None, progress=False, nouns=type(analysis).nouns)
    notes = [*reading_notes(analysis.table_), *analysis.notes_, f"Fitted as {model!r}."]
    return [*blocks, Notes(list(dict.fromkeys(notes)))]


def _eigenvalues(analysis: Correspondence) -> Listing:
    table, caption = inertia_table(analysis).rename(columns=str.capitalize), ""
    counts = {side.capitalize(): f"{analysis.noun(side).capitalize()} kept" for side in SIDES}
    if isinstance(analysis, Sparsity):
        caption = "The adjusted share counts once the inertia that axes have in common."
        if analysis.is_sparse("rows") and analysis.is_sparse("columns"):
            caption += f" It covers all the {analysis.nouns[0]}, so it may be the larger."
        if analysis.n_components_ > 1:
            cosine = orthogonality([analysis.points(s) for s in SIDES])["cosine"].abs().max()
            caption += f" The largest cosine between two axes is {cosine:.2f}; 0 is orthogonal."
    formats = {"Eigenvalue": ".4g"} | dict.fromkeys(["Share", "Cumulative", "Adjusted"], ".2%")
    return Listing.of(table.rename(columns=counts), formats, caption)
