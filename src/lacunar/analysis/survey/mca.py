"""Multiple correspondence analysis: a map of answers to categorical questions."""

from typing import Any, Literal

import numpy as np

from lacunar.analysis.ca.margins import residuals
from lacunar.analysis.ca.simple import PrincipalAxes
from lacunar.analysis.survey.base import Survey
from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.svd import gram_matrix
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.io.surveys.answers import Answers
from lacunar.runtime.memory import require_memory


@estimator
class MCA(Survey, PrincipalAxes):
    """Correspondence analysis of the indicator matrix of Q categorical variables.

    `fit` takes a frame or a file with a line for each individual and a field for each variable.
    The columns are the categories, labelled "variable=value", and no answer is a category too.
    Several answers to one question, as in "Desk;Phone", share its 1. Ids and times are named and
    left out, and measures are supplementary. `transform` matches new individuals' fields by name.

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

    correction: Literal["benzecri", "greenacre"] | None = None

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

    def _fit(self, source: Any) -> None:
        self._corrected_total = None
        super()._fit(source)
        if self.correction:
            self._corrected_total = self._total_after_correction()

    def _unfitted_plain(self) -> tuple["MCA", Answers]:
        return self.clone(), self._answers()

    def _corrected(self, eigenvalues: Floats) -> Floats:
        q = self.counts_per_observation
        return np.where(eigenvalues > 1 / q + 1e-12, (q / (q - 1) * (eigenvalues - 1 / q)) ** 2, 0)

    def _total_after_correction(self) -> float:
        matrix = residuals(self._cells, *self._margins)
        require_memory(
            32 * matrix.shape[1] ** 2,
            f"Correcting the inertia of {self.table_.shape[1]:,} categories",
            "Merge rare categories, or pass correction=None.",
        )
        burt = gram_matrix(matrix)
        if self.correction == "benzecri":
            return float(self._corrected(np.linalg.eigvalsh(burt)).sum())
        q, is_between = self.counts_per_observation, self._variable_of[:, None] != self._variable_of
        return q / (q - 1) * float(np.sum(burt**2, where=is_between))
