"""kNN scores: a vote is the weighted mean, or sum, over the k nearest neighbours with a value.

Below, s is a neighbour's similarity and v its value, such as a centred rating.
Neighbour lists are `Top`s, best first, whose spare places have a score of minus infinity.
"""

from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.ranking.heap import Top
from lacunar.compute.simd import at
from lacunar.compute.sparse.cells import Cells
from lacunar.runtime.threads import parallel_map, spans

_PAIRS_AT_ONCE = 10_000


class Rule(NamedTuple):
    """A vote is `Σ s v / (Σ |s| + damping)`, or the plain `Σ s v` if `damping` is negative."""

    k: int
    damping: float


def vote_on_pairs(
    lists: Top, owners: Indices, ratings: Cells, targets: Indices, rule: Rule
) -> Floats:
    """Return, for each pair p, the vote of list `owners[p]` on row `targets[p]` of `ratings`.

    It is NaN where no neighbour with s ≠ 0 has a cell in that row.
    """
    order, out = np.argsort(targets, kind="stable"), np.empty(len(targets))
    given = owners, targets, lists.indices, lists.scores, *ratings.arrays, ratings.shape[1]
    parallel_map(
        lambda part: _vote_on_pairs(order[part], *given, rule.k, rule.damping, out),
        spans(len(order), _PAIRS_AT_ONCE),
    )
    return out


def vote_of_users(
    lists: Top, ratings: Cells, rule: Rule, rows: Floats, columns: Floats, out: Floats
) -> None:
    """Overwrite `out` wherever a user's neighbours have a vote on an item.

    The score is `row shift + column shift + row factor × column factor × vote`: see `margin`.
    """
    weights = as_cells(lists, ratings.shape[0])
    _score_all(*weights.arrays, *ratings.arrays, *lists, False, *rule, rows, columns, out)


def vote_of_items(
    histories: Cells,
    lists: Top,
    listed_by: Cells,
    rule: Rule,
    rows: Floats,
    columns: Floats,
    out: Floats,
) -> None:
    """As `vote_of_users`, from each item's neighbours in the history. `listed_by` is `lists`ᵀ."""
    _score_all(*histories.arrays, *listed_by.arrays, *lists, True, *rule, rows, columns, out)


def as_cells(lists: Top, n_entities: int) -> Cells:
    """Return the lists as rows of cells. They stay best first, until transposed."""
    taken = lists.scores > -np.inf
    indptr = np.concatenate([[0], np.cumsum(np.count_nonzero(taken, axis=1))])
    return Cells(indptr, lists.indices[taken], lists.scores[taken], n_entities)


@inlined
def _sum_nearest(
    neighbours: Indices, similarities: Floats, owner: int, known: Floats, k: int
) -> tuple[float, float]:
    """Return Σ s v and Σ |s| over the first `k` neighbours whose value in `known` is not NaN."""
    total, weight, n_found = 0.0, 0.0, 0
    for p in range(owner * neighbours.shape[1], (owner + 1) * neighbours.shape[1]):
        similarity = at(similarities, p)
        if similarity == -np.inf or n_found == k:
            break
        value = at(known, at(neighbours, p))
        if not np.isnan(value):
            total += similarity * value
            weight += abs(similarity)
            n_found += 1
    return total, weight


@inlined
def _tally(total: float, weight: float, damping: float) -> float:
    return total if damping < 0 else total / (weight + damping)


@kernel
def _vote_on_pairs(
    order: Offsets,
    owners: Indices,
    targets: Indices,
    neighbours: Indices,
    similarities: Floats,
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    n_entities: int,
    k: int,
    damping: float,
    out: Floats,
) -> None:
    known, start, stop = np.full(n_entities, np.nan), 0, 0
    for pair in order:
        if indptr[targets[pair]] != start or indptr[targets[pair] + 1] != stop:
            for p in range(start, stop):
                known[indices[p]] = np.nan
            start, stop = indptr[targets[pair]], indptr[targets[pair] + 1]
            for p in range(start, stop):
                known[indices[p]] = values[p]
        total, weight = _sum_nearest(neighbours, similarities, owners[pair], known, k)
        out[pair] = _tally(total, weight, damping) if weight else np.nan


@kernel
def _score_all(
    own_indptr: Offsets,
    own_indices: Indices,
    own_values: Floats,
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    neighbours: Indices,
    similarities: Floats,
    by_items: bool,
    k: int,
    damping: float,
    rows: Floats,
    columns: Floats,
    out: Floats,
) -> None:
    """Multiply two sparse matrices, of which the second holds the similarities if `by_items`."""
    n_items = out.shape[1]
    sums, n_votes = np.zeros((n_items, 2)), np.zeros(n_items, np.int32)
    touched, known = np.empty(n_items + 1, np.int32), np.full(n_items, np.nan)
    # Users come best first, so the first k votes count. Items with over k are redone below.
    limit = n_items if by_items else k
    for user in range(len(out)):
        n_touched = 0
        for q in range(own_indptr[user], own_indptr[user + 1]):
            voter, first = own_indices[q], np.float64(own_values[q])
            if by_items:
                known[voter] = first
            for p in range(indptr[voter], indptr[voter + 1]):
                item, second = np.uint32(at(indices, p)), at(values, p)
                touched[np.uint64(n_touched)] = item
                n_touched += n_votes[item] == 0
                counts = np.float64(n_votes[item] < limit)
                sums[item, 0] += counts * first * second
                sums[item, 1] += counts * abs(second if by_items else first)
                n_votes[item] += 1
        for item in touched[:n_touched]:
            total, weight = sums[item, 0], sums[item, 1]
            if by_items and n_votes[item] > k:
                total, weight = _sum_nearest(neighbours, similarities, item, known, k)
            if weight:
                vote = rows[user, 1] * columns[item, 1] * _tally(total, weight, damping)
                out[user, item] = rows[user, 0] + columns[item, 0] + vote
            sums[item, 0], sums[item, 1], n_votes[item] = 0, 0, 0
        if by_items:
            for q in range(own_indptr[user], own_indptr[user + 1]):
                known[own_indices[q]] = np.nan
