"""Intervals for metrics, by resampling users."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats

_RESAMPLES, _AT_ONCE = 1000, 100
_MOST_UNITS = 5000


class Ratio(NamedTuple):
    """A metric that is `(Σ top / Σ bottom) ** power`, with one term of each sum for each unit."""

    top: Floats
    bottom: Floats
    power: float = 1.0

    @property
    def value(self) -> float:
        """The metric, or NaN if no unit counts."""
        total = self.bottom.sum()
        return float((self.top.sum() / total) ** self.power) if total else np.nan

    def plus(self, other: "Ratio") -> "Ratio":
        """Pool two folds over the same units."""
        return Ratio(self.top + other.top, self.bottom + other.bottom, self.power)


def resampled(ratios: Sequence[Ratio], seed: int) -> Floats:
    """Return each metric on the same 1,000 resamples of the units, so that differences are paired.

    Very many units are first pooled at random into 5,000, which leaves the variance of a sum as
    it is. A resample in which no unit counts gives NaN.
    """
    random = np.random.default_rng(seed)
    terms = np.array([ratio[side] for side in (0, 1) for ratio in ratios])
    terms = terms[:, terms[len(ratios) :].any(axis=0)]
    if terms.shape[1] > _MOST_UNITS:
        groups = random.permutation(terms.shape[1]) % _MOST_UNITS
        terms = np.array([np.bincount(groups, line) for line in terms])
    n_units, sums = terms.shape[1], []
    for _ in range(_RESAMPLES // _AT_ONCE):
        draws = random.integers(max(n_units, 1), size=(_AT_ONCE, n_units))
        weights = np.array([np.bincount(draw, minlength=n_units) for draw in draws], np.float64)
        sums.append(terms @ weights.T)
    tops, bottoms = np.split(np.hstack(sums), 2)
    powers = np.array([[ratio.power] for ratio in ratios])
    values: Floats = (tops / np.where(bottoms > 0, bottoms, np.nan)) ** powers
    return values


def interval(draws: Floats) -> tuple[float, float]:
    """Return the middle 95% of the draws."""
    if not (finite := draws[np.isfinite(draws)]).size:
        return np.nan, np.nan
    low, high = np.quantile(finite, [0.025, 0.975])
    return float(low), float(high)
