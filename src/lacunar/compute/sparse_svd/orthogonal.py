"""Sparse unit vectors that are exactly orthogonal to earlier ones.

For earlier vectors M, the best w is Π(z - Mμ), at the μ that makes it orthogonal to M. Under an
L1 bound that μ minimises the convex function (z - Mμ)'Π(z - Mμ), whose gradient is -M'w.
Alternating the two projections (Guillemot et al., 2019) finds a worse w, or none.
"""

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.sparse_svd.active_set import Limits
from lacunar.compute.sparse_svd.alternation import Axis
from lacunar.compute.sparse_svd.projection import BOUND, Limit, project, project_with_length

ORTHOGONAL = 1e-9
"""The largest inner product that counts as zero. A judgement, well above `_EXACT`."""

_EXACT = 1e-13  # Where a search for μ stops: just above rounding.
# Steps in a search for μ, and sweeps with no gain. Judgements: more may find a better axis, slowly.
_MAX_STEPS, _PATIENCE = 40, 20


def project_orthogonally(z: Floats, limit: Limit, earlier: Floats) -> Floats:
    """Return a unit w within `limit` that is orthogonal to `earlier`'s columns, with z'w large.

    A tight limit can leave no such μ. Then w uses only entries where all of `earlier` is zero.
    If there are none, it keeps the limit and is not orthogonal: check with `overlap`.
    """
    search = _descend if limit.rule == BOUND else _shift_support
    w = search(z, limit, earlier)
    if overlap(w, earlier) <= ORTHOGONAL and w.any():
        return w
    apart = project(np.where(earlier.any(axis=1), 0.0, z), limit)
    return apart if apart.any() else w if w.any() else project(z, limit)


def overlap(w: Floats, earlier: Floats) -> float:
    """Return the largest inner product of `w` with a column of `earlier`, in size."""
    return float(np.abs(w @ earlier).max(initial=0))


def converge_orthogonally(
    matrix: SparsePlusLowRank,
    start: Floats,
    limits: Limits,
    earlier: tuple[Floats, Floats],
    tol: float,
    max_iter: int,
) -> Axis:
    """Alternate, keeping p and q orthogonal to the `earlier` left and right vectors.

    The steps are not monotone under a tight limit. If they cycle, the best axis met is returned.
    """
    right, best, best_score, n_idle = start, None, (False, -np.inf), 0
    for _ in range(max_iter):
        left = project_orthogonally(matrix.times_sparse(right), limits.rows, earlier[0])
        scores = matrix.T.times_sparse(left)
        previous, right = right, project_orthogonally(scores, limits.columns, earlier[1])
        axis = Axis(left, float(right @ scores), right, float(np.linalg.norm(right - previous)))
        score = (is_orthogonal(axis, earlier), axis.value)
        if best is None or score > best_score:
            best, best_score, n_idle = axis, score, 0
        else:
            n_idle += 1
        if axis.move <= tol or n_idle > _PATIENCE:
            return best._replace(move=0.0)
    return best or axis


def is_orthogonal(axis: Axis, earlier: tuple[Floats, Floats]) -> bool:
    """Say whether both vectors of `axis` are orthogonal to the earlier ones of their side."""
    return max(overlap(axis.left, earlier[0]), overlap(axis.right, earlier[1])) <= ORTHOGONAL


def _descend(z: Floats, limit: Limit, earlier: Floats) -> Floats:
    """Damped Newton steps on μ, with Armijo backtracking. The 0.1 and 0.01 are judgements."""
    w, length = project_with_length(z, limit)
    for _ in range(_MAX_STEPS):
        slope, height = w @ earlier, z @ w
        if np.abs(slope).max() <= _EXACT or length <= 1e-9 * height:  # Solved, or at a kink.
            break
        support = np.flatnonzero(w)
        is_bound = np.abs(w).sum() >= limit.level - 1e-9
        fixed = np.column_stack([w[support], np.sign(w[support])][: 1 + is_bound])
        tangent = earlier[support] - fixed @ np.linalg.lstsq(fixed, earlier[support])[0]
        damping = 0.1 * np.linalg.norm(slope) / height * np.eye(len(slope))
        step = np.linalg.solve(tangent.T @ tangent / length + damping, slope)
        for fraction in 0.5 ** np.arange(20):
            shifted = z - earlier @ (fraction * step)
            trial, trial_length = project_with_length(shifted, limit)
            if shifted @ trial <= height * (1 + 1e-14) - 0.01 * fraction * (slope @ step):
                break
        else:
            break
        z, w, length = shifted, trial, trial_length
    return np.where(np.abs(w) > 1e-11, w, 0.0)


def _shift_support(z: Floats, limit: Limit, earlier: Floats) -> Floats:
    """Make z orthogonal to `earlier` on the support of Π(z), and repeat until that is stable."""
    z, allowed = z.copy(), earlier.copy()
    for _ in range(_MAX_STEPS):
        w, length = project_with_length(z, limit)
        if overlap(w, earlier) <= _EXACT:
            return w
        support = np.flatnonzero(w)
        inverse = np.linalg.pinv(earlier[support], 1e-10)
        forced_to_zero = support[np.einsum("ij,ji->i", earlier[support], inverse) > 1 - 1e-10]
        shift = inverse @ w[support]
        if len(forced_to_zero):  # Drop the smallest of them, so that another entry can enter.
            weakest = forced_to_zero[np.argmin(np.abs(w[forced_to_zero]))]
            z[weakest], allowed[weakest] = 0, 0
        else:
            z -= allowed @ (length * shift)
    w[support] -= earlier[support] @ shift
    return project(np.where(np.abs(w) > 1e-11, w, 0.0), Limit(BOUND, np.inf))
