"""Limits on the rows and on the columns, as sparse SVD and sparse CA take them."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from lacunar.analysis.base import SIDES, Side, Sides
from lacunar.analysis.sparse.penalized import (
    Deflation,
    Levels,
    Penalized,
    SparseAxis,
)
from lacunar.analysis.sparse.sparsity import Bound, Sparsity
from lacunar.analysis.sparse.tuning import default_counts
from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.svd import Decomposition
from lacunar.compute.sparse_svd.orthogonal import ORTHOGONAL, overlap
from lacunar.compute.sparse_svd.projection import BOUND, FREE, Limit
from lacunar.estimator.base import estimator
from lacunar.runtime.errors import ConvergenceWarning, ParameterError, counted
from lacunar.runtime.parameters import Count


@estimator
class SideSparsity(Sparsity):
    """Sparse axes with a limit on the weights of the rows, of the columns, or of both.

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
    grid
        What the search tries: floats are bounds, and integers are counts. Two lists give the
        rows' and the columns'. By default, counts from 2 up to 50: each, or in widening steps if
        both sides are searched.
    deflation
        How an axis is removed before the next: Y ← (I - pp') Y (I - qq'), or Hotelling's
        Y - dpq'. "orthogonal" makes each side's vectors exactly orthogonal, or warns.
    """

    sparse: Literal["both", "columns", "rows"] = "both"
    row_bound: Bound | Sequence[Bound] | None = None
    column_bound: Bound | Sequence[Bound] | None = None
    n_nonzero_rows: Count | Sequence[Count] | None = None
    n_nonzero_columns: Count | Sequence[Count] | None = None
    grid: Sequence[Bound] | Sequence[Sequence[Bound]] | None = None
    deflation: Deflation = "projected"

    @property
    def row_bound_(self) -> Floats:
        """For each axis, the L1 bound on p: as given or chosen, or else the norm that p has."""
        return self._bounds(0, self._row_vectors)

    @property
    def column_bound_(self) -> Floats:
        """For each axis, the L1 bound on q: as given or chosen, or else the norm that q has."""
        return self._bounds(1, self._column_vectors)

    def check_params(self) -> None:
        """Raise `ParameterError` for an impossible parameter, or combination of them."""
        super().check_params()
        for side in SIDES:
            given = self._given(side)
            if len(given) > 1:
                raise ParameterError(f"Give one of {' and '.join(given)}, not both.")
            for name in given:
                if self.sparse not in ("both", side):
                    raise ParameterError(
                        f"{name} limits the {side}, but sparse={self.sparse!r}. "
                        "Leave it out, or pass sparse='both'."
                    )
                self._check_one_for_each_axis(name)
        if self.grid is not None and not (len(grids := self._grids()) == 2 and all(grids)):
            raise ParameterError("grid must be one list of numbers, or two, and not empty.")

    def _solver(self, sizes: Sides[int], noise: float = 0.0) -> Penalized:
        return replace(super()._solver(sizes, noise), deflation=self.deflation)

    def _plan(self, axis: int, sizes: Sides[int]) -> Levels:
        """Return the limits to try on each side. A side that none of them binds is free."""
        by_count = self._count_rule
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
        super()._verify(number, found, axes, sizes)
        name = f"Axis {number + 1}"
        for side, limit, vectors in zip(SIDES, found.limits, (axes.left, axes.right), strict=True):
            kept, wanted = np.count_nonzero(vectors[:, number]), min(limit.level, sizes.of(side))
            if limit.rule != BOUND and kept < wanted and self._given(side):
                self._note_shortfall(number, counted(int(kept), side[:-1]), wanted)
            inner = overlap(vectors[:, number], vectors[:, :number])
            if self.deflation == "orthogonal" and inner > max(ORTHOGONAL, 10 * self.tol):
                self._warn(
                    f"{name} could not be made orthogonal on the {side} within its limit: an inner "
                    f"product of {inner:.2g} is left.",
                    ConvergenceWarning,
                    advice="Loosen the limit, or ask for fewer axes.",
                )
