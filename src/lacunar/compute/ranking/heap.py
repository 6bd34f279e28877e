"""A running top n, as a binary min-heap in one row each of two output arrays.

The worst entry is first. Of equal scores, the lower index is the better.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from lacunar.compute.kernel import Floats, Indices, inlined, kernel
from lacunar.runtime.threads import parallel_map, spans

EMPTY = np.iinfo(np.int32).max
"""The index of a place that nothing has taken."""

WORST = np.int64(0)
"""The place of a row's worst entry. For a plain 0, Numba would compile `offer` once more."""


class Top(NamedTuple):
    """One list a row, best first. A short list ends in `EMPTY`, with scores of minus infinity."""

    indices: Indices
    scores: Floats

    @property
    def n(self) -> int:
        """The length of a full list."""
        return int(self.indices.shape[1])

    def part(self, rows: slice) -> "Top":
        """Return some of the lists, sharing their memory."""
        return Top(self.indices[rows], self.scores[rows])

    def merged(self, later: "Top") -> "Top":
        """Return the best of both lists in each row. All of `later`'s indices are the higher."""
        indices = np.hstack([self.indices, later.indices])
        scores = np.hstack([self.scores, later.scores])
        best = np.argsort(-scores, axis=1, kind="stable")[:, : self.n]
        return Top(np.take_along_axis(indices, best, 1), np.take_along_axis(scores, best, 1))

    def sort_by_index(self) -> None:
        """Reorder each list in place, as a row of cells must be."""

        def sort(rows: slice) -> None:
            order = np.argsort(self.indices[rows])
            for side in self.part(rows):
                side[:] = np.take_along_axis(side, order, 1)

        parallel_map(sort, spans(len(self.indices), (1 << 16) // max(self.n, 1)))

    @classmethod
    def stacked(cls, parts: Sequence["Top"]) -> "Top":
        """Return the lists of `parts`, one after another."""
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def empty(cls, n_lists: int, n: int, dtype: DTypeLike = np.float64) -> "Top":
        """Return lists with every place free."""
        return cls(np.full((n_lists, n), EMPTY, np.int32), np.full((n_lists, n), -np.inf, dtype))


@inlined
def rival_in_group(
    indices: Indices, scores: Floats, row: int, index: int, group_of: Indices, limits: Indices
) -> int:
    """Return the place that an entry competes for: if its group is full, that group's worst."""
    group, n_held, worst = group_of[index], 0, 0
    for place in range(indices.shape[1]):
        held = indices[row, place]
        if held != EMPTY and group_of[np.uint32(held)] == group:
            own, least = scores[row, place], scores[row, worst]
            if not n_held or own < least or (own == least and held > indices[row, worst]):
                worst = place
            n_held += 1
    return worst if n_held >= limits[group] else 0


@inlined
def offer(
    indices: Indices, scores: Floats, row: int, size: int, index: Any, score: float, place: Any
) -> None:
    """Put an entry in `place`, among the row's first `size`, if it is better than what is there."""
    if score < scores[row, place] or (score == scores[row, place] and index > indices[row, place]):
        return
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            left, right = scores[row, child], scores[row, child + 1]
            tied = (right == left) & (indices[row, child + 1] > indices[row, child])
            child += (right < left) | tied
        worst = scores[row, child]
        if score < worst or (score == worst and index > indices[row, child]):
            break
        indices[row, place], scores[row, place] = indices[row, child], worst
        place = child
    indices[row, place], scores[row, place] = index, score


@kernel
def finish(indices: Indices, scores: Floats, row: int) -> None:
    """Sort the row's heap, best first."""
    for last in range(indices.shape[1] - 1, 0, -1):
        index, score = indices[row, last], scores[row, last]
        indices[row, last], scores[row, last] = indices[row, 0], scores[row, 0]
        offer(indices, scores, row, last, index, score, WORST)
