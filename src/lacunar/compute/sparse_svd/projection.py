"""The unit vector nearest in direction to z, under an L1 bound or a count of non-zeros."""

import math
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, inlined, kernel

BOUND, SOFT, HARD = 0, 1, 2

# Entries closer than this share of the largest tie. It is a judgement: large enough that rounding
# does not rank identical columns, and far below any real difference.
_TIE = 1e-11


class Limit(NamedTuple):
    """How sparse a unit vector must be.

    Under `BOUND` its L1 norm is at most `level`, which is at least 1. Under `SOFT` and `HARD` it
    keeps the `level` largest entries. `SOFT` also shrinks them by the size of the next largest.
    """

    rule: int
    level: float

    def binds(self, length: int) -> bool:
        """Say whether the limit can exclude any unit vector of this length."""
        return self.level < (math.sqrt(length) - 1e-12 if self.rule == BOUND else length)


FREE = Limit(BOUND, math.inf)


def project(z: Floats, limit: Limit) -> Floats:
    """Return the unit vector w within `limit` that maximises z'w, or zeros if z is zero.

    It is exact, and takes time O(len(z)): the threshold is found by selection, with no sort and
    no bisection. `SOFT` solves the problem for the L1 bound that its result happens to have.
    Among tied entries the first win, except that `SOFT` drops all that tie with the cut.

    >>> project(np.array([4.0, -5.0, 1.0]), Limit(SOFT, 2))
    array([ 0.6, -0.8,  0. ])
    >>> project(np.array([4.0, -5.0, 1.0]), Limit(BOUND, 1.4))
    array([ 0.6, -0.8,  0. ])
    """
    return project_with_length(z, limit)[0]


def project_with_length(z: Floats, limit: Limit) -> tuple[Floats, float]:
    """Return `project(z, limit)`, and the length that thresholded z had before scaling."""
    out = np.empty(len(z))
    z = np.require(z, np.float64, ["C", "W"])
    return out, project_into(z, limit.rule, float(limit.level), out)


@kernel
def project_into(z: Floats, rule: int, level: float, out: Floats) -> float:
    """Write the projection to `out`, which is not `z`. Return its length before scaling."""
    largest = _largest_size(z)
    scale = 1.0 / largest if largest > 0 else 0.0
    for i in range(len(z)):
        out[i] = abs(z[i]) * scale
    if largest == 0:
        return 0.0
    if rule == BOUND:
        _shrink_to_bound(z, scale, level, out)
    elif level < len(z):
        _keep_largest(z, scale, int(level), rule == SOFT, out)
    squares = 0.0
    for i in range(len(z)):
        squares += out[i] * out[i]
    inverse = 1.0 / math.sqrt(squares)
    for i in range(len(z)):
        out[i] = math.copysign(out[i] * inverse, z[i]) if out[i] > 0 else 0.0
    return largest / inverse


@inlined
def _largest_size(z: Floats) -> float:
    # Sizes order as their bit patterns do, and a maximum of integers vectorises.
    bits, largest = z.view(np.int64), 0
    for i in range(len(z)):
        largest = max(largest, bits[i] & 0x7FFF_FFFF_FFFF_FFFF)
    return np.int64(largest).view(np.float64)


@inlined
def _shrink_to_bound(z: Floats, scale: float, bound: float, sizes: Floats) -> None:
    """Soft-threshold `sizes`, whose largest is 1, until their L1 norm is `bound` times their L2."""
    total, squares, n_tied = 0.0, 0.0, 0
    for i in range(len(sizes)):
        total += sizes[i]
        squares += sizes[i] * sizes[i]
        n_tied += sizes[i] >= 1 - _TIE
    if total <= bound * math.sqrt(squares):
        return
    if n_tied >= bound * bound - _TIE:
        _share_among_ties(bound, sizes)
        return
    for i in range(len(sizes)):
        sizes[i] = 1 - sizes[i]  # Sums of gaps below the largest suffer no cancellation.
    reach = _widest_gap(bound, sizes)
    for i in range(len(sizes)):
        excess = reach - (1 - abs(z[i]) * scale)
        sizes[i] = excess if excess > _TIE * reach else 0.0


