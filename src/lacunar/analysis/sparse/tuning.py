"""Choosing how sparse one axis is, by a search over a grid of limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from lacunar.analysis.base import Sides
from lacunar.compute.kernel import Floats
from lacunar.compute.sparse_svd.active_set import Core, Limits
from lacunar.compute.sparse_svd.alternation import Alternation, Axis
from lacunar.compute.sparse_svd.projection import BOUND, FREE, Limit
from lacunar.report.surface import Criterion, Surface
from lacunar.runtime.progress import track
from lacunar.runtime.threads import parallel_map

# The default grid is a judgement: an axis with more weights is hard to read, and slower to find.
_MOST_NONZERO = 50
_COARSE_COUNTS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 17, 20, 25, 30, 35, 40, 45, 50)
# Judgements, which trade the first pass's time against ranking near ties rightly. A run that still
# moves by more than `_CIRCLING` has not converged, and loses to any that has.
_PASS_TOL, _PASS_SWEEPS, _CIRCLING = 1e-6, 400, 1e-3


def default_counts(size: int, *, coarse: bool) -> list[int]:
    """Return the counts of non-zeros from 2 up to 50, or `size`: all, or in widening steps."""
    most = max(min(size, _MOST_NONZERO), 1)
    counts = _COARSE_COUNTS if coarse and most > 15 else range(2, most)
    return [*(count for count in counts if count < most), most]


@dataclass(frozen=True, eq=False)
class GridSearch:
    """The search for one axis of the matrix Y that `alternation` holds.

    Attributes
    ----------
    sizes
        The numbers of rows and columns that take part: I and J.
    largest, squares
        Y's largest singular value σ, and its sum of squares.
    """

    alternation: Alternation
    levels: Sides[Sequence[Limit]]
    sizes: Sides[int]
    largest: float
    squares: float
    criterion: Criterion

    def run(self, starts: Floats) -> tuple[list[Axis], int, Floats]:
        """Return the axes at the best point, its position, and what was found at every point.

        A first pass solves every point on small submatrices, the active sets. The best point is
        then solved on all of the matrix.
        """
        grid = [Limits(*pair) for pair in product(*self.levels)]
        found = np.zeros((5, len(grid)))  # As in `Outcomes`, without the moves.
        origins = self._active_sets(starts)
        solved: dict[int, list[Axis]] = {}

        def solve(point: int) -> None:
            leads = starts
            if origins and self.alternation.whole is None:
                core, start = origins[leaders[point]]
                reached = core.run(start, [grid[point]], _PASS_TOL, _PASS_SWEEPS)[1]
                leads = np.vstack([reached, starts[:7]])  # One block product holds eight.
            best = solved.setdefault(point, self.alternation.converge(leads, grid[point]))[0]
            sizes = [np.linalg.norm(w, order) for order in (0, 1) for w in (best.left, best.right)]
            found[:, point] = np.array([best.value, *sizes])

        if origins:
            passes = np.array(parallel_map(lambda origin: _first_pass(*origin, grid), origins))
            leaders = np.argmax(passes[:, 0] * np.where(passes[:, 5] > _CIRCLING, 1e-3, 1), 0)
            found[:] = passes[leaders, :5, np.arange(len(grid))].T
        else:
            for point in track(range(len(grid)), "Grid"):
                solve(point)
                solved.clear()  # Long vectors for every point would not fit.
        while (best := self._best(found)) not in solved:
            solve(best)
        return solved[best], best, found

    def criteria(self, found: Floats) -> tuple[Floats, Floats]:
        """Return the index of sparseness and BIC (Liu, Niang, Saporta and Wang, 2020).

        IS = (d² / σ²)² x the share of zeros among the weights of the sparse sides.
        BIC = (|Y|² - d²) / (|Y|² - σ²) + non-zeros x ln(IJ) / IJ.
        """
        values, counts = found[0], np.minimum(found[1:3], np.array(self.sizes)[:, None])
        is_sparse = np.array([list(levels) != [FREE] for levels in self.levels])
        zeros = 1 - is_sparse @ counts / (is_sparse @ self.sizes)
        n_cells = math.prod(self.sizes)
        noise = max(self.squares - self.largest**2, 1e-12 * self.squares)
        bic = (self.squares - values**2) / noise + counts.sum(0) * math.log(n_cells) / n_cells
        return (values / self.largest) ** 4 * zeros, bic

    def _best(self, found: Floats) -> int:
        index, bic = self.criteria(found)
        score = index if self.criterion == "is" else -bic
        # Limits that give the same axis tie: take the tightest.
        return int(np.argmax(score >= score.max() - 1e-7 * np.ptp(score)))

    def _active_sets(self, starts: Floats) -> list[tuple[Core, Floats]]:
        """Return active sets for the grid's axes, each with its start; or none, if too large."""
        if (whole := self.alternation.whole) is not None:
            return [(whole, start) for start in starts]
        loosest = Limits(*(max(levels) for levels in self.levels))
        axes = self.alternation.converge(starts, loosest)
        cores = parallel_map(lambda axis: self.alternation.core_around(axis, loosest), axes)
        origins = [(core, axis.right) for core, axis in zip(cores, axes, strict=True) if core]
        return origins if len(origins) == len(axes) else []


def _first_pass(core: Core, start: Floats, grid: list[Limits]) -> Floats:
    return np.array(core.run(start, grid, _PASS_TOL, _PASS_SWEEPS)[0])


def to_surface(
    axis: int, search: GridSearch, found: Floats, best: int, *, transposed: bool
) -> Surface:
    """Lay out what a search found by the table's rows and columns, even if it ran on Y'."""
    order = slice(None, None, -1 if transposed else 1)
    shape = tuple(map(len, search.levels))
    counts = np.minimum(found[1:3], np.array(search.sizes)[:, None])[order]
    layers = [
        np.ascontiguousarray(flat.reshape(shape).transpose((0, 1)[order]))
        for flat in (found[0], *counts, *found[3:][order], *search.criteria(found))
    ]
    levels = [search.levels.rows, search.levels.columns][order]
    rows, columns = (np.array([limit.level for limit in side], np.float64) for side in levels)
    by_count = tuple(side[0].rule != BOUND for side in levels)
    chosen = tuple(map(int, np.unravel_index(best, shape)))[order]
    return Surface(axis, search.criterion, rows, columns, by_count, chosen, *layers)
