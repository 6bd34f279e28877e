"""A running top k for a large k: candidates fill a row, which quickselect cuts to k when full.

A candidate's score and index make one integer, its key. A row has room for `capacity(k)` of them.
"""

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.ranking.heap import EMPTY
from lacunar.compute.simd import (
    at,
    at_least,
    lanes,
    lanes_at_least,
    largest,
    load,
    lowest_bit,
    store,
    zeros,
)

NO_KEY = np.iinfo(np.int64).min


def capacity(k: int) -> int:
    """Return the length of a row of candidates."""
    return 2 * k + 64


@inlined
def add(
    keys: Offsets, sizes: Offsets, floors: Floats, row: int, k: int, score: np.float32, index: int
) -> None:
    """Add a candidate. If that fills the row, keep the best `k`, and raise its floor to match."""
    size = at(sizes, row)
    keys[np.uint64(row), np.uint64(size)], sizes[np.uint64(row)] = _pack(score, index), size + 1
    if size + 1 == keys.shape[1]:
        worst = _move_best_first(keys, row, size + 1, k)
        floors[row], sizes[row] = max(worst - 2e-7 * abs(worst), floors[row]), k


@kernel
def choose(
    scores: Floats, indices: Indices, size: int, above: float, keys: Offsets, out: Offsets
) -> None:
    """Fill `out` with the best of `size` scores that are `above` a value, in any order.

    `scores` is float32, with room for one more vector. `keys` is one row of candidates.
    """
    k, n_kept, n_lanes = len(out), 0, lanes(scores)
    store(scores, size, zeros(scores) - np.inf)
    floor = _floor_below_best(scores, size, k, above)
    for first in range(0, size, n_lanes):
        bits = lanes_at_least(load(scores, first), floor)
        while bits:
            p = first + lowest_bit(bits)
            bits &= bits - 1
            keys[0, np.uint64(n_kept)] = _pack(at(scores, p), at(indices, min(p, size - 1)))
            n_kept += at(scores, p) > np.float32(above)
            if n_kept == keys.shape[1]:
                floor, n_kept = _move_best_first(keys, 0, n_kept, k), k
    write_best(keys, 0, n_kept, out)


@inlined
def _floor_below_best(scores: Floats, size: int, k: int, above: float) -> np.float32:
    """Return a score that the best `k` reach, and few others.

    Counting runs in vectors, so a few trials cost less than the candidates that they turn away.
    """
    floor, highest = np.float32(above), zeros(scores)
    for p in range(0, size, lanes(scores)):
        highest = at_least(load(scores, p), highest)
    low, high = max(floor, np.float32(0)), largest(highest)
    for _ in range(8 if size > 2 * k and high > low else 0):
        trial, n_reaching = np.float32(low + (high - low) / 3), np.int32(0)
        for p in range(size):
            n_reaching = np.int32(n_reaching + (at(scores, p) >= trial))
        if n_reaching < k:
            high = trial
        elif n_reaching > k + k // 4 + 16:
            low = floor = trial
        else:
            return trial
    return floor


@kernel
def write_best(keys: Offsets, row: int, size: int, out: Offsets) -> None:
    """Fill `out` with the best of a row's first `size` candidates, in any order."""
    if size > len(out):
        _move_best_first(keys, row, size, len(out))
    for place in range(len(out)):
        out[place] = keys[row, place] if place < size else NO_KEY


@inlined
def _pack(score: np.float32, index: int) -> np.int64:
    """Return one integer that sorts by score, and then by falling index."""
    bits = np.int64(np.float32(score).view(np.int32))
    return (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | (EMPTY - index)


@inlined
def _score_of(key: int) -> np.float32:
    bits = key >> 32
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF)).view(np.float32)


@kernel
def _move_best_first(candidates: Offsets, row: int, size: int, k: int) -> np.float32:
    """Quickselect among distinct keys, with no branch on the data. Return the k-th best score."""
    keys, low, high = candidates[row], 0, size - 1
    while low < high:
        middle = (low + high) >> 1
        pivot, keys[middle] = keys[middle], keys[high]
        split = low
        for p in range(low, high):
            key = at(keys, p)
            keys[np.uint64(p)] = at(keys, split)
            keys[np.uint64(split)] = key
            split += key > pivot
        keys[high], keys[split] = keys[split], pivot
        if split >= k - 1:
            high = split - 1
        if split <= k - 1:
            low = split + 1
    return _score_of(keys[k - 1])


@kernel
def unpack(keys: Offsets, rows: Offsets, indices: Indices, scores: Floats) -> None:
    """Write sorted keys to some rows of a `Top`."""
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        for place in range(keys.shape[1]):
            key = at(keys, (i + 1) * keys.shape[1] - 1 - place)
            if key == NO_KEY:
                break
            indices[row, place], scores[row, place] = EMPTY - (key & EMPTY), _score_of(key)
