"""The lasso on a Gram matrix, solved exactly by following its path (Efron and others, 2004)."""

import numpy as np

from lacunar.compute.kernel import Floats, Offsets, inlined, kernel


def solve_lasso(
    gram: Floats, target: Floats, threshold: float, most: int, guess: Floats
) -> tuple[Floats, float]:
    """Minimise `½ bᵀ gram b - target·b + t ‖b‖₁`, and return b and t.

    t falls to `threshold`, or stops earlier where b would get more than `most` non-zeros. If
    `guess` has the right signs, one linear solve is enough. Else time is O(len(b) × non-zeros²).
    """
    out, support = np.zeros(len(target)), np.flatnonzero(guess)
    if len(support) and most >= len(target):
        signs, rows = np.sign(guess[support]), gram[support]
        out[support] = np.linalg.solve(rows[:, support], target[support] - threshold * signs)
        slopes = np.delete(target - out[support] @ rows, support)
        if (out[support] * signs > 0).all() and (np.abs(slopes) <= threshold).all():
            return out, threshold
        out[:] = 0
    return out, _follow_path(gram, target.copy(), float(threshold), min(most, len(target)), out)


@kernel
def _follow_path(gram: Floats, slopes: Floats, threshold: float, most: int, b: Floats) -> float:
    n, size, level, entering, left = len(b), 0, 0.0, -1, -1
    active, is_active = np.empty(most, np.int64), np.zeros(n, np.bool_)
    root, direction, image = np.empty((most, most)), np.empty(most), np.empty(n)
    for j in range(n):
        if abs(slopes[j]) > level:
            level, entering = abs(slopes[j]), j
    for _ in range(20 * n):  # A judgement, against cycling. A path usually has about n steps.
        if level <= threshold or (entering >= 0 and size == most):
            break
        if entering >= 0:
            active[size], is_active[entering] = entering, True
            _extend_root(gram, active, size, root)
            size += 1
        for a in range(size):
            direction[a] = 1.0 if slopes[active[a]] > 0 else -1.0
        _solve(root, size, direction)
        image.fill(0)
        for a in range(size):
            line, weight = gram[active[a]], direction[a]
            for j in range(n):
                image[j] += weight * line[j]

        step, entering, leaving = level - threshold, -1, -1
        for j in range(n):
            for sign in 1.0, -1.0:
                rate, gap = 1 - sign * image[j], max(level - sign * slopes[j], 0.0)
                has_just_left = j == left and sign * slopes[j] > 0
                if rate > 1e-14 and gap < step * rate and not (is_active[j] or has_just_left):
                    step, entering = gap / rate, j
        for a in range(size):
            if 0 < -b[active[a]] / direction[a] < step:
                step, entering, leaving = -b[active[a]] / direction[a], -1, a
        for a in range(size):
            b[active[a]] += step * direction[a]
        for j in range(n):
            slopes[j] -= step * image[j]
        level, left = level - step if max(entering, leaving) >= 0 else threshold, -1
        if leaving >= 0:
            left, size = active[leaving], size - 1
            b[left], is_active[left] = 0.0, False
            for a in range(leaving, size):
                active[a] = active[a + 1]
                _extend_root(gram, active, a, root)
    return max(level, threshold)


@inlined
def _extend_root(gram: Floats, active: Offsets, a: int, root: Floats) -> None:
    """Write row `a` of the active columns' lower Cholesky factor."""
    for c in range(a + 1):
        rest = gram[active[a], active[c]]
        for d in range(c):
            rest -= root[a, d] * root[c, d]
        root[a, c] = rest / root[c, c] if c < a else np.sqrt(max(rest, 1e-300))


@inlined
def _solve(root: Floats, size: int, x: Floats) -> None:
    for a in range(size):
        for c in range(a):
            x[a] -= root[a, c] * x[c]
        x[a] /= root[a, a]
    for a in range(size - 1, -1, -1):
        x[a] /= root[a, a]
        for c in range(a):
            x[c] -= root[a, c] * x[a]
