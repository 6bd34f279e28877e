"""How large a cell's error is likely to be, and the shape of the errors in those units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lacunar.compute.kernel import Floats

GRID = (np.arange(200) + 0.5) / 200
"""The shares at which the errors' quantiles are kept."""

# Judgements. The slopes are pulled to 0 as by this many cells, and outliers count up to a limit.
_PENALTY, _STEPS, _LARGEST_RATIO = 12.0, 12, 6.0


@dataclass(frozen=True)
class Spread:
    """A log-linear model of the absolute error, kept within the range that it was fitted in."""

    slopes: Floats
    limits: Floats

    @classmethod
    def fit(cls, signs: Floats, errors: Floats) -> Self:
        """Fit a gamma regression of the errors' sizes on `signs` of trouble."""
        mean, spreads = signs.mean(axis=0), np.maximum(signs.std(axis=0), 0.05)
        design = np.column_stack([np.ones(len(signs)), (signs - mean) / spreads])
        sizes = np.linalg.norm(errors, axis=1)
        sizes = sizes + 1e-3 * sizes.mean() + 1e-9
        penalty = np.diag([0.0, *[_PENALTY] * len(mean)])
        inverse = np.linalg.inv(design.T @ design + penalty)
        slopes = inverse @ design.T @ np.log(sizes + 0.1 * np.median(sizes))
        for _ in range(_STEPS):
            ratios = np.minimum(sizes / np.exp(design @ slopes), _LARGEST_RATIO)
            slopes += inverse @ (design.T @ (ratios - 1) - penalty @ slopes) / 2
        logs, plain = design @ slopes, slopes[1:] / spreads
        return cls(np.append(slopes[0] - plain @ mean, plain), np.array([logs.min(), logs.max()]))

    def predict(self, signs: Floats) -> Floats:
        """Return the likely size of each error."""
        return np.asarray(np.exp(np.clip(self.slopes[0] + signs @ self.slopes[1:], *self.limits)))
