"""Each row's Gaussian posterior given the other side's factors: its mean, or a draw from it."""

from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.row_solvers.batched import SPARE_ROWS, put_system, solve_systems, take_solution
from lacunar.compute.row_solvers.gram import BATCH, add_cells, factorise, solve_lower
from lacunar.compute.simd import aligned_zeros, at, lanes, load, store, total, zeros
from lacunar.compute.sparse.cells import Cells, PerRow, Written
from lacunar.compute.sparse.pairs import dot
from lacunar.runtime.threads import parallel_map, spans

_PAIRS_AT_ONCE = 10_000


def draw_rows(
    cells: Cells,
    features: Floats,
    other: Floats,
    offsets: Floats,
    prior: Floats,
    pulls: Floats,
    noise: Floats,
    out: Floats,
) -> None:
    """Write to `out` a draw of each row's x, for the model `value = offset + y·x + error`.

    With a prior x ~ N(m, Λ⁻¹) and an error of variance σ², `prior` is σ²Λ, and a row's σ²Λm is
    `[1, its features] @ pulls`. `noise` holds draws from N(0, σ²), and is as wide as x.
    Time O(cells × width² + rows × width³).
    """
    model = other, offsets, prior, pulls
    cells.run(_draw_rows, PerRow(features), *model, PerRow(noise), Written(out))


def squared_error(cells: Cells, other: Floats, offsets: Floats, factors: Floats) -> float:
    """Return Σ error² in the same model."""
    return float(cells.run(_sum_squared_errors, other, offsets, PerRow(factors)))


class Draws(NamedTuple):
    """Several draws of the columns' side, and for each the rows' prior, as in `draw_rows`."""

    others: Floats
    offsets: Floats
    priors: Floats
    pulls: Floats
    size: int

    def means(self, cells: Cells, features: Floats) -> Floats:
        """Return each row's posterior mean under each draw: rows × draws × width."""
        n_draws, _, width = self.others.shape
        out = aligned_zeros(cells.shape[0] * n_draws, width, self.others.dtype)
        out = out.reshape(-1, n_draws, width)
        cells.run(_solve_draws, PerRow(features), *self, Written(out))
        return out

    def products(self, means: Floats, rows: Indices, columns: Indices) -> Floats:
        """Return y·x at some pairs of `means`' rows and the columns, summed over the draws."""
        out = np.empty(len(rows))
        parallel_map(
            lambda part: _sum_products(means, self.others, rows[part], columns[part], out[part]),
            spans(len(rows), _PAIRS_AT_ONCE),
        )
        return out

    def variances(self, cells: Cells, wanted: Cells) -> Floats:
        """Return each wanted cell's variance of y·x under each draw, over the error's variance."""
        out = np.empty((wanted.size, len(self.others)))
        ends = PerRow(wanted.indptr[:-1]), PerRow(wanted.indptr[1:])
        cells.run(_variances_by_draw, *ends, wanted.indices, *self, out)
        return out


@inlined
def _pull_of_prior(features: Floats, row: int, pulls: Floats, out: Floats) -> None:
    n_features, width = features.shape[1], pulls.shape[1]
    for f in range(0, width, lanes(pulls)):
        part = load(pulls, f)
        for k in range(n_features):
            part += at(features, row * n_features + k) * load(pulls, (k + 1) * width + f)
        store(out, f, part)


@inlined
def _normal_equations(
    start: int,
    stop: int,
    indices: Indices,
    values: Floats,
    other: Floats,
    offsets: Floats,
    prior: Floats,
    work: Floats,
    pull: Floats,
) -> None:
    """Add a row's cells to `pull`, and write its precision to the first rows of `work`."""
    width = other.shape[1]
    for f in range(0, width * width, lanes(other)):
        store(work, f, load(prior, f))
    add_cells(start, stop, indices, values, other, offsets, work[width:], work, pull)


