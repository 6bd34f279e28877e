"""A correspondence analysis in words, for the terminal and for the report."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lacunar.analysis.base import SIDES, Side
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.ca.points import Points
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.analysis.survey.base import Survey
from lacunar.compute.kernel import Floats
from lacunar.report.wording import largest, percent
from lacunar.runtime.errors import counted

if TYPE_CHECKING:
    import pandas as pd

_WELL_OUT = 0.25  # A judgement, in standard deviations of an axis: nearer points look central.


def method_name(analysis: Correspondence) -> str:
    """Name the method, such as "Sparse non-symmetric correspondence analysis"."""
    words = {
        "robust": analysis.robust_,
        "sparse": isinstance(analysis, Sparsity),
        "non-symmetric": analysis.tau_ is not None,
        "multiple": analysis.is_survey,
        "correspondence analysis": True,
    }
    return " ".join(word for word, applies in words.items() if applies).capitalize()


def describe_size(analysis: Correspondence) -> str:
    """Say how many rows and columns are active."""
    rows, columns = (f"{analysis.points(s).margin.size:,} {analysis.noun(s)}" for s in SIDES)
    if isinstance(analysis, Survey) and analysis.has_frequencies:
        lines = counted(analysis.points("rows").margin.size, "line")
        rows = f"{analysis.n_respondents_:,.0f} {analysis.noun('rows')} (on {lines})"
    return f"{rows} by {columns}"


def describe_test(analysis: Correspondence) -> str | None:
    """Word the test of independence, if there is one."""
    if (test := analysis.chi_square_) is None:
        return None
    p_value = "p < 0.0001" if test.p_value < 1e-4 else f"p = {test.p_value:.2g}"
    freedom = "degree" if test.degrees_of_freedom == 1 else "degrees"
    return (
        f"chi-square {test.statistic:,.1f} on {test.degrees_of_freedom:,} {freedom} of freedom, "
        f"{p_value}"
    )


def inertia_table(analysis: Correspondence) -> "pd.DataFrame":
    """Return a line for each axis: its eigenvalue and share, and for a sparse one its weights."""
    import pandas as pd

    shares = analysis.explained_inertia_
    fields: dict[str, Any] = {
        "axis": np.arange(1, len(shares) + 1),
        "eigenvalue": analysis.eigenvalues_,
        "share": shares,
        "cumulative": np.cumsum(shares),
    }
    if isinstance(analysis, Sparsity):
        fields["adjusted"] = analysis.adjusted_shares(analysis.total_inertia_)
        fields |= {"rows": analysis.n_nonzero_rows_, "columns": analysis.n_nonzero_columns_}
    return pd.DataFrame(fields)


def named_sides(analysis: Correspondence) -> tuple[Side, ...]:
    """Return the sides whose labels mean something: not the individuals of a survey."""
    return ("columns",) if analysis.is_survey else SIDES


def drawn_shares(points: Points) -> Floats:
    """Return each point's share of the spread along each axis of the map, or 0 without a weight.

    In plain CA these are the contributions. A sparse axis is fitted to what the earlier ones
    leave, so there a point with a large weight may be drawn at the centre.
    """
    spread = points.margin.weights[:, None] * points.principal**2
    least = np.finfo(float).tiny
    shares = np.maximum(spread / np.maximum(spread.sum(axis=0), least), least)
    return np.asarray(shares * (points.vectors != 0))


def poles(analysis: Correspondence, side: Side, axis: int, n: int) -> tuple[list[str], list[str]]:
    """Name up to `n` of the points that mark the negative end of an axis, and the positive end.

    They have a weight on it, and are drawn well out on that side. Unless the side is sparse,
    those that contribute less than half of the average, and of the strongest, are left out.
    """
    points = analysis.points(side)
    shares, places = drawn_shares(points)[:, axis], points.principal[:, axis]
    floor = 0.5 / points.margin.size * (np.count_nonzero(shares) == points.margin.size)

    def strongest(sign: int) -> list[str]:
        reach = np.where((shares > 0) & (sign * points.vectors[:, axis] > 1e-9), sign * places, 0)
        is_out = reach >= max(min(_WELL_OUT * points.values[axis], reach.max() / 2), 1e-9)
        own = shares * is_out
        return analysis.names(side, largest(own * (own >= min(floor, own.max() / 2)), n))

    return strongest(-1), strongest(1)


def summarise(analysis: Correspondence) -> str:
    """Describe the table, the test and the axes in a few lines."""
    facts = [f"Total inertia {analysis.total_inertia_:.4g}", describe_test(analysis)]
    if analysis.tau_ is not None:
        facts.insert(1, f"Goodman and Kruskal's tau {analysis.tau_:.4g}")
    lines = [
        f"{method_name(analysis)} of {describe_size(analysis)}.",
        f"{'; '.join(filter(None, facts))}.",
    ]
    for axis, line in enumerate(inertia_table(analysis).to_dict("records")):
        heading = f"Axis {axis + 1}: eigenvalue {line['eigenvalue']:.4g}, {percent(line['share'])}"
        if "adjusted" in line:
            kept = " and ".join(f"{line[side]:,} {analysis.noun(side)}" for side in SIDES)
            if isinstance(analysis, Survey):
                n_variables = np.count_nonzero(analysis.variable_contributions_.iloc[:, axis])
                kept = counted(int(n_variables), "variable")
            heading += f" ({percent(line['adjusted'])} adjusted), from {kept}"
        lines.append(heading)
        for side in named_sides(analysis):
            low, high = poles(analysis, side, axis, 5)
            lines += _ends(analysis.noun(side), high, low)
        if isinstance(analysis, Survey):
            lines += _set_against(analysis, axis)
    return "\n".join([*lines, *analysis.notes_])


def _ends(title: str, high: list[str], low: list[str]) -> list[str]:
    mark = "; " if any("," in name for name in high + low) else ", "
    ends = [f"({sign}) {mark.join(names)}" for sign, names in (("+", high), ("-", low)) if names]
    return [f"  {title}: {'  '.join(ends)}"] if ends else []


def _set_against(survey: Survey, axis: int) -> list[str]:
    """List the supplementary categories and the numbers that go with an axis beyond chance."""
    marks = survey.describe_axes()
    marks = marks[(marks["axis"] == axis + 1) & (marks["role"] == "supplementary")]
    categories, numeric = (marks[marks["kind"] == kind] for kind in ("category", "numeric"))
    high, low = (list(categories["label"][sign * categories["value"] > 0][:5]) for sign in (1, -1))
    numeric = numeric[numeric["value"].abs() >= 0.1]  # In a large survey all are beyond chance.
    correlations = [f"{x['label']} {x['value']:+.2f}" for x in numeric[:5].to_dict("records")]
    numbers = [f"  correlations: {', '.join(correlations)}"] * bool(correlations)
    return _ends("supplementary", high, low) + numbers
