"""Test values: how far a group departs from the whole, in standard normal deviates."""

import math

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.dense import reciprocal

_MOST_FOR_EXACT = 1_000_000  # Beyond so many observations, the likelihood ratio is as good.


def of_means(deviations: Floats, sizes: Floats, total: float | Floats) -> Floats:
    """Rate groups' means, given as `deviations` from the overall mean in standard deviations.

    The law is that of drawing `sizes` of `total` observations without replacement (Lebart,
    Morineau and Piron).
    """
    rest = np.where(total - sizes > 1e-9 * total, total - sizes, 0)
    return np.asarray(deviations * np.sqrt(sizes * np.maximum(total - 1, 0) * reciprocal(rest)))


def by_likelihood_ratio(inside: Floats, overall: Floats, size: float, total: float) -> Floats:
    """Rate counts `inside` a group of `size`, of `overall` among `total`: the signed root of G²."""
    from scipy.special import kl_div

    observed = [inside, size - inside, overall - inside, total - size - overall + inside]
    rest = np.maximum(total - overall, 0)
    expected = np.array(
        [size * overall, size * rest, (total - size) * overall, (total - size) * rest]
    )
    terms = kl_div(np.maximum(observed, 0), expected / total)
    deviance = 2 * np.where(expected > 0, terms, 0).sum(axis=0)
    return np.asarray(np.sign(inside - expected[0] / total) * np.sqrt(np.maximum(deviance, 0)))


def by_exact_test(inside: Floats, overall: Floats, size: float, total: float) -> Floats:
    """Rate the same by the hypergeometric mid-p value of the rounded counts, as catdes does.

    The tail is summed in logarithms, so that a large survey's values stay finite and in order.
    """
    from scipy.special import gammaln, ndtri_exp

    if total > _MOST_FOR_EXACT:
        return by_likelihood_ratio(inside, overall, size, total)
    signs = np.where(inside * total > overall * size, 1, -1)
    n, drawn, marked = round(total), round(size), overall.round()
    a = inside.round().clip(np.maximum(drawn + marked - n, 0), np.minimum(drawn, marked))
    b, c, d = drawn - a, marked - a, n - drawn - marked + a  # The rest of the 2 x 2 table.
    margins = drawn, n - drawn, marked, n - marked
    log_p = sum(gammaln(x + 1) for x in margins) - sum(gammaln(x + 1) for x in (a, b, c, d, n))
    falling = np.where(a * d > b * c, [b, c], [a, d])
    rising = np.where(a * d > b * c, [a, d], [b, c])
    term, tail = np.ones(len(a)), np.full(len(a), 0.5)
    for step in range(n):
        term *= np.maximum(falling - step, 0).prod(axis=0) / (rising + step + 1).prod(axis=0)
        tail += term
        if term.max() < 1e-17:
            break
    return np.asarray(signs * np.abs(ndtri_exp(np.minimum(log_p + np.log(tail), -1e-300))))


def p_of_correlation(correlations: Floats, total: float | Floats) -> Floats:
    """Return the two-sided p-values of Student's test."""
    return p_of_ratio(correlations**2, np.ones(1), total)


def p_of_ratio(ratios: Floats, freedom: Floats, total: float | Floats) -> Floats:
    """Return the p-values of Fisher's test, for shares of variance on degrees of `freedom`."""
    from scipy.special import betainc

    left = np.maximum(total - 1 - freedom, math.ulp(1))
    return np.asarray(betainc(left / 2, np.maximum(freedom, 1) / 2, (1 - ratios).clip(0, 1)))