@kernel
def _draw_rows(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    features: Floats,
    other: Floats,
    offsets: Floats,
    prior: Floats,
    pulls: Floats,
    noise: Floats,
    factors: Floats,
) -> None:
    width, size, n_lanes = other.shape[1], noise.shape[1], lanes(other)
    work = np.empty((width + BATCH, width), other.dtype)
    systems = np.zeros((size + SPARE_ROWS, size + 1, n_lanes), other.dtype)
    for first in range(0, len(factors), n_lanes):
        rows = range(first, min(first + n_lanes, len(factors)))
        for i in rows:
            start, stop, x = indptr[i], indptr[i + 1], factors[i]
            _pull_of_prior(features, i, pulls, x)
            _normal_equations(start, stop, indices, values, other, offsets, prior, work, x)
            put_system(systems, i - first, work, x)
            for f in range(size):
                systems[f, size, i - first] = noise[i, f]
        solve_systems(systems)
        for i in rows:
            take_solution(systems, i - first, factors[i])


@kernel
def _sum_squared_errors(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    other: Floats,
    offsets: Floats,
    factors: Floats,
) -> float:
    squares = 0.0
    for i in range(len(factors)):
        for p in range(indptr[i], indptr[i + 1]):
            j = at(indices, p)
            squares += (at(values, p) - at(offsets, j) - dot(factors, i, other, j)) ** 2
    return squares


@kernel
def _solve_draws(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    features: Floats,
    others: Floats,
    offsets: Floats,
    priors: Floats,
    pulls: Floats,
    size: int,
    out: Floats,
) -> None:
    """Draw follows draw, so that each stays in the cache. A lone row fills the lanes with them."""
    n_rows, n_draws, width = out.shape
    n_lanes, work = lanes(out), np.empty((width + BATCH, width), out.dtype)
    systems = np.zeros((size + SPARE_ROWS, size + 1, n_lanes), out.dtype)
    for first in range(0, n_rows * n_draws, n_lanes):
        jobs = range(first, min(first + n_lanes, n_rows * n_draws))
        for job in jobs:
            draw, i = job // n_rows, job % n_rows
            start, stop, x = indptr[i], indptr[i + 1], out[i, draw]
            _pull_of_prior(features, i, pulls[draw], x)
            _normal_equations(
                start, stop, indices, values, others[draw], offsets[draw], priors[draw], work, x
            )
            put_system(systems, job - first, work, x)
        solve_systems(systems)
        for job in jobs:
            take_solution(systems, job - first, out[job % n_rows, job // n_rows])


@kernel
def _sum_products(
    means: Floats, others: Floats, rows: Indices, columns: Indices, out: Floats
) -> None:
    n_draws, n_columns, width = others.shape
    for p in range(len(out)):
        sums = zeros(means)
        for draw in range(n_draws):
            x, y = (rows[p] * n_draws + draw) * width, (draw * n_columns + columns[p]) * width
            for f in range(0, width, lanes(means)):
                sums += load(means, x + f) * load(others, y + f)
        out[p] = total(sums)


@kernel
def _variances_by_draw(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    firsts: Offsets,
    lasts: Offsets,
    wanted: Indices,
    others: Floats,
    offsets: Floats,
    priors: Floats,
    pulls: Floats,
    size: int,
    out: Floats,
) -> None:
    width, dtype = others.shape[2], others.dtype
    root = np.empty((width + BATCH, width), dtype)
    y, half, inverses = np.zeros(width, dtype), np.zeros(width, dtype), np.empty(width, dtype)
    for draw in range(len(others)):
        other, offset, prior = others[draw], offsets[draw], priors[draw]
        for i in range(len(firsts)):
            start, stop = indptr[i], indptr[i + 1]
            _normal_equations(start, stop, indices, values, other, offset, prior, root, y)
            factorise(root, size, inverses)
            for p in range(firsts[i], lasts[i]):
                for f in range(0, width, lanes(others)):
                    store(y, f, load(other, wanted[p] * width + f))
                solve_lower(root, size, inverses, y, half)
                variance = 0.0
                for f in range(size):
                    variance += half[f] ** 2
                out[p, draw] = variance
