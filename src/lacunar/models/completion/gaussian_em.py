"""Completion by one multivariate Gaussian."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.linalg.conditional import Gaussian
from lacunar.compute.linalg.dense import is_positive_definite, reciprocal
from lacunar.compute.ranking.heap import Top
from lacunar.compute.ranking.top_n import row_blocks, top_of_scores
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin, standardised
from lacunar.data.kinds import kind_of_values
from lacunar.data.labels import UNKNOWN
from lacunar.data.table import Kind, Table
from lacunar.estimator import completion
from lacunar.estimator.base import estimator
from lacunar.estimator.histories import Users, by_user
from lacunar.estimator.lists import MEAN, Reasons, to_frame
from lacunar.estimator.rating_model import RatingModel
from lacunar.estimator.state import learned
from lacunar.models.biases import Biases
from lacunar.models.completion.gaussian_fit import Estimate, Posterior, centred
from lacunar.runtime.errors import ConvergenceWarning, TableError, warn
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Automatic, Count, Positive
from lacunar.validation.hold_out import FOR_ERRORS, HoldOut
from lacunar.validation.search import ERROR_GAIN, Axis, Search

if TYPE_CHECKING:
    import pandas as pd

MOST_COLUMNS = 1000

# Judgements. A rougher search on fewer rows is quicker, and less sure of its shrinkage.
_FIRST_SHRINKAGE, _ROUGH, _ROUGH_STEPS = 16.0, 1e-3, 60
_SAMPLE_ROWS, _SAMPLE_ROWS_A_COLUMN = 2000, 25
_POLICY = replace(FOR_ERRORS, max_folds=10)  # Its fits to a tiny table are cheap.
_PRIOR_STARS = 3.0  # Few raters of an item are its fans: count this many average ratings too.


@estimator
class GaussianEM(RatingModel):
    """Take rows as draws from one Gaussian, and give each hole its conditional mean.

    An absent cell is unknown, and columns may be in any units. The fit is by EM (Dempster, Laird
    and Rubin, 1977; Schneider, 2001). A step takes time O(columns² + min(observed, absent)³) for
    each row, so it suits tables of up to a few hundred columns.

    Parameters
    ----------
    shrinkage
        Pull the covariance towards its diagonal, as if this many more rows had shown no
        correlation. "auto" chooses it on held-out cells.
    tol
        Stop when steps raise the log-posterior by less than this for each observed cell.
    max_iter
        The most steps.

    Attributes
    ----------
    means_, covariance_
        Of the columns, in their own units.
    shrinkage_, n_iter_
        The shrinkage that was used, and the number of steps.
    error_factor_
        What `standard_errors` multiplies by, so that they match the errors on held-out cells.
        It is 1 unless the shrinkage is "auto".

    Examples
    --------
    >>> table = np.array([[1, 10], [2, 21], [3, 29], [4, 40], [5, np.nan]])
    >>> model = GaussianEM(shrinkage=0.01).fit(table)
    >>> float(model.complete()[4, 1].round()), float(model.standard_errors()[4, 1].round())
    (49.0, 1.0)
    """

    kinds: ClassVar[tuple[Kind, ...]] = ("ratings",)

    shrinkage: Positive | Automatic = "auto"
    tol: Positive = 1e-5
    max_iter: Count = 1000

    means_: Floats = learned("columns")
    units_: Floats = learned("columns")
    standard_covariance_: Floats = learned("columns", "columns")
    overall_mean_: float = learned()
    shrinkage_: float = learned()
    error_factor_: float = learned()
    n_iter_: int = learned()
    steps_: Floats = learned("steps", 2)

    @property
    def covariance_(self) -> Floats:
        """The columns' covariance, in their own units."""
        return self.standard_covariance_ * np.outer(self.units_, self.units_)

    @property
    def path_(self) -> "pd.DataFrame":
        """The shrinkages that "auto" tried, with the held-out rmse in standard deviations."""
        return to_frame({"shrinkage": self.steps_[:, 0], "rmse": self.steps_[:, 1]})

    def standard_errors(self, new_rows: Any = None) -> Any:
        """Return the standard error of each cell that `complete` fills, and 0 for the others.

        Parameters
        ----------
        new_rows
            Rows to answer for in place of the fitted table, as for `complete`.
        """

        def errors(users: Users) -> Floats:
            deviations: Floats = np.sqrt(self._gaussian.variances(users.histories))
            deviations *= self.error_factor_ * self.units_
            return deviations

        with self.working():
            return completion.filled(self.table_, self.finder, new_rows, errors, keep=False)

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try shrinkages, falling."""
        return {"shrinkage": np.geomspace(1000, 0.1, 9).tolist()}

    def _fit_after(self, table: Table, earlier: Self) -> None:
        self._fit(table, earlier)

    def _fit(self, table: Table, earlier: Self | None = None) -> None:
        n_columns = table.shape[1]
        if n_columns > MOST_COLUMNS:
            raise TableError(
                f"GaussianEM takes up to {MOST_COLUMNS:,} columns, and this table has "
                f"{n_columns:,}. Choose SoftImpute."
            )
        require_memory(800 * n_columns**2 + 48 * table.n_cells, "GaussianEM", "Choose SoftImpute.")
        is_stars = kind_of_values(table.cells.values) == "ratings"
        own = Biases.of_column_units(table.cells, center=True)
        self.means_, self.units_ = own.columns, own.column_spreads
        self.overall_mean_ = table.scale.mean
        if is_stars:  # One scale: an item with two close ratings is no surer than the others.
            counts, prior = table.cells.T.counts, _PRIOR_STARS
            squares = counts * own.column_spreads**2 + prior * table.scale.spread**2
            self.units_ = np.sqrt(squares / (counts + prior))
        cells = self._departures(table.cells)
        usual_mean = (self.overall_mean_ - self.means_) * self._inverse_units * is_stars

        def posterior(cells: Cells, shrinkage: float) -> Posterior:
            return Posterior(cells, shrinkage, _PRIOR_STARS * is_stars, usual_mean)

        start = Estimate.independent(n_columns)
        self.steps_, self.error_factor_ = np.empty((0, 2)), 1.0
        if earlier is not None:
            mean = (earlier.means_ - self.means_) * self._inverse_units
            start = Estimate(mean, earlier.standard_covariance_)
        if earlier is not None and self.shrinkage == earlier.shrinkage == "auto":
            self.shrinkage_, self.steps_ = earlier.shrinkage_, earlier.steps_
            self.error_factor_ = earlier.error_factor_
        elif self.shrinkage == "auto":
            start = self._choose_shrinkage(cells, posterior, start)
        else:
            self.shrinkage_ = float(self.shrinkage)
        estimate = posterior(cells, self.shrinkage_).maximise(start, self.tol, self.max_iter)
        self.means_ = self.means_ + estimate.mean * self.units_
        self.standard_covariance_, self.n_iter_ = estimate.covariance.copy(), estimate.n_iter
        if estimate.last_gain > 100 * self.tol:
            warn(
                f"GaussianEM stopped at max_iter={self.max_iter}, with the likelihood still "
                "rising. Raise max_iter, tol or the shrinkage.",
                ConvergenceWarning,
            )

    def _choose_shrinkage(
        self, cells: Cells, posterior: Callable[[Cells, float], Posterior], start: Estimate
    ) -> Estimate:
        """Set the shrinkage and the error factor, and return an estimate near the final one."""
        random = np.random.default_rng(self.random_state)
        # The shrinkage is counted in rows, so a sample of them wants about the same one.
        n_rows = max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_COLUMN * cells.shape[1])
        if cells.shape[0] > n_rows:
            rows = np.sort(random.permutation(cells.shape[0])[:n_rows])
            cells = cells.take(rows.astype(np.int32))
        if not (folds := _POLICY.folds(cells, random)):
            self.shrinkage_ = _FIRST_SHRINKAGE
            return start
        fits: dict[float, list[Estimate]] = {}

        def score(setting: tuple[float, ...]) -> float:
            (shrinkage,) = setting
            nearest = min(fits, key=lambda tried: abs(np.log(tried / shrinkage)), default=0.0)
            fits[shrinkage] = [
                posterior(fold.train, shrinkage).maximise(near, _ROUGH, _ROUGH_STEPS)
                for fold, near in zip(folds, fits.get(nearest, [start] * len(folds)), strict=True)
            ]
            errors = np.concatenate(list(map(_errors, folds, fits[shrinkage])))
            return -float(np.sqrt(np.mean(errors**2)))

        search = Search(score)
        (best,) = search.climb(Axis.geometric(_FIRST_SHRINKAGE, 0.5, 16), min_gain=ERROR_GAIN)
        self.steps_ = np.array([(tried, -search.score((tried,))) for tried in sorted(fits)[::-1]])
        spread = np.sqrt(np.concatenate(list(map(_variances, folds, fits[best]))).mean())
        self.shrinkage_, self.error_factor_ = best, -search.score((best,)) / float(spread)
        return fits[best][0]

    def _departures(self, cells: Cells) -> Cells:
        columns = margin(cells.shape[1], self.means_, self._inverse_units)
        return standardised(cells, margin(cells.shape[0]), columns, np.float64)

    def _scores(self, users: Users) -> Floats:
        return self.means_ + self.units_ * self._gaussian.means(self._departures(users.histories))

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        """Score pairs. For an `UNKNOWN` item, that is the mean of the user's completed row."""
        scores = np.empty(len(rows))
        for users, pairs, owners in by_user(rows, lambda n: row_blocks(n, len(self.means_))):
            filled = self._scores(Users(self.table_.cells.take(users)))
            scores[pairs] = np.column_stack([filled, filled.mean(axis=1)])[owners, columns[pairs]]
        return scores

    def _predict_cold(self, rows: Indices, columns: Indices) -> Floats:
        scores = np.where(columns == UNKNOWN, self.overall_mean_, self.means_[columns])
        known = rows != UNKNOWN
        scores[known] = self._predict(rows[known], columns[known])
        return scores

    def _explain(self, user: Users, column: int) -> Reasons:
        cells, covariance = self._departures(user.histories), self.standard_covariance_
        seen = cells.indices
        slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen, column])
        parts = self.units_[column] * slopes * cells.values
        return Reasons({MEAN: self.means_[column]}, seen, parts)

    def _similar(self, columns: Indices, n: int, allowed: Flags) -> Top:
        """Rank the other items by correlation."""
        spreads = np.sqrt(np.diag(self.standard_covariance_))
        correlations = self.standard_covariance_[columns] / np.outer(spreads[columns], spreads)
        itself = Cells(np.arange(len(columns) + 1), columns, np.ones(len(columns)), len(allowed))
        return top_of_scores(correlations, n, itself, allowed)

    def _absorb(self, rows: Indices, new_columns: Indices) -> None:
        """Until the next fit, a new item is average and tells nothing of the others."""
        new = np.flatnonzero(np.diag(self.standard_covariance_) == 0)
        if len(new):
            self.means_[new], self.standard_covariance_[new, new] = self.overall_mean_, 1
            self.units_[new] = np.median(self.units_[: self.n_fitted_items_])

    def _is_coherent(self) -> bool:
        return super()._is_coherent() and is_positive_definite(self.standard_covariance_)

    def _chosen(self) -> dict[str, float]:
        return {"shrinkage": self.shrinkage_, "steps": self.n_iter_}

    @property
    def _inverse_units(self) -> Floats:
        """A constant column has no unit, and stays constant."""
        return reciprocal(self.units_)

    @cached_property
    def _gaussian(self) -> Gaussian:
        return Gaussian.of(self.standard_covariance_)


def _errors(fold: HoldOut, estimate: Estimate) -> Floats:
    filled = Gaussian.of(estimate.covariance).means(centred(fold.train, estimate.mean))
    test = centred(fold.test, estimate.mean)
    return test.values - filled[test.row_indices(), test.indices]


def _variances(fold: HoldOut, estimate: Estimate) -> Floats:
    variances = Gaussian.of(estimate.covariance).variances(fold.train)
    return variances[fold.test.row_indices(), fold.test.indices]
