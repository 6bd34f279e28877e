"""One small non-negative least-squares problem for each row: four ways to improve it.

Each row's x ≥ 0 lowers `½ xᵀGx - (pull - linear)·x`. With the other side's factors Y and the
row's values v, G is YᵀY and `pull` is Yᵀv. Every step is a descent, and returns its gain to first
order, -gradient·move: at least the true gain, and free of cancellation.
"""

from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.row_solvers.gram import BATCH, add_cells, factorise, solve_lower, solve_upper
from lacunar.compute.simd import at, at_least, epsilon, lanes, load, store, total, zeros
from lacunar.compute.sparse.cells import Cells, PerRow, Written
from lacunar.runtime.threads import parallel_map, spans

CD, MU, ALS, PG = range(4)
"""Coordinate descent, a multiplicative update, the exact solution, and projected gradient."""

ROWS_AT_ONCE = 2048
# Steps for each row in one sweep of PG, and of CD where a row has its own G. Judgements: more make
# fewer, slower sweeps, and forming a row's G costs more than several passes over it.
_GRADIENT_STEPS, _OWN_PASSES = 8, 4


class Shared(NamedTuple):
    """What the problems of all rows have in common, padded as the factors are.

    Of the `rank` factors the first `n_free` move. A multiplicative update keeps values above
    `negligible`: it could never leave 0, and would crawl through the denormal numbers.
    """

    matrix: Floats
    linear: Floats
    rank: int
    n_free: int
    negligible: float


def improve_alike(factors: Floats, pulls: Floats, shared: Shared, solver: int) -> float:
    """Improve rows whose G is `shared.matrix`. A step takes time O(rank²) for each row."""

    def improve(rows: slice) -> float:
        if solver == CD:
            return _descend_side_by_side(factors[rows], pulls[rows], *shared[:4])
        return _improve_alike(factors[rows], pulls[rows], *shared, solver)

    return sum(parallel_map(improve, spans(len(factors), ROWS_AT_ONCE)))


def improve_each(
    cells: Cells,
    factors: Floats,
    other: Floats,
    pulls: Floats | None,
    ridges: Floats,
    shared: Shared,
    solver: int,
) -> float:
    """Improve rows whose G is `shared.matrix + ridge I + Σ_cells weight y yᵀ`, y in `other`.

    With `pulls`, the cells' values are the weights. Without, they are targets of weight 1.
    Time O(cells × rank²).
    """
    given = PerRow(factors[:0] if pulls is None else pulls)
    offsets = np.zeros(len(other), other.dtype)
    per_row = Written(factors), given, PerRow(ridges)
    return float(cells.run(_improve_each, *per_row, other, offsets, *shared, solver))


@kernel
def _descend_side_by_side(
    factors: Floats, pulls: Floats, gram: Floats, linear: Floats, rank: int, n_free: int
) -> float:
    """One pass of coordinate descent, with a row in each lane of the vectors."""
    width, n_lanes, gain = factors.shape[1], lanes(factors), 0.0
    tiles = np.zeros((2, width * n_lanes), factors.dtype)
    x, pull = tiles[0], tiles[1]
    for first in range(0, len(factors), n_lanes):
        size = min(n_lanes, len(factors) - first)
        if size < n_lanes:
            tiles.fill(0)
        for r in range(size):
            for a in range(rank):
                x[np.uint64(a * n_lanes + r)] = at(factors, (first + r) * width + a)
                pull[np.uint64(a * n_lanes + r)] = (
                    at(pulls, (first + r) * width + a) - linear[np.uint64(a)]
                )
        gains = zeros(x)
        for a in range(n_free):
            if not gram[a, a] > 0:
                continue
            s, t, u, v = zeros(x) - load(pull, a * n_lanes), zeros(x), zeros(x), zeros(x)
            for b in range(0, rank, 4):
                s += at(gram, a * width + b) * load(x, b * n_lanes)
                t += at(gram, a * width + b + 1) * load(x, (b + 1) * n_lanes)
                u += at(gram, a * width + b + 2) * load(x, (b + 2) * n_lanes)
                v += at(gram, a * width + b + 3) * load(x, (b + 3) * n_lanes)
            slope, old = (s + t) + (u + v), load(x, a * n_lanes)
            new = at_least(old - slope * (1 / gram[a, a]), 0)
            store(x, a * n_lanes, new)
            gains += slope * (old - new)
        gain += total(gains)
        for r in range(size):
            for a in range(n_free):
                factors[np.uint64(first + r), np.uint64(a)] = at(x, a * n_lanes + r)
    return gain


