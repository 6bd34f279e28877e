"""One choice among arms.

Each kernel returns a position in `offered`, the rows of the arms to choose from. It leaves in `out`
each arm's probability or, for Thompson sampling, its posterior's parameters. The caller guarantees
that `offered` is not empty and is within range. `key` seeds the random draws.
"""

import math

import numpy as np

from lacunar.compute.bandits.moments import MEAN, VARIANCE, WEIGHT
from lacunar.compute.kernel import Floats, Indices, inlined, kernel
from lacunar.compute.variates import beta, pick, two_normals

_NEARLY_ONE = 1 - 1e-12


@kernel
def choose_highest(scores: Floats, epsilon: float, key: int) -> int:
    """Make `scores` probabilities, and draw. Each is epsilon / K, and the best share the rest."""
    best, n_best = -np.inf, 0
    for score in scores:
        if score > best:
            best, n_best = score, 0
        n_best += score == best
    floor, bonus = epsilon / len(scores), (1 - epsilon) / n_best
    for k in range(len(scores)):
        scores[k] = floor + bonus if scores[k] == best else floor
    return pick(scores, key)


@kernel
def choose_greedily(
    moments: Floats, offered: Indices, epsilon: float, key: int, out: Floats
) -> int:
    """Choose by the mean, with untried arms first."""
    for k in range(len(offered)):
        row = np.uint32(offered[k])
        out[k] = moments[row, MEAN] if moments[row, WEIGHT] else np.inf
    return choose_highest(out, epsilon, key)


@kernel
def choose_by_ucb1(moments: Floats, offered: Indices, width: float, key: int, out: Floats) -> int:
    """Choose by `mean + width √(2 ln t / n)` (Auer, Cesa-Bianchi and Fischer, 2002)."""
    budget = 2 * width * width * _log_total(moments, offered)
    for k in range(len(offered)):
        row = np.uint32(offered[k])
        n = moments[row, WEIGHT]
        out[k] = moments[row, MEAN] + math.sqrt(budget / n) if n else np.inf
    return choose_highest(out, 0.0, key)


@kernel
def choose_by_kl(
    moments: Floats, offered: Indices, low: float, span: float, scale: float, key: int, out: Floats
) -> int:
    """Choose by the highest q with `n kl(mean, q) ≤ scale ln t` (Garivier and Cappé, 2011).

    One evaluation of the divergence shows that an arm cannot reach the best bound so far, so
    only a few bounds are solved for.
    """
    budget, best, log_q, log_rest = scale * _log_total(moments, offered), -1.0, 0.0, 0.0
    for k in range(len(offered)):
        row = np.uint32(offered[k])
        n, p = moments[row, WEIGHT], _share(moments[row, MEAN], low, span)
        if not n:
            best = out[k] = np.inf
        elif best > 1 or (
            p < best and n * (_negentropy(p) - p * log_q - (1 - p) * log_rest - 1e-12) > budget
        ):
            out[k] = -np.inf
        else:
            out[k] = _kl_bound(p, budget / n)
            if out[k] > best:
                best, log_q, log_rest = out[k], math.log(out[k]), math.log1p(-out[k])
    return choose_highest(out, 0.0, key)


@kernel
def choose_by_beta(
    moments: Floats,
    offered: Indices,
    low: float,
    span: float,
    successes: float,
    failures: float,
    key: int,
    out: Floats,
) -> int:
    """Choose by draws from Beta posteriors, whose two parameters are left in the rows of `out`."""
    best, chosen, position = -1.0, 0, 0
    for k in range(len(offered)):
        row = np.uint32(offered[k])
        n, p = moments[row, WEIGHT], _share(moments[row, MEAN], low, span)
        out[0, k], out[1, k] = successes + n * p, failures + n * (1 - p)
        draw, position = beta(out[0, k], out[1, k], key, position)
        if draw > best:
            best, chosen = draw, k
    return chosen


@kernel
def choose_by_normal(beliefs: Floats, key: int) -> int:
    """Choose by independent normal draws, whose means and spreads are the rows of `beliefs`.

    Each spread is raised to at least 1e-9 of the largest |mean|, so that ties break evenly.
    """
    size = 1e-100
    for mean in beliefs[0]:
        size = max(size, abs(mean))
    best, chosen, position = -np.inf, 0, 0
    for pair in range(0, beliefs.shape[1], 2):
        first, second, position = two_normals(key, position)
        for k in range(pair, min(pair + 2, beliefs.shape[1])):
            beliefs[1, k] = max(beliefs[1, k], 1e-9 * size)
            draw = beliefs[0, k] + beliefs[1, k] * (first if k == pair else second)
            if draw > best:
                best, chosen = draw, k
    return chosen


@kernel
def choose_by_gaussian(
    moments: Floats, offered: Indices, noise: float, key: int, out: Floats
) -> int:
    """Choose by draws from normal posteriors of the means. A `noise` of 0 is estimated.

    The prior is one observation at the overall mean, and the pooled variance gets one at the total
    variance. That weight is a judgement: more would steady early estimates, and slow learning.
    """
    total = sums = within = freedom = between = 0.0
    for row in offered:
        n = moments[row, WEIGHT]
        total, sums = total + n, sums + n * moments[row, MEAN]
        within, freedom = within + n * moments[row, VARIANCE], freedom + max(n - 1, 0)
    overall = sums / total if total else 0.0
    for row in offered:
        between += moments[row, WEIGHT] * (moments[row, MEAN] - overall) ** 2
    pooled = (within + (within + between) / max(total, 1)) / (freedom + 1)
    for k in range(len(offered)):
        row = np.uint32(offered[k])
        n = moments[row, WEIGHT]
        variance = noise * noise if noise else max(pooled, moments[row, VARIANCE])
        out[0, k] = overall + (moments[row, MEAN] - overall) * n / (n + 1)
        out[1, k] = math.sqrt(variance / (n + 1))
    return choose_by_normal(out, key)


@kernel
def choose_by_weights(gains: Floats, offered: Indices, gamma: float, key: int, out: Floats) -> int:
    """Draw from Exp3's `(1 - gamma) softmax(gamma gains / K) + gamma / K`."""
    top, total, floor = -np.inf, 0.0, gamma / len(offered)
    for row in offered:
        top = max(top, gains[row])
    for k in range(len(offered)):
        out[k] = math.exp(floor * (gains[offered[k]] - top))
        total += out[k]
    for k in range(len(offered)):
        out[k] = (1 - gamma) / total * out[k] + floor
    return pick(out, key)


@inlined
def _log_total(moments: Floats, offered: Indices) -> float:
    total = 0.0
    for row in offered:
        total += moments[np.uint32(row), WEIGHT]
    return math.log(max(total, 1.0))


@inlined
def _share(mean: float, low: float, span: float) -> float:
    return min(max((mean - low) / span, 0.0), 1.0)


@inlined
def _negentropy(p: float) -> float:
    return p * math.log(p) + (1 - p) * math.log(1 - p) if 0 < p < 1 else 0.0


@kernel
def _kl_bound(p: float, divergence: float) -> float:
    """Solve `kl(p, q) = divergence` for q > p, by Newton's method from Pinsker's upper bound."""
    if p >= _NEARLY_ONE or not divergence:
        return p
    target = divergence - _negentropy(p)
    q = min(p + math.sqrt(divergence / 2), 1 - math.exp(-target / (1 - p)), _NEARLY_ONE)
    for _ in range(60):
        excess = -p * math.log(q) - (1 - p) * math.log1p(-q) - target
        step = excess * q * (1 - q) / (q - p)
        if not 1e-15 < step < q - p:
            break
        q -= step
    return q
