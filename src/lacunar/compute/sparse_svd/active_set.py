"""The alternation of sparse SVD on an active set of rows and columns, called the core.

Sparse weights touch few rows and columns. A block around them fits the cache, so a sweep there
takes microseconds, whatever the size of the table.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lacunar.compute.kernel import Floats, Indices, inlined, kernel
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.sparse_svd.projection import FREE, HARD, SOFT, Limit, project, project_into

_LARGEST_WHOLE, _LARGEST_PART = 1 << 16, 1 << 20  # Entries. Judgements of what the caches hold.
# Soft counts can cycle, so later steps are cut to 50% and then 15%. These are judgements: earlier
# or stronger damping ends a cycle sooner, and slows the runs that would converge without it.
_UNDAMPED_SWEEPS = 60

Pair = tuple[Floats, Floats]


class Limits(NamedTuple):
    """The limits on the two unit vectors of one axis."""

    rows: Limit
    columns: Limit


class Outcomes(NamedTuple):
    """For each limit: p'Yq, the non-zeros and L1 norms of p and q, and q's last move."""

    values: Floats
    n_rows: Floats
    n_columns: Floats
    row_norms: Floats
    column_norms: Floats
    moves: Floats


@dataclass(frozen=True, eq=False)
class Core:
    """A dense submatrix of Y: the active set.

    Where all rows count and none is limited, `block` is the columns' Gram matrix instead, and
    `transposed` is empty.
    """

    block: Floats
    transposed: Floats
    columns: Indices

    @classmethod
    def whole(cls, matrix: SparsePlusLowRank) -> Self | None:
        """Return all of the matrix, or None if it is too large."""
        if math.prod(matrix.shape) > _LARGEST_WHOLE:
            return None
        rows, columns = (np.arange(n, dtype=np.int32) for n in matrix.shape)
        return cls._of(matrix.block(rows, columns), columns)

    @classmethod
    def around(
        cls, matrix: SparsePlusLowRank, weights: Pair, scores: Pair, limits: Limits
    ) -> Self | None:
        """Return the rows and columns with the largest |score|, or None if they are too many.

        `weights` are p and q, and `scores` are Yq and Y'p. A side with k non-zero weights gets
        2k + 64 members. That is a judgement: a smaller core is quicker, and is rebuilt more often.
        """
        n_rows, n_columns = (min(2 * int(np.count_nonzero(w)) + 64, len(w)) for w in weights)
        if n_columns * (n_columns if limits.rows == FREE else n_rows) > _LARGEST_PART:
            return None
        columns = _strongest(scores[1], n_columns)
        if limits.rows == FREE:
            return cls(matrix.T.gram_of_rows(columns), np.empty((0, 0)), columns)
        return cls._of(matrix.block(_strongest(scores[0], n_rows), columns), columns)

    @classmethod
    def _of(cls, block: Floats, columns: Indices) -> Self:
        return cls(np.ascontiguousarray(block), np.ascontiguousarray(block.T), columns)

    def run(
        self, start: Floats, grid: Sequence[Limits], tol: float, max_iter: int
    ) -> tuple[Outcomes, Floats]:
        """Alternate from `start` under each of the limits. Also return the last q, full length."""
        outcomes, reached = np.empty((6, len(grid))), np.empty(len(self.columns))
        limits = np.array([(*rows, *columns) for rows, columns in grid], np.float64)
        blocks = self.block, self.transposed
        _alternate(*blocks, start[self.columns], limits, tol, max_iter, reached, outcomes)
        right = np.zeros(len(start))
        right[self.columns] = reached
        return Outcomes(*outcomes), right


def _strongest(scores: Floats, n: int) -> Indices:
    return np.flatnonzero(project(scores, Limit(HARD, n))).astype(np.int32)


@kernel
def _alternate(
    block: Floats,
    transposed: Floats,
    start: Floats,
    limits: Floats,
    tol: float,
    max_iter: int,
    right: Floats,
    outcomes: Floats,
) -> None:
    is_gram = len(transposed) == 0
    left, row_scores = np.empty(len(block)), np.empty(len(block))
    current, column_scores = np.empty(len(start)), np.empty(len(start))
    for point in range(len(limits)):
        row_rule, column_rule = int(limits[point, 0]), int(limits[point, 2])
        for j in range(len(start)):
            current[j] = start[j]
        move = 0.0
        for sweep in range(max_iter):
            if not is_gram:
                _combine_rows(transposed, current, row_scores)
                project_into(row_scores, row_rule, limits[point, 1], left)
            _combine_rows(block, current if is_gram else left, column_scores)
            project_into(column_scores, column_rule, limits[point, 3], right)
            may_cycle = SOFT in (row_rule, column_rule) and sweep >= _UNDAMPED_SWEEPS
            lag = (0.5 if sweep < 4 * _UNDAMPED_SWEEPS else 0.85) * may_cycle
            move = 0.0
            for j in range(len(right)):
                step = right[j] - current[j]
                move += step * step
                current[j] = right[j] - lag * step
            if move <= tol * tol:
                break
        value = 0.0
        for j in range(len(right)):
            value += column_scores[j] * right[j]
        outcomes[0, point] = math.sqrt(max(value, 0.0)) if is_gram else value
        outcomes[1, point], outcomes[3, point] = (np.inf, np.nan) if is_gram else _sizes(left)
        outcomes[2, point], outcomes[4, point] = _sizes(right)
        outcomes[5, point] = math.sqrt(move)


@inlined
def _sizes(vector: Floats) -> tuple[float, float]:
    """Return the number of non-zeros, and the L1 norm."""
    count, norm = 0.0, 0.0
    for entry in vector:
        count += entry != 0
        norm += abs(entry)
    return count, norm


@inlined
def _combine_rows(matrix: Floats, weights: Floats, out: Floats) -> None:
    """Write `weights @ matrix`, reading only the rows whose weight is not zero."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(len(weights)):
        if weights[i] != 0:
            weight = weights[i]
            for j in range(len(out)):
                out[j] += weight * matrix[i, j]
