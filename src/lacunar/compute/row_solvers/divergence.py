"""One small non-negative Poisson regression for each row: the Kullback-Leibler side of NMF.

Each row's x ≥ 0 lowers `-Σ_cells value log(y·x) + (cost + linear)·x + ½ xᵀ(matrix + ridge I)x`,
where y is the cell's row of the other side. Steps return their gains as in `nonnegative`.
"""

import numpy as np

from lacunar.compute import simd
from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.row_solvers.nonnegative import ALS, PG, ROWS_AT_ONCE, Shared
from lacunar.compute.simd import at, epsilon, four, lane, lanes, load, store, total, zeros
from lacunar.compute.sparse.cells import Cells, PerRow, Written
from lacunar.runtime.threads import parallel_map, spans

_AHEAD, _CACHE = 24, 1 << 20  # Rows of a side that outgrows the cache are fetched early.
# Steps for each row in one sweep of PG and of ALS. Judgements: more make fewer, slower sweeps.
_GRADIENT_STEPS, _MOST_PASSES = 4, 1000


def ratio_product(cells: Cells, factors: Floats, other: Floats, floor: float) -> Floats:
    """Return `(cells / (factors @ other.T + floor)) @ other`, in one pass over the cells."""
    out = simd.aligned_zeros(len(factors), factors.shape[1], factors.dtype)
    cells.run(_multiply_ratios, PerRow(factors), other, floor, Written(out))
    return out


def rescale(factors: Floats, pulls: Floats, costs: Floats, ridges: Floats, shared: Shared) -> float:
    """Make the multiplicative update, given `ratio_product`'s `pulls`. `costs` may be empty."""
    is_curved = bool(shared.matrix.any() or ridges.any())
    gains = parallel_map(
        lambda rows: _rescale(
            factors[rows], pulls[rows], costs[rows], ridges[rows], *shared, is_curved
        ),
        spans(len(factors), ROWS_AT_ONCE),
    )
    return sum(gains)


def descend(
    cells: Cells,
    factors: Floats,
    other: Floats,
    costs: Floats,
    ridges: Floats,
    shared: Shared,
    solver: int,
    floor: float,
) -> float:
    """Take damped Newton steps along coordinates or the gradient. `ALS` goes on to the optimum."""
    per_row = Written(factors), PerRow(costs), PerRow(ridges)
    return float(cells.run(_descend, *per_row, other, *shared[:4], solver, floor))


@kernel
def _multiply_ratios(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    factors: Floats,
    other: Floats,
    floor: float,
    out: Floats,
) -> None:
    width, n_lanes = other.shape[1], lanes(other)
    is_large = other.nbytes > _CACHE and len(indices) >= 4
    for i in range(len(factors)):
        row, stop, last = i * width, indptr[i + 1], indptr[i + 1] - 1
        for p in range(indptr[i], stop, 4):
            q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)
            if p + 4 <= stop:
                value = simd.load_four(values, p, other)
            else:  # The last cell repeats, with the value 0.
                value = four(other, at(values, p), at(values, q), at(values, r), 0)
                value = value * four(other, 1, q > p, r > q, 0)
            a, b = at(indices, p) * width, at(indices, q) * width
            c, d = at(indices, r) * width, at(indices, s) * width
            dot_a, dot_b, dot_c, dot_d = zeros(other), zeros(other), zeros(other), zeros(other)
            ahead = min(p + _AHEAD, len(indices) - 4)
            for f in range(0, width, n_lanes):
                if is_large:
                    for k in range(4):
                        simd.prefetch(other, at(indices, ahead + k) * width + f)
                x = load(factors, row + f)
                dot_a += x * load(other, a + f)
                dot_b += x * load(other, b + f)
                dot_c += x * load(other, c + f)
                dot_d += x * load(other, d + f)
            ratio = value / (simd.four_totals(dot_a, dot_b, dot_c, dot_d) + floor)
            for f in range(0, width, n_lanes):
                part = lane(ratio, 0) * load(other, a + f) + lane(ratio, 1) * load(other, b + f)
                part += lane(ratio, 2) * load(other, c + f) + lane(ratio, 3) * load(other, d + f)
                store(out, row + f, load(out, row + f) + part)


