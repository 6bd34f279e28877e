"""What SVD, ALS and Soft-Impute share: factors on top of biases, and their fold-in."""

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.sparse.cells import Cells
from lacunar.estimator.base import estimator
from lacunar.estimator.rating_model import RatingFactors
from lacunar.estimator.state import learned
from lacunar.models.biases import Biases


@estimator
class BiasedFactors(RatingFactors):
    """Scores `mean + user effect + item effect + x·y`. A model supplies `_fit` and `_solve`."""

    effects_: Biases = learned()

    def item_vectors(self) -> Floats:
        """Return each item's factors, followed by a 1 that meets the user's effect."""
        return np.pad(self.column_factors_, [(0, 0), (0, 1)], constant_values=1)

    def item_offsets(self) -> Floats:
        """Return the mean plus each item's effect."""
        return self.effects_.mean + self.effects_.columns

    def _solve(
        self, cells: Cells, biases: Biases, other: Floats, of_items: bool
    ) -> tuple[Floats, Biases]:
        """Return the factors and biases of the rows of `cells`, which are users unless `of_items`.

        The columns' `biases` and their factors, `other`, are held.
        """
        raise NotImplementedError

    def _fold(self, cells: Cells, *, of_items: bool = False) -> tuple[Floats, Biases]:
        cells, used = cells.compacted()
        biases = self.effects_.T if of_items else self.effects_
        other = self.row_factors_ if of_items else self.column_factors_
        return self._solve(cells, biases.take_columns(used), other[used], of_items)

    def _as_vectors(self, factors: Floats, biases: Biases) -> Floats:
        return np.column_stack([factors, biases.rows.astype(factors.dtype)])

    def _row_vectors(self, rows: Indices | slice) -> Floats:
        return self._as_vectors(self.row_factors_[rows], self.effects_.take_rows(rows))

    def _fold_in(self, histories: Cells) -> Floats:
        return self._as_vectors(*self._fold(histories))

    def _refit_rows(self, rows: Indices) -> None:
        self.row_factors_[rows], biases = self._fold(self.table_.cells.take(rows))
        self.effects_.put_rows(rows, biases)

    def _fold_in_columns(self, columns: Indices, cells: Cells) -> None:
        self.column_factors_[columns], biases = self._fold(cells, of_items=True)
        self.effects_.T.put_rows(columns, biases)

    def _predict_cold(self, rows: Indices, columns: Indices) -> Floats:
        if self.predicts_ratings:
            return self.effects_.predict(rows, columns)
        return super()._predict_cold(rows, columns)
