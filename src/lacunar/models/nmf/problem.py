"""One table and one variant of NMF: choosing the rank and penalty, fitting, and surveying ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.sparse.margins import scaled
from lacunar.data.table import Table
from lacunar.models.convergence import Factors
from lacunar.models.nmf.diagnostics import stability
from lacunar.models.nmf.engine import Fit, Objective
from lacunar.models.nmf.held_out_axes import HeldOutAxes
from lacunar.models.nmf.inputs import with_weights
from lacunar.models.nmf.parameters import Variant
from lacunar.models.nmf.rank_selection import RANKS, HeldOutFits, warn_of_highest_rank
from lacunar.models.nmf.starts import Starts
from lacunar.models.nmf.target import Target
from lacunar.runtime.errors import TableError
from lacunar.runtime.progress import track

# Judgements. A small table can afford the finer tolerance, and the penalty only starts a search.
USUAL_TOL, _FINE_TOL, _SMALL_TABLE = 1e-5, 1e-8, 50_000
_USUAL_PENALTY = 0.06  # Times the spread of the cells.
_MOST_CONSENSUS = 2000


def holds_counts(table: Table) -> bool:
    """Say whether a table is of counts, or is full of whole numbers and so could be."""
    is_full = table.n_cells == table.shape[0] * table.shape[1]
    return table.kind == "counts" or (is_full and not table.cells.count(lambda x: x % 1 > 0))


class Problem:
    """The cells that a variant fits, given the columns' `scales` and any `weights` of cells.

    Attributes
    ----------
    is_rank_by_axes
        Ranks are judged by `HeldOutAxes`, and not by `HeldOutFits`.
    """

    def __init__(self, variant: Variant, table: Table, scales: Floats, weights: Any) -> None:
        fine = _FINE_TOL if table.n_cells <= _SMALL_TABLE else USUAL_TOL
        self._variant, self.tol = variant, fine if variant.tol == "auto" else variant.tol
        self.is_rank_by_axes = weights is None and holds_counts(table)
        cells, weighing = (table.cells, None) if weights is None else with_weights(table, weights)
        has_zeros, area = table.kind == "counts", table.shape[0] * table.shape[1]
        if weighing is not None and (not has_zeros or cells.size == area):
            counting, has_zeros = weighing.values > 0, False
            cells, weighing = cells.keep(counting), weighing.keep(counting)
        is_ordinary = 1e-5 < table.scale.mean <= table.scale.highest < 1e8 and weighing is None
        is_rough = cells.size > _SMALL_TABLE and not 0 < self.tol < 1e-6
        dtype = np.float32 if is_ordinary and is_rough else np.float64
        is_grouped = variant.column_groups is not None
        cells = scaled(cells, columns=scales, dtype=dtype) if is_grouped else cells.astype(dtype)
        self.target = Target.of(cells, has_zeros=has_zeros, weights=weighing)
        size = table.scale.mean or 1.0
        if not 1e-60 < size < 1e60:
            raise TableError(f"The cells average {size:g}, too far from 1. Change their unit.")
        mean = size * (table.n_cells / area if table.kind == "counts" else 1)

        (rows, columns), penalty = variant.penalties, variant.penalty
        has_holes = not self.target.is_complete and cells.size < area
        self._is_penalty_open = penalty == "auto" and has_holes and not any(rows + columns)
        spread = table.scale.spread or 1e-3 * size
        usual = _USUAL_PENALTY * spread / size ** (variant.loss == "kl")
        self._simplest = Objective(
            loss=variant.loss,
            n_parts=1,
            size=size,
            rows=rows,
            columns=columns,
            per_cell=usual * self._is_penalty_open if penalty == "auto" else float(penalty),
            smoothing=variant.smoothing,
            offset=variant.offset,
        )
        self._starts = Starts(self.target, mean, np.random.default_rng(variant.random_state))

    def objective(self, rank: int | None) -> tuple[Objective, Floats]:
        """Choose any open penalty, and the rank if it is None. Add lines of (rank, error)."""
        objective, lines = replace(self._simplest, n_parts=rank or 1), np.empty((0, 2))
        if rank is None and self.is_rank_by_axes:
            axes, extra = self._axes(RANKS[-1]), objective.rank - objective.n_parts
            warn_of_highest_rank(best := axes.best_rank(), min(self.target.shape))
            errors = axes.errors[extra : max(best + 3, best * 3 // 2)]
            lines = np.column_stack([np.arange(1, len(errors) + 1), errors])
            return replace(objective, n_parts=max(best - extra, 1)), lines
        if rank is None or self._is_penalty_open:
            search = HeldOutFits(self._starts, self._variant.solver)
            return search.best(objective, rank is None, self._is_penalty_open)
        return objective, lines

    def solve(self, objective: Objective, start: Any) -> Fit:
        """Return the best fit of all the starts. `start`, if it is given, is the first."""
        starts, variant = self._starts, self._variant
        if start is not None:
            first = starts.given(objective, start)
        elif variant.init == "random":
            first = starts.at_random(objective)
        else:
            first = starts.usual(objective, variant.solver)
        best = self._run(objective, first)
        for _ in track(range(1, variant.n_starts), "Starts"):
            other = self._run(objective, starts.at_random(objective))
            best = min(best, other, key=lambda fit: objective.value(self.target, fit.factors))
        return best

    def survey(self, ranks: Sequence[int], penalty: float, n_starts: int) -> list[list[float]]:
        """Return each rank with its held-out error, and if the columns are few, its stability."""
        objectives = [replace(self._simplest, n_parts=rank, per_cell=penalty) for rank in ranks]
        lines = []
        for one, error in zip(
            track(objectives, "Surveying ranks"), self._errors(objectives), strict=True
        ):
            lines.append([one.n_parts, error])
            if self.target.shape[1] <= _MOST_CONSENSUS:
                fits = (self._run(one, self._starts.at_random(one)) for _ in range(n_starts))
                lines[-1] += stability((fit.factors for fit in fits), one.n_parts)
        return lines

    def _errors(self, objectives: list[Objective]) -> Iterator[float]:
        """NaN stands for a rank that is too high for what is left once cells are held out."""
        if self.is_rank_by_axes:
            errors = self._axes(max([RANKS[-1], *(one.rank for one in objectives)])).errors
            return (errors[o.rank - 1] if o.rank <= len(errors) else np.nan for o in objectives)
        search = HeldOutFits(self._starts, self._variant.solver)
        return (search.error(o) if o.n_parts <= search.highest_rank else np.nan for o in objectives)

    def _axes(self, highest: int) -> HeldOutAxes:
        random = np.random.default_rng(self._variant.random_state)
        return HeldOutAxes(self.target.cells, highest, random)

    def _run(self, objective: Objective, start: Factors) -> Fit:
        variant = self._variant
        return objective.minimise(
            self.target,
            start,
            variant.solver,
            tol=self.tol,
            max_iter=variant.max_iter,
            by_clusters=variant.stop == "clusters",
        )
