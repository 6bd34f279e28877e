"""A fitted NMF as a recommender: folding in new rows and columns, and scoring unknown ones."""

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.simd import padded
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import scaled
from lacunar.data.labels import UNKNOWN
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.rating_model import RatingFactors
from lacunar.estimator.state import learned
from lacunar.models.nmf.engine import Objective
from lacunar.models.nmf.inputs import refuse_negative
from lacunar.models.nmf.parameters import Variant
from lacunar.models.nmf.rows import RowProblem
from lacunar.models.nmf.target import Target


@estimator
class NonNegativeFactors(Variant, RatingFactors):
    """W and H, with the problems that a new row and a new column solve."""

    mean_: float = learned()
    column_scales_: Floats = learned("columns", fill=1)
    row_problem_: RowProblem = learned()
    column_problem_: RowProblem = learned()

    @property
    def n_components_(self) -> int:
        """The rank, without any offset."""
        return int(self.column_factors_.shape[1]) - (self.offset is not None)

    def _smoothed(self, factors: Floats) -> Floats:
        mixer = Objective(
            loss=self.loss, n_parts=self.n_components_, size=1, smoothing=self.smoothing
        )
        return mixer.smoothed(factors)[:, : factors.shape[1]]

    def item_vectors(self) -> Floats:
        """Return H, times S under smoothing."""
        return self._smoothed(self.column_factors_)

    def _fold_in(self, histories: Cells) -> Floats:
        refuse_negative(histories, None, self.table_.columns)
        cells, used = histories.compacted()
        scales = self.column_scales_[used]
        other = self._smoothed(self.column_factors_[used]) * scales[:, None]
        cells = cells if self.column_groups is None else scaled(cells, columns=scales)
        return self._regress(self.row_problem_, cells, other)

    def _fold_in_columns(self, columns: Indices, cells: Cells) -> None:
        cells, used = cells.compacted()
        before = self._smoothed(self.column_factors_[columns])
        factors = self._regress(
            self.column_problem_, cells, self._smoothed(self.row_factors_[used])
        )
        self.column_factors_[columns] = factors
        if self.table_.kind == "counts":
            after = self._smoothed(factors)
            self.row_problem_ = self.row_problem_.with_zeros(before, -1).with_zeros(after)

    def _regress(self, problem: RowProblem, cells: Cells, other: Floats) -> Floats:
        target = Target(cells.astype(np.float64), self.table_.kind == "counts")
        factors = problem.solve(target, padded(other, np.float64))
        return factors[:, : other.shape[1]].astype(self.row_factors_.dtype)

    def check_events(self, events: Table) -> None:
        """Refuse a negative rating."""
        if events.kind == "ratings":  # A negative count is a return.
            refuse_negative(events.cells, events.rows, events.columns)

    def _predict_cold(self, rows: Indices, columns: Indices) -> Floats:
        if self.table_.kind == "counts":
            return super()._predict_cold(rows, columns)
        users, items = (
            np.where((places == UNKNOWN)[:, None], problem.typical, factors[places])
            for places, problem, factors in (
                (rows, self.row_problem_, self.row_factors_),
                (columns, self.column_problem_, self.column_factors_),
            )
        )
        scores = np.einsum("ij,ij->i", users, self._smoothed(items))
        return np.where((rows == UNKNOWN) & (columns == UNKNOWN), self.mean_, scores)
