"""One small ridge regression for each row, by conjugate gradients."""

from dataclasses import dataclass

import numpy as np

from lacunar.compute.cells import Cells, PerRow, Written
from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.simd import (
    aligned_zeros,
    at,
    four,
    four_totals,
    lane,
    lanes,
    load,
    load_four,
    prefetch,
    store,
    total,
    zeros,
)

_CACHE = 256 << 10  # A row whose factors take more bytes than this is fetched anew in each pass.
_AHEAD = 12  # How many cells before its use a factor row is fetched.


@dataclass(frozen=True)
class Regression:
    """The problem that each row's factors x solve, given the other side's factors y:

        minimise  Σ_cells [c (t - y·x)² - u (y·x)²]  +  xᵀ base x  +  ridge Σ_f shape_f x_f²

    On ratings, t is the cell's value, c = 1 and u = 0. With a `confidence`, t = 1,
    c = 1 + confidence × value and u = 1. That is implicit feedback, provided that YᵀY is
    given as `base`: it accounts for every cell as a zero of weight 1.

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
        steps: int = 2,
        tol: float = 0.0,
        relaxation: float = 1.0,
    ) -> float:
        """Move each row of `factors` towards its solution, and return the summed objective.

        A row stops after `steps` steps, or once its relative error is about `tol`. It then goes
        `relaxation` times as far as they led, which lowers the objective for any value below 2.
        Time O(steps × cells × width).
        """
        dtype = self.other.dtype
        terms = np.zeros((4, self.other.shape[1]), dtype)
        is_free = np.isfinite(self.shape)
        base, coupling = np.asarray(self.base), terms[:0]
        if base.ndim == 2:
            coupling = aligned_zeros(terms.shape[1], terms.shape[1], dtype)
            coupling[: len(base), : len(base)] = base
            base = coupling.diagonal().copy()
            coupling.flat[:: len(base) + 1] = 0
        terms[0], terms[1], terms[2] = base, np.where(is_free, self.shape, 0), is_free
        _weigh_squares(self.other, self.popularity, terms[3])
        objective: float = cells.run(
            _improve_rows,
            Written(factors),
            PerRow(np.full(len(factors), ridge, dtype)),
            self.other,
            terms,
            coupling,
            -1.0 if self.confidence is None else float(self.confidence),
            steps,
            float(tol),
            float(relaxation),
        )
        return objective

    def solve(self, cells: Cells, factors: Floats, ridge: Floats | float) -> float:
        """As `improve`, to the precision of the factors."""
        tol = 2e-6 if self.other.dtype == np.float32 else 1e-13
        return self.improve(cells, factors, ridge, steps=4 * self.other.shape[1] + 20, tol=tol)

    def fit(self, cells: Cells, ridge: Floats | float) -> Floats:
        """Return each row's solution, from a cold start."""
        factors = aligned_zeros(cells.shape[0], self.other.shape[1], self.other.dtype)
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
    steps: int,
    tol: float,
    relaxation: float,
) -> float:
    width, n_lanes = other.shape[1], lanes(other)
    work = np.empty((6, width), other.dtype)
    diagonal, inverse, residual = work[0], work[1], work[2]
    direction, image, move = work[3], work[4], work[5]
    objective = 0.0
    for i in range(len(factors)):
        start, stop, row = indptr[i], indptr[i + 1], i * width
        penalty = zeros(other)
        for f in range(0, width, n_lanes):
            x, d = load(factors, row + f), load(terms, f) + ridges[i] * load(terms, width + f)
            store(diagonal, f, d)
            store(direction, f, x)
            store(residual, f, zeros(other) - d * x)
            store(move, f, zeros(other))
            penalty += d * x * x
        loss, weight = _visit(
            start, stop, indices, values, other, confidence, direction, residual, True, True
        )
        objective += loss + total(penalty) + _couple(coupling, direction, residual)

        # Jacobi preconditioner, with each factor's typical square in place of this row's own.
        progress, size = zeros(other), zeros(other)
        for f in range(0, width, n_lanes):
            scale = load(diagonal, f) + weight * load(terms, 3 * width + f)
            x, r = load(direction, f), load(residual, f)
            m = load(terms, 2 * width + f) * scale / (scale * scale + 1e-30)
            store(inverse, f, m)
            store(direction, f, m * r)
            progress += m * r * r
            size += scale * x * x
        remaining = total(progress)
        enough = tol * tol * (total(size) + remaining) + 1e-30

        for step in range(steps):
            if remaining <= enough:
                break
            is_last = step == steps - 1  # The last step needs the curvature alone.
            penalty = zeros(other)
            for f in range(0, width, n_lanes):
                p = load(direction, f)
                store(image, f, zeros(other) - load(diagonal, f) * p)
                penalty += load(diagonal, f) * p * p
            curvature, _ = _visit(
                start,
                stop,
                indices,
                values,
                other,
                confidence,
                direction,
                image,
                False,
                not is_last,
            )
            curvature += total(penalty) + _couple(coupling, direction, image)
            if not curvature > 0:
                break
            length = remaining / curvature
            objective -= relaxation * (2 - relaxation) * length * remaining
            progress = zeros(other)
            for f in range(0, width, n_lanes):
                r = load(residual, f) + length * load(image, f)
                store(move, f, load(move, f) + length * load(direction, f))
                store(residual, f, r)
                progress += load(inverse, f) * r * r
            momentum, remaining = total(progress) / remaining, total(progress)
            for f in range(0, width, n_lanes):
                p = load(inverse, f) * load(residual, f) + momentum * load(direction, f)
                store(direction, f, p)

        for f in range(0, width, n_lanes):
            store(factors, row + f, load(factors, row + f) + relaxation * load(move, f))
    return objective


