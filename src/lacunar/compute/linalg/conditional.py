"""The conditional distribution of a row's absent cells, under a zero-mean Gaussian.

A row solves with the covariance of its stored cells, or with the precision of its absent ones,
whichever are fewer: time O(min(stored, absent)³). All else is done by BLAS, a block at a time.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.linalg.dense import reciprocal, scatter_rows
from lacunar.compute.row_solvers.gram import (
    add_multiples,
    factorise,
    solve_lower,
    solve_upper,
    store_four_rows,
)
from lacunar.compute.simd import at, lanes, load, zeros
from lacunar.compute.sparse.cells import Cells, Written
from lacunar.runtime.threads import spans

_ENTRIES_AT_ONCE = 1 << 17
_STAIRS = np.eye(16)[8]  # Any unit vector of eight lanes is a slice of this.
_MEANS, _SUMS, _VARIANCES, _PRECISIONS = range(4)


class Moments(NamedTuple):
    """The expected Σ x and Σ x xᵀ over the rows, and -2 log-likelihood up to a constant."""

    sums: Floats
    squares: Floats
    deviance: float


@dataclass(frozen=True)
class Gaussian:
    """A positive definite covariance, with its inverse and its log-determinant."""

    covariance: Floats
    precision: Floats
    log_determinant: float

    @classmethod
    def of(cls, covariance: Floats) -> "Gaussian":
        """Invert `covariance`. Raise `LinAlgError` if it is not positive definite."""
        root, failure = lapack.dpotrf(covariance, lower=True)
        if failure or not np.isfinite(log_determinant := 2 * float(np.log(root.diagonal()).sum())):
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        inverse = lapack.dtrtri(root, lower=True)[0]
        return cls(np.ascontiguousarray(covariance), inverse.T @ inverse, log_determinant)

    def means(self, cells: Cells) -> Floats:
        """Return the rows, with each absent cell's conditional mean."""
        return self._by_row(cells, _MEANS)[0]

    def variances(self, cells: Cells, columns: slice = slice(None)) -> Floats:
        """Return the conditional variances in a run of `columns`. A stored cell's is 0."""
        return np.maximum(self._by_row(cells, _VARIANCES, columns)[1][:, columns], 0)

    def surprises(self, cells: Cells) -> Floats:
        """Return each stored cell less its mean given the row's other cells. Absent ones get 0.

        With Q the inverse of the stored cells' covariance, that is `(Q x) / diag(Q)`.
        """
        means, precisions = self._by_row(cells, _PRECISIONS)
        out: Floats = means @ self.precision * reciprocal(precisions)
        return out

    def moments(self, cells: Cells) -> Moments:
        """Take EM's expectation step."""
        n = cells.shape[1]
        sums = cells.run(self._sum)
        squares, by_stored, by_absent = sums[: 3 * n * n].reshape(3, n, n)
        n_by_stored, deviance = sums[-2:]
        by_stored, by_absent = (a + a.T - np.diag(a.diagonal()) for a in (by_stored, by_absent))
        # The sum of the rows' conditional covariances.
        unknown = n_by_stored * self.covariance - self.covariance @ by_stored @ self.covariance
        return Moments(sums[3 * n * n : -2], squares + unknown + by_absent, float(deviance))

    def _by_row(
        self, cells: Cells, task: int, columns: slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """Return the rows filled in, and what else the `task` finds for each cell."""
        means = np.empty(cells.shape)
        found = np.empty((len(means), 0) if task == _MEANS else cells.shape)
        cells.run(self._fill, Written(means), Written(found), task, columns)
        return means, found

    def _fill(
        self,
        indptr: Offsets,
        indices: Indices,
        values: Floats,
        means: Floats,
        found: Floats,
        task: int,
        columns: slice,
    ) -> None:
        for rows in spans(len(means), _ENTRIES_AT_ONCE // means.shape[1]):
            block = indptr[rows.start : rows.stop + 1], indices, values
            means[rows] = self._condition(*block, task, found[rows], columns)[0]

    def _sum(self, indptr: Offsets, indices: Indices, values: Floats) -> Floats:
        n = len(self.covariance)
        sums = np.zeros(3 * n * n + n + 2)
        squares, inverses = sums[: n * n].reshape(n, n), sums[n * n : 3 * n * n].reshape(2 * n, n)
        for rows in spans(len(indptr) - 1, _ENTRIES_AT_ONCE // n):
            block = indptr[rows.start : rows.stop + 1], indices, values
            filled, n_by_stored, log_determinant = self._condition(*block, _SUMS, inverses)
            own = filled.T @ filled
            squares += own
            sums[3 * n * n : -2] += filled.sum(axis=0)
            sums[-2:] += n_by_stored, log_determinant + np.vdot(own, self.precision)
        return sums

    def _condition(
        self,
        indptr: Offsets,
        indices: Indices,
        values: Floats,
        task: int,
        out: Floats,
        columns: slice = slice(None),
    ) -> tuple[Floats, int, float]:
        """Return a block filled in, how many rows solved by stored cells, and Σ log |Σ_stored|."""
        n = len(self.covariance)
        rows = np.zeros((len(indptr) - 1, n))
        scatter_rows(indptr, indices, values, rows)
        by_stored = (2 * (indptr[1:] - indptr[:-1]) < n).nonzero()[0]
        work = rows @ -self.precision if len(by_stored) < len(rows) else np.empty_like(rows)
        work[by_stored] = rows[by_stored]
        job = task, *columns.indices(n)[:2], out
        total = _solve_rows(indptr, indices, self.covariance, self.precision, work, *job)
        rows += work
        rows[by_stored] = work[by_stored] @ self.covariance
        n_by_stored = len(by_stored)
        return rows, n_by_stored, total + (len(rows) - n_by_stored) * self.log_determinant


@kernel
def _solve_rows(
    indptr: Offsets,
    indices: Indices,
    covariance: Floats,
    precision: Floats,
    work: Floats,
    task: int,
    first: int,
    stop: int,
    out: Floats,
) -> float:
    """Solve each row of `work` on its smaller set of columns. Return Σ log det of the systems.

    For `_SUMS`, add the lower triangles of their inverses to `out`: the covariance's above the
    precision's. For `_VARIANCES`, write each row's to `out`. `_PRECISIONS` is its mirror image:
    the inverse of each stored cell's variance given the others. Both hold in `first:stop` alone.
    """
    n, n_lanes, log_determinant = len(covariance), lanes(covariance), 0.0
    most = -(-(n // 2 + 1) // n_lanes) * n_lanes
    squares, vectors = np.zeros((2, most * most)), np.zeros((4, most))
    inverses, pull, half, solution = vectors[0], vectors[1], vectors[2], vectors[3]
    chosen, line = np.empty(n + 1, np.int64), np.empty(stop - first)
    for i in range(len(work)):
        by_stored = 2 * (indptr[i + 1] - indptr[i]) < n
        size = _choose(indptr[i], indptr[i + 1], indices, n, by_stored, chosen)
        matrix, width = covariance if by_stored else precision, -(-size // n_lanes) * n_lanes
        root = squares[0, : width * width].reshape(width, width)
        lower = squares[1, : width * width].reshape(width, width)
        root.fill(0)
        vectors.fill(0)
        for a in range(size):
            pull[a] = work[i, chosen[a]]
            for b in range(a, size):
                root[np.uint64(a), np.uint64(b)] = at(matrix, at(chosen, a) * n + at(chosen, b))
        factorise(root, size, inverses)
        solve_lower(root, size, inverses, pull, half)
        solve_upper(root, size, inverses, half, solution)
        work[i].fill(0)
        product = 1.0
        for a in range(size):
            work[i, chosen[a]] = solution[a]
            product *= inverses[a]
            if a % 16 == 15 or a == size - 1:
                log_determinant, product = log_determinant - 2 * np.log(product), 1.0
        if task == _MEANS:
            continue
        _invert_transpose(root, size, inverses, lower)
        if task == _SUMS:
            _multiply_out(lower, size, root)
            for a in range(size):
                row = np.uint64(chosen[a] + (0 if by_stored else n))
                for b in range(a + 1):
                    out[row, np.uint64(at(chosen, b))] += at(root, a * width + b)
        elif by_stored == (task == _VARIANCES):
            for j in range(first, stop):
                out[i, j] = matrix[j, j]
            for a in range(size):
                line.fill(0)
                for b in range(a + 1):
                    weight, start = at(lower, a * width + b), at(chosen, b) * n + first
                    for j in range(len(line)):
                        line[j] += weight * at(matrix, start + j)
                for j in range(len(line)):
                    out[i, np.uint64(first + j)] -= line[j] * line[j]
            for a in range(size):
                out[i, chosen[a]] = 0
        else:
            out[i].fill(0)
            for a in range(size):
                for b in range(a + 1):
                    out[i, chosen[b]] += lower[a, b] ** 2
    return log_determinant


@inlined
def _choose(start: int, stop: int, indices: Indices, n: int, stored: bool, out: Offsets) -> int:
    """List a row's stored columns, or its absent ones, and return their number."""
    if stored:
        for p in range(start, stop):
            out[p - start] = indices[p]
        return stop - start
    size, p = 0, start
    for j in range(n):
        is_stored = p < stop and at(indices, p) == j
        out[size] = j
        size, p = size + (not is_stored), p + is_stored
    return size


@inlined
def _invert_transpose(root: Floats, size: int, inverses: Floats, lower: Floats) -> None:
    """Write L = U⁻ᵀ, so that the inverse of UᵀU is LᵀL. Four rows at a time hide the latency."""
    width, n_lanes = root.shape[1], lanes(root)
    for j in range(0, size, 4):
        for f in range(0, j + 4, n_lanes):
            a, b, c, d = _combine_four(root, j, lower, f, f, j)
            if f + n_lanes > j:  # This vector holds the diagonal.
                a, b = a - load(_STAIRS, n_lanes + f - j), b - load(_STAIRS, n_lanes + f - j - 1)
                c -= load(_STAIRS, n_lanes + f - j - 2)
                d -= load(_STAIRS, n_lanes + f - j - 3)
            u, v, w = j * width + j, (j + 1) * width + j, (j + 2) * width + j
            a = a * -inverses[j]
            b = (b + at(root, u + 1) * a) * -inverses[j + 1]
            c = (c + at(root, u + 2) * a + at(root, v + 2) * b) * -inverses[j + 2]
            d += at(root, u + 3) * a + at(root, v + 3) * b + at(root, w + 3) * c
            store_four_rows(lower, j * width + f, (a, b, c, d * -inverses[j + 3]))


@inlined
def _multiply_out(lower: Floats, size: int, out: Floats) -> None:
    """Write the lower triangle of LᵀL."""
    width = lower.shape[1]
    for j in range(0, size, 4):
        for f in range(0, j + 4, lanes(lower)):
            store_four_rows(out, j * width + f, _combine_four(lower, j, lower, f, j, size))


@inlined
def _combine_four(weights: Floats, j: int, lines: Floats, f: int, start: int, stop: int) -> Any:
    """Return Σᵢ weights[i, j + k] lines[i, f:] for k = 0 to 3, each as one SIMD vector."""
    width, nothing = lines.shape[1], zeros(lines)
    sums = nothing, nothing, nothing, nothing
    for i in range(start, stop):
        sums = add_multiples(sums, weights, i * width + j, load(lines, i * width + f))
    return sums
