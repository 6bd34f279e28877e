"""What `MCA` and `SparseMCA` share: from a survey's fields to what marks each axis."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from lacunar.analysis.base import Side, Sides, axis_names
from lacunar.analysis.ca.contingency import all_but, named
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.survey import significance
from lacunar.analysis.survey.measures import Measures
from lacunar.analysis.survey.passive import entries_of, find_dropouts, find_passive
from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.linalg.dense import reciprocal
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import Labels
from lacunar.data.notes import decided, option
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.io.surveys.answers import Answers, Responses, Roles, read_answers, read_new_answers
from lacunar.runtime.errors import ParameterError, TableError, counted, listed
from lacunar.runtime.parameters import Automatic, Level, Share, check_value

if TYPE_CHECKING:
    import pandas as pd

# Weights with fractions, whose mean is this far from 1, stand for a population or add up to 1.
# Taken as numbers of respondents, they would make every test value huge, or nil. A judgement.
_FAR_FROM_ONE = 10


@estimator
class Survey(Correspondence):
    """Correspondence analysis of the indicator matrix of Q categorical variables.

    Parameters
    ----------
    variables
        The fields that shape the axes. None takes all that hold categories. "auto" makes
        supplementary any that has over 20, or that only recodes another. Here and below, an entry
        of a list may be a range, as "Q1:Q9" or "19-36", or a pattern, as "Q5_*".
    supplementary_columns
        Fields to set against the axes without letting them shape any. Categories are placed on
        the map, and numbers are correlated with the axes.
    numeric_columns, categorical_columns
        Fields to take as supplementary numbers, or as categories. By default, numbers are
        categories if they are whole and have up to 12 values.
    weights
        The field with each line's weight or frequency, or the weights in the lines' order.
        "auto" takes a field that plainly holds them, and None weighs all lines the same.
    passive_categories
        Categories that keep their part in the margins and have none in the axes, as in Le Roux
        and Rouanet's specific MCA. "auto" takes non-response and answers given by under 5%, and
        makes supplementary the lines that answer under half of the questions, if they are 2% or
        more. A number is the share below which a category is passive. A list names
        "variable=value", or a value wherever it occurs, and may hold the other two.

    Attributes
    ----------
    variables_
        The categorical variables, active and supplementary.
    weights_name_
        The field that the weights came from, or None.
    """

    is_survey: ClassVar[bool] = True
    _input_tags: ClassVar[dict[str, bool]] = dict.fromkeys(
        ("categorical", "string", "allow_nan"), True
    ) | {"sparse": False}

    variables: Sequence[Any] | Automatic | None = None
    numeric_columns: Sequence[Any] = ()
    categorical_columns: Sequence[Any] = ()
    weights: str | int | Sequence[Any] | None = "auto"
    passive_categories: str | Share | Sequence[str | Share] | None = None
    nouns: Sequence[str] = ("individuals", "categories")

    variables_: Labels = learned("variables")
    weights_name_: str | None = learned()
    _variable_of: Indices = learned("columns", indexes="variables")
    _separators: list[str] | None = learned("variables")
    _line_weights: Floats | None = learned("rows")
    _numeric: list[str] = learned("numeric")
    _numbers: Floats | None = learned("rows", "numeric")

    @property
    def chi_square_(self) -> None:
        """None: the test does not apply to an indicator matrix."""
        return None

    @property
    def variable_of(self) -> Indices:
        """For each category, the position of its variable among `variables_`."""
        return self._variable_of

    @property
    def active_variables_(self) -> Labels:
        """The variables that shape the axes."""
        return self.variables_.take(np.flatnonzero(self._is_active))

    @property
    def counts_per_observation(self) -> int:
        """Q, the number of active variables."""
        return int(self._is_active.sum())

    @property
    def passive_categories_(self) -> list[str]:
        """The categories that were kept out of the axes."""
        return self.table_.columns.take(np.flatnonzero(self._passive)).tolist()

    @property
    def weights_(self) -> "pd.Series[float] | None":
        """Each line's weight, or None if all weigh the same."""
        import pandas as pd

        if self._line_weights is None:
            return None
        return pd.Series(self._line_weights, self.table_.rows.to_pandas("row"), copy=True)

    @property
    def n_respondents_(self) -> float:
        """The sum of the active lines' weights."""
        return float(self.frequencies.sum())

    @property
    def has_frequencies(self) -> bool:
        """Whether the weights are whole, so that a line stands for so many respondents."""
        return self._line_weights is not None and not np.any(self._line_weights % 1)

    @property
    def category_shares_(self) -> "pd.Series[float]":
        """The share of the respondents who chose each category."""
        import pandas as pd

        index = self.table_.columns.to_pandas("column")
        return pd.Series(self._sizes_of_categories / self.n_respondents_, index, name="share")

    @property
    def correlation_ratios_(self) -> "pd.DataFrame":
        """η²: the share of an axis's variance that a variable explains, supplementary ones too.

        Passive categories add nothing to it.
        """
        return _by_axis(self._ratios(~self._passive), self.variables_)

    @property
    def variable_contributions_(self) -> "pd.DataFrame":
        """Each active variable's share in making an axis. They add up to 1."""
        shares = self._by_variable(self._column_vectors**2)
        return _by_axis(shares[self._is_active], self.active_variables_)

    @property
    def test_values_(self) -> "pd.DataFrame":
        """How far those who chose a category lie from the centre, in standard errors.

        Beyond ±2, a supplementary category marks the axis. For an active one it only ranks.
        """
        return _by_axis(self._test_values, self.table_.columns, "column")

    @property
    def numeric_correlations_(self) -> "pd.DataFrame":
        """Each numeric variable's correlation with each axis, among those who answered."""
        return _by_axis(self.measures.correlations(self._standard), self._numeric)

    @cached_property
    def frequencies(self) -> Floats:
        """What each line counts for: its weight if it is active, or else 0."""
        weights = 1.0 if self._line_weights is None else self._line_weights
        return np.asarray(self._active_rows * weights)

    @cached_property
    def choosers(self) -> SparsePlusLowRank:
        """The categories by the lines, with a line's frequency wherever it chose the category."""
        return SparsePlusLowRank(self._choices(), row_scale=self.frequencies).T

    @property
    def measures(self) -> Measures:
        """The numeric variables, with the lines' frequencies."""
        none = np.empty((self.table_.shape[0], 0))
        numbers = none if self._numbers is None else self._numbers
        return Measures(self._numeric, numbers, self.frequencies)

    def fit(self, table: Any, y: Any = None) -> Self:
        """Analyse a frame, an array or a file of answers."""
        if y is not None and hasattr(table, "iloc") and table.index.nlevels > 1:
            table = table.reset_index(drop=True)  # Its levels would be read as questions.
        return super().fit(table)

    def describe_axes(self, level: float = 0.05) -> "pd.DataFrame":
        """Return what marks each axis, strongest first, as FactoMineR's dimdesc does.

        Parameters
        ----------
        level
            The largest p-value to list. It comes from Fisher's test for a variable, and from
            Student's for the others.

        Returns
        -------
        Lines of three kinds. The `value` of a "variable" is η² over all its categories, that of a
        "category" the mean coordinate of those who chose it, and that of a "numeric" variable its
        correlation.
        """
        import pandas as pd

        check_value("level", level, Level | Share)
        n, measures, tests = self.n_respondents_, self.measures, self._test_values
        n_answers = measures.n_answers[:, None]
        correlations = measures.correlations(self._standard)
        freedom = self._by_variable(self._sizes_of_categories[:, None] > 0) - 1
        ratios = self._ratios(self._sizes_of_categories > 0)
        kinds = {
            "variable": (
                self.variables_,
                np.where(self._is_active, "active", "supplementary"),
                ratios,
                np.full(ratios.shape, np.nan),
                significance.p_of_ratio(ratios, freedom, n),
            ),
            "category": (
                self.table_.columns,
                self._points.columns.roles,
                self._means * self.singular_values_,
                tests,
                significance.p_of_correlation(tests / np.sqrt(n - 1), n),
            ),
            "numeric": (
                self._numeric,
                "supplementary",
                correlations,
                correlations * np.sqrt(np.maximum(n_answers - 1, 0)),
                significance.p_of_correlation(correlations, n_answers),
            ),
        }
        fields = ["axis", "kind", "label", "role", "value", "test_value", "p_value"]
        frames = [pd.DataFrame(columns=fields)] * (not self.n_components_)
        for k in range(self.n_components_):
            for kind, (labels, roles, *figures) in kinds.items():
                value, test, p = (figure[:, k] for figure in figures)
                lines = k + 1, kind, np.array(list(labels), object), roles, value, test, p
                frame = pd.DataFrame(dict(zip(fields, lines, strict=True)))
                order = np.lexsort((-np.abs(value if kind == "variable" else test), p))
                frames += [frame.iloc[order[p[order] <= level]]] * bool(len(labels))
        return pd.concat(frames, ignore_index=True)

    def _fit(self, source: Any) -> None:
        if not isinstance(source, Answers):
            roles = Roles(*(getattr(self, name) for name in Roles._fields))
            source = read_answers(Responses.of(source), roles)
        self._adopt(source)
        if np.sum(~source.is_supplementary) < 2:
            numbers = f" To take numbers as categories, pass {option('categorical_columns')}."
            raise TableError(
                "MCA needs at least 2 active categorical variables. The fields that can serve are: "
                f"{listed(source.variables)}.{numbers * bool(source.numeric)}"
            )
        lines = self._weigh(all_but(source.table.rows, self.supplementary_rows, "rows"))
        if "auto" in entries_of(self.passive_categories):
            lines = self._without_dropouts(source, lines)
        self._choose_passive(source, lines)
        self._analyse(Sides(lines, ~source.is_supplementary[source.variable_of]))
        remedy = "passive_categories='auto'" if self.passive_categories is None else None
        self._name_dominant_rare_points(("columns",), remedy)

    def _adopt(self, answers: Answers) -> None:
        self.table_, self.variables_, self._variable_of = answers[:3]
        self._separators = answers.separators if any(answers.separators) else None
        self._numeric, self._numbers = answers.numeric, answers.numbers
        self._line_weights, self.weights_name_ = answers.weights, answers.weights_name
        self._response = self._why_not_counts = self._passive_columns = None
        self.robust_ = False
        self.notes_ += tuple(answers.notes)
        for caveat in answers.caveats:
            self._warn(caveat)

    def _answers(self) -> Answers:
        """Undo `_adopt`."""
        return Answers(
            *(self.table_, self.variables_, self._variable_of, ~self._is_active),
            self._separators or [""] * len(self.variables_),
            *(self._numeric, self._numbers, self._line_weights, self.weights_name_),
        )

    def _weigh(self, allowed: Flags) -> Flags:
        """Settle the weights, and return the `allowed` lines that have any."""
        if (weights := self._line_weights) is None:
            return allowed
        if (blank := np.isnan(weights) & allowed).any():
            self._warn(
                f"{counted(int(blank.sum()), 'line')} with no weight will not shape the axes: "
                f"{named(self.table_.rows, blank)}."
            )
        weights = np.nan_to_num(weights)
        if (allowed := allowed & (weights > 0)).sum() < 2:
            raise TableError("MCA needs at least 2 lines with a weight above 0.")
        mean = weights[allowed].mean()
        if np.any(weights % 1) and not 1 / _FAR_FROM_ONE <= mean <= _FAR_FROM_ONE:
            weights = weights / mean
            self._note(f"The weights averaged {mean:,.4g}, and are scaled to average 1.")
        self._line_weights = weights
        return allowed

    def _without_dropouts(self, answers: Answers, lines: Flags) -> Flags:
        if n_dropouts := int((dropouts := find_dropouts(answers, lines)).sum()):
            who = "1 line answers" if n_dropouts == 1 else f"{n_dropouts:,} lines answer"
            finding = f"{who} under half of the questions, and will not shape the axes"
            self._note(
                decided(f"{finding}: {named(self.table_.rows, dropouts)}", "passive_categories")
            )
        return lines & ~dropouts

    def _choose_passive(self, answers: Answers, lines: Flags) -> None:
        if self.passive_categories is None:
            return
        weights = lines * (1.0 if self._line_weights is None else self._line_weights)
        shares = SparsePlusLowRank(self._choices().T) @ weights / weights.sum()
        self._passive_columns = find_passive(self.passive_categories, answers, shares)
        is_left = ~self._passive_columns & ~answers.is_supplementary[answers.variable_of]
        if np.sum(is_left & (shares > 0)) < 2:
            raise TableError(
                f"Nearly every category would be passive. Change {option('passive_categories')}."
            )
        if n_passive := int(self._passive_columns.sum()):
            why = ", being rare or no answer," * (entries_of(self.passive_categories) == ["auto"])
            what = "1 category is" if n_passive == 1 else f"{n_passive:,} categories are"
            finding = f"{what} passive{why} and kept out of the axes"
            listing = named(self.table_.columns, self._passive_columns)
            self._note(decided(f"{finding}: {listing}", "passive_categories"))

    def _weightless_rows(self) -> Flags | bool:
        return self._line_weights is not None and self._line_weights == 0

    def _choices(self) -> Cells:
        cells = self.table_.cells
        return cells if self._separators is None else cells.apply(np.ones_like)

    @cached_property
    def _cells(self) -> Cells:
        """The indicators times the weights. A line without weight is still to be placed."""
        cells, weights = self.table_.cells, self._line_weights
        if weights is None:
            return cells
        values = np.repeat(np.where(weights > 0, weights, 1), cells.counts) * cells.values
        return Cells(cells.indptr, cells.indices, values, cells.shape[1])

    def _new_counts(self, new: Any, side: Side) -> Any:
        if side != "rows":
            raise ParameterError("MCA places new variables only as supplementary_columns.")
        if isinstance(new, np.ndarray) and new.ndim == 2 and new.shape[1] < self.n_features_in_:
            raise TableError(
                f"The array has {counted(new.shape[1], 'field')}, and the analysis has "
                f"{self.n_features_in_:,}. Give it a frame, whose fields are matched by name."
            )
        marks = zip(self.variables_, self._answers().separators, self._is_active, strict=True)
        separators = {str(name): mark for name, mark, is_active in marks if is_active}
        return read_new_answers(new, separators, self.table_.columns)

    def _features_in(self) -> Labels:
        return (
            self.variables_.extended(Labels.of(self._numeric)) if self._numeric else self.variables_
        )

    def _most_axes(self) -> int:
        """Each variable costs a dimension, unless one of its categories is passive."""
        rows, columns = self._margins
        n_whole = self.counts_per_observation - len(
            np.unique(self._variable_of[columns.passive & (columns.totals > 0)])
        )
        return max(min(rows.size - 1, columns.size - n_whole), 1)

    def _is_coherent(self) -> bool:
        return (self._numbers is None) == (not self._numeric)

    def _by_variable(self, values: Floats | Flags) -> Floats:
        sums = np.zeros((len(self.variables_), values.shape[1]))
        np.add.at(sums, self._variable_of, values)
        return sums

    @property
    def _is_active(self) -> Flags:
        return self._by_variable(self._margins.columns.counted[:, None])[:, 0] > 0

    @cached_property
    def _standard(self) -> Floats:
        return self._points.rows.scaled("standard")

    @cached_property
    def _sizes_of_categories(self) -> Floats:
        return self.choosers @ np.ones(self.table_.shape[0])

    @cached_property
    def _means(self) -> Floats:
        """The mean standard coordinates of those who chose each category."""
        return self.choosers @ self._standard * reciprocal(self._sizes_of_categories)[:, None]

    @cached_property
    def _test_values(self) -> Floats:
        sizes = self._sizes_of_categories[:, None]
        return significance.of_means(self._means, sizes, self.n_respondents_)

    def _ratios(self, categories: Flags) -> Floats:
        sums = SparsePlusLowRank(self._cells.T) @ (self._standard * self._active_rows[:, None])
        scale = reciprocal(self._column_totals) * categories / self.n_respondents_
        return self._by_variable(sums**2 * scale[:, None])


def _by_axis(values: Floats, labels: Sequence[Any], name: str = "variable") -> "pd.DataFrame":
    import pandas as pd

    index = pd.Index(list(labels), name=name)
    return pd.DataFrame(values, index, axis_names(values.shape[1]), copy=True)