@inlined
def _share_among_ties(bound: float, sizes: Floats) -> None:
    """Meet the bound with the first ⌈bound²⌉ tied entries. All but the last get equal weights."""
    k = math.ceil(bound * bound - _TIE)
    equal = (bound + math.sqrt(max(k - bound * bound, 0.0) / max(k - 1, 1))) / k
    last, n_left = bound - (k - 1) * equal, k
    for i in range(len(sizes)):
        is_kept = n_left > 0 and sizes[i] >= 1 - _TIE
        n_left -= is_kept
        sizes[i] = (equal if n_left else last) if is_kept else 0.0


@inlined
def _widest_gap(bound: float, gaps: Floats) -> float:
    """Return the t at which max(t - gaps, 0) has L1 / L2 = `bound`. It overwrites `gaps`."""
    n, ceiling = len(gaps), 1.0
    k, total, squares = 0, 0.0, 0.0  # Of the gaps that are known to be below t.
    while n:
        pivot = _pivot(gaps, n)
        k_to, total_to, squares_to = k, total, squares
        for i in range(n):
            gap = gaps[i] if gaps[i] <= pivot else 0.0
            k_to += gaps[i] <= pivot
            total_to += gap
            squares_to += gap * gap
        l1 = k_to * pivot - total_to
        l2_squared = (l1 - total_to) * pivot + squares_to
        if pivot > _TIE and l1 * l1 >= bound * bound * l2_squared:
            ceiling, n = pivot, _keep_between(gaps, n, -1.0, pivot)
        else:
            k, total, squares = k_to, total_to, squares_to
            n = _keep_between(gaps, n, pivot, 2.0)
    if k <= bound * bound:
        return ceiling
    spread = max(squares - total * total / k, 0.0)
    return min(total / k + bound * math.sqrt(spread / (k * (k - bound * bound))), ceiling)


@inlined
def _keep_largest(z: Floats, scale: float, k: int, shrink: bool, sizes: Floats) -> None:
    """Zero all but the `k` largest `sizes`, and if `shrink` take the next largest off those."""
    cut = _select(sizes, k + 1)
    n_above = 0
    for i in range(len(sizes)):
        size = abs(z[i]) * scale
        n_above += size > cut + _TIE
        sizes[i] = size - cut * shrink if size > cut + _TIE else 0.0
    if n_above == k or (shrink and n_above):
        return
    for i in range(len(sizes)):
        size = abs(z[i]) * scale
        if n_above < k and sizes[i] == 0 and size >= cut - _TIE and size > _TIE:
            sizes[i] = size
            n_above += 1


@inlined
def _select(sizes: Floats, rank: int) -> float:
    """Return the `rank`-th largest of `sizes`, which it overwrites."""
    n = len(sizes)
    while True:
        pivot, n_above, n_from = _pivot(sizes, n), 0, 0
        for i in range(n):
            n_above += sizes[i] > pivot
            n_from += sizes[i] >= pivot
        if rank <= n_above:
            n = _keep_between(sizes, n, pivot, 2.0)
        elif rank > n_from and n_from:
            n, rank = _keep_between(sizes, n, -1.0, pivot), rank - n_from
        else:
            return pivot


@inlined
def _pivot(values: Floats, n: int) -> float:
    a, b, c = values[n // 4], values[n // 2], values[3 * n // 4]
    return max(min(a, b), min(max(a, b), c))  # type: ignore[no-any-return]


@inlined
def _keep_between(values: Floats, n: int, low: float, high: float) -> int:
    """Move those of the first `n` values that are strictly between the two to the front."""
    n_kept = 0
    for i in range(n):
        value = values[i]
        values[np.uint64(n_kept)] = value  # No branch: it would be mispredicted half the time.
        n_kept += (value > low) & (value < high)
    return n_kept
