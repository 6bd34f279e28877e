"""Each row's Gaussian posterior given the other side's factors: its mean, or a draw from it."""

from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.row_solvers.batched import SPARE_ROWS, put_system, solve_systems, take_solution
from lacunar.compute.row_solvers.gram import BATCH, add_cells, factorise, solve_lower
from lacunar.compute.simd import aligned_zeros, at, lanes, load, store, total, zeros
from lacunar.compute.sparse.cells import Cells, PerRow, Written
from lacunar.compute.sparse.pairs import dot
from lacunar.runtime.threads import parallel_map, spans

ROW_COST = 20
"""Solving a row takes about as long as adding so many of its cells."""

_PAIRS_AT_ONCE = 10_000
_NONE = np.empty(0, np.float32)

Picks = NDArray[np.uint16]


@cache
def _normal_quantiles() -> Floats:
    """Picking among these, out to 4.3 σ, is several times quicker than NumPy's normal draws."""
    levels = (np.arange(1 << 16) + 0.5) / (1 << 16)
    return np.fromiter(map(NormalDist().inv_cdf, levels.tolist()), np.float32)


def squared_error(cells: Cells, other: Floats, offsets: Floats, factors: Floats) -> float:
    """Return Σ error² in the model of `Draws`."""
    return float(cells.run(_sum_squared_errors, other, offsets, PerRow(factors)))


class Draws(NamedTuple):
    """Draws of the columns' side of the model `value = offset + y·x + error`, with rows' priors.

    With a prior x ~ N(m, Λ⁻¹) and an error of variance σ², one of the `priors` is σ²Λ, and a row's
    σ²Λm is `[1, its features] @ pulls`. A draw takes time O(cells × width² + rows × width³).
    """

    others: Floats
    offsets: Floats
    priors: Floats
    pulls: Floats
    size: int

    def means(self, cells: Cells, features: Floats) -> Floats:
        """Return each row's posterior mean under each draw: rows × draws × width."""
        return self._solve(cells, features, np.empty((cells.shape[0], 0), np.uint16), _NONE, 0.0)

    def sample(
        self, cells: Cells, features: Floats, noise: float, random: np.random.Generator
    ) -> Floats:
        """Return a draw from each row's posterior under the first draw, where σ² is `noise`."""
        picks = random.bit_generator.random_raw((cells.shape[0], -(-self.size // 4)))
        shocks = picks.view(np.uint16), _normal_quantiles(), noise**0.5
        return self._solve(cells, features, *shocks)[:, 0]

    def _solve(self, cells: Cells, features: Floats, picks: Picks, *normal: Any) -> Floats:
        n_draws, _, width = self.others.shape
        out = aligned_zeros(cells.shape[0] * n_draws, width, self.others.dtype)
        out = out.reshape(-1, n_draws, width)
        cells.run(_solve_rows, PerRow(features), *self, PerRow(picks), *normal, Written(out))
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
        first, second = load(pulls, f), zeros(pulls)  # Two sums take turns, to hide the latency.
        for k in range(n_features):
            weight = at(features, row * n_features + k)
            first, second = second, first + weight * load(pulls, (k + 1) * width + f)
        store(out, f, first + second)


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
            error = at(values, p) - at(offsets, j) - dot(factors, i, other, j)
            squares += error * error
    return squares


@kernel
def _solve_rows(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    features: Floats,
    others: Floats,
    offsets: Floats,
    priors: Floats,
    pulls: Floats,
    size: int,
    picks: Picks,
    quantiles: Floats,
    spread: float,
    out: Floats,
) -> None:
    """Draw follows draw, so that each stays in the cache. A lone row fills the lanes with them.

    A row's shocks are the `quantiles` that it `picks`. With no picks, it gets its mean.
    """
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
            for f in range(size if picks.shape[1] else 0):
                systems[f, size, job - first] = spread * at(quantiles, picks[i, f])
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
