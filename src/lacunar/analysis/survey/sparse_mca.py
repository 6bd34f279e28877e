"""Multiple correspondence analysis whose axes a few whole questions explain."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lacunar.analysis.base import Sides
from lacunar.analysis.ca.correspondence import NOISE, Correspondence
from lacunar.analysis.sparse.correspondence import SparseCorrespondence
from lacunar.analysis.sparse.grouped import GroupPenalized
from lacunar.analysis.sparse.penalized import Levels, Penalized, SparseAxis
from lacunar.analysis.sparse.tuning import default_counts
from lacunar.analysis.survey.base import Survey
from lacunar.analysis.survey.mca import MCA
from lacunar.compute.kernel import Offsets
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import Decomposition
from lacunar.compute.sparse_svd.projection import FREE, Limit
from lacunar.estimator.base import estimator
from lacunar.runtime.errors import counted
from lacunar.runtime.parameters import Automatic, Count

if TYPE_CHECKING:
    pass


@estimator
class SparseMCA(Survey, SparseCorrespondence):
    """MCA whose axes are made of a few whole questions (Bernard, Guinot and Saporta, 2012).

    It is `SparseSVD` of the matrix that `MCA` decomposes, with the limit on the lengths of the
    variables' blocks of weights. An axis so keeps the variables that explain most of it. With no
    limit, it is `MCA`. It reads a survey in the same way, and has the same results.

    Parameters
    ----------
    n_nonzero_variables
        How many variables make each axis: one number, or one for each axis. "auto" searches
        from 2 up to 50, and None sets no limit.

    Examples
    --------
    >>> answers = {"pet": list("ccccdddd"), "home": list("fffhhhhh"), "car": list("nynynyyn")}
    >>> mca = SparseMCA(n_components=1, n_nonzero_variables=2).fit(answers)
    >>> list(mca.variable_contributions_.query("axis_1 > 0").index)
    ['pet', 'home']
    """

    n_nonzero_variables: Count | Sequence[Count] | Automatic | None = "auto"

    @property
    def n_nonzero_variables_(self) -> Offsets:
        """For each axis, the number of variables with a weight."""
        return np.asarray(np.count_nonzero(self._by_variable(self._column_vectors**2), axis=0))

    def check_params(self) -> None:
        """Raise `ParameterError` for an impossible parameter, or combination of them."""
        super().check_params()
        self._check_one_for_each_axis("n_nonzero_variables")

    def _find_axes(
        self, matrix: SparsePlusLowRank, n_axes: int, blocks: Sides[Offsets]
    ) -> Decomposition:
        sizes = Sides(*(margin.size for margin in self._margins))
        left, values, right = self._decompose(matrix, sizes, n_axes, NOISE)
        rows, columns = self._active_rows[:, None], self._active_columns[:, None]
        return Decomposition(left * rows, values, right * columns)

    def _solver(self, sizes: Sides[int], noise: float = 0.0) -> Penalized:
        return GroupPenalized(groups=self._variable_of, **vars(super()._solver(sizes, noise)))

    def _plan(self, axis: int, sizes: Sides[int]) -> Levels:
        n_variables = len(np.unique(self._variable_of[self._active_columns]))
        counts = default_counts(n_variables, coarse=False)
        if (given := self._given_count(axis)) is not None:
            counts = [given]
        limits = [Limit(self._count_rule, float(count)) for count in counts]
        is_free = self.n_nonzero_variables is None or not limits[0].binds(n_variables)
        return Sides([FREE], [FREE] if is_free else limits)

    def _given_count(self, axis: int) -> int | None:
        given: Any = self.n_nonzero_variables
        return None if isinstance(given, str) else given[axis] if np.ndim(given) else given

    def _verify(
        self, number: int, found: SparseAxis, axes: Decomposition, sizes: Sides[int]
    ) -> None:
        super()._verify(number, found, axes, sizes)
        kept, limit = len(np.unique(self._variable_of[found.axis.right != 0])), found.limits.columns
        if self._given_count(number) and limit != FREE and kept < limit.level:
            self._note_shortfall(number, counted(kept, "variable"), limit.level)

    def _unfitted_plain(self) -> tuple[Correspondence, Any]:
        shared = MCA().get_params().keys() - {"tol", "correction"}
        return MCA(**{name: getattr(self, name) for name in shared}), self._answers()
