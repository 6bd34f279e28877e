"""The best n columns for each row, with at most so many from each group of columns."""

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.ranking.top_n import Index, select_best
from lacunar.compute.sparse.cells import Cells

# Judgements, which change no list. A search keeps to the quotas as it goes if the list is short and
# few columns are in several groups. Otherwise it goes some lists deep, and is thinned.
_LONGEST_SCANNED, _FEW_OVERLAPS, _DEEPER = 100, 0.02, 3


class Quotas:
    """A list goes down its ranking, and skips a column if any of its groups is full.

    `groups` has a row for each column, with the groups that it is in. `limits` are their sizes.
    No list can be longer than `capacity`.
    """

    def __init__(self, groups: Cells, limits: Indices) -> None:
        self._groups = groups.indptr, groups.indices, limits
        self._members = groups.T.indptr, groups.T.indices
        self.capacity = int(np.minimum(groups.T.counts, limits).sum() + np.sum(groups.counts == 0))
        self._overlaps = np.append(groups.counts > 1, False)
        self._is_scanned = self._overlaps.mean() < _FEW_OVERLAPS
        # The columns that are not in exactly one group share one that has no limit.
        group_of, is_single = np.full(groups.shape[0], len(limits), np.int32), groups.counts == 1
        group_of[is_single] = groups.indices[groups.indptr[:-1][is_single]]
        self._partition = group_of, np.append(limits, np.int32(EMPTY))

    def search(
        self, index: Index, queries: Floats, n: int, hidden: Cells, allowed: Flags
    ) -> tuple[Top, Indices]:
        """Return the lists that an index gives, and the rows for which all must be scored."""
        if self._is_scanned and n <= _LONGEST_SCANNED:
            top = index.top(queries, n, hidden, allowed, self._partition)
            is_unsure = self._overlaps.take(top.indices, mode="clip").any(axis=1)
            return top, np.flatnonzero(is_unsure).astype(np.int32)
        return self.thinned(index.top(queries, min(_DEEPER * n, len(allowed)), hidden, allowed), n)

    def thinned(self, ranked: Top, n: int) -> tuple[Top, Indices]:
        """Return the lists that longer ones give, and the rows in which those were too short."""
        top, short = Top.empty(len(ranked.indices), n), np.empty(len(ranked.indices), np.int32)
        n_short = _thin(
            ranked.indices, ranked.scores, *self._groups, top.indices, top.scores, short
        )
        return top, short[:n_short]

    def top_of_scores(self, scores: Floats, n: int, hidden: Cells, allowed: Flags) -> Top:
        """Return each row's list among the `allowed` columns not in its row of `hidden`."""
        top, values = Top.empty(len(scores), n, scores.dtype), np.ascontiguousarray(scores)
        layout = *self._groups, *self._members
        _fill(values, hidden.indptr, hidden.indices, allowed, *layout, top.indices, top.scores)
        return top


@inlined
def _admit(column: int, starts: Offsets, groups: Indices, room: Indices) -> bool:
    """Take a place in each of the column's groups, if they all have one."""
    for p in range(starts[column], starts[column + 1]):
        if room[groups[p]] == 0:
            return False
    for p in range(starts[column], starts[column + 1]):
        room[groups[p]] -= 1
    return True


@inlined
def _release(column: int, starts: Offsets, groups: Indices, room: Indices) -> None:
    for p in range(starts[column], starts[column + 1]):
        room[groups[p]] += 1


@kernel
def _thin(
    ranked: Indices,
    values: Floats,
    starts: Offsets,
    groups: Indices,
    limits: Indices,
    top: Indices,
    scores: Floats,
    short: Indices,
) -> int:
    room, n, depth, n_short = limits.copy(), top.shape[1], ranked.shape[1], 0
    for row in range(len(ranked)):
        n_taken = place = 0
        while n_taken < n and place < depth and ranked[row, place] != EMPTY:
            if _admit(ranked[row, place], starts, groups, room):
                top[row, n_taken], scores[row, n_taken] = ranked[row, place], values[row, place]
                n_taken += 1
            place += 1
        if n_taken < n and place == depth < len(starts) - 1:
            short[n_short] = row
            n_short += 1
        for k in range(n_taken):
            _release(top[row, k], starts, groups, room)
    return n_short


@kernel
def _fill(
    values: Floats,
    indptr: Offsets,
    indices: Indices,
    allowed: Flags,
    starts: Offsets,
    groups: Indices,
    limits: Indices,
    member_starts: Offsets,
    members: Indices,
    top: Indices,
    scores: Floats,
) -> None:
    """Rank a few columns and take what fits. Then close the groups that are full, and repeat."""
    room, n, is_open = limits.copy(), top.shape[1], np.empty_like(allowed)
    for row in range(len(values)):
        n_taken, eligible = 0, allowed
        while True:
            depth, n_before = n - n_taken + n // 2 + 1, n_taken
            ranked = np.full((1, depth), EMPTY, np.int32)
            found = np.full((1, depth), -np.inf, values.dtype)
            select_best(
                values[row : row + 1], indptr[row : row + 2], indices, eligible, ranked, found
            )
            for place in range(depth):
                if n_taken == n or ranked[0, place] == EMPTY:
                    break
                if _admit(ranked[0, place], starts, groups, room):
                    top[row, n_taken], scores[row, n_taken] = ranked[0, place], found[0, place]
                    n_taken += 1
            if n_taken == n or ranked[0, depth - 1] == EMPTY:
                break
            if not n_before:
                for column in range(len(allowed)):
                    is_open[column] = allowed[column]
                eligible = is_open
            for k in range(n_before, n_taken):
                is_open[top[row, k]] = False
                for p in range(starts[top[row, k]], starts[top[row, k] + 1]):
                    if room[groups[p]] == 0:
                        for q in range(member_starts[groups[p]], member_starts[groups[p] + 1]):
                            is_open[np.uint32(members[q])] = False
        for k in range(n_taken):
            _release(top[row, k], starts, groups, room)
