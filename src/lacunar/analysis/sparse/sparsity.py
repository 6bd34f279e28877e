"""The parameters and results that sparse SVD and sparse CA share."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

from lacunar.analysis.base import SIDES, Analysis, Side, Sides, oriented
from lacunar.analysis.sparse.penalized import (
    Deflation,
    Levels,
    Penalized,
    SparseAxis,
    Start,
    adjusted_variances,
    stacked,
)
from lacunar.analysis.sparse.tuning import default_counts
from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import Decomposition
from lacunar.compute.sparse_svd.active_set import Limits
from lacunar.compute.sparse_svd.orthogonal import ORTHOGONAL, overlap
from lacunar.compute.sparse_svd.projection import BOUND, FREE, HARD, SOFT, Limit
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

    A sparse side that is given neither a bound nor a count gets one from a grid search, axis by
    axis. Bounds and counts may be one number, or a list with one for each axis.

    Parameters
    ----------
    sparse
        The sides whose weights are sparse.
    row_bound, column_bound
        The largest L1 norm of p, or q: from 1 (one weight) to the root of its length (no limit).
    n_nonzero_rows, n_nonzero_columns
        The number of non-zero weights, in place of a bound.
    threshold
        For counts. "soft" shrinks the weights that it keeps, as a bound does. "hard" does not.
    criterion
        What the search optimises: the index of sparseness, or BIC.
    grid
        What the search tries: floats are bounds, and integers are counts. Two lists give the
        rows' and the columns'. By default, counts from 2 up to 50: each, or in widening steps if
        both sides are searched.
    deflation
        How an axis is removed before the next: Y ← (I - pp') Y (I - qq'), or Hotelling's
        Y - dpq'. "orthogonal" makes each side's vectors exactly orthogonal, or warns.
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

    sparse: Literal["both", "columns", "rows"] = "both"
    row_bound: Bound | Sequence[Bound] | None = None
    column_bound: Bound | Sequence[Bound] | None = None
    n_nonzero_rows: Count | Sequence[Count] | None = None
    n_nonzero_columns: Count | Sequence[Count] | None = None
    threshold: Literal["soft", "hard"] = "soft"
    criterion: Criterion = "is"
    grid: Sequence[Bound] | Sequence[Sequence[Bound]] | None = None
    deflation: Deflation = "projected"
    start: Start = "best"
    tol: Positive = 1e-9
    max_iter: Count = 5000

    surfaces_: list[Surface] = learned()
    _levels: Floats = learned("axes", 2)
    _rules: Offsets = learned("axes", 2)
    _adjusted: Floats = learned("axes")

    @property
    def row_bound_(self) -> Floats:
        """For each axis, the L1 bound on p: as given or chosen, or else the norm that p has."""
        return self._bounds(0, self._row_vectors)

    @property
    def column_bound_(self) -> Floats:
        """For each axis, the L1 bound on q: as given or chosen, or else the norm that q has."""
        return self._bounds(1, self._column_vectors)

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

    def weights_of(self, side: Side) -> Floats:
        """Return the weights, with a line for each of the table's rows, or columns."""
        return self.unit_vectors(side)

    def adjusted_shares(self, total: float) -> Floats:
        """Return what each axis's scores add to the earlier ones', as a share of `total`."""
        return self._adjusted / (total or 1.0)

    def is_sparse(self, side: Side) -> bool:
        """Say whether some axis limits the weights of `side`."""
        return bool(np.isfinite(self._levels[:, SIDES.index(side)]).any())

    def check_params(self) -> None:
        """Raise `ParameterError` for an impossible parameter, or combination of them."""
        super().check_params()
        for side in SIDES:
            given = self._given(side)
            if len(given) > 1:
                raise ParameterError(f"Give one of {' and '.join(given)}, not both.")
            for name, value in given.items():
                if self.sparse not in ("both", side):
                    raise ParameterError(
                        f"{name} limits the {side}, but sparse={self.sparse!r}. "
                        "Leave it out, or pass sparse='both'."
                    )
                if np.ndim(value) and len(value) != self.n_components:
                    raise ParameterError(
                        f"{name} has {counted(len(value), 'value')}, and n_components is "
                        f"{self.n_components}. Give one value, or one for each axis."
                    )
        if self.grid is not None and not (len(grids := self._grids()) == 2 and all(grids)):
            raise ParameterError("grid must be one list of numbers, or two, and not empty.")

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
            deflation=self.deflation,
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

    def _plan(self, axis: int, sizes: Sides[int]) -> Levels:
        """Return the limits to try on each side. A side that none of them binds is free."""
        by_count = SOFT if self.threshold == "soft" else HARD
        searched = [s for s in SIDES if self.sparse in ("both", s) and not self._given(s)]

        def limits(side: Side) -> list[Limit]:
            for name, value in self._given(side).items():
                level = value[axis] if np.ndim(value) else value
                return [Limit(BOUND if name.endswith("bound") else by_count, float(level))]
            if side not in searched:
                return [FREE]
            grid: Sequence[float] = default_counts(sizes.of(side), coarse=len(searched) == 2)
            if self.grid is not None:
                grid = self._grids()[SIDES.index(side)]
            rule = by_count if all(isinstance(level, Integral) for level in grid) else BOUND
            return [Limit(rule, float(level)) for level in sorted(set(grid))]

        rows, columns = (
            tried if (tried := limits(side))[0].binds(sizes.of(side)) else [FREE] for side in SIDES
        )
        return Sides(rows, columns)

    def _given(self, side: Side) -> dict[str, Any]:
        names = f"{side[:-1]}_bound", f"n_nonzero_{side}"
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _grids(self) -> list[list[float]]:
        entries: list[Any] = [] if self.grid is None else list(self.grid)
        return list(map(list, entries)) if entries and np.ndim(entries[0]) else [entries] * 2

    def _bounds(self, side: int, vectors: Floats) -> Floats:
        levels = self._levels[:, side]
        is_bound = (self._rules[:, side] == BOUND) & np.isfinite(levels)
        return np.where(is_bound, levels, np.abs(vectors).sum(axis=0))

    def _verify(
        self, number: int, found: SparseAxis, axes: Decomposition, sizes: Sides[int]
    ) -> None:
        """Say where an axis falls short of what was asked."""
        name = f"Axis {number + 1}"
        if found.axis.move > max(self.tol, 1e-6):
            self._warn(
                f"{name} was still moving, by {found.axis.move:.1g} a sweep. Raise max_iter, or "
                "for counts try threshold='hard', which always settles.",
                ConvergenceWarning,
            )
        for side, limit, vectors in zip(SIDES, found.limits, (axes.left, axes.right), strict=True):
            kept, wanted = np.count_nonzero(vectors[:, number]), min(limit.level, sizes.of(side))
            if limit.rule != BOUND and kept < wanted and self._given(side):
                self._note(
                    f"{name} keeps {counted(int(kept), side[:-1])}, not {wanted:,.0f}: the next "
                    "ones tie at the cut, or have no weight."
                )
            inner = overlap(vectors[:, number], vectors[:, :number])
            if self.deflation == "orthogonal" and inner > max(ORTHOGONAL, 10 * self.tol):
                self._warn(
                    f"{name} could not be made orthogonal on the {side} within its limit: an inner "
                    f"product of {inner:.2g} is left. Loosen the limit, or ask for fewer axes.",
                    ConvergenceWarning,
                )