@kernel
def _improve_alike(
    factors: Floats,
    pulls: Floats,
    gram: Floats,
    linear: Floats,
    rank: int,
    n_free: int,
    negligible: float,
    solver: int,
) -> float:
    width, gain = factors.shape[1], 0.0
    work, free = np.zeros((width + 5, width), factors.dtype), np.empty(width, np.int64)
    for i in range(len(factors)):
        gain += _step(
            factors[i], pulls[i], gram, linear, rank, n_free, negligible, solver, work, free
        )
    return gain


@kernel
def _improve_each(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    factors: Floats,
    pulls: Floats,
    ridges: Floats,
    other: Floats,
    offsets: Floats,
    matrix: Floats,
    linear: Floats,
    rank: int,
    n_free: int,
    negligible: float,
    solver: int,
) -> float:
    width, n_lanes, gain = factors.shape[1], lanes(factors), 0.0
    work, free = np.zeros((width + 5, width), factors.dtype), np.empty(width, np.int64)
    gram, pull = np.empty((width, width), factors.dtype), np.empty(width, factors.dtype)
    scratch = np.empty((BATCH, width), factors.dtype)
    for i in range(len(factors)):
        for f in range(0, width * width, n_lanes):
            store(gram, f, load(matrix, f))
        for f in range(0, width, n_lanes):
            store(pull, f, load(pulls, i * width + f) if len(pulls) else zeros(pull))
        if len(pulls):
            for p in range(indptr[i], indptr[i + 1]):
                y = other[indices[p]]
                for a in range(rank):
                    _add_multiple(gram, a * width, values[p] * y[a], y, 0, width)
        else:
            add_cells(
                indptr[i], indptr[i + 1], indices, values, other, offsets, scratch, gram, pull
            )
        for a in range(rank):
            gram[a, a] += ridges[i]
            for b in range(a):
                gram[np.uint64(a), np.uint64(b)] = at(gram, b * width + a)
        gain += _step(factors[i], pull, gram, linear, rank, n_free, negligible, solver, work, free)
    return gain


@kernel
def _step(
    x: Floats,
    pull: Floats,
    gram: Floats,
    linear: Floats,
    rank: int,
    n_free: int,
    negligible: float,
    solver: int,
    work: Floats,
    free: Offsets,
) -> float:
    """Improve one row. `work` has five rows more than G."""
    slope, gain = work[0], 0.0
    _multiply(gram, rank, x, slope)
    if solver == MU:  # Lee and Seung (2001).
        for a in range(n_free):
            up, down = pull[a] + max(-linear[a], 0), slope[a] + max(linear[a], 0)
            new = x[a] * up / down if down > 0 else 0.0
            gain += (down - up) * (x[a] - max(new, negligible))
            x[a] = max(new, negligible)
        return gain
    size = 0.0
    for a in range(rank):
        slope[a] += linear[a] - pull[a]
        size += (pull[a] - linear[a]) ** 2 / gram[a, a] if gram[a, a] > 0 else 0.0
    if solver == PG:
        for _ in range(_GRADIENT_STEPS):
            gain += _follow_gradient(x, slope, gram, n_free, work[1], work[2])
        return gain
    rounding = size * (8 * epsilon(x)) ** 2
    for attempt in range(_OWN_PASSES if solver == CD else 3 * n_free + 10):
        more = _pass_over_coordinates(x, slope, gram, n_free)
        gain += more
        if attempt and more <= rounding:
            break
        if solver == ALS:
            gain += _solve_on_support(x, slope, gram, n_free, work, free)
    return gain


