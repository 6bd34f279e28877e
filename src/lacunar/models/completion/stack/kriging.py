"""Predicting a series from its group's level and its neighbours in time (Matheron, 1963)."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls

from lacunar.compute.kernel import Floats, Offsets
from lacunar.models.completion.stack.timeline import Anchors, Gaps, Timeline, sums_by

# Judgements: more lags and pairs cost time, and change the weights little.
_N_LAGS, _MOST_PAIRS, _LEAST_PAIRS = 14, 4000, 8
_TINY = 1e-7


class Smoothed(NamedTuple):
    """A prediction for each gap, its variance, its group's level and its anchors' weights."""

    values: Floats
    variances: Floats
    levels: Floats
    weights: Floats


@dataclass(frozen=True)
class Kriging:
    """A series as its group's level, plus noise, plus rough and smooth parts that fade with time.

    Attributes
    ----------
    between, within
        The variance of the groups' levels, and of the values about them.
    parts
        A line for each: its variance, the time in which it fades, and 1 if it is smooth.
    """

    between: float
    within: float
    noise: float
    parts: Floats

    @classmethod
    def fit(cls, values: Floats, seen: Offsets, timeline: Timeline) -> Self:
        """Match the variogram of the rows `seen`, by non-negative least squares."""
        between, within = _variance_components(values[seen], timeline.groups[seen])
        series, times = timeline.series[seen], timeline.times[seen]
        longest = int(np.bincount(series, minlength=1).max())
        lengths = timeline.step * 3.0 ** np.arange(np.log(9 * longest + 1) // np.log(3) + 1)
        parts = np.array([(1, length, smooth) for length in lengths for smooth in (0, 1)])
        lines = []
        for lag in np.unique(np.geomspace(1, max(0.6 * longest, 1), _N_LAGS).round().astype(int)):
            pairs = np.flatnonzero(series[lag:] == series[:-lag])
            if len(pairs) >= _LEAST_PAIRS:
                steps = values[seen[pairs + lag]] - values[seen[pairs]]
                half = (steps**2).sum(axis=1).mean() / 2 + _TINY * within
                pairs = pairs[:: len(pairs) // _MOST_PAIRS + 1]
                apart, counts = np.unique(times[pairs + lag] - times[pairs], return_counts=True)
                shapes = [counts @ (1 - _fading(apart, *part[1:])) / len(pairs) for part in parts]
                # A long lag has few independent pairs, and matters less.
                lines.append(np.array([1, *shapes, half]) / half / np.sqrt(lag))
        if len(lines) < 2:
            return cls(between, within, within, parts[:0])
        system = np.array(lines)
        sizes = np.linalg.norm(system[:, :-1], axis=0) + _TINY
        variances = nnls(system[:, :-1] / sizes, system[:, -1], maxiter=1000)[0] / sizes
        parts[:, 0] = variances[1:]
        noise = max(float(variances[0]), _TINY * float(variances.sum()), _TINY * within)
        return cls(between, within, noise, parts[parts[:, 0] > 0])

    def predict(
        self, values: Floats, seen: Offsets, timeline: Timeline, gaps: Gaps, anchors: Anchors
    ) -> Smoothed:
        """Predict each gap's row. `values` have a mean of about 0, and are finite."""
        sums, counts = timeline.totals(values, seen, gaps)
        doubt = self.between * self.within / (counts * self.between + self.within)
        levels = sums * (doubt / self.within)[:, None]
        weights, variances = self._solve(anchors)
        variances = np.minimum(variances, self.within) + doubt * (1 - weights.sum(axis=1)) ** 2
        return Smoothed(anchors.weighed(weights, values, levels), variances, levels, weights)

    def least_variance(self, step: float) -> float:
        """Return the variance of a single hole between two neighbours."""
        pair = Anchors(
            np.zeros((1, 2), np.int64), np.ones((1, 2), np.bool_), np.array([[-step, step]])
        )
        return float(self._solve(pair)[1][0])

    def _solve(self, anchors: Anchors) -> tuple[Floats, Floats]:
        if not len(self.parts):
            return np.zeros(anchors.rows.shape), np.full(len(anchors.rows), self.noise)
        # At even times most gaps look alike, so each pattern of offsets is solved once.
        width = anchors.rows.shape[1]
        marks = np.where(anchors.exists, anchors.offsets, np.pi) * np.exp(np.arange(width) / np.e)
        _, firsts, patterns = np.unique(marks.sum(axis=1), return_index=True, return_inverse=True)
        offsets, exists = anchors.offsets[firsts], anchors.exists[firsts]
        among = self._covariance(offsets[:, :, None] - offsets[:, None])
        among = among * exists[:, :, None] * exists[:, None] + self.noise * np.eye(width)
        towards = self._covariance(offsets) * exists
        weights = np.linalg.solve(among, towards[:, :, None])[:, :, 0]
        left = np.maximum(self.parts[:, 0].sum() - (weights * towards).sum(axis=1), 0)
        return weights[patterns], self.noise + left[patterns]

    def _covariance(self, offsets: Floats) -> Floats:
        apart = np.abs(offsets)
        return np.asarray(sum(size * _fading(apart, *shape) for size, *shape in self.parts))


def _fading(apart: Floats, length: float, is_smooth: float) -> Floats:
    """The Matérn correlation of order 1/2, or of order 3/2 for a smooth part."""
    ratios = apart / length
    return np.asarray(np.exp(-ratios) * (1 + ratios) if is_smooth else np.exp(-ratios))


def _variance_components(values: Floats, groups: Offsets) -> tuple[float, float]:
    """Estimate them as a one-way analysis of variance does."""
    if not len(values):
        return 0.0, 1.0
    counts = np.bincount(groups)
    total, n_groups = float((values**2).sum()), np.count_nonzero(counts)
    explained = float((sums_by(groups, values) ** 2 / np.maximum(counts, 1)[:, None]).sum())
    if n_groups in (1, len(values)):
        return 0.0, total / len(values) + _TINY
    within = max((total - explained) / (len(values) - n_groups), 0) + _TINY
    return max((explained - n_groups * within) / len(values), 0.0), within
