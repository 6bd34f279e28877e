"""The parameters and results that sparse SVD, CA and MCA share."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np

from lacunar.analysis.base import SIDES, Analysis, Side, Sides, oriented
from lacunar.analysis.sparse.penalized import (
    Levels,
    Penalized,
    SparseAxis,
    Start,
    adjusted_variances,
    stacked,
)
from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import Decomposition
from lacunar.compute.sparse_svd.active_set import Limits
from lacunar.compute.sparse_svd.projection import HARD, SOFT, Limit
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.report.surface import Criterion, Surface
from lacunar.runtime.errors import ConvergenceWarning, ParameterError, counted
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Count, Positive, Range

if TYPE_CHECKING:
    import pandas as pd

Bound = Annotated[float, Range(1)]


@estimator
class Sparsity(Analysis):
    """Axes whose unit vectors, p for the rows and q for the columns, have few non-zero weights.

    Parameters
    ----------
    threshold
        For counts. "soft" shrinks the weights that it keeps, as a bound does. "hard" does not.
    criterion
        What the search optimises: the index of sparseness, or BIC.
    start
        The problem has local optima. "best" keeps the best of several starts. "leading" starts
        from Y's leading singular vector, and "kth" starts axis k from its k-th.
    tol, max_iter
        Stop when a sweep moves q by less than `tol`, or after `max_iter` sweeps.

    Attributes
    ----------
    surfaces_
        For each axis that had a search, what it found at each point of the grid.
    """

    threshold: Literal["soft", "hard"] = "soft"
    criterion: Criterion = "is"
    start: Start = "best"
    tol: Positive = 1e-9
    max_iter: Count = 5000

    surfaces_: list[Surface] = learned()
    _levels: Floats = learned("axes", 2)
    _rules: Offsets = learned("axes", 2)
    _adjusted: Floats = learned("axes")

    @property
    def n_nonzero_rows_(self) -> Offsets:
        """For each axis, the number of rows with a weight."""
        return np.asarray(np.count_nonzero(self._row_vectors, axis=0))

    @property
    def n_nonzero_columns_(self) -> Offsets:
        """For each axis, the number of columns with a weight."""
        return np.asarray(np.count_nonzero(self._column_vectors, axis=0))

    @property
    def tuning_(self) -> "pd.DataFrame":
        """The surfaces as one frame, with a line for each axis and point of the grid."""
        import pandas as pd

        frames = [surface.to_frame() for surface in self.surfaces_]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    @property
    def _count_rule(self) -> int:
        return SOFT if self.threshold == "soft" else HARD

    def weights_of(self, side: Side) -> Floats:
        """Return the weights, with a line for each of the table's rows, or columns."""
        return self.unit_vectors(side)

    def adjusted_shares(self, total: float) -> Floats:
        """Return what each axis's scores add to the earlier ones', as a share of `total`."""
        return self._adjusted / (total or 1.0)

    def is_sparse(self, side: Side) -> bool:
        """Say whether some axis limits the weights of `side`."""
        return bool(np.isfinite(self._levels[:, SIDES.index(side)]).any())

    def _decompose(
        self, matrix: SparsePlusLowRank, sizes: Sides[int], n_axes: int, noise: float = 0.0
    ) -> Decomposition:
        """Find the sparse axes of `matrix`, of which `sizes` rows and columns are not zero."""
        require_memory(
            8 * sum(matrix.shape) * (48 + 8 * n_axes), f"{n_axes:,} sparse axes", "Ask for fewer."
        )
        plan = [self._plan(axis, sizes) for axis in range(n_axes)]
        solver = self._solver(sizes, noise)
        plain = solver.plain_axes(matrix, n_axes)
        found = list(solver.decompose(matrix, plan, plain))
        axes = stacked([one.axis for one in found], matrix.shape)
        limits = np.array([one.limits for one in found], np.float64).reshape(-1, 2, 2)
        self._rules, self._levels = limits[..., 0].astype(np.int64), limits[..., 1].copy()
        self.surfaces_ = [one.surface for one in found if one.surface]
        by_rows = self.is_sparse("rows") and not self.is_sparse("columns")
        scored = (matrix.T, axes.left) if by_rows else (matrix, axes.right)
        self._adjusted = adjusted_variances(*scored)
        for number, one in enumerate(found):
            self._verify(number, one, axes, sizes)
        return oriented(axes, plain.right[:, : len(found)])  # Signs agree with the plain axes'.

    def _solver(self, sizes: Sides[int], noise: float = 0.0) -> Penalized:
        return Penalized(
            sizes=sizes,
            start=self.start,
            criterion=self.criterion,
            tol=self.tol,
            max_iter=self.max_iter,
            seed=self.random_state,
            noise=noise,
        )

    def _fitted_limits(self) -> list[Limits]:
        return [
            Limits(*map(Limit, rules, levels))
            for rules, levels in zip(self._rules.tolist(), self._levels.tolist(), strict=True)
        ]

    def _check_one_for_each_axis(self, name: str) -> None:
        if np.ndim(value := getattr(self, name)) and len(value) != self.n_components:
            raise ParameterError(
                f"{name} has {counted(len(value), 'value')}, and n_components is "
                f"{self.n_components}. Give one value, or one for each axis."
            )

    def _note_shortfall(self, number: int, kept: str, wanted: float) -> None:
        self._note(
            f"Axis {number + 1} keeps {kept}, not {wanted:,.0f}: the next ones tie at the cut, or "
            "have no weight."
        )

    def _plan(self, axis: int, sizes: Sides[int]) -> Levels:
        """Return the limits to try on each side."""
        raise NotImplementedError

    def _verify(
        self, number: int, found: SparseAxis, axes: Decomposition, sizes: Sides[int]
    ) -> None:
        """Say where an axis falls short of what was asked."""
        name = f"Axis {number + 1}"
        if found.axis.move > max(self.tol, 1e-6):
            self._warn(
                f"{name} was still moving, by {found.axis.move:.1g} a sweep.",
                ConvergenceWarning,
                advice="Raise max_iter, or for counts try threshold='hard', which always settles.",
            )
