"""The truncated singular value decomposition as a recommender."""

from typing import Any, ClassVar, Self

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.operator import SparsePlusLowRank, sparse_product
from lacunar.compute.linalg.svd import truncated_svd
from lacunar.compute.sparse.cells import Cells
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Reasons
from lacunar.estimator.state import learned
from lacunar.estimator.variants import best_value
from lacunar.models.biases import Biases
from lacunar.models.factor.biased import BiasedFactors
from lacunar.runtime.parameters import Automatic, Count

_SIZES = [128, 64, 32, 16, 8, 4, 2, 1]
_SMALL_TABLE = 200_000  # A judgement: up to here, float64 and a fine tolerance cost little.


@estimator
class SVD(BiasedFactors):
    """Score a row x as `x V Vᵀ`, with V the table's leading right singular vectors.

    Counts are decomposed as they are. On ratings it is their departures from the baseline that
    are, with absent cells as 0. Cremonesi, Koren and Turrin (2010).

    Parameters
    ----------
    n_components
        "auto" chooses a power of two on held-out cells.

    Attributes
    ----------
    singular_values_, row_factors_, column_factors_
        S, U S and V.
    effects_
        The baseline, which on counts is 0.
    """

    runs_on_spark: ClassVar[bool] = True

    n_components: Count | Automatic = "auto"

    singular_values_: Floats = learned("rank")

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try sizes, all cut from one decomposition."""
        return {"n_components": [size for size in _SIZES if 2 * size <= min(table.shape)] or [1]}

    def _fit_after(self, table: Table, earlier: Self) -> None:
        if self.n_components == "auto" or self.n_components > len(earlier.singular_values_):
            self._fit(table)
            return
        kept = slice(self.n_components)
        self.effects_, self.singular_values_ = earlier.effects_, earlier.singular_values_[kept]
        self.row_factors_ = earlier.row_factors_[:, kept].copy()
        self.column_factors_ = earlier.column_factors_[:, kept].copy()

    def _fit(self, table: Table) -> None:
        if self.n_components == "auto":
            sizes = self.search_space(table)["n_components"]
            rank = best_value(self, table, "n_components", sizes) or sizes[len(sizes) // 2]
        else:
            rank = self.n_components
        is_counts = table.kind == "counts"
        self.effects_ = (
            Biases.none(table.shape) if is_counts else Biases.fit(table.cells, table.scale)
        )
        dtype, tol = (np.float64, 1e-9) if table.n_cells <= _SMALL_TABLE else (np.float32, 1e-5)
        cells = table.cells if is_counts else self.effects_.standardise(table.cells, dtype)
        _, values, right = truncated_svd(
            SparsePlusLowRank(cells), rank, tol=tol, dtype=dtype, seed=self.random_state
        )
        right = right[:, values > values[0] * 100 * np.finfo(dtype).eps]
        self.singular_values_ = values[: right.shape[1]]
        self.column_factors_ = np.ascontiguousarray(right)
        self.row_factors_ = np.ascontiguousarray(sparse_product(cells, self.column_factors_))

    def _solve(
        self, cells: Cells, biases: Biases, other: Floats, of_items: bool
    ) -> tuple[Floats, Biases]:
        biases = biases.refit_rows(cells)
        factors = sparse_product(biases.standardise(cells, other.dtype), other)
        return factors / self.singular_values_**2 if of_items else factors, biases

    def _explain(self, user: Users, column: int) -> Reasons:
        effects = self.effects_.refit_rows(user.histories)
        cells, factors = effects.standardise(user.histories, np.float64), self.column_factors_
        parts = cells.values * (factors[cells.indices] @ factors[column])
        return Reasons(effects.terms(column) if self.predicts_ratings else {}, cells.indices, parts)

    def _chosen(self) -> dict[str, float]:
        return {"rank": len(self.singular_values_)}
