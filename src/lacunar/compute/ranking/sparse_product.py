"""Rows of `inputs @ weights`, both sparse, in time that follows their cells and not their width."""

from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.ranking import shortlist
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.ranking.top_n import top_of_scores
from lacunar.compute.simd import LINE, at, prefetch
from lacunar.compute.sparse.cells import Cells
from lacunar.runtime.threads import parallel_map, spans

_ROWS_A_PIECE = 512
_AHEAD = 4  # How many rows of weights before its use one is fetched.


class Floor(NamedTuple):
    """What every row adds to each column's score, and the columns from the highest down."""

    scores: Floats
    order: Indices

    @classmethod
    def of(cls, scores: Floats) -> "Floor":
        """Sort the columns."""
        scores = scores.astype(np.float32)
        return cls(scores, np.argsort(-scores, kind="stable").astype(np.int32))


def best_of_product(
    inputs: Cells, weights: Cells, floor: Floor, n: int, hidden: Cells, allowed: Flags
) -> Top:
    """Return each row's best `n` among the `allowed` columns not in its row of `hidden`.

    It is exact. Columns that no weight reaches enter in the floor's order, if they are in it.
    """
    top, values = Top.empty(inputs.shape[0], n, np.float32), inputs.values.astype(np.float32)

    def search(rows: slice) -> None:
        ends = slice(rows.start, rows.stop + 1)
        product = inputs.indptr[ends], inputs.indices, values, *weights.arrays
        keys = np.empty((rows.stop - rows.start, n), np.int64)
        candidates = np.empty((1, shortlist.capacity(n)), np.int64)
        _search(*product, *floor, hidden.indptr[ends], hidden.indices, allowed, candidates, keys)
        keys.sort()
        shortlist.unpack(keys, np.arange(rows.start, rows.stop), *top)

    parallel_map(search, spans(inputs.shape[0], _ROWS_A_PIECE))
    return top


def product_among(inputs: Cells, weights: Cells, columns: Indices) -> tuple[Floats, Floats]:
    """Return the product at each row's own `columns`, and its standard deviation along the row."""
    out, spreads = np.empty(columns.shape, np.float32), np.empty(len(columns))
    product = *inputs.astype(np.float32).arrays, *weights.arrays
    _gather(*product, weights.shape[1], np.ascontiguousarray(columns), out, spreads)
    return out, spreads


def distinct_columns(*lists: Indices) -> Indices:
    """Return each row's columns from all the lists, rising, with `EMPTY` in place of a repeat."""
    columns = np.sort(np.hstack(lists))
    columns[:, 1:][columns[:, 1:] == columns[:, :-1]] = EMPTY
    return columns


def side_by_side(cells: Cells) -> Indices:
    """Return each row's columns, padded with `EMPTY`."""
    is_filled = np.arange(cells.counts.max(initial=1)) < cells.counts[:, None]
    columns = np.full(is_filled.shape, EMPTY, np.int32)
    columns[is_filled] = cells.indices
    return columns


def top_among(columns: Indices, scores: Floats, n: int) -> Top:
    """Return each row's best `n` of its own rising `columns`, some of which may be `EMPTY`."""
    scores, width = np.where(columns == EMPTY, -np.inf, scores), columns.shape[1]
    top = top_of_scores(scores, n, Cells.empty(*scores.shape), np.ones(width, np.bool_))
    found = np.take_along_axis(columns, np.minimum(top.indices, width - 1), 1)
    return Top(np.where(top.indices == EMPTY, np.int32(EMPTY), found), top.scores)


@inlined
def accumulate(
    start: int,
    stop: int,
    indices: Indices,
    values: Floats,
    weight_indptr: Offsets,
    columns: Indices,
    weights: Floats,
    sums: Floats,
    reached: Indices,
) -> int:
    """Add up one row in `sums`. List in `reached` each column that is not 0, and count them.

    A column whose sum passes through 0 is listed twice.
    """
    work, n_reached = 0, 0
    for q in range(start, stop):
        work += at(weight_indptr, at(indices, q) + 1) - at(weight_indptr, at(indices, q))
    for q in range(start, min(start + _AHEAD, stop)):
        _fetch_row(at(indices, q), weight_indptr, columns, weights)
    is_sparse = work < len(sums)
    for q in range(start, stop):
        j, value = at(indices, q), at(values, q)
        first, last = at(weight_indptr, j), at(weight_indptr, j + 1)
        if q + _AHEAD < stop:
            _fetch_row(at(indices, q + _AHEAD), weight_indptr, columns, weights)
        if is_sparse:
            for p in range(first, last):
                column = np.uint32(at(columns, p))
                before, reached[np.uint32(n_reached)] = sums[column], column
                n_reached += before == 0
                sums[column] = before + value * at(weights, p)
        else:
            for p in range(first, last):
                sums[np.uint32(at(columns, p))] += value * at(weights, p)
    if not is_sparse:
        for place in range(len(sums)):
            reached[np.uint32(n_reached)] = place
            n_reached += sums[place] != 0
    return n_reached


@inlined
def _fetch_row(j: int, indptr: Offsets, columns: Indices, weights: Floats) -> None:
    """Fetch a row's first cache lines. The processor sees the rest coming."""
    for p in range(at(indptr, j), min(at(indptr, j) + 64, at(indptr, j + 1)) + 15, 16):
        prefetch(columns, p)
        prefetch(weights, p)


@kernel
def _search(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    weight_indptr: Offsets,
    columns: Indices,
    weights: Floats,
    floor: Floats,
    order: Indices,
    hidden_indptr: Offsets,
    hidden: Indices,
    allowed: Flags,
    candidates: Offsets,
    out: Offsets,
) -> None:
    n, sums = out.shape[1], np.zeros(len(allowed), np.float32)
    reached = np.empty(len(allowed) + n, np.int32)
    scores = np.empty(len(reached) + LINE, np.float32)
    for row in range(len(out)):
        product = indices, values, weight_indptr, columns, weights
        size = n_reached = accumulate(indptr[row], indptr[row + 1], *product, sums, reached)
        skipped = hidden[hidden_indptr[row] : hidden_indptr[row + 1]]
        for column in skipped:
            sums[column] = -np.inf
        for column in order:
            if size == n_reached + n:
                break
            if allowed[column] and sums[column] == 0:
                reached[size], scores[size] = column, floor[column]
                size += 1
        for k in range(n_reached):
            column = np.uint32(at(reached, k))
            total, sums[column] = sums[column], 0  # So a column is offered only once.
            scores[k] = total + floor[column] if allowed[column] & (total != 0) else -np.inf
        shortlist.choose(scores, reached, size, -np.inf, candidates, out[row])
        for column in skipped:
            sums[column] = 0


@kernel
def _gather(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    weight_indptr: Offsets,
    columns: Indices,
    weights: Floats,
    width: int,
    wanted: Indices,
    out: Floats,
    spreads: Floats,
) -> None:
    sums, reached = np.zeros(width, np.float32), np.empty(width, np.int32)
    for row in range(len(out)):
        product = indices, values, weight_indptr, columns, weights
        n_reached = accumulate(indptr[row], indptr[row + 1], *product, sums, reached)
        for k in range(out.shape[1]):
            out[row, k] = sums[wanted[row, k]] if wanted[row, k] < width else 0
        total = squares = 0.0
        for k in range(n_reached):
            column = np.uint32(at(reached, k))
            total, squares = total + sums[column], squares + np.float64(sums[column]) ** 2
            sums[column] = 0
        spreads[row] = np.sqrt(max(squares / width - (total / width) ** 2, 0.0))
