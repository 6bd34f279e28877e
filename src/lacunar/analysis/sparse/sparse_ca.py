"""Correspondence analysis whose axes a few rows and columns explain."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lacunar.analysis.base import SIDES, Sides
from lacunar.analysis.ca.correspondence import NOISE, Correspondence
from lacunar.analysis.ca.margins import residuals
from lacunar.analysis.ca.points import orthogonality
from lacunar.analysis.ca.simple import CA
from lacunar.analysis.ca.two_way import TwoWay
from lacunar.analysis.sparse.correspondence import SparseCorrespondence
from lacunar.analysis.sparse.penalized import stacked
from lacunar.analysis.sparse.side_sparsity import SideSparsity
from lacunar.compute.kernel import Offsets
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import Decomposition
from lacunar.compute.resample import resample
from lacunar.estimator.base import estimator
from lacunar.runtime.parameters import Count, check_value
from lacunar.runtime.progress import track
from lacunar.runtime.threads import parallel_map, spans

if TYPE_CHECKING:
    import pandas as pd


@estimator
class SparseCA(SparseCorrespondence, TwoWay, SideSparsity):
    """Sparse correspondence analysis (Liu, Niang, Saporta and Wang, arXiv:2012.04271).

    It is `SparseSVD` of the matrix X that `CA` decomposes. The weights dp / √r and dq / √c are
    sparse, and say which rows and columns make an axis. The coordinates, Xq / √r and X'p / √c
    scaled to variance d², place every row and column on it. With no limit, both are plain CA's.

    Examples
    --------
    >>> import lacunar as lc
    >>> sca = lc.SparseCA(sparse="columns", n_nonzero_columns=3).fit(lc.example("colours"))
    >>> weights = sca.column_weights_["axis_1"]
    >>> list(weights[weights != 0].index)
    ['Video', 'Rap', 'LowF']
    """

    @property
    def row_weights_(self) -> "pd.DataFrame":
        """The rows' sparse weights, on the scale of principal coordinates."""
        return self._labelled("rows", self.weights_of("rows"))

    @property
    def orthogonality_(self) -> "pd.DataFrame":
        """For each pair of axes: the mass-weighted inner products, and the cosines, between their
        weights and between their coordinates. All are 0 in plain CA.
        """
        return orthogonality(self._points)

    def selection_frequencies(self, n_resamples: int = 200) -> "Sides[pd.DataFrame]":
        """Return how often each row and column gets a weight, over bootstrap resamples.

        The observations are drawn again, and each axis is refitted under its limits. It starts
        from the fitted axis, so that axes keep their identity from one resample to the next.
        """
        check_value("n_resamples", n_resamples, Count)
        self._require_counts("Selection frequencies")
        seeds = np.random.SeedSequence(self.random_state).spawn(n_resamples)
        times = [np.zeros(points.vectors.shape) for points in self._points]
        with self.working():
            at_once = 8 if self.table_.n_cells < 2_000_000 else 1  # Each holds its own cells.
            for batch in track(spans(n_resamples, at_once), "Resamples"):
                for left, _, right in parallel_map(self._refit_on_resample, seeds[batch]):
                    times[0] += left != 0
                    times[1] += right != 0
        return Sides(*map(self._labelled, SIDES, (counts / n_resamples for counts in times)))

    def _fit(self, source: Any) -> None:
        # A sparse side is meant to have points that make much of an axis.
        self._analyse_counts(source, [side for side in SIDES if self.sparse not in ("both", side)])

    def _find_axes(
        self, matrix: SparsePlusLowRank, n_axes: int, blocks: Sides[Offsets]
    ) -> Decomposition:
        left, values, right = self._decompose(matrix, self._sizes(), n_axes, NOISE)
        rows, columns = self._active_rows[:, None], self._active_columns[:, None]
        return Decomposition(left * rows, values, right * columns)

    def _refit_on_resample(self, seed: np.random.SeedSequence) -> Decomposition:
        cells = self._damped(resample(self.table_.cells, np.random.default_rng(seed)))
        margins = self._find_margins(cells, Sides(self._active_rows, self._active_columns))
        fitted = Decomposition(self._row_vectors, self.singular_values_, self._column_vectors)
        if not margins.rows.size:  # A tiny table can lose every observation.
            return Decomposition(0 * fitted.left, 0 * fitted.values, 0 * fitted.right)
        # Only which weights are zero matters, so a loose tolerance is enough. It is a judgement.
        solver = replace(self._solver(self._sizes()), tol=max(self.tol, 1e-4), max_iter=500)
        axes = solver.follow(residuals(cells, *margins), self._fitted_limits(), fitted)
        return stacked(axes, cells.shape)

    def _unfitted_plain(self) -> tuple[Correspondence, Any]:
        shared = CA().get_params().keys() - {"tol"}
        plain = CA(**{name: getattr(self, name) for name in shared})
        return plain.set_params(robust=self.robust_), self.table_

    def _sizes(self) -> Sides[int]:
        return Sides(*(margin.size for margin in self._margins))
