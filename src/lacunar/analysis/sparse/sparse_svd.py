"""The singular value decomposition with sparse vectors."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lacunar.analysis.base import Sides, axes, by_axis
from lacunar.analysis.new_data import multiply_new
from lacunar.analysis.sparse.side_sparsity import SideSparsity
from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.io.options import option
from lacunar.io.read import as_table
from lacunar.report.factor_view import FactorView
from lacunar.runtime.errors import TableError

if TYPE_CHECKING:
    import pandas as pd

    from lacunar.report.saving import Plots


@estimator
class SparseSVD(SideSparsity):
    """The penalized matrix decomposition (Witten, Tibshirani and Hastie, 2009).

    Each axis maximises d = p'Yq over unit vectors with bounded L1 norms, or with a set number of
    non-zeros, where Y is the matrix less the earlier axes. An absent cell is zero, and nothing
    is centred. A sweep costs O(stored cells), and most sweeps touch only the chosen rows and
    columns.

    Attributes
    ----------
    total_variance_
        The matrix's sum of squares.

    Examples
    --------
    >>> matrix = [[3.0, 4.0, 0.1], [0.2, 0.0, -1.0], [6.0, 8.0, 0.0]]
    >>> svd = SparseSVD(n_components=1, n_nonzero_rows=2, n_nonzero_columns=2, threshold="hard")
    >>> svd.fit(matrix).column_weights_["axis_1"].round(2).tolist()
    [0.6, 0.8, 0.0]
    """

    total_variance_: float = learned()

    @property
    def row_weights_(self) -> "pd.DataFrame":
        """The unit vectors p."""
        return self._labelled("rows", self._row_vectors)

    @property
    def column_weights_(self) -> "pd.DataFrame":
        """The unit vectors q."""
        return self._labelled("columns", self._column_vectors)

    @property
    def explained_variance_(self) -> Floats:
        """Each axis's d², as a share of the total. The sum never exceeds 1."""
        return self.singular_values_**2 / self.total_variance_

    @property
    def adjusted_variance_(self) -> Floats:
        """The share of the total that each axis's scores add to those of the earlier ones."""
        return self._adjusted / self.total_variance_

    @property
    def cosines_(self) -> Sides[Floats]:
        """The inner products of the axes' unit vectors: the identity if they are orthogonal."""
        return Sides(
            *(vectors.T @ vectors for vectors in (self._row_vectors, self._column_vectors))
        )

    def transform(self, new_rows: Any) -> Any:
        """Return new rows' scores Xq. Columns are matched by label, or a matrix's by position."""
        with self.working():
            fitted = self.table_.columns, self._column_vectors
            labels, scores = multiply_new(new_rows, "rows", *fitted, _as_matrix)
        return self._output(by_axis(scores, labels, "rows"), new_rows)

    def view(self) -> FactorView:
        """Return the record from which plots, the page and the command describe the fit."""
        view = self._view(self.explained_variance_, "sum of squares")
        is_sparse = self.is_sparse("rows") or self.is_sparse("columns")
        name = f"Sparse {view.name.lower()}" if is_sparse else view.name
        return replace(view, name=name, is_sparse=is_sparse, surfaces=self.surfaces_)

    def _plots(self) -> "Plots":
        from lacunar.analysis.figures.axis_plots import plots_of

        return plots_of(self, {"d²": self.explained_variance_, "Adjusted": self.adjusted_variance_})

    def _fitted_rows(self) -> "pd.DataFrame":
        with self.working():
            scores = SparsePlusLowRank(self.table_.cells) @ self._column_vectors
        return self._labelled("rows", scores)

    def _fit(self, source: Any) -> None:
        table = self.table_ = _as_matrix(source)
        matrix = SparsePlusLowRank(table.cells)
        self.total_variance_ = float(matrix.squared_row_norms().sum())
        if not 1e-140 < self.total_variance_ < 1e140:
            raise TableError(
                f"The squares of the cells add up to {self.total_variance_:g}, which leaves "
                "nothing to decompose. If the cells are not all zero, change their unit."
            )
        n_axes = min(self.n_components, *table.shape)
        self._set_axes(self._decompose(matrix, Sides(*table.shape), n_axes))
        if self.n_components_ < self.n_components:
            self._warn(f"The matrix has only {axes(self.n_components_)}: its rank allows no more.")


def _as_matrix(source: Any, **options: Any) -> Table:
    table = as_table(source, "counts", net_returns=False, **options)
    if table.kind == "ratings" and table.n_cells < math.prod(table.shape):
        raise TableError(
            "SparseSVD takes an absent cell as zero, but in these ratings it is unknown. "
            f"Complete the table first, or read it with {option('kind', 'counts')}."
        )
    return table
