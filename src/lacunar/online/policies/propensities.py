"""The probability that each of several independent draws is the highest, by quadrature."""

from collections.abc import Callable

import numpy as np
from scipy import special

from lacunar.compute.kernel import Flags, Floats

# The grid is a judgement, which trades time for an error of about 0.001 in a probability.
_TAIL = 1e-10
_STRIDE = 0.15  # The most that one interval may span, in normal quantiles of the highest draw.
_FIRST_GRID = np.linspace(0, 1, 33)


def of_normals(beliefs: Floats) -> Floats:
    """For normal draws. The rows of `beliefs` are the means, and the positive deviations."""
    means, spreads = beliefs[0] - beliefs[0].max(), beliefs[1]
    reach = -special.ndtri(_TAIL) * spreads
    return _of_highest(
        lambda x, kept: special.ndtr((x - means[kept]) / spreads[kept]),
        means - reach,
        means + reach,
    )


def of_betas(shapes: Floats) -> Floats:
    """For Beta draws. The rows of `shapes` are the two parameters."""
    a, b = shapes
    ends = special.betaincinv(a, b, [[_TAIL], [1 - _TAIL]])
    return _of_highest(lambda x, kept: special.betainc(a[kept], b[kept], x), *ends)


def _of_highest(cdf: Callable[[Floats, Flags], Floats], lows: Floats, highs: Floats) -> Floats:
    """Integrate `M dFₖ / Fₖ` for all k at once, where M = Π Fₖ is the CDF of the highest draw.

    Each interval's exact share of M is split among the draws in proportion to their gains in
    log F. Intervals are cut until none holds much of M, so a narrow draw is never stepped over.
    """
    start, stop = lows.max(), highs.max()
    kept = highs >= start
    if kept.sum() == 1:
        return np.where(kept, 1.0, 0.0)

    def logs_at(points: Floats) -> Floats:
        logs: Floats = np.log(np.maximum(cdf(points[:, None], kept), 1e-300))
        return logs

    points = start + (stop - start) * _FIRST_GRID
    logs = logs_at(points)
    for _ in range(30):
        highest = np.exp(logs.sum(axis=1))
        quantiles = special.ndtri(highest.clip(_TAIL, 1 - _TAIL))
        n_cuts = np.maximum(np.diff(quantiles) // _STRIDE, 0).astype(np.int64)
        if not n_cuts.any():
            break
        owners = np.repeat(np.arange(len(n_cuts)), n_cuts)
        ranks = np.arange(len(owners)) + 1 - (np.cumsum(n_cuts) - n_cuts)[owners]
        added = points[owners] + np.diff(points)[owners] * ranks / (n_cuts[owners] + 1)
        order = np.argsort(points := np.concatenate([points, added]), kind="stable")
        points, logs = points[order], np.concatenate([logs, logs_at(added)])[order]

    gains = np.maximum(np.diff(logs, axis=0), 0)
    masses = np.maximum(np.diff(np.exp(logs.sum(axis=1))), 0)
    propensities = np.zeros(len(kept))
    propensities[kept] = masses / np.maximum(gains.sum(axis=1), 1e-300) @ gains
    return propensities / float(propensities.sum())
