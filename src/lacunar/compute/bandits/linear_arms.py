"""One ridge regression for each arm, kept as sums and refactorised when those change.

`sums[arm]` is the lower triangle of Σ z zᵀ, for z = (features, reward), less its last entry.
With `penalty I + Σ x xᵀ = L Lᵀ`, `roots[arm]` holds L⁻¹ and then, as its last row, L⁻¹ Σ r x.
Factorising afresh costs features³ / 3, and unlike updating an inverse, it never drifts.
"""

import math

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, kernel


@kernel
def add_round(
    sums: Floats, stale: Flags, arm: int, features: Floats, reward: float, discount: float
) -> None:
    """Discount all the sums, and add one round to an arm's."""
    width = len(features)
    if discount < 1:
        flat = sums.reshape(-1)
        for k in range(len(flat)):
            flat[k] = discount * flat[k] if abs(flat[k]) > 1e-100 else 0.0
        for other in range(len(stale)):
            stale[other] = True
    for i in range(width):
        for j in range(i + 1):
            sums[arm, i, j] += features[i] * features[j]
        sums[arm, width, i] += reward * features[i]
    stale[arm] = True


@kernel
def predict_arms(
    sums: Floats,
    roots: Floats,
    stale: Flags,
    offered: Indices,
    features: Floats,
    penalty: float,
    origin: float,
    scale: float,
    out: Floats,
) -> None:
    """Write each offered arm's `θ·x` and `scale √(xᵀ A⁻¹ x)` to the two rows of `out`.

    The last coefficient is shrunk towards `origin`, and the others towards 0.
    """
    width = len(features)
    for k in range(len(offered)):
        arm = offered[k]
        if stale[arm]:
            _factorise(sums[arm], penalty, roots[arm])
            stale[arm] = False
        root, mean, variance, term = roots[arm], 0.0, 0.0, 0.0
        for i in range(np.uint64(width)):
            term = 0.0
            for j in range(i + np.uint64(1)):
                term += root[i, j] * features[j]
            mean, variance = mean + term * root[width, i], variance + term * term
        out[0, k] = mean + penalty * origin * term * root[width - 1, width - 1]
        out[1, k] = scale * math.sqrt(variance)


@kernel
def _factorise(sums: Floats, penalty: float, root: Floats) -> None:
    width = sums.shape[1]
    for i in range(width + 1):  # Cholesky. The extra last row comes out as L⁻¹ Σ r x.
        for j in range(min(i + 1, width)):
            rest = sums[i, j]
            for p in range(j):
                rest -= root[i, p] * root[j, p]
            # A true pivot is at least the penalty, whatever rounding says.
            pivot = penalty + max(rest, 1e-14 * sums[j, j])
            root[i, j] = rest / root[j, j] if j < i else math.sqrt(pivot)
    for i in range(width):  # Invert in place, a row at a time.
        inverse = 1 / root[i, i]
        for p in range(i):
            factor, root[i, p] = -inverse * root[i, p], 0.0
            for j in range(p + 1):
                root[i, j] += factor * root[p, j]
        root[i, i] = inverse
