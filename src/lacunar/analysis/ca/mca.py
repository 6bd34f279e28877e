"""Multiple correspondence analysis: a map of answers to categorical questions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from lacunar.analysis.base import Side, Sides, axis_names
from lacunar.analysis.ca.contingency import all_but
from lacunar.analysis.ca.margins import residuals
from lacunar.analysis.ca.simple import PrincipalAxes
from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg.svd import gram_matrix
from lacunar.data.labels import Labels
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.io.categories import Indicators, read_categories
from lacunar.runtime.errors import ParameterError, TableError, listed
from lacunar.runtime.memory import require_memory

if TYPE_CHECKING:
    import pandas as pd


@estimator
class MCA(PrincipalAxes):
    """Correspondence analysis of the indicator matrix of Q categorical variables.

    `fit` takes a frame or a file with a line for each individual and a field for each variable.
    The columns are the categories, labelled "variable=value", and no answer is a category too.
    A field that tells nearly all lines apart is an id: it is named and left out.
    `supplementary_columns` names variables. `transform` matches new individuals' fields by name.

    Parameters
    ----------
    correction
        The indicator matrix inflates the inertia, so that shares look small. A correction keeps
        of each eigenvalue λ only (Q / (Q - 1))² (λ - 1 / Q)², or 0 below 1 / Q. "benzecri" (1979)
        takes shares of the sum of these, which flatters. "greenacre" (1993) takes them of the mean
        inertia between two different variables. Coordinates stay those of the indicator matrix.

    Examples
    --------
    >>> answers = {"pet": ["cat", "cat", "dog", "dog"], "home": ["flat", "flat", "flat", "farm"]}
    >>> MCA().fit(answers).eigenvalues_.round(3)
    array([0.789, 0.211])
    """

    _input_tags: ClassVar[dict[str, bool]] = dict.fromkeys(
        ("categorical", "string", "allow_nan"), True
    ) | {"sparse": False}

    correction: Literal["benzecri", "greenacre"] | None = None
    nouns: Sequence[str] = ("individuals", "categories")

    variables_: Labels = learned("variables")
    _variable_of: Indices = learned("columns", indexes="variables")
    _corrected_total: float | None = learned()

    @property
    def eigenvalues_(self) -> Floats:
        """The inertia of each axis, after any correction."""
        plain = self.singular_values_**2
        return plain if self._corrected_total is None else self._corrected(plain)

    @property
    def total_inertia_(self) -> float:
        """What the shares are taken of: J / Q - 1 for J categories, unless corrected."""
        return super().total_inertia_ if self._corrected_total is None else self._corrected_total

    @property
    def chi_square_(self) -> None:
        """None: the test does not apply to an indicator matrix."""
        return None

    @property
    def correlation_ratios_(self) -> "pd.DataFrame":
        """η²: the share of an axis's variance that a variable explains, supplementary ones too."""
        import pandas as pd

        categories = self.points("columns")
        shares = categories.margin.totals / self.points("rows").margin.size
        ratios = np.zeros((len(self.variables_), self.n_components_))
        np.add.at(ratios, self._variable_of, shares[:, None] * categories.principal**2)
        index = self.variables_.to_pandas("variable")
        return pd.DataFrame(ratios, index, axis_names(self.n_components_))

    @property
    def counts_per_observation(self) -> int:
        """Q, the number of active variables."""
        return len(np.unique(self._variable_of[self._active_columns]))

    def fit(self, table: Any, y: Any = None) -> Self:
        """Analyse a frame, an array or a file of answers."""
        if y is not None and hasattr(table, "iloc") and table.index.nlevels > 1:
            table = table.reset_index(drop=True)  # Its levels would be read as questions.
        return super().fit(_as_answers(table))

    def _new_counts(self, new: Any, side: Side) -> Any:
        if side != "rows":
            raise ParameterError("MCA places new variables only as supplementary_columns.")
        active = self.variables_.take(np.unique(self._variable_of[self._active_columns]))
        return read_categories(_as_answers(new), active).table

    def _features_in(self) -> Labels:
        return self.variables_

    def _fit(self, source: Any) -> None:
        read = source if isinstance(source, Indicators) else read_categories(source)
        self.variables_, self._variable_of = read.variables, read.variable_of
        self._corrected_total, self._why_not_counts = None, None
        for caveat in read.caveats:
            self._warn(caveat)
        variables = all_but(read.variables, self.supplementary_columns, "columns")
        if variables.sum() < 2:
            raise TableError(
                "MCA needs at least 2 active categorical variables. The fields that can serve are: "
                f"{listed(read.variables) or 'none'}."
            )
        individuals = all_but(read.table.rows, self.supplementary_rows, "rows")
        self._analyse(read.table, Sides(individuals, variables[read.variable_of]), None)
        self._name_dominant_rare_points(("columns",))
        if self.correction:
            self._corrected_total = self._total_after_correction()

    def _unfitted_plain(self) -> tuple["MCA", Indicators]:
        return self.clone(), Indicators(self.table_, self.variables_, self._variable_of, ())

    def _most_axes(self) -> int:
        rows, columns = self._margins
        return max(min(rows.size - 1, columns.size - self.counts_per_observation), 1)

    def _corrected(self, eigenvalues: Floats) -> Floats:
        q = self.counts_per_observation
        return np.where(eigenvalues > 1 / q + 1e-12, (q / (q - 1) * (eigenvalues - 1 / q)) ** 2, 0)

    def _total_after_correction(self) -> float:
        matrix = residuals(self.table_.cells, *self._margins)
        matrix = matrix if matrix.shape[1] <= matrix.shape[0] else matrix.T
        require_memory(
            32 * matrix.shape[1] ** 2,
            f"Correcting the inertia of {self.table_.shape[1]:,} categories",
            "Merge rare categories, or pass correction=None.",
        )
        burt = gram_matrix(matrix)
        if self.correction == "benzecri":
            return float(self._corrected(np.linalg.eigvalsh(burt)).sum())
        q, n_categories = self.counts_per_observation, self._margins.columns.size
        return max(q / (q - 1) * (float(np.sum(burt**2)) - (n_categories - q) / q**2), 0.0)


def _as_answers(source: Any) -> Any:
    """Split an array into fields, or the reader would take it for a matrix of counts."""
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return dict(enumerate(source.T))
    return source
