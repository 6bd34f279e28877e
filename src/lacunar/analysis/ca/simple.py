"""Correspondence analysis, symmetric or not."""

from typing import Any

import numpy as np

from lacunar.analysis.base import SIDES, Sides, oriented
from lacunar.analysis.ca.base import CorrespondenceAnalysis
from lacunar.analysis.ca.correspondence import NOISE
from lacunar.analysis.ca.margins import Margin
from lacunar.analysis.ca.two_way import TwoWay
from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import Decomposition, truncated_svd
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Positive


@estimator
class PrincipalAxes(CorrespondenceAnalysis):
    """A correspondence analysis whose axes are the leading singular vectors.

    Parameters
    ----------
    tol
        The residual at which a singular vector has converged, relative to the largest value.
    """

    tol: Positive = 1e-8

    def _find_axes(
        self, matrix: SparsePlusLowRank, n_axes: int, blocks: Sides[Offsets]
    ) -> Decomposition:
        require_memory(
            48 * sum(matrix.shape) * n_axes, f"An analysis with {n_axes:,} axes", "Ask for fewer."
        )
        # Blocks give equal eigenvalues of 1, of which an iterative solver can miss some.
        is_plain = not (self._response or self.robust_ or self._passive.any())
        n_known = min(int(blocks.rows.max()), n_axes) * is_plain
        if not n_known:
            return oriented(self._leading_axes(matrix, n_axes))
        left, right = map(_block_contrasts, self._margins, blocks, [n_known] * 2)
        values = np.ones(n_known)
        if n_axes > n_known:
            rest = self._leading_axes(matrix.plus(-left, right), n_axes - n_known)
            left, right = np.hstack([left, rest.left]), np.hstack([right, rest.right])
            values = np.append(values, rest.values)
        return oriented(Decomposition(left, values, right))

    def _leading_axes(self, matrix: SparsePlusLowRank, n_axes: int) -> Decomposition:
        left, values, right = truncated_svd(matrix, n_axes, tol=self.tol, seed=self.random_state)
        real = values > NOISE
        rows, columns = self._active_rows[:, None], self._active_columns[:, None]
        return Decomposition(left[:, real] * rows, values[real], right[:, real] * columns)


@estimator
class CA(PrincipalAxes, TwoWay):
    """Correspondence analysis: the SVD of X = (P - rc') / √(rc'), from the stored cells alone.

    P is the table over its total, and r and c are its margins. X is never formed: it is applied
    as a sparse matrix less one of rank 1, so time and memory grow with the stored cells.

    Examples
    --------
    >>> import lacunar as lc
    >>> ca = lc.CA().fit(lc.example("colours"))
    >>> ca.explained_inertia_.round(3)
    array([0.386, 0.259])
    >>> ca.column_contributions_["axis_1"].nlargest(2).round(2).to_dict()
    {'Rap': 0.38, 'LowF': 0.35}
    """

    def _fit(self, source: Any) -> None:
        self._analyse_counts(source, SIDES)

    def _unfitted_plain(self) -> tuple["CA", Table]:
        return self.clone(robust=self.robust_), self.table_


def _block_contrasts(margin: Margin, blocks: Offsets, n_axes: int) -> Floats:
    """Return unit vectors, of which the k-th sets block k + 1 against all heavier ones."""
    masses = np.bincount(blocks[margin.active], margin.masses[margin.active])
    own, heavier = masses[1 : n_axes + 1], np.cumsum(masses)[:n_axes]
    numbers, blocks = np.arange(1, n_axes + 1), blocks[:, None]
    contrasts = (blocks == numbers) / own - (blocks < numbers) / heavier
    return np.asarray(contrasts * np.sqrt(margin.masses[:, None] / (1 / own + 1 / heavier)))
