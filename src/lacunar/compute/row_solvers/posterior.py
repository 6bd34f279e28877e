"""Each row's Gaussian posterior given the other side's factors: its mean, or a draw from it."""

from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.row_solvers.gram import BATCH, add_cells, factorise, solve_lower, solve_upper
from lacunar.compute.simd import at, lanes, load, store
from lacunar.compute.sparse.cells import Cells, PerRow, Written
from lacunar.compute.sparse.pairs import dot


def draw_rows(
    cells: Cells, other: Floats, offsets: Floats, prior: Floats, pulls: Floats, noise: Floats
) -> float:
    """Replace `pulls` with draws for the model `value = offset + y·x + error`. Return Σ error².

    With a prior x ~ N(m, Λ⁻¹) and an error of variance σ², `prior` is σ²Λ and a row of `pulls` is
    σ²Λm. `noise` holds draws from N(0, σ²), and is as wide as x.
    Time O(cells × width² + rows × width³).
    """
    return float(cells.run(_draw_rows, other, offsets, prior, Written(pulls), PerRow(noise)))


class Draws(NamedTuple):
    """Several draws of the columns' side, and for each the rows' prior, as `draw_rows` takes it.

    A row's pull is `[1, its features] @ pulls[draw]`.
    """

    others: Floats
    offsets: Floats
    priors: Floats
    pulls: Floats
    size: int

    def means(self, cells: Cells, features: Floats) -> Floats:
        """Return each row's posterior mean under each draw: rows × draws × width."""
        n_draws, _, width = self.others.shape
        out = np.empty((cells.shape[0], n_draws, width), self.others.dtype)
        cells.run(_solve_draws, PerRow(features), *self, Written(out))
        return out

    def variances(self, cells: Cells, wanted: Cells) -> Floats:
        """Return each wanted cell's variance of y·x under each draw, over the error's variance."""
        out = np.empty((wanted.size, len(self.others)))
        ends = PerRow(wanted.indptr[:-1]), PerRow(wanted.indptr[1:])
        cells.run(_variances_by_draw, *ends, wanted.indices, *self, out)
        return out


@inlined
def _factorise_row(
    start: int,
    stop: int,
    indices: Indices,
    values: Floats,
    other: Floats,
    offsets: Floats,
    prior: Floats,
    size: int,
    work: Floats,
    pull: Floats,
) -> tuple[Floats, Floats]:
    """Add a row's cells to `pull`. Return the root of its precision, and its inverse diagonal."""
    width = other.shape[1]
    root, inverses = work[:width], work[width]
    for f in range(0, width * width, lanes(other)):
        store(root, f, load(prior, f))
    add_cells(start, stop, indices, values, other, offsets, work[width + 1 :], root, pull)
    factorise(root, size, inverses)
    return root, inverses


@kernel
def _draw_rows(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    other: Floats,
    offsets: Floats,
    prior: Floats,
    factors: Floats,
    noise: Floats,
) -> float:
    width, size, squares = other.shape[1], noise.shape[1], 0.0
    work, half = np.empty((width + 1 + BATCH, width), other.dtype), np.zeros(width, other.dtype)
    for i in range(len(factors)):
        start, stop, x = indptr[i], indptr[i + 1], factors[i]
        root, inverses = _factorise_row(
            start, stop, indices, values, other, offsets, prior, size, work, x
        )
        solve_lower(root, size, inverses, x, half)
        for f in range(size):
            half[f] += noise[i, f]
        solve_upper(root, size, inverses, half, x)
        for p in range(start, stop):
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
    width = others.shape[2]
    work, half = np.empty((width + 1 + BATCH, width), out.dtype), np.zeros(width, out.dtype)
    for draw in range(len(others)):
        other, offset, prior, pull = others[draw], offsets[draw], priors[draw], pulls[draw]
        for i in range(len(out)):
            start, stop, x = indptr[i], indptr[i + 1], out[i, draw]
            for f in range(0, width, lanes(others)):
                part = load(pull, f)
                for k in range(features.shape[1]):
                    part += features[i, k] * load(pull, (k + 1) * width + f)
                store(x, f, part)
            root, inverses = _factorise_row(
                start, stop, indices, values, other, offset, prior, size, work, x
            )
            solve_lower(root, size, inverses, x, half)
            solve_upper(root, size, inverses, half, x)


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
    work = np.empty((width + 1 + BATCH, width), dtype)
    y, half = np.zeros(width, dtype), np.zeros(width, dtype)
    for draw in range(len(others)):
        other, offset, prior = others[draw], offsets[draw], priors[draw]
        for i in range(len(firsts)):
            start, stop = indptr[i], indptr[i + 1]
            root, inverses = _factorise_row(
                start, stop, indices, values, other, offset, prior, size, work, y
            )
            for p in range(firsts[i], lasts[i]):
                for f in range(0, width, lanes(others)):
                    store(y, f, load(other, wanted[p] * width + f))
                solve_lower(root, size, inverses, y, half)
                variance = 0.0
                for f in range(size):
                    variance += half[f] ** 2
                out[p, draw] = variance
