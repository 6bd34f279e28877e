"""Models of completion, judged against each other and against column means on held-out cells."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.sparse.cells import Cells
from lacunar.data.kinds import kind_of_values
from lacunar.data.table import Table
from lacunar.estimator.variants import fit_quietly
from lacunar.models.biases import Biases, have_different_units
from lacunar.models.completion.gaussian_em import GaussianEM
from lacunar.models.completion.soft_impute import SoftImpute
from lacunar.runtime.progress import track
from lacunar.validation.hold_out import FOR_ERRORS

Completer = GaussianEM | SoftImpute

# Judgements. Rough fits rank the models as full ones do, and the limits keep EM to seconds.
_POLICY, _ROUGH = replace(FOR_ERRORS, min_cells=5), 1e-3
_MOST_GAUSSIAN_COLUMNS, _MOST_GAUSSIAN_WORK, _SAMPLE_ROWS = 500, 4e9, 20_000


def suits_gaussian(cells: Cells) -> bool:
    """Say whether GaussianEM would take seconds, or on a long table time in proportion to it."""
    n_rows, n_columns = cells.shape
    smaller = np.minimum(cells.counts, n_columns - cells.counts).astype(np.float64)
    work = np.mean(smaller**3 + n_columns**2 / 4) * min(n_rows, _SAMPLE_ROWS)
    return n_columns <= _MOST_GAUSSIAN_COLUMNS and bool(work <= _MOST_GAUSSIAN_WORK)


def needs_scaling(table: Table) -> bool:
    """Say whether the columns may be in different units. In a tiny table, assume that they are."""
    if table.scale.is_short:
        return kind_of_values(table.cells.values) != "ratings"
    return have_different_units(table.cells, table.scale)


def column_ranges(cells: Cells) -> Floats:
    """Return each column's lowest and highest value, as two lines. An empty one has no limits."""
    ranges = np.full((2, cells.shape[1]), [[-np.inf], [np.inf]])
    by_column = cells.T
    starts = by_column.indptr[:-1][used := by_column.counts > 0]
    ranges[:, used] = [f.reduceat(by_column.values, starts) for f in (np.minimum, np.maximum)]
    return ranges


class Leaderboard(NamedTuple):
    """The errors on each held-out cell: a line for each candidate, and a last for column means.

    Attributes
    ----------
    clipped
        The same once predictions are kept within the range of their column.
    units
        For each cell, what makes its error comparable with those of other columns.
    fits
        Each candidate, fitted to the first training set.
    """

    errors: Floats
    clipped: Floats
    columns: Indices
    units: Floats
    fits: list[Completer]

    @classmethod
    def run(cls, candidates: Sequence[Completer], table: Table, seed: int) -> "Leaderboard | None":
        """Hold out a tenth of the cells, several times if that is few. None if it is too few."""
        if not (folds := _POLICY.folds(table.cells, np.random.default_rng([seed, 1]))):
            return None
        errors, clipped, fits = [], [], list[Completer]()
        for fold in track(folds, "Comparing on held-out cells"):
            train, test, rest = fold.train, fold.test, replace(table, cells=fold.train)
            fitted = [fit_quietly(model.clone(tol=_ROUGH), rest) for model in candidates]
            guesses = np.array(
                [model.predict_at(test.row_indices(), test.indices) for model in fitted]
                + [Biases.of_column_units(train, center=True).columns[test.indices]]
            )
            errors.append(guesses - test.values)
            clipped.append(np.clip(guesses, *column_ranges(train)[:, test.indices]) - test.values)
            fits = fits or fitted
            candidates = list(map(_without_search, fits))
        columns = np.concatenate([fold.test.indices for fold in folds])
        spreads = Biases.of_column_units(table.cells, center=True).column_spreads[columns]
        units = spreads if needs_scaling(table) else np.full(len(columns), table.scale.spread)
        return cls(
            np.hstack(errors), np.hstack(clipped), columns, np.where(units, units, np.inf), fits
        )

    def winner(self) -> int:
        """Return the first candidate, unless another beats it by more than a standard error."""
        squares = (self.errors[:-1] / self.units) ** 2
        gains = squares[0] - squares
        return int(np.argmax(gains.mean(axis=1) - gains.std(axis=1) / np.sqrt(gains.shape[1])))

    def gains_by_clipping(self, candidate: int) -> bool:
        """Say whether keeping predictions within their column's range lowers the error."""
        plain, clipped = (
            np.sum((e[candidate] / self.units) ** 2) for e in (self.errors, self.clipped)
        )
        return bool(clipped < plain * (1 - 1e-9))


def _without_search(fit: Completer) -> Completer:
    """Spare later folds the search for a penalty, which takes most of the time."""
    if not len(fit.steps_):
        return fit
    if isinstance(fit, GaussianEM):
        return fit.clone(shrinkage=fit.shrinkage_)
    return fit.clone(penalty=fit.penalty_)