@kernel
def _rescale(
    factors: Floats,
    pulls: Floats,
    costs: Floats,
    ridges: Floats,
    matrix: Floats,
    linear: Floats,
    rank: int,
    n_free: int,
    negligible: float,
    is_curved: bool,
) -> float:
    """Minimise Lee and Seung's (2001) upper bound. With a ridge, that is a quadratic's root."""
    width, gain = factors.shape[1], 0.0
    work = np.zeros((2, width), factors.dtype)
    bend, cost = work[0], work[1]
    zero, least = factors.dtype.type(0), factors.dtype.type(negligible)
    for i in range(len(factors)):
        x, up = factors[i], pulls[i]
        for f in range(0, width, lanes(x)):
            store(cost, f, load(linear, f) + (load(costs[i], f) if len(costs) else zeros(x)))
            if is_curved:
                sums = ridges[i] * load(x, f)
                for a in range(rank):
                    sums += at(x, a) * load(matrix, a * width + f)
                store(bend, f, sums)
        gains = zero
        for a in range(n_free):
            c, b, u = at(cost, a), at(bend, a) + at(bend, a), at(up, a) + at(up, a)
            radical = np.sqrt(c * c + b * u)
            above, below = (u, radical + c) if c > 0 else (radical - c, b)  # No cancellation.
            new = at(x, a) * above / below if below > 0 else zero
            new = new if new > least else least
            gains += (c + at(bend, a) - at(up, a)) * (at(x, a) - new)
            x[np.uint64(a)] = new
        gain += float(gains)
    return gain


