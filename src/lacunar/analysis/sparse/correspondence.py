"""What sparse CA and sparse MCA show alike."""

from typing import TYPE_CHECKING

from lacunar.analysis.base import Side
from lacunar.analysis.ca.base import CorrespondenceAnalysis
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.compute.kernel import Floats
from lacunar.estimator.base import estimator

if TYPE_CHECKING:
    import pandas as pd


@estimator
class SparseCorrespondence(CorrespondenceAnalysis, Sparsity):
    """A correspondence analysis whose axes have sparse weights."""

    @property
    def column_weights_(self) -> "pd.DataFrame":
        """The columns' or categories' sparse weights, on the scale of principal coordinates."""
        return self._labelled("columns", self.weights_of("columns"))

    @property
    def adjusted_inertia_(self) -> Floats:
        """The share of the total inertia that each axis's coordinates add to the earlier ones'."""
        return self.adjusted_shares(self.total_inertia_)

    def weights_of(self, side: Side) -> Floats:
        """Return dp / √r, or dq / √c, with a line for each of the table's rows, or columns."""
        return self.points(side).weights
