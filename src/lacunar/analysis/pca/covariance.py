"""The covariance of a table's columns, held as a matrix Y with YᵀY equal to it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg import dense
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.sparse.assemble import from_dense
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin, row_moments
from lacunar.data.kinds import as_kind, is_bare_sparse
from lacunar.data.labels import Labels
from lacunar.data.table import Table
from lacunar.io.options import option
from lacunar.io.read import as_table
from lacunar.runtime.errors import TableError, counted, listed
from lacunar.runtime.memory import require_memory

# When G is formed. A judgement, which trades memory for speed, and changes only the rounding.
_DENSE_SHARE, _MOST_DENSE_COLUMNS = 0.3, 3000


@dataclass(frozen=True, eq=False)
class Covariance:
    """G = YᵀY, for columns less their `means` and over their `scales`.

    Attributes
    ----------
    root
        Y. For sparse or wide data it is the table itself, centred implicitly.
    matrix
        G, where it has been formed.
    """

    root: SparsePlusLowRank
    variances: Floats
    means: Floats
    scales: Floats
    matrix: Floats | None = None

    @classmethod
    def of_cells(cls, cells: Cells, *, scale: bool) -> Self:
        """Describe the columns of a table whose absent cells are zeros."""
        n_rows, n_columns = cells.shape
        if n_rows < 2:
            raise TableError("The table has one row, and a covariance needs two.")
        is_dense = cells.size >= _DENSE_SHARE * n_rows * n_columns
        if is_dense and n_columns <= min(n_rows, _MOST_DENSE_COLUMNS):
            require_memory(20 * n_rows * n_columns, "Centring the table", "Give fewer rows.")
            values = dense.spread(cells)
            means: Floats = values.mean(axis=0, dtype=np.float64)
            centred = values - means
            return cls.of_matrix(dense.cross(centred, centred) / (n_rows - 1), means, scale=scale)
        by_column, unshifted = cells.T, margin(n_rows)
        means = row_moments(by_column, np.zeros(n_columns), unshifted)[1] / n_rows
        squares = row_moments(by_column, means, unshifted)[2]
        variances: Floats = (squares + (n_rows - by_column.counts) * means**2) / (n_rows - 1)
        variances, scales, factors = _standardise(variances, means, scale)
        factors /= np.sqrt(n_rows - 1)
        root = SparsePlusLowRank(cells, column_scale=factors).plus(
            np.ones(n_rows), -means * factors
        )
        return cls(root, variances, means, scales)

    @classmethod
    def of_matrix(cls, matrix: Floats, means: Floats, *, scale: bool) -> Self:
        """Describe columns by their covariance matrix."""
        from scipy.linalg.lapack import dpstrf

        variances, scales, factors = _standardise(np.diag(matrix), means, scale)
        matrix = matrix * np.outer(factors, factors)
        spreads = np.where(variances > 0, np.sqrt(variances), 1)
        upper, order, rank, _ = dpstrf(matrix / np.outer(spreads, spreads))
        root = np.triu(upper)[:rank, np.argsort(order)] * spreads
        return cls(SparsePlusLowRank(from_dense(root, root != 0)), variances, means, scales, matrix)

    def __matmul__(self, block: Floats) -> Floats:
        """Return G times a block of vectors."""
        return self.root.gram_product(block) if self.matrix is None else self.matrix @ block

    def among(self, columns: Indices) -> Floats:
        """Return the covariances of some columns, given in rising order."""
        job = f"The covariances of {len(columns):,} columns"
        require_memory(40 * len(columns) ** 2, job, "Ask for fewer non-zero loadings.")
        if self.matrix is None:
            return self.root.T.gram_of_rows(columns)
        return self.matrix[np.ix_(columns, columns)]


def _standardise(variances: Floats, means: Floats, scale: bool) -> tuple[Floats, Floats, Floats]:
    """Return the variances after scaling, the scales, and their inverses: 0 for a constant."""
    varies = np.sqrt(variances) > 1e-12 * np.abs(means)
    if not varies.any():
        raise TableError("No column varies, so there is nothing to decompose.")
    if not 1e-140 < variances[varies].max() < 1e140:
        raise TableError(f"The largest variance is {variances.max():g}. Change the cells' unit.")
    scales = np.where(varies & scale, np.sqrt(variances), 1)
    return variances * varies / scales**2, scales, varies / scales


def full_table(source: Any, **options: Any) -> Table:
    """Read a table that has no unknown cell. The absent cells of a sparse matrix are zeros."""
    table = as_table(source, None, net_returns=False, **options)
    if is_bare_sparse(table):
        return as_kind(table, "counts", "as in a sparse matrix")
    n_absent = table.shape[0] * table.shape[1] - table.n_cells
    are_zeros = table.kind == "counts" and (table.zeros_observed or not table.kind_assumed)
    if n_absent and not are_zeros:
        row = int(np.argmax(table.cells.counts < table.shape[1]))
        stored = table.cells.take(np.array([row], np.int32)).indices
        column = int(np.setdiff1d(np.arange(table.shape[1]), stored)[0])
        raise TableError(
            f"The table has {counted(n_absent, 'empty cell')}, the first in row "
            f"{listed([table.rows[row]])}, column {listed([table.columns[column]])}. Fill them "
            f"with lacunar complete or Imputer, or for zeros pass {option('kind', 'counts')}."
        )
    return replace(table, guess=None)


def read_covariance(source: Any) -> tuple[Table, Floats]:
    """Return a covariance or correlation matrix as a table and as an array, once it is checked."""
    if hasattr(source, "iloc") and all(dtype.kind in "iuf" for dtype in source.dtypes):
        # The reader would take a variable that is the sum of the others for a margin.
        table, names = as_table(source.to_numpy(np.float64), "ratings"), Labels.of(source.columns)
        if source.index.isin(source.columns).any() and not source.index.equals(source.columns):
            raise TableError("The covariance matrix must name its rows and columns in one order.")
        table = replace(table, rows=names, columns=names)
    else:
        table = as_table(source, "ratings")
    n_rows, n_columns = table.shape
    if n_rows != n_columns or table.n_cells < n_rows * n_columns:
        raise TableError(
            f"A covariance matrix is square and full. This one is {n_rows:,} x {n_columns:,}, with "
            f"{counted(table.n_cells, 'cell')}."
        )
    matrix = dense.spread(table.cells).astype(np.float64)
    spreads = np.sqrt(np.abs(np.diag(matrix)))
    correlations = matrix / np.outer(*[np.where(spreads > 0, spreads, 1)] * 2)
    if (gaps := np.abs(correlations - correlations.T)).max() > 1e-6:
        pair = [table.columns[int(j)] for j in np.unravel_index(gaps.argmax(), gaps.shape)]
        raise TableError(f"The covariance matrix is not symmetric: it differs for {listed(pair)}.")
    if (lowest := np.linalg.eigvalsh(correlations)[0]) < -1e-6:
        raise TableError(
            f"This is no covariance matrix: it gives a sum of columns the variance {lowest:.2g}. "
            "If it was rounded or computed pair by pair, fit the data themselves."
        )
    return table, (matrix + matrix.T) / 2