@kernel
def _descend(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    factors: Floats,
    costs: Floats,
    ridges: Floats,
    other: Floats,
    matrix: Floats,
    linear: Floats,
    rank: int,
    n_free: int,
    solver: int,
    floor: float,
) -> float:
    width, n_lanes, longest, gain = other.shape[1], lanes(other), 0, 0.0
    for i in range(len(factors)):
        longest = max(longest, indptr[i + 1] - indptr[i])
    # One row's cells, a line for each factor, then their values, predictions and one direction.
    lines = np.empty((rank + 3) * (longest + n_lanes), other.dtype)
    smooth, move, still = np.empty(rank), np.zeros(rank), np.zeros(rank)
    for i in range(len(factors)):
        x, count, mass = factors[i], indptr[i + 1] - indptr[i], 0.0
        n = -(-count // n_lanes) * n_lanes
        for line in range(rank + 3 if n else 0):
            store(lines, (line + 1) * n - n_lanes, zeros(lines))
        for c in range(count):
            p = indptr[i] + c
            for f in range(0, width, n_lanes):
                simd.prefetch(other, at(indices, min(p + _AHEAD, len(indices) - 1)) * width + f)
            for a in range(rank):
                lines[np.uint64(a * n + c)] = at(other, at(indices, p) * width + a)
            lines[rank * n + c] = values[p]
            mass += values[p]
        for a in range(rank):  # The gradient of all but the logarithms.
            smooth[a] = linear[a] + ridges[i] * x[a] + (costs[i, a] if len(costs) else 0.0)
            for b in range(rank):
                smooth[a] += at(matrix, a * width + b) * at(x, b)
            move[a] = x[a]
        _combine(lines, n, rank, move, (rank + 1) * n, floor)

        rounding = mass * (64 * epsilon(x)) ** 1.5
        for _ in range(_MOST_PASSES if solver == ALS else _GRADIENT_STEPS if solver == PG else 1):
            if solver == PG:
                more = _follow_gradient(
                    x, smooth, matrix, ridges[i], lines, n, n_free, floor, move, still
                )
            else:
                more = _pass_over_coordinates(x, smooth, matrix, ridges[i], lines, n, n_free, floor)
            gain += more
            if more <= rounding:
                break
    return gain


@inlined
def _pass_over_coordinates(
    x: Floats,
    smooth: Floats,
    matrix: Floats,
    ridge: float,
    lines: Floats,
    n: int,
    n_free: int,
    floor: float,
) -> float:
    rank, gain = len(smooth), 0.0
    for a in range(n_free):
        pull, curvature, steepest = _along(lines, n, rank, a * n)
        slope, curvature = smooth[a] - pull, curvature + matrix[a, a] + ridge
        # The curvature of -log grows as x falls, so a plain Newton step down would overshoot.
        damped = curvature + steepest * max(slope, 0.0)
        move = max(-slope / damped, -x[a]) if damped > 0 else -x[a] if slope > 0 else 0.0
        if move:
            x[a] += move
            gain -= slope * move
            smooth[a] += ridge * move
            for b in range(rank):
                smooth[b] += move * at(matrix, a * len(x) + b)
            _advance(lines, n, rank, a * n, move, floor)
    return gain


@inlined
def _follow_gradient(
    x: Floats,
    smooth: Floats,
    matrix: Floats,
    ridge: float,
    lines: Floats,
    n: int,
    n_free: int,
    floor: float,
    back: Floats,
    slopes: Floats,
) -> float:
    """Take a projected gradient step, damped like a coordinate step. `back` is minus the move."""
    rank, direction = len(smooth), (len(smooth) + 2) * n
    for a in range(n_free):
        slopes[a] = smooth[a] - _along(lines, n, rank, a * n)[0]
        back[a] = slopes[a] if x[a] > 0 or slopes[a] < 0 else 0.0
    length = fall = 0.0
    for is_projected in False, True:
        _combine(lines, n, n_free, back, direction, 0.0)
        _, curvature, steepest = _along(lines, n, rank, direction)
        fall = 0.0
        for a in range(n_free):
            fall += slopes[a] * back[a]
            curvature += ridge * back[a] ** 2
            for b in range(n_free):
                curvature += back[a] * matrix[a, b] * back[b]
        if not fall > 0:
            return 0.0
        if is_projected:
            length = fall / max(curvature + steepest * fall, fall)
        else:
            for a in range(n_free):
                back[a] = min(back[a] * fall / curvature, x[a]) if curvature > 0 else x[a]
    for a in range(n_free):
        x[a] = max(x[a] - length * back[a], 0.0)
        smooth[a] -= length * ridge * back[a]
        for b in range(rank):
            smooth[b] -= length * back[a] * matrix[a, b]
    _advance(lines, n, rank, direction, -length, floor)
    return length * fall


@inlined
def _along(lines: Floats, n: int, rank: int, direction: int) -> tuple[float, float, float]:
    """With r a direction's share of each prediction, return Σ value r, Σ value r² and max r."""
    pulls, curvatures, steepest = zeros(lines), zeros(lines), zeros(lines)
    for c in range(0, n, lanes(lines)):
        share = load(lines, direction + c) / load(lines, (rank + 1) * n + c)
        weighted = share * load(lines, rank * n + c)
        pulls += weighted
        curvatures += weighted * share
        steepest = simd.at_least(share, steepest)
    return (
        np.float64(total(pulls)),
        np.float64(total(curvatures)),
        np.float64(simd.largest(steepest)),
    )


@inlined
def _advance(lines: Floats, n: int, rank: int, direction: int, length: float, floor: float) -> None:
    for c in range(0, n, lanes(lines)):
        moved = load(lines, (rank + 1) * n + c) + length * load(lines, direction + c)
        store(lines, (rank + 1) * n + c, simd.at_least(moved, floor))


@inlined
def _combine(lines: Floats, n: int, size: int, weights: Floats, to: int, start: float) -> None:
    for c in range(0, n, lanes(lines)):
        sums = zeros(lines) + start
        for a in range(size):
            sums += weights[a] * load(lines, a * n + c)
        store(lines, to + c, sums)
