"""The best n columns for each row: from factors, or from scores already computed."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from lacunar.compute import simd
from lacunar.compute.kernel import Flags, Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.ranking.heap import WORST, Top, finish, offer, rival_in_group
from lacunar.compute.simd import at, lanes, lanes_at_least, load, lowest_bit, store
from lacunar.compute.sparse.cells import Cells
from lacunar.runtime.threads import parallel_map, spans

_TILE = 64  # Rows scored together: one bit each in a column's word of hidden flags.
_STAGE = 128  # Columns scored between checks of the bound. They stay in the cache meanwhile.
_PIECE_OPERATIONS = 1e9
NO_GROUPS = np.empty(0, np.int32), np.empty(0, np.int32)


class Index(Protocol):
    """Finds each query's best columns without scoring them all."""

    def top(
        self,
        queries: Floats,
        n: int,
        hidden: Cells,
        allowed: Flags,
        groups: tuple[Indices, Indices] = NO_GROUPS,
    ) -> Top: ...


class ItemIndex:
    """Columns' vectors and offsets, packed for finding the highest `query @ vector + offset`.

    The search is exact, yet reads only part of the columns. They are ordered by how high they
    could score, and a query stops once Cauchy-Schwarz shows that none of the rest can enter
    its list. A query gets the same scores alone as in a batch.
    """

    def __init__(self, vectors: Floats, offsets: Floats, typical_length: float) -> None:
        n_columns, width = vectors.shape
        dtype, n_lanes = vectors.dtype, simd.LINE // vectors.itemsize
        n_places = -(-n_columns // _STAGE) * _STAGE
        self._shift = float(np.median(offsets))  # Kept out of float32, where it would cost digits.
        offsets, lengths = offsets - self._shift, _lengths(vectors)
        order = np.argsort(-(offsets + typical_length * lengths), kind="stable")
        self._columns = order.astype(np.int32)

        # A panel holds one vector of columns: their offsets, then each factor in turn.
        ordered = np.zeros((n_places, 1 + width), dtype)
        ordered[:n_columns, 0], ordered[:n_columns, 1:] = offsets[order], vectors[order]
        ordered[n_columns:, 0] = np.nan  # No comparison lets a spare lane through.
        panels = ordered.reshape(-1, n_lanes, 1 + width).transpose(0, 2, 1)
        self._panels = simd.aligned_zeros(len(panels), n_lanes * (1 + width), dtype)
        self._panels.reshape(panels.shape)[:] = panels

        rounding = 4 * (width + 1) * np.finfo(dtype).eps
        reach = np.column_stack([offsets + rounding * np.abs(offsets), lengths * (1 + rounding)])
        self._bounds = np.maximum.accumulate(reach[order][::-1])[::-1][::_STAGE].copy()

    def top(
        self,
        queries: Floats,
        n: int,
        hidden: Cells,
        allowed: Flags,
        groups: tuple[Indices, Indices] = NO_GROUPS,
    ) -> Top:
        """Return each query's best `n` among the `allowed` columns not in its row of `hidden`.

        `groups` gives each column's one group, and how many of each group a list may hold.
        """
        queries = np.ascontiguousarray(queries, self._panels.dtype)
        top, lengths = Top.empty(len(queries), n, queries.dtype), _lengths(queries)
        packed = self._panels, self._columns, self._bounds

        def search(rows: slice) -> None:
            skipped = hidden.indptr[rows.start : rows.stop + 1], hidden.indices, allowed
            _search(queries[rows], lengths[rows], *packed, *skipped, *groups, *top.part(rows))

        n_tiles = min(max(int(_PIECE_OPERATIONS / self._panels.size / _TILE), 1), 8)
        parallel_map(search, spans(len(queries), n_tiles * _TILE))
        return Top(top.indices, top.scores.astype(np.float64) + self._shift)


def top_of_scores(scores: Floats, n: int, hidden: Cells, allowed: Flags) -> Top:
    """Return each row's best `n` among the `allowed` columns not in its row of `hidden`."""
    top = Top.empty(len(scores), n, scores.dtype)
    select_best(np.ascontiguousarray(scores), hidden.indptr, hidden.indices, allowed, *top)
    return top


def top_in_blocks(
    scores: Callable[[slice], Floats],
    n: int,
    hidden: Cells,
    allowed: Flags,
    select: Callable[[Floats, int, Cells, Flags], Top] = top_of_scores,
) -> Top:
    """As `select`, given a function that scores a few rows at a time."""
    tops = parallel_map(
        lambda rows: select(scores(rows), n, hidden.part(rows), allowed), row_blocks(*hidden.shape)
    )
    return Top.stacked(tops)


def row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Cut rows into blocks whose scores take a few megabytes, yet suit a matrix product."""
    return spans(n_rows, max((1 << 20) // n_columns, min(128, (1 << 24) // n_columns)))


def _lengths(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors).astype(np.float64))
    return lengths


@kernel
def _search(
    queries: Floats,
    lengths: Floats,
    panels: Floats,
    columns: Indices,
    bounds: Floats,
    indptr: Offsets,
    indices: Indices,
    allowed: Flags,
    group_of: Indices,
    limits: Indices,
    top: Indices,
    scores: Floats,
) -> None:
    width, n, n_lanes = queries.shape[1], top.shape[1], lanes(panels)
    hidden, active = np.zeros(len(columns), np.int64), np.empty(_TILE + 3, np.int64)
    found, open_lanes = np.empty(4 * n_lanes, panels.dtype), np.empty(_STAGE, np.int64)
    for first in range(0, len(queries), _TILE):
        n_rows = n_active = min(_TILE, len(queries) - first)
        for k in range(n_rows):
            active[k] = first + k
            for p in range(indptr[first + k], indptr[first + k + 1]):
                hidden[np.uint32(at(indices, p))] |= 1 << k

        for stage in range(len(bounds)):
            n_before, n_active = n_active, 0
            for k in range(n_before):
                row = active[n_active] = active[k]
                n_active += bounds[stage, 0] + lengths[row] * bounds[stage, 1] >= scores[row, 0]
            if not n_active:
                break
            for k in range(n_active, n_active + 3):
                active[k] = active[n_active - 1]
            for place in range(stage * _STAGE, (stage + 1) * _STAGE, n_lanes):
                open_lanes[place % _STAGE] = _allowed_lanes(columns, allowed, place, n_lanes)

            for group in range(0, n_active, 4):
                for place in range(stage * _STAGE, (stage + 1) * _STAGE, n_lanes):
                    bits = at(open_lanes, place - stage * _STAGE) & _score(
                        queries, active, group, panels, place * (1 + width), scores, found
                    )
                    while bits:
                        k, position = divmod(lowest_bit(bits), n_lanes)
                        bits &= bits - 1
                        row, column = at(active, group + k), at(columns, place + position)
                        is_hidden = at(hidden, column) >> (row - first) & 1
                        if group + k >= n_active or is_hidden:
                            continue
                        score, rival = at(found, k * n_lanes + position), 0
                        if len(limits) and score >= scores[row, 0]:
                            rival = rival_in_group(top, scores, row, column, group_of, limits)
                        offer(top, scores, row, n, column, score, rival)

        for row in range(first, first + n_rows):
            finish(top, scores, row)
        for p in range(indptr[first], indptr[first + n_rows]):
            hidden[np.uint32(at(indices, p))] = 0


@inlined
def _allowed_lanes(columns: Indices, allowed: Flags, place: int, n_lanes: int) -> int:
    """Flag a panel's allowed columns, once for each of the four rows of `_score`."""
    bits = 0
    for lane in range(min(n_lanes, len(columns) - place)):
        bits |= int(allowed[np.uint32(at(columns, place + lane))]) << lane
    bits |= bits << n_lanes
    return bits | bits << 2 * n_lanes


@inlined
def _score(
    queries: Floats,
    active: Offsets,
    group: int,
    panels: Floats,
    start: int,
    scores: Floats,
    out: Floats,
) -> int:
    """Score four rows against one panel, in registers. Flag the scores that may enter a list."""
    width, n, n_lanes = queries.shape[1], scores.shape[1], lanes(panels)
    a, b = at(active, group), at(active, group + 1)
    c, d = at(active, group + 2), at(active, group + 3)
    sum_a = sum_b = sum_c = sum_d = load(panels, start)
    for f in range(width):
        factor = load(panels, start + (f + 1) * n_lanes)
        sum_a += at(queries, a * width + f) * factor
        sum_b += at(queries, b * width + f) * factor
        sum_c += at(queries, c * width + f) * factor
        sum_d += at(queries, d * width + f) * factor
    store(out, 0, sum_a)
    store(out, n_lanes, sum_b)
    store(out, 2 * n_lanes, sum_c)
    store(out, 3 * n_lanes, sum_d)
    bits = lanes_at_least(sum_a, at(scores, a * n))
    bits |= lanes_at_least(sum_b, at(scores, b * n)) << n_lanes
    bits |= lanes_at_least(sum_c, at(scores, c * n)) << 2 * n_lanes
    bits |= lanes_at_least(sum_d, at(scores, d * n)) << 3 * n_lanes
    return int(bits)


@kernel
def select_best(
    values: Floats, indptr: Offsets, indices: Indices, allowed: Flags, top: Indices, scores: Floats
) -> None:
    """The kernel of `top_of_scores`. `top` and `scores` start as `Top.empty` makes them."""
    hidden, n, n_lanes = np.zeros(values.shape[1], np.bool_), top.shape[1], lanes(values)
    for row in range(len(values)):
        line, skipped = values[row], indices[indptr[row] : indptr[row + 1]]
        for column in skipped:
            hidden[column] = True
        for start in range(0, len(line), n_lanes):
            if start + n_lanes <= len(line):
                bits = lanes_at_least(load(line, start), scores[row, 0])
            else:
                bits = (1 << (len(line) - start)) - 1
            while bits:
                column = start + lowest_bit(bits)
                bits &= bits - 1
                if allowed[column] and not hidden[column] and line[column] > scores[row, 0]:
                    offer(top, scores, row, n, np.int32(column), line[column], WORST)
        finish(top, scores, row)
        for column in skipped:
            hidden[column] = False
