"""One small ridge regression for each row, by conjugate gradients."""

from dataclasses import dataclass

import numpy as np

from lacunar.compute import simd
from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.simd import at, four, lane, lanes, load, store, total, zeros
from lacunar.compute.sparse.cells import Cells, PerRow, Written

_CACHE = 256 << 10  # A row whose factors take more bytes than this is fetched anew in each pass.
_OUTER_CACHE, _TILE = 8 << 20, 1 << 20
_CELLS_A_VISIT = 32  # Fewer would not repay the jump from one row to the next.
# With so many cells a factor, a row's equations are near the average ones that precondition them.
# On five tables one step then came within 0.02% of the objective of two, for up to 28% less work.
_CELLS_A_FACTOR = 4
_USUAL_WIDTH = 64  # Most models' default. Known when compiling, it unrolls the loops: 14% less.
_AHEAD = 12  # How many cells before its use a factor row is fetched.


@dataclass(frozen=True)
class Regression:
    """The problem that each row's factors x solve, given the other side's factors y:

        minimise  Σ_cells [c (t - y·x)² - u (y·x)²]  +  xᵀ base x  +  ridge Σ_f shape_f x_f²

    On ratings, t is the cell's value, c = 1 and u = 0. With a `confidence`, t = 1,
    c = 1 + confidence × value and u = 1. That is implicit feedback, provided that YᵀY is
    given as `base`: it counts every cell as a zero of weight 1 (Hu, Koren and Volinsky, 2008).

    Attributes
    ----------
    other
        The y, laid out by `simd.padded`.
    popularity
        How many cells each y has. It guides the preconditioner only.
    base
        A matrix, or the diagonal of one that has nothing else, which saves width² for each row.
    shape
        Each factor's share of the ridge. Infinity holds that factor at its starting value.
    """

    other: Floats
    popularity: Offsets
    base: Floats | float = 0.0
    shape: Floats | float = 1.0
    confidence: float | None = None

    def improve(
        self,
        cells: Cells,
        factors: Floats,
        ridge: Floats | float,
        *,
        steps: int | None = None,
        tol: float = 0.0,
        relaxation: float = 1.0,
    ) -> float:
        """Move each row of `factors` towards its solution, and return the summed objective.

        A row stops after `steps` steps, or once its relative error is about `tol`. Its move
        is then multiplied by `relaxation`. The objective falls for any value between 0 and 2.
        The default is 2 steps, and 1 for a long row: from a warm start, another sweep gains more
        than solving this one exactly. Time O(steps × cells × width).
        """
        dtype = self.other.dtype
        terms = np.zeros((4, self.other.shape[1]), dtype)
        is_free = np.isfinite(self.shape)
        base, coupling = np.asarray(self.base), terms[:0]
        if base.ndim == 2:
            coupling = simd.aligned_zeros(terms.shape[1], terms.shape[1], dtype)
            coupling[: len(base), : len(base)] = base
            base = coupling.diagonal().copy()
            coupling.flat[:: len(base) + 1] = 0
        terms[0], terms[1], terms[2] = base, np.where(is_free, self.shape, 0), is_free
        _weigh_squares(self.other, self.popularity, terms[3])
        row_steps = steps or np.where(cells.counts > _CELLS_A_FACTOR * self.other.shape[1], 1, 2)
        objective: float = cells.run(
            _improve_rows,
            Written(factors),
            PerRow(np.full(len(factors), ridge, dtype)),
            self.other,
            terms,
            coupling,
            -1.0 if self.confidence is None else float(self.confidence),
            PerRow(np.full(len(factors), row_steps)),
            float(tol),
            float(relaxation),
            self.other.nbytes // _TILE if self.other.nbytes > _OUTER_CACHE else None,
        )
        return objective

    def solve(self, cells: Cells, factors: Floats, ridge: Floats | float) -> float:
        """As `improve`, to the precision of the factors."""
        # Judgements: a little above rounding, and several times the steps of exact arithmetic.
        tol = 2e-6 if self.other.dtype == np.float32 else 1e-13
        return self.improve(cells, factors, ridge, steps=4 * self.other.shape[1] + 20, tol=tol)

    def fit(self, cells: Cells, ridge: Floats | float) -> Floats:
        """Return each row's solution, from a cold start."""
        factors = simd.aligned_zeros(cells.shape[0], self.other.shape[1], self.other.dtype)
        self.solve(cells, factors, ridge)
        return factors

    def contributions(self, indices: Indices, values: Floats, ridge: float, y: Floats) -> Floats:
        """Split y·x over one row's cells, where x is that row's solution with no factor held."""
        own, values = self.other[indices].astype(np.float64), values.astype(np.float64)
        if self.confidence is None:
            weights, pulls = np.ones(len(values)), values
        else:
            weights, pulls = self.confidence * values, 1 + self.confidence * values
        normal = (own.T * weights) @ own
        normal += self.base if np.ndim(self.base) == 2 else self.base * np.eye(len(normal))
        normal[np.diag_indices_from(normal)] += ridge * self.shape
        contributions: Floats = pulls * (own @ np.linalg.solve(normal, y.astype(np.float64)))
        return contributions


