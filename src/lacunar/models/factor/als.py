"""Biases and factors, fitted together by alternating ridge regressions."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.row_solvers.regression import Regression
from lacunar.compute.simd import aligned_zeros, padded
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import in_units, sum_of_squares
from lacunar.compute.sparse.pairs import residuals
from lacunar.data.table import Kind, Table
from lacunar.estimator.base import estimator
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import ITEM_EFFECT, MEAN, Reasons
from lacunar.estimator.state import learned
from lacunar.models.biases import Biases
from lacunar.models.convergence import Factors, Stop, converge, relaxation_of
from lacunar.models.factor.biased import BiasedFactors
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Automatic, Count, NonNegative, Positive, Share
from lacunar.validation.hold_out import FOR_ERRORS
from lacunar.validation.search import ERROR_GAIN, Axis, Search

_POLICY = replace(FOR_ERRORS, max_folds=1, min_cells=30)


@dataclass(frozen=True)
class _Problem:
    """The penalties on both sides, for ratings in units of their spread.

    A row is `[factors, bias, 1]` and a column `[factors, 1, bias]`: a score is their product.
    """

    rank: int
    penalty: float
    exponent: float
    shrinkages: tuple[float, float]

    def side(self, side: int, cells: Cells, other: Floats) -> tuple[Regression, Floats]:
        """Return the regression of the rows (side 0) or columns (side 1), and their ridges."""
        base, shape = np.zeros(other.shape[1]), np.ones(other.shape[1])
        bias, one = self.rank + side, self.rank + 1 - side
        base[bias], shape[bias], shape[one] = self.shrinkages[side], 0, np.inf
        ridge = self.penalty * np.maximum(cells.counts, 1) ** self.exponent
        return Regression(other, cells.T.counts, base, shape), ridge

    def stacked(self, side: int, factors: Floats, biases: Floats) -> Floats:
        """Lay factors and biases out as the regressions take them."""
        out = aligned_zeros(len(factors), self.rank + 2, np.float32)
        out[:, : self.rank] = factors
        out[:, self.rank + side], out[:, self.rank + 1 - side] = biases, 1
        return out

    def size(self, side: int, cells: Cells, own: Floats) -> float:
        """Return one side's penalty."""
        factors, biases = own[:, : self.rank], own[:, self.rank + side]
        ridge = self.penalty * np.maximum(cells.counts, 1) ** self.exponent
        squares = np.einsum("ij,ij->i", factors, factors)
        return float(ridge @ squares + self.shrinkages[side] * (biases @ biases))

    def improve(self, cells: Cells, sides: Factors, max_iter: int, tol: float) -> Stop:
        """Sweep both sides, in place."""

        def sweep(number: int) -> float:
            relaxation = relaxation_of(number)
            for side, own in enumerate((cells, cells.T)):
                regression, ridge = self.side(side, own, sides[1 - side])
                objective = regression.improve(own, sides[side], ridge, relaxation=relaxation)
            return objective + self.size(0, cells, sides.rows)

        return converge(sweep, "ALS", max_iter, tol)


