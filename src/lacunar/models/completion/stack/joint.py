"""A Gaussian over a row's columns, fitted once to all rows and once without each fold of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.linalg.conditional import Gaussian
from lacunar.compute.linalg.dense import is_positive_definite
from lacunar.compute.sparse.assemble import from_dense
from lacunar.compute.sparse.cells import Cells
from lacunar.models.completion.gaussian_fit import Estimate, Posterior

N_FOLDS = 5

# Judgements. With this many rows a column, a row barely helps to predict itself.
_ROWS_A_COLUMN, _MOST_ROWS = 200, 30_000
_TOL, _MOST_STEPS = 3e-4, 40


@dataclass(frozen=True)
class Joint:
    """Means stacked on covariances: that of all the rows, and then any without each fold."""

    fits: Floats
    shrinkage: float

    @classmethod
    def fit(
        cls, rows: Floats, folds: Offsets, shrinkage: float, shares: Floats | float = 1.0
    ) -> Self:
        """Fit standardised rows with holes by EM. Each column gets its share of `shrinkage`."""
        spaced = slice(None, None, len(rows) // _MOST_ROWS + 1)
        rows, folds = rows[spaced], folds[spaced]
        whole = _maximised(rows, shrinkage, shares, Estimate.independent(rows.shape[1]))
        spared = range(N_FOLDS * (len(rows) < _ROWS_A_COLUMN * rows.shape[1]))
        fits = [
            whole,
            *(_maximised(rows[folds != fold], shrinkage, shares, whole) for fold in spared),
        ]
        return cls(np.array([np.vstack(fit[:2]) for fit in fits]), shrinkage)

    def resampled(
        self, rows: Floats, random: np.random.Generator, shares: Floats | float = 1.0
    ) -> "Joint":
        """Fit again to a bootstrap sample of `rows`."""
        sample = rows[random.integers(len(rows), size=min(len(rows), _MOST_ROWS))]
        fit = _maximised(sample, self.shrinkage, shares, Estimate(self.fits[0, 0], self.covariance))
        return Joint(np.vstack(fit[:2])[None], self.shrinkage)

    @property
    def covariance(self) -> Floats:
        """That of all the rows."""
        return self.fits[0, 1:]

    def means(self, rows: Floats, folds: Offsets | None = None) -> Floats:
        """Return `rows` with conditional means in their holes, from fits that lack their folds."""
        out = np.empty(rows.shape)
        for own, mean, gaussian in self._by_fold(folds):
            out[own] = mean + gaussian.means(_cells(rows[own] - mean))
        return out

    def surprises(self, rows: Floats, folds: Offsets | None) -> Floats:
        """Return each observed cell less what `means` would put in its place."""
        out = np.empty(rows.shape)
        for own, mean, gaussian in self._by_fold(folds):
            out[own] = gaussian.surprises(_cells(rows[own] - mean))
        return out

    def variances(self, rows: Floats, columns: slice = slice(None)) -> Floats:
        """Return the conditional variance of each hole in a run of columns."""
        return self._gaussians[0].variances(_cells(rows), columns)

    def noise(self, rows: Floats, random: np.random.Generator) -> Floats:
        """Draw the holes' departures from their conditional means (Hoffman and Ribak, 1991)."""
        free = random.standard_normal(rows.shape) @ np.linalg.cholesky(self.covariance).T
        return free - self._gaussians[0].means(_cells(free + 0 * rows))

    def is_coherent(self, width: int) -> bool:
        """Say whether it is a Gaussian over this many columns."""
        shapes = (1, width + 1, width), (N_FOLDS + 1, width + 1, width)
        return self.fits.shape in shapes and all(is_positive_definite(fit[1:]) for fit in self.fits)

    def _by_fold(self, folds: Offsets | None) -> list[tuple[Offsets | slice, Floats, Gaussian]]:
        if folds is None or len(self.fits) == 1:
            return [(slice(None), self.fits[0, 0], self._gaussians[0])]
        return [
            (np.flatnonzero(folds == fold), self.fits[fold + 1, 0], self._gaussians[fold + 1])
            for fold in np.unique(folds)
        ]

    @cached_property
    def _gaussians(self) -> list[Gaussian]:
        return [Gaussian.of(fit[1:]) for fit in self.fits]


def _cells(rows: Floats) -> Cells:
    return from_dense(rows, ~np.isnan(rows))


def _maximised(rows: Floats, shrinkage: float, shares: Floats | float, start: Estimate) -> Estimate:
    units = np.sqrt(shares * np.ones(rows.shape[1]))  # In these, the prior is the identity.
    if not (cells := _cells(rows / units)).size:
        return Estimate.independent(rows.shape[1])
    posterior = Posterior(cells, shrinkage, 0, np.zeros(rows.shape[1]))
    squares = np.outer(units, units)
    fit = posterior.maximise(
        Estimate(start.mean / units, start.covariance / squares), _TOL, _MOST_STEPS
    )
    return Estimate(fit.mean * units, fit.covariance * squares)