@kernel
def _weigh_squares(other: Floats, popularity: Offsets, out: Floats) -> None:
    """Write each factor's mean square over the cells, estimated from a few thousand rows."""
    width, n_cells = other.shape[1], 0
    for j in range(0, len(other), 1 + len(other) // 4096):
        n_cells += popularity[j] + 1
        for f in range(0, width, lanes(other)):
            y = load(other, j * width + f)
            store(out, f, load(out, f) + (popularity[j] + 1) * y * y)
    for f in range(width):
        out[f] /= max(n_cells, 1)


@kernel
def _improve_rows(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    factors: Floats,
    ridges: Floats,
    other: Floats,
    terms: Floats,
    coupling: Floats,
    confidence: float,
    steps: Offsets,
    tol: float,
    relaxation: float,
    most_tiles: int | None,
) -> float:
    """Solve the rows one by one or, if `other` outgrows the cache, all of them in step.

    In step, each pass takes `other` a tile at a time, and one fetch of it serves every row.
    """
    width, n_lanes = other.shape[1], lanes(other)
    n_tiles = n_together = 1
    if most_tiles is not None:  # Numba compiles the other case apart, without these loops.
        worthwhile = min(most_tiles, (indptr[-1] - indptr[0]) // (_CELLS_A_VISIT * len(indptr)))
        if worthwhile > 1:
            n_tiles, n_together = worthwhile, len(factors)
    work = np.empty((6, n_together, width), other.dtype)
    diagonal, inverse, residual = work[0], work[1], work[2]
    direction, image, move = work[3], work[4], work[5]
    figures, cursors = np.empty((4, n_together)), np.empty(n_together, np.int64)
    losses, weights, remaining, enough = figures[0], figures[1], figures[2], figures[3]
    objective = 0.0
    for first in range(0, len(factors), n_together):
        most_steps = 0
        for k in range(n_together):
            remaining[k], enough[k], most_steps = np.inf, 0, max(most_steps, steps[first + k])
            for f in range(0, width, n_lanes):
                ridge = ridges[first + k] * load(terms, width + f)
                store(diagonal, k * width + f, load(terms, f) + ridge)
                store(direction, k * width + f, load(factors, (first + k) * width + f))
                store(move, k * width + f, zeros(other))

        for n_steps in range(most_steps + 1):  # The first pass finds the residual, with no step.
            n_moving = 0
            for k in range(n_together):
                if remaining[k] <= enough[k]:
                    continue
                own, penalty, cursors[k] = k * width, zeros(other), indptr[first + k]
                for f in range(own, own + width, n_lanes):
                    p = load(direction, f)
                    store(image, f, zeros(other) - load(diagonal, f) * p)
                    penalty += load(diagonal, f) * p * p
                losses[k] = total(penalty) + _couple(coupling, direction, image, own)
                weights[k], n_moving = 0, n_moving + 1
            if not n_moving:
                break

            is_first = n_steps == 0
            for tile in range(1, n_tiles + 1):
                for k in range(n_together):
                    if remaining[k] <= enough[k]:
                        continue
                    start, stop = cursors[k], indptr[first + k + 1]
                    if most_tiles is not None and tile < n_tiles:
                        edge = len(other) * tile // n_tiles
                        stop = cursors[k] = _first_beyond(edge, indices, start, stop)
                        _fetch_cells(indices, values, cursors[min(k + 2, n_together - 1)])
                    is_far = is_first or n_tiles > 1 or (stop - start) * other.strides[0] > _CACHE
                    accumulate = n_steps < steps[first + k]  # The last needs curvature alone.
                    visit = (
                        start, stop, indices, values, other, confidence,
                        direction, image, k * width, is_first, accumulate, is_far,
                    )  # fmt: skip
                    loss, weight = (
                        _visit(_USUAL_WIDTH, *visit)
                        if width == _USUAL_WIDTH
                        else _visit(width, *visit)
                    )
                    losses[k] += loss
                    weights[k] += weight

            for k in range(n_together):
                own, progress, size = k * width, zeros(other), zeros(other)
                if is_first:
                    # Jacobi preconditioner. Mean squares over all rows stand in for this row's.
                    for f in range(0, width, n_lanes):
                        scale = load(diagonal, own + f) + weights[k] * load(terms, 3 * width + f)
                        x, r = load(direction, own + f), load(image, own + f)
                        m = load(terms, 2 * width + f) * scale / (scale * scale + 1e-30)
                        store(inverse, own + f, m)
                        store(residual, own + f, r)
                        store(direction, own + f, m * r)
                        progress += m * r * r
                        size += scale * x * x
                    objective, remaining[k] = objective + losses[k], total(progress)
                    enough[k] = tol * tol * (total(size) + remaining[k]) + 1e-30
                elif remaining[k] > enough[k] and losses[k] > 0:
                    length = remaining[k] / losses[k]
                    objective -= relaxation * (2 - relaxation) * length * remaining[k]
                    for f in range(own, own + width, n_lanes):
                        r = load(residual, f) + length * load(image, f)
                        store(move, f, load(move, f) + length * load(direction, f))
                        store(residual, f, r)
                        progress += load(inverse, f) * r * r
                    momentum = total(progress) / remaining[k]
                    remaining[k] = total(progress) if n_steps < steps[first + k] else 0
                    for f in range(own, own + width, n_lanes):
                        p = load(inverse, f) * load(residual, f) + momentum * load(direction, f)
                        store(direction, f, p)
                else:
                    remaining[k] = 0

        for f in range(0, n_together * width, n_lanes):
            row = first * width + f
            store(factors, row, load(factors, row) + relaxation * load(move, f))
    return objective


@inlined
def _fetch_cells(indices: Indices, values: Floats, start: int) -> None:
    for p in range(start, start + 2 * _CELLS_A_VISIT, 16):
        simd.prefetch(indices, p)
        simd.prefetch(values, p)


@inlined
def _first_beyond(edge: int, indices: Indices, start: int, stop: int) -> int:
    """Return about where a row reaches column `edge`, in whole groups of four cells."""
    while start + 16 < stop and at(indices, start + 16) < edge:
        start += 16
    while start + 4 <= stop and at(indices, start) < edge:
        start += 4
    return start


@inlined
def _couple(coupling: Floats, x: Floats, out: Floats, own: int) -> float:
    """Subtract `coupling @ x` from `out`, and return `x @ coupling @ x`. It may be empty."""
    width, product = len(coupling), zeros(x)
    for f in range(0, width, lanes(x)):
        a, b, c, d = zeros(x), zeros(x), zeros(x), zeros(x)
        for k in range(0, width, 4):
            a += at(x, own + k) * load(coupling, k * width + f)
            b += at(x, own + k + 1) * load(coupling, (k + 1) * width + f)
            c += at(x, own + k + 2) * load(coupling, (k + 2) * width + f)
            d += at(x, own + k + 3) * load(coupling, (k + 3) * width + f)
        image = (a + b) + (c + d)
        store(out, own + f, load(out, own + f) - image)
        product += image * load(x, own + f)
    return float(total(product))


@inlined
def _visit(
    width: int,
    start: int,
    stop: int,
    indices: Indices,
    values: Floats,
    other: Floats,
    confidence: float,
    x: Floats,
    out: Floats,
    own: int,
    is_first: bool,
    accumulate: bool,
    is_far: bool,
) -> tuple[float, float]:
    """Pass over one row's cells, four at a time. Return their loss at `x`, and their weight.

    With `accumulate`, add minus half the loss's gradient to `out`. Unless `is_first` the targets
    count as 0, which makes these the curvature along `x`, and minus the normal matrix times `x`.
    The row starts at `own` in both. Factors that are `is_far` from the cache are fetched ahead.
    """
    last, is_implicit = stop - 1, confidence >= 0
    none, ones = four(other, 0, 0, 0, 0), four(other, 1, 1, 1, 1)
    losses, weights = none, none
    for p in range(start, stop, 4):
        q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)
        if p + 4 <= stop:
            live, value = ones, simd.load_four(values, p, other)
        else:  # The last cell repeats, with no weight.
            live = four(other, 1, q > p, r > q, s > r)
            value = four(other, at(values, p), at(values, q), at(values, r), at(values, s))
        a, b = at(indices, p) * width, at(indices, q) * width
        c, d = at(indices, r) * width, at(indices, s) * width
        if is_far and p + _AHEAD + 4 <= len(indices):
            for f in range(0, width, lanes(other)):
                for k in range(_AHEAD, _AHEAD + 4):
                    simd.prefetch(other, at(indices, p + k) * width + f)

        dot_a, dot_b, dot_c, dot_d = zeros(other), zeros(other), zeros(other), zeros(other)
        for f in range(0, width, lanes(other)):
            part = load(x, own + f)
            dot_a += part * load(other, a + f)
            dot_b += part * load(other, b + f)
            dot_c += part * load(other, c + f)
            dot_d += part * load(other, d + f)
        score = simd.four_totals(dot_a, dot_b, dot_c, dot_d)

        weight = live * confidence * value if is_implicit else live
        if not is_first:
            pull = none - weight * score
            losses -= pull * score
        elif is_implicit:
            pull = weight * (ones - score) + live
            losses += pull * (ones - score) - live * score
        else:
            pull = live * (value - score)
            losses += pull * pull
        weights += weight

        if accumulate:
            for f in range(0, width, lanes(other)):
                part = load(out, own + f) + lane(pull, 0) * load(other, a + f)
                part += lane(pull, 1) * load(other, b + f)
                part += lane(pull, 2) * load(other, c + f)
                store(out, own + f, part + lane(pull, 3) * load(other, d + f))
    return total(losses), total(weights)