@inlined
def _pass_over_coordinates(x: Floats, slope: Floats, gram: Floats, n_free: int) -> float:
    gain = 0.0
    for a in range(n_free):
        if gram[a, a] > 0 and (x[a] > 0 or slope[a] < 0):
            move = max(-slope[a] / gram[a, a], -x[a])
            gain -= slope[a] * move
            x[a] += move
            _add_multiple(slope, 0, move, gram, a * len(x), len(x))
    return gain


@inlined
def _solve_on_support(
    x: Floats, slope: Floats, gram: Floats, n_free: int, work: Floats, free: Offsets
) -> float:
    """Take Newton steps on the positive entries, dropping each that reaches 0 (Lawson, Hanson)."""
    inverses, target, half, move = work[1], work[2], work[3], work[4]
    damping, gain = 1 + 16 * epsilon(x), 0.0  # G may be singular.
    for _ in range(n_free):
        size = 0
        for a in range(n_free):
            free[size] = a
            size += x[a] > 0
        width = -(-size // lanes(x)) * lanes(x)
        root = work[5:].ravel()[: width * width].reshape(width, width)
        root.fill(0)
        target.fill(0)
        for a in range(size):
            target[a] = -slope[free[a]]
            for b in range(a, size):
                root[np.uint64(a), np.uint64(b)] = at(gram, free[a] * len(x) + at(free, b))
            root[a, a] *= damping
        factorise(root, size, inverses)
        solve_lower(root, size, inverses, target, half)
        solve_upper(root, size, inverses, half, move)
        length, blocker = 1.0, -1
        for a in range(size):
            if x[free[a]] + length * move[a] < 0:
                length, blocker = -x[free[a]] / move[a], a
        for a in range(size):
            gain += length * half[a] ** 2
            old = x[free[a]]
            x[free[a]] = 0.0 if a == blocker else max(old + length * move[a], 0.0)
            _add_multiple(slope, 0, x[free[a]] - old, gram, free[a] * len(x), len(x))
        if blocker < 0:
            break
    return gain


@inlined
def _follow_gradient(
    x: Floats, slope: Floats, gram: Floats, n_free: int, move: Floats, image: Floats
) -> float:
    """Search exactly along the gradient, project onto x ≥ 0, then search towards that point."""
    for a in range(n_free):
        move[a] = -slope[a] if x[a] > 0 or slope[a] < 0 else 0.0
    length = _best_length(slope, gram, n_free, move, image)
    for a in range(n_free):
        move[a] = max(length * move[a], -x[a])
    length, gain = min(_best_length(slope, gram, n_free, move, image), 1.0), 0.0
    for a in range(n_free):
        gain -= length * slope[a] * move[a]
        x[a] = max(x[a] + length * move[a], 0.0)
    _add_multiple(slope, 0, length, image, 0, len(x))
    return gain


@inlined
def _best_length(slope: Floats, gram: Floats, n_free: int, move: Floats, image: Floats) -> float:
    _multiply(gram, n_free, move, image)
    fall, curvature = 0.0, 0.0
    for a in range(n_free):
        fall -= np.float64(slope[a]) * move[a]
        curvature += np.float64(image[a]) * move[a]
    return fall / curvature if curvature > 0 and fall > 0 else 0.0


@inlined
def _multiply(gram: Floats, size: int, x: Floats, out: Floats) -> None:
    """Write the product of G and the first `size` entries of `x`."""
    for f in range(0, len(x), lanes(x)):
        sums = zeros(x)
        for a in range(size):
            sums += at(x, a) * load(gram, a * len(x) + f)
        store(out, f, sums)


@inlined
def _add_multiple(out: Floats, to: int, factor: float, y: Floats, start: int, width: int) -> None:
    for f in range(0, width, lanes(out)):
        store(out, to + f, load(out, to + f) + factor * load(y, start + f))