@estimator
class ALS(BiasedFactors):
    """Predict a rating as `mean + user effect + item effect + x·y`, all fitted together.

    It minimises the squared error on the observed cells, plus `penalty n^ν ‖x‖²` for each user
    or item with n ratings, plus the effects' ridge as `Baseline` estimates it. Ratings are first
    put in units of their standard deviation. An absent cell is unknown. A sweep takes time
    O(cells × n_components). Zhou, Wilkinson, Schreiber and Pan (2008).

    Parameters
    ----------
    n_components
        The number of factors of each user and item.
    penalty
        "auto" chooses it by the error on held-out cells.
    frequency_exponent
        The ν: 0 for an even penalty, and 1 for one in proportion to the number of ratings.
    max_iter, tol
        Stop when a sweep lowers the objective by less than the share `tol`. With `tol=0`, run
        exactly `max_iter` sweeps.

    Attributes
    ----------
    effects_
        Its `mean`, `rows` and `columns` are the first three terms.
    penalty_, objective_, n_iter_
        The penalty used, and where the fit ended.
    """

    runs_on_spark: ClassVar[bool] = True
    kinds: ClassVar[tuple[Kind, ...]] = ("ratings",)

    n_components: Count = 30
    penalty: Positive | Automatic = "auto"
    frequency_exponent: Share = 0.5
    max_iter: Count = 200
    tol: NonNegative = 3e-4

    unit_: float = learned()
    penalty_: float = learned()
    objective_: float = learned()
    n_iter_: int = learned()

    def cost(self, cells: Cells) -> float:
        """Estimate the operations of a fit, with the search for its penalty."""
        return 1700.0 * self.n_components * cells.size

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try sizes and kinds of penalty. Each fit chooses its own "auto" penalty."""
        return {"frequency_exponent": [0.0, 0.25, 0.5, 0.75], "n_components": [14, 30, 62, 126]}

    def _fit(self, table: Table) -> None:
        rank = min(self.n_components, *table.shape)
        random = np.random.default_rng(self.random_state)
        job = f"ALS with {rank:,} components"
        require_memory(16 * (rank + 2) * sum(table.shape), job, "Lower n_components.")
        effects = self.effects_ = Biases.fit(table.cells, table.scale)
        unit = self.unit_ = table.scale.spread or 1.0
        cells = in_units(table.cells, effects.mean, unit)
        layout = self._problem(rank, 1.0)
        seeds = random.standard_normal((table.shape[1], rank), np.float32) / np.sqrt(rank) / 2
        sides = Factors(
            layout.stacked(0, np.zeros((table.shape[0], rank)), effects.rows / unit),
            layout.stacked(1, seeds, effects.columns / unit),
        )
        given = self.penalty
        self.penalty_ = (
            self._choose(cells, sides, rank, random) if given == "auto" else float(given)
        )

        problem = self._problem(rank, self.penalty_)
        stop = problem.improve(cells, sides, self.max_iter, self.tol)
        stop.warn_if_short(self.tol)
        # A user's factors end exactly as those that the same history would be given.
        regression, ridge = problem.side(0, cells, sides.columns)
        objective = regression.solve(cells, sides.rows, ridge)
        self.objective_ = objective + problem.size(1, cells.T, sides.columns)
        self.row_factors_, self.column_factors_ = (
            side[:, :rank] * np.float32(np.sqrt(unit)) for side in sides
        )
        effects.rows[:] = sides.rows[:, rank] * unit
        effects.columns[:] = sides.columns[:, rank + 1] * unit
        self.n_iter_ = stop.n_iter

    def _choose(
        self, cells: Cells, start: Factors, rank: int, random: np.random.Generator
    ) -> float:
        """Climb from a first guess, a judgement, that grows as the singular values of noise do."""
        sizes = [cells.size / length for length in cells.shape]
        usual = 0.6 * sum(np.sqrt(sizes)) / np.sqrt(np.prod(sizes)) ** self.frequency_exponent
        if not (folds := _POLICY.folds(cells, random)):
            return float(usual) / 2

        def fit(penalty: float, start: Factors) -> Factors:
            sides = Factors(*(padded(side.copy()) for side in start))
            self._problem(rank, penalty).improve(folds[0].train, sides, 4, 0.0)
            return sides

        def score(setting: tuple[float, ...]) -> float:
            return -sum_of_squares(residuals(folds[0].test, *fit(setting[0], warm)))

        warm = fit(usual * 0.8, start)
        return float(Search(score).climb(Axis.geometric(usual, 1.25, 16), min_gain=ERROR_GAIN)[0])

    def _problem(self, rank: int, penalty: float) -> _Problem:
        shrinkages = self.effects_.row_shrinkage, self.effects_.column_shrinkage
        return _Problem(rank, penalty, self.frequency_exponent, shrinkages)

    def _solve(
        self, cells: Cells, biases: Biases, other: Floats, of_items: bool
    ) -> tuple[Floats, Biases]:
        side, rank, unit, n_rows = int(of_items), other.shape[1], self.unit_, cells.shape[0]
        cells, root = in_units(cells, biases.mean, unit), float(np.sqrt(unit))
        problem = self._problem(rank, self.penalty_)
        held = problem.stacked(1 - side, other / root, biases.columns / unit)
        own = problem.stacked(side, np.zeros((n_rows, rank)), np.zeros(n_rows))
        regression, ridge = problem.side(side, cells, held)
        regression.solve(cells, own, ridge)
        biases = replace(biases, rows=own[:, rank + side] * unit, row_spreads=np.ones(n_rows))
        return own[:, :rank] * root, biases

    def _explain(self, user: Users, column: int) -> Reasons:
        """The user's effect and factors are both linear in the ratings less the item effects."""
        cells, effects, root = user.histories, self.effects_, np.sqrt(self.unit_)
        items = np.append(cells.indices, column)
        design = np.pad(self.column_factors_[items] / root, [(0, 0), (0, 1)], constant_values=1)
        is_bias = np.arange(design.shape[1]) == design.shape[1] - 1
        regression = Regression(
            design, cells.counts, effects.row_shrinkage * is_bias, 1.0 - is_bias
        )
        departures = cells.values - (effects.mean + effects.columns[cells.indices])
        ridge = self.penalty_ * cells.size**self.frequency_exponent
        parts = regression.contributions(
            np.arange(cells.size, dtype=np.int32), departures, ridge, design[-1]
        )
        return Reasons(
            {MEAN: effects.mean, ITEM_EFFECT: effects.columns[column]}, cells.indices, parts
        )

    def resolved(self) -> Self:
        """Return an unfitted copy with the penalty that was used."""
        return self.clone(penalty=self.penalty_)

    def _chosen(self) -> dict[str, float]:
        return {"penalty": self.penalty_, "sweeps": self.n_iter_}
