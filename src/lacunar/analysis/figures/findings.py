"""What a correspondence analysis found, in sentences for a reader who does not know the method."""

from lacunar.analysis.base import SIDES, Side, Sides
from lacunar.analysis.ca.contingency import share_of_low_expected
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.ca.summary import poles
from lacunar.analysis.clusters import Clusters
from lacunar.analysis.figures.cluster_section import characteristics
from lacunar.analysis.figures.layers import labelled_sides
from lacunar.analysis.figures.survey_section import answers_in_words, background
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.analysis.survey.base import Survey
from lacunar.report.wording import in_a_list, percent, quoted, sides_with

_LITTLE = 0.25  # A judgement: below this share, a reader should hear that a map leaves much out.


def findings(analysis: Correspondence, clusters: Clusters | None) -> list[str]:
    """Return the sentences that open the report."""
    rows, columns = analysis.nouns
    if not analysis.n_components_:
        return [f"All the {rows} are spread over the {columns} alike, so there is nothing to map."]
    contrasts = [_contrast(analysis, axis) for axis in range(min(analysis.n_components_, 2))]
    sentences = [*contrasts, f"{_coverage(analysis)} {_chance(analysis)}".strip()]
    return sentences + ([_groups(clusters)] if clusters and clusters.n_clusters > 1 else [])


def _contrast(analysis: Correspondence, axis: int) -> str:
    def ends(side: Side, n: int) -> list[str]:
        return [_in_words(analysis, side, names) for names in poles(analysis, side, axis, n)]

    by_row = ends("rows", 3) if "rows" in labelled_sides(analysis) else ["", ""]
    by_column = ends("columns", 3 if any(by_row) or analysis.is_survey else 5)
    low, high = by_row if any(by_row) else by_column
    subject = f"The {('main', 'second')[axis]} contrast"
    if not (low and high):
        along = by_column[bool(high)] * any(by_row)
        return f"{subject} sets {low or high} apart" + f", along with {along}" * bool(along) + "."
    sentence = f"{subject} has {low} on one side, and {high} on the other."
    if analysis.is_survey:
        sentence = f"{subject} is between those who answer {low}, and those who answer {high}."
    links = sides_with(*by_column) if any(by_row) else ""
    if isinstance(analysis, Survey):
        links = sides_with(*background(analysis, axis))
    return sentence + f" T{links[1:]}." * bool(links)


def _in_words(analysis: Correspondence, side: Side, names: list[str]) -> str:
    if isinstance(analysis, Survey) and side == "columns":
        return answers_in_words(analysis, names)
    return quoted(names)


def _coverage(analysis: Correspondence) -> str:
    share, (rows, columns) = float(analysis.explained_inertia_[:2].sum()), analysis.nouns
    subject = "These two account" if analysis.n_components_ > 1 else "It accounts"
    text = f"{subject} for {percent(share)} of the differences between the {rows}"
    if isinstance(analysis, Sparsity):
        sides = in_a_list([analysis.noun(side) for side in SIDES if analysis.is_sparse(side)])
        sides = "questions" if sides and analysis.is_survey else sides
        plain = analysis.plain(analysis.n_components_)
        whole = percent(float(plain.explained_inertia_[: min(analysis.n_components_, 2)].sum()))
        return text + f", using only a few {sides}. With all, it is {whole}" * bool(sides) + "."
    if share < _LITTLE:
        return f"{text}. A small share is usual with many {columns}: the map is a broad outline."
    return f"{text}."


def _chance(analysis: Correspondence) -> str:
    if not (test := analysis.chi_square_):
        return ""
    if test.p_value < 0.05:
        return "The differences are too large to be chance."
    if share_of_low_expected(Sides(*(analysis.points(s).margin for s in SIDES))) > 0.5:
        return "The counts are too small to tell whether the differences are chance."
    return "The differences are small enough to be chance, so the map may show only noise."


def _groups(clusters: Clusters) -> str:
    analysis, side, other = clusters.analysis, clusters.points.side, clusters.other
    frame = clusters.to_frame(1)
    by_mass = analysis.is_survey and side == "rows"
    number = int(frame["mass" if by_mass else "size"].to_numpy().argmax())
    size = percent(frame["mass"].iloc[number]) if by_mass else f"{frame['size'].iloc[number]:,}"
    text = (
        f"The {analysis.noun(side)} fall into {clusters.n_clusters:,} clusters. "
        f"The largest has {size} of them"
    )
    if side in labelled_sides(analysis):
        text += f", such as {quoted(clusters.members()[number + 1][:3])}"
    lines = characteristics(clusters, 3)
    labels = lines[other.side[:-1]][lines.cluster == number + 1].tolist()
    if not labels or other.side not in labelled_sides(analysis):
        return f"{text}."
    marks = _in_words(analysis, other.side, analysis.names(other.side, other.labels.find(labels)))
    return f"{text}, {'who more often answer' if by_mass else 'and is marked by'} {marks}."
