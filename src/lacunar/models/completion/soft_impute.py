"""Matrix completion by the nuclear norm."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg.spectrum import noise_level, spectral_norm
from lacunar.compute.row_solvers.regression import Regression
from lacunar.compute.simd import padded
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin, standardised, sum_of_squares
from lacunar.compute.sparse.pairs import residuals
from lacunar.data.labels import UNKNOWN
from lacunar.data.scale import Scale
from lacunar.data.table import Kind, Table
from lacunar.estimator.base import estimator
from lacunar.estimator.factor_model import by_factor
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import MEAN, Reasons, to_frame
from lacunar.estimator.state import learned
from lacunar.models.biases import Biases, have_different_units
from lacunar.models.completion import nuclear_norm, penalty_path
from lacunar.models.completion.nuclear_norm import ROUGH, LowRank, Solution, Solver
from lacunar.models.convergence import Stop
from lacunar.models.factor.biased import BiasedFactors
from lacunar.runtime.errors import ConvergenceWarning, ParameterError, warn
from lacunar.runtime.parameters import Automatic, Count, NonNegative
from lacunar.validation.hold_out import FOR_ERRORS, HoldOut, sample_rows

if TYPE_CHECKING:
    import pandas as pd

# Judgements that trade time for precision: the smaller the table, the more it can afford.
_USUAL_TOL, _FINE_TOL, _EXACT_TOL = 2e-5, 1e-7, 1e-14
_MOST_EXACT_CELLS = 1000
_USUAL_RANK = 64
_SETTLING_CELLS = 500  # With fewer for each column, a sample wants another penalty than the whole.


@estimator
class SoftImpute(BiasedFactors):
    """Fill a table's holes with the Z that minimises `½ Σ_observed (X - Z)² + penalty ‖Z‖_*`.

    X is the table after centring and scaling, and ‖Z‖_* is the sum of Z's singular values. An
    absent cell is unknown. An iteration takes time O(cells × rank). Mazumder, Hastie and
    Tibshirani (2010); Hastie, Mazumder, Lee and Zadeh (2015).

    Parameters
    ----------
    penalty
        The λ of R's softImpute; texts that omit the ½ have one twice as large. "auto" walks down
        from the λ₀ at which Z is 0, and stops when the error on held-out cells turns up. Beyond 25
        million cells it does so on a sample of the rows, and scales the penalty to the whole.
    n_components
        A cap on the rank. With None, a given penalty alone decides, and "auto" works within
        the more of 64 and `cells / 2 (rows + columns)`, rounded down to a multiple of 16.
    solver
        Both reach the same optimum: "als" by ridge regressions, much faster on sparse tables,
        and "svd" by repeated imputation.
    center
        First take out the mean, and shrunken row and column effects.
    scale
        True puts every column in units of its own standard deviation. "auto" does so where the
        spreads clearly differ, if `center` is on. "both" divides by row and column spreads.
    shrinkage
        Of the effects and spreads, as in `Baseline`. With 0, `scale="both"` is R's `biScale`.
    debias
        Refit the singular values by least squares, which undoes their shrinking.
    max_error
        Grow the rank until the sum of squared errors on the observed cells is at most this. The
        rank found is an upper bound on the lowest that would do. An "auto" penalty becomes 0.
    max_iter
        The most iterations at each rank that the solver tries.
    tol
        Stop when an iteration lowers the objective by less than this share. "auto" is 2e-5. With a
        given penalty it is 1e-7 on up to 20,000 cells, and rounding error on up to 1,000.

    Attributes
    ----------
    penalty_, singular_values_, objective_, n_iter_
        Of the problem that was solved, in the units of X.
    optimality_gap_
        A bound on how far `objective_` is above its minimum over all ranks.
    scaling_, effects_
        What was taken out of the table to make X: the columns' units first, then the effects.

    Examples
    --------
    >>> model = SoftImpute(penalty=0, n_components=1, center=False)
    >>> model.fit(np.array([[1, 2], [2, np.nan]])).complete().round(6)
    array([[1., 2.],
           [2., 4.]])
    """

    runs_on_spark: ClassVar[bool] = True
    kinds: ClassVar[tuple[Kind, ...]] = ("ratings",)

    penalty: NonNegative | Automatic = "auto"
    n_components: Count | None = None
    solver: Literal["als", "svd"] = "als"
    center: bool = True
    scale: bool | Literal["auto", "both"] = "auto"
    shrinkage: NonNegative | Automatic = "auto"
    debias: bool = False
    max_error: NonNegative | None = None
    max_iter: Count = 1000
    tol: NonNegative | Automatic = "auto"

    penalty_: float = learned()
    singular_values_: Floats = learned("rank")
    objective_: float = learned()
    optimality_gap_: float = learned()
    n_iter_: int = learned()
    scaling_: Biases | None = learned()
    unit_: float = learned()
    gains_: Floats = learned("rank")
    steps_: Floats = learned("steps", 3)

    @property
    def path_(self) -> "pd.DataFrame":
        """The penalties that "auto" tried, from λ₀ down: penalty, rank and held-out rmse."""
        penalties, ranks, errors = self.steps_.T
        return to_frame({"penalty": penalties, "rank": ranks.astype(np.int64), "rmse": errors})

    def check_params(self) -> None:
        """Also refuse the one problem that has no useful answer."""
        super().check_params()
        if self.penalty == 0 and self.n_components is None and self.max_error is None:
            raise ParameterError(
                "With penalty=0 and no limit on the rank, Soft-Impute would copy the observed "
                "cells and say nothing of the others. Set n_components or max_error, or a penalty."
            )

    def cost(self, cells: Cells) -> float:
        """Estimate the operations of a fit, with the path of penalties."""
        return 5e5 * cells.size

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try each shrinkage along a falling path of penalties around the level of the noise."""
        cells, scale = (probe := self.clone())._take_out_units(table)
        spread = 1.0 if probe.scale == "both" else scale.spread or 1.0
        multiples = np.geomspace(1.6, 0.1 if cells.is_small else 0.45, 9)
        penalties = spread * noise_level(cells) * multiples
        return {
            "shrinkage": ["auto", 15] if self.center else ["auto"],
            "penalty": penalties.tolist(),
        }

    def _fit_after(self, table: Table, earlier: Self) -> None:
        self._fit(table, earlier)

    def _fit(self, table: Table, earlier: Self | None = None) -> None:
        is_chosen = self.penalty == "auto" and self.max_error is None
        tol = self._tol(is_chosen)
        dtype = np.float64 if table.cells.is_small or tol < 1e-6 else np.float32
        random = np.random.default_rng(self.random_state)

        cells, scale = self._take_out_units(table)
        # The copy's transpose is freed before the search for a penalty makes its own.
        self.effects_ = self._fit_effects(copy.copy(cells) if is_chosen else cells, scale)
        self.unit_ = self._typical_size(cells, scale)
        self.steps_, start = np.empty((0, 3)), None
        penalty = 0.0 if self.penalty == "auto" else self.penalty / self.unit_
        if is_chosen:
            steps, penalty, start = self._choose_penalty(cells, scale, dtype, random)
            self.steps_ = steps * [self.unit_, 1, self.unit_]
        elif earlier is not None:
            factors = earlier.row_factors_, earlier.column_factors_
            start = LowRank.balanced(*(padded(side, dtype) for side in factors))

        solver = self._solver(self.effects_.standardise(cells, dtype, self.unit_), random)
        if self.max_error is None:
            solution = solver.solve(penalty, tol, start)
        else:
            solution = self._grow_rank(solver, penalty, tol, self.max_error)
        self._keep(solver.cells, solution, penalty, tol)

    def _tol(self, is_penalty_chosen: bool) -> float:
        cells = self.table_.cells
        if self.tol != "auto":
            return self.tol
        if is_penalty_chosen or not cells.is_small:
            return _USUAL_TOL
        return _EXACT_TOL if cells.size <= _MOST_EXACT_CELLS else _FINE_TOL

    def _take_out_units(self, table: Table) -> tuple[Cells, Scale]:
        is_scaled = self.scale != "both" and bool(self.scale)
        if self.scale == "auto":
            is_scaled = self.center and have_different_units(table.cells, table.scale)
        self.scaling_ = (
            Biases.of_column_units(table.cells, center=self.center) if is_scaled else None
        )
        cells = self._in_common_units(table.cells)
        return cells, Scale.of(cells) if is_scaled else table.scale

    def _in_common_units(self, cells: Cells) -> Cells:
        if self.scaling_ is None:
            return cells
        return self.scaling_.refit_rows(cells).standardise(cells, np.float64)

    def _fit_effects(self, cells: Cells, scale: Scale) -> Biases:
        spreads = self.scale == "both"
        return Biases.fit(cells, scale, self.shrinkage, center=self.center, spreads=spreads)

    def _typical_size(self, cells: Cells, scale: Scale) -> float:
        """Return about the root mean square of X. Solvers work in this unit, far from overflow."""
        size = np.hypot(scale.spread, scale.mean - self.effects_.mean) / self.effects_.spread
        return float(size) or 1.0

    def _solver(self, cells: Cells, random: np.random.Generator) -> Solver:
        cap = self.n_components
        if cap is None and self.penalty == "auto" and self.max_error is None:
            # Further components would have under two cells a parameter: they fit noise, slowly.
            supported = self.table_.n_cells // (2 * sum(self.table_.shape))
            cap = max(_USUAL_RANK, supported // 16 * 16)  # A part of a vector costs a whole one.
        max_rank = min(*cells.shape, cap or min(cells.shape))
        return Solver(cells, self.solver, max_rank, self.max_iter, random)

    def _choose_penalty(
        self, cells: Cells, scale: Scale, dtype: type, random: np.random.Generator
    ) -> penalty_path.Path:
        sample = sample_rows(cells, random, per_column=_SETTLING_CELLS)

        def in_units(fold: HoldOut) -> HoldOut:
            effects, parts = self._fit_effects(fold.train, scale), (fold.train, fold.test)
            train, test = (effects.standardise(part, dtype, self.unit_) for part in parts)
            return HoldOut(train, test)

        if not (folds := list(map(in_units, FOR_ERRORS.folds(sample, random)))):
            everything = self.effects_.standardise(cells, dtype, self.unit_)
            penalty = spectral_norm(everything, ROUGH) / 2
            return penalty_path.Path(np.empty((0, 3)), penalty, LowRank.zero(everything))
        path = penalty_path.walk(
            folds, lambda train: self._solver(train, random), sample.size, debias=self.debias
        )
        return path if sample is cells else path.carried_over(sample, cells)

    def _grow_rank(self, solver: Solver, penalty: float, tol: float, max_error: float) -> Solution:
        effects, n_rows = self.effects_, solver.cells.shape[0]
        rows = margin(n_rows, factor=effects.row_spreads * effects.spread * self.unit_)
        columns = margin(len(effects.columns), factor=effects.column_spreads * self._units()[1])
        rounding = 1e-24 * self.table_.n_cells * self.unit_**2
        solution, rank = Solution(LowRank.zero(solver.cells), 0, 0.0), 0
        while True:
            left_over = residuals(solver.cells, solution.z.left, solution.z.right)
            error = sum_of_squares(standardised(left_over, rows, columns, np.float64))
            if error <= max_error + rounding:
                return solution
            if rank == solver.max_rank or len(solution.z.values) < rank:
                warn(
                    f"The squared error is still {error:.4g} at rank {len(solution.z.values)}, "
                    f"above max_error={max_error:.4g}. Raise n_components, or lower the penalty.",
                    ConvergenceWarning,
                )
                return solution
            rank = min(rank + 1 + rank // 16, solver.max_rank)
            solution = replace(solver, max_rank=rank).solve(penalty, tol, solution.z)

    def _keep(self, cells: Cells, solution: Solution, penalty: float, tol: float) -> None:
        """Store a solution, and say if it falls short."""
        left, right, values = solution.z
        rank, unit = len(values), self.unit_
        # A user's factors are now exactly those that the same history would be given.
        Regression(right, cells.T.counts).solve(cells, left, penalty)
        z = LowRank.balanced(left, right)
        certificate = nuclear_norm.certify(cells, z, penalty, max(np.sqrt(tol), 1e-9))
        self.row_factors_, self.column_factors_ = left[:, :rank].copy(), right[:, :rank].copy()
        self.gains_ = np.ones(rank, cells.dtype)
        if self.debias and rank:
            gains = nuclear_norm.debiasing_gains(cells, left[:, :rank], right[:, :rank])
            self.gains_ = gains.astype(cells.dtype)
            z = LowRank.balanced(
                padded(self.row_factors_ * self.gains_), padded(self.column_factors_)
            )
        self.singular_values_ = np.pad(z.values, (0, rank))[:rank] * unit
        self.penalty_, self.n_iter_ = float(penalty * unit), solution.n_iter
        self.objective_, self.optimality_gap_ = (value * unit**2 for value in certificate[:2])

        stop = Stop("Soft-Impute", self.max_iter, solution.last_gain)
        stop.warn_if_short(_USUAL_TOL if self.tol == "auto" else tol)
        is_capped = rank == self.n_components and rank < min(cells.shape)
        if is_capped and 0 < penalty * (1 + np.sqrt(tol) + 1e-6) < certificate.residual_norm:
            warn(
                f"The rank cap n_components={rank} binds: at this penalty the optimum has a "
                "higher rank. Raise the cap or the penalty.",
                ConvergenceWarning,
            )

    def _units(self) -> tuple[Floats, Floats]:
        """Return each column's origin and unit."""
        scaling = self.scaling_ or Biases.none((0, len(self.effects_.columns)))
        return scaling.columns, scaling.column_spreads

    def _as_vectors(self, factors: Floats, biases: Biases) -> Floats:
        scaled = factors * self.gains_ * biases.row_spreads[:, None].astype(factors.dtype)
        return np.column_stack([scaled, (biases.rows / self._size).astype(factors.dtype)])

    def item_vectors(self) -> Floats:
        """Return each column's factors, and the weight of a row's effect, in its own unit."""
        factors, units = self.column_factors_, self._units()[1] * self._size
        scaled = factors * (units * self.effects_.column_spreads)[:, None]
        return np.column_stack([scaled, units]).astype(factors.dtype)

    def item_offsets(self) -> Floats:
        """Return the mean plus each column's effect, in its own unit."""
        origins, units = self._units()
        return origins + units * super().item_offsets()

    def _predict_cold(self, rows: Indices, columns: Indices) -> Floats:
        origins, units = self._units()
        scores = origins[columns] + units[columns] * self.effects_.predict(rows, columns)
        if self.scaling_ is not None:
            scores[columns == UNKNOWN] = origins.mean()
        return scores

    def _fold(self, cells: Cells, *, of_items: bool = False) -> tuple[Floats, Biases]:
        return super()._fold(cells if of_items else self._in_common_units(cells), of_items=of_items)

    def _fold_in_columns(self, columns: Indices, cells: Cells) -> None:
        if self.scaling_ is not None:
            own_units = Biases.of_column_units(cells.T, center=self.center).T
            self.scaling_.T.put_rows(columns, own_units)
            cells = own_units.standardise(cells, np.float64)
        super()._fold_in_columns(columns, cells)

    def _solve(
        self, cells: Cells, biases: Biases, other: Floats, of_items: bool
    ) -> tuple[Floats, Biases]:
        biases = biases.refit_rows(cells)
        departures = biases.standardise(cells, other.dtype, self.unit_)
        regression = Regression(padded(other), cells.column_counts())
        return regression.fit(departures, self.penalty_ / self.unit_)[:, : other.shape[1]], biases

    def _explain(self, user: Users, column: int) -> Reasons:
        cells = self._in_common_units(user.histories)
        effects = self.effects_.refit_rows(cells)
        origin, unit = (side[column] for side in self._units())
        terms = {name: unit * value for name, value in effects.terms(column).items()}
        terms[MEAN] += origin
        item = self._items_scored[0][column, : len(self.gains_)]
        if not self.penalty_:  # A short history then has many exact fits, so no single split.
            return Reasons(terms | by_factor(self.user_vectors(user)[0, :-1] * item))
        departures = effects.standardise(cells, np.float64, self.unit_).values
        direction = item * self.gains_ * effects.row_spreads[0]
        regression = Regression(self.column_factors_, cells.column_counts())
        parts = regression.contributions(
            cells.indices, departures, self.penalty_ / self.unit_, direction
        )
        return Reasons(terms, cells.indices, parts)

    def _chosen(self) -> dict[str, float]:
        rank = "rank" if self.max_error is None else "lowest rank at most"
        return {"penalty": self.penalty_, rank: len(self.singular_values_)}

    @property
    def _size(self) -> float:
        return self.unit_ * self.effects_.spread