@inlined
def _couple(coupling: Floats, x: Floats, out: Floats) -> float:
    """Take `coupling @ x` from `out`, and return its product with `x`. It may have no rows."""
    width, product = len(coupling), zeros(x)
    for f in range(0, width, lanes(x)):
        a, b, c, d = zeros(x), zeros(x), zeros(x), zeros(x)
        for k in range(0, width, 4):
            a += at(x, k) * load(coupling, k * width + f)
            b += at(x, k + 1) * load(coupling, (k + 1) * width + f)
            c += at(x, k + 2) * load(coupling, (k + 2) * width + f)
            d += at(x, k + 3) * load(coupling, (k + 3) * width + f)
        image = (a + b) + (c + d)
        store(out, f, load(out, f) - image)
        product += image * load(x, f)
    return float(total(product))


@inlined
def _visit(
    start: int,
    stop: int,
    indices: Indices,
    values: Floats,
    other: Floats,
    confidence: float,
    x: Floats,
    out: Floats,
    is_first: bool,
    accumulate: bool,
) -> tuple[float, float]:
    """Pass over one row's cells, four at a time. Return their loss at `x`, and their weight.

    With `accumulate`, add minus half the loss's gradient to `out`. Unless `is_first` the targets
    count as 0, which makes these the curvature along `x`, and minus the normal matrix times `x`.
    """
    width, last, is_implicit = other.shape[1], stop - 1, confidence >= 0
    none, ones = four(other, 0, 0, 0, 0), four(other, 1, 1, 1, 1)
    losses, weights = none, none
    is_uncached = is_first or (stop - start) * width * other.itemsize > _CACHE
    for p in range(start, stop, 4):
        q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)
        if p + 4 <= stop:
            live, value = ones, load_four(values, p, other)
        else:  # The last cell repeats, with no weight.
            live = four(other, 1, q > p, r > q, s > r)
            value = four(other, at(values, p), at(values, q), at(values, r), at(values, s))
        a, b = at(indices, p) * width, at(indices, q) * width
        c, d = at(indices, r) * width, at(indices, s) * width
        if is_uncached and p + _AHEAD + 4 <= len(indices):
            for f in range(0, width, lanes(other)):
                for k in range(_AHEAD, _AHEAD + 4):
                    prefetch(other, at(indices, p + k) * width + f)

        dot_a, dot_b, dot_c, dot_d = zeros(other), zeros(other), zeros(other), zeros(other)
        for f in range(0, width, lanes(other)):
            part = load(x, f)
            dot_a += part * load(other, a + f)
            dot_b += part * load(other, b + f)
            dot_c += part * load(other, c + f)
            dot_d += part * load(other, d + f)
        score = four_totals(dot_a, dot_b, dot_c, dot_d)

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
                part = load(out, f) + lane(pull, 0) * load(other, a + f)
                part += lane(pull, 1) * load(other, b + f)
                part += lane(pull, 2) * load(other, c + f)
                store(out, f, part + lane(pull, 3) * load(other, d + f))
    return total(losses), total(weights)
