"""Ridge regression on some inputs and on smooth bumps around a sample of rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lacunar.compute.kernel import Floats, Offsets

# Judgements: more bumps cost time as their square, and the penalties are counted in rows.
_MOST_BUMPS, _ROWS_A_BUMP = 120, 3
_PENALTIES = np.geomspace(1e-3, 1e3, 7)
_REACH = 6  # Standard deviations, beyond which an input counts for no more.


@dataclass(frozen=True)
class Surface:
    """Nyström's approximation to a Gaussian process, beside a linear part.

    Attributes
    ----------
    scales
        What each column is multiplied by, before distances are taken.
    """

    scales: Floats
    centres: Floats
    coefficients: Floats

    @classmethod
    def fit(
        cls,
        columns: Floats,
        scales: Floats,
        targets: Floats,
        weights: Floats,
        folds: Offsets,
        random: np.random.Generator,
    ) -> tuple[Self, Floats]:
        """Return the surface with the penalty that errs least, and its held-out guesses."""
        n_bumps = min(_MOST_BUMPS, len(columns) // _ROWS_A_BUMP)
        centres = columns[random.permutation(len(columns))[:n_bumps]]
        draft = cls(scales, centres, targets[:0])
        sizes, axes = np.linalg.eigh(draft._bumps(centres))
        whitening = axes[:, sizes > 1e-6] / np.sqrt(sizes[sizes > 1e-6])
        design = draft._design(columns)
        design = np.hstack([design[:, :n_bumps] @ whitening, design[:, n_bumps:]])
        weighted = design * weights[:, None]
        gram, pull = weighted.T @ design, weighted.T @ targets
        guesses = np.zeros((len(_PENALTIES), *targets.shape))
        for own in (folds == fold for fold in np.unique(folds)):
            sizes, axes = np.linalg.eigh(gram - weighted[own].T @ design[own])
            turned, rest = design[own] @ axes, axes.T @ (pull - weighted[own].T @ targets[own])
            guesses[:, own] = turned @ (rest / (sizes + _PENALTIES[:, None])[:, :, None])
        best = int((((guesses - targets) ** 2).sum(axis=2) @ weights).argmin())
        solution = np.linalg.solve(gram + _PENALTIES[best] * np.eye(len(gram)), pull)
        n_kept = whitening.shape[1]
        coefficients = np.vstack([whitening @ solution[:n_kept], solution[n_kept:]])
        return cls(scales, centres, coefficients), guesses[best]

    def predict(self, columns: Floats) -> Floats:
        """Return the surface's height."""
        return self._design(columns) @ self.coefficients

    def _design(self, columns: Floats) -> Floats:
        slopes = np.clip(columns, -_REACH, _REACH) * self.scales
        return np.hstack([self._bumps(columns), slopes])

    def _bumps(self, columns: Floats) -> Floats:
        points, centres = columns * self.scales, self.centres * self.scales
        squares = (points**2).sum(axis=1)[:, None] + (centres**2).sum(axis=1)
        return np.asarray(np.exp(points @ centres.T - squares / 2))
