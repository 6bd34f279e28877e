"""Components whose weights are small whole numbers."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np

from lacunar.analysis.pca import simple_weights
from lacunar.analysis.pca.components import Components
from lacunar.analysis.pca.covariance import Covariance
from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.linalg.svd import Decomposition
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.report.factor_view import FactorView
from lacunar.runtime.errors import ParameterError, TableError, counted
from lacunar.runtime.parameters import Count, Range, Share

if TYPE_CHECKING:
    import pandas as pd

MOST_COLUMNS = 1000  # A judgement: the searches take time cubic in the columns.

_METHODS = {
    "hausman": "Each weight is −1, 0 or 1, as proposed by Hausman (1982).",
    "vines": "The weights are whole numbers and exactly orthogonal, as proposed by Vines (2000).",
    "blocks": "Each component is the sum of a block of correlated columns, or a difference within "
    "a block, as proposed by Rousson and Gasser (2004).",
}
_HEURISTICS = {
    "hausman": f"Beyond {simple_weights.EXACT_COLUMNS} columns the search is heuristic",
    "vines": "Vines's search is heuristic",
    "blocks": "Rousson and Gasser's search is heuristic",
}


@estimator
class SimpleComponents(Components):
    """Find components that can be said in words: a sum of columns, or a difference of sums.

    The columns are standardised, unless `scale` is false. Only Hausman's search on up to 16
    columns is exact, one component at a time. The others are heuristic, and a note says so.

    Parameters
    ----------
    method
        "hausman" has weights of -1, 0 and 1 (Hausman, 1982). "vines" has whole weights, and
        exactly orthogonal vectors (Vines, 2000). "blocks" sums groups of correlated columns, and
        then takes differences within the groups (Rousson and Gasser, 2004).
    complexity, max_weight
        For "vines": a step mixes two vectors with factors of up to 2 to this power, and is skipped
        if it would give a weight above `max_weight`.
    n_blocks, max_correlation
        For "blocks": their number, or with None, merge until no two correlate above this. A lower
        limit gives fewer and larger blocks. Its default and `max_weight`'s are judgements.

    Attributes
    ----------
    is_exact_
        Whether each component is known to be the best of its kind, given the earlier ones.

    Examples
    --------
    >>> correlations = [[1, 0.8, -0.7, 0], [0.8, 1, -0.6, 0], [-0.7, -0.6, 1, 0], [0, 0, 0, 1]]
    >>> SimpleComponents().fit_covariance(correlations).weights_.T.to_numpy().tolist()
    [[1, 1, -1, 0], [0, 0, 0, 1]]
    """

    scale: bool = True
    method: Literal["hausman", "vines", "blocks"] = "hausman"
    complexity: Annotated[int, Range(0, 8)] = 0
    max_weight: Annotated[int, Range(1, 10**6)] = 1000
    n_blocks: Count | None = None
    max_correlation: Share = 0.3

    is_exact_: bool = learned()
    n_blocks_: int = learned()
    _lengths: Floats = learned("axes")

    @property
    def weights_(self) -> "pd.DataFrame":
        """The loadings as whole numbers."""
        return (self.loadings_ * self._lengths).round().astype(np.int64)

    def view(self) -> FactorView:
        """Return the record from which plots, the page and the command describe the fit."""
        view, weights = super().view(), self.weights_.to_numpy()
        method = f"{_METHODS[self.method]} {view.method}"
        return replace(view, name="Simple components", method=method, columns=weights)

    def _find(self, covariance: Covariance, plain: Decomposition, n_rows: int | None) -> Floats:
        varying, n_axes = np.flatnonzero(covariance.variances).astype(np.int32), len(plain.values)
        if len(varying) > MOST_COLUMNS:
            raise TableError(
                f"SimpleComponents takes up to {MOST_COLUMNS:,} columns, and this table has "
                f"{len(varying):,}. Choose SparsePCA (--method sparse-pca)."
            )
        matrix, self.n_blocks_ = covariance.among(varying), 0
        if self.method == "hausman":
            found = simple_weights.hausman(matrix, n_axes)
        elif self.method == "vines":
            found = simple_weights.vines(matrix, self.complexity, self.max_weight)[:, :n_axes]
        else:
            found = self._blocks(matrix, n_axes)
        self.is_exact_ = self.method == "hausman" and len(matrix) <= simple_weights.EXACT_COLUMNS
        if not self.is_exact_:
            self._note(f"{_HEURISTICS[self.method]}: better weights of this kind may exist.")
        weights = np.zeros((len(covariance.variances), found.shape[1]))
        weights[varying], self._lengths = found, np.linalg.norm(found, axis=0)
        return weights

    def _blocks(self, matrix: Floats, n_axes: int) -> Floats:
        if (self.n_blocks or 0) > len(matrix):
            raise ParameterError(
                f"n_blocks is {self.n_blocks}, and only {counted(len(matrix), 'column')} vary."
            )
        blocks = simple_weights.blocks(matrix, self.n_blocks, self.max_correlation)
        self.n_blocks_ = blocks.shape[1]
        found = simple_weights.with_differences(matrix, blocks[:, :n_axes], n_axes)
        if self.n_blocks_ > n_axes:
            self._note(f"There are {self.n_blocks_:,} blocks. Raise n_components to see them all.")
        if found.shape[1] < n_axes:
            self._warn(f"No difference adds variance after {counted(found.shape[1], 'component')}.")
        return found

    def _precedence(self) -> Offsets:
        """Blocks come before differences, and each kind goes by falling variance."""
        positions = super()._precedence()
        if self.method != "blocks":
            return positions
        return np.lexsort((-np.diag(self._covariances).round(10), positions >= self.n_blocks_))
