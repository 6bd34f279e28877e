"""The best n columns under scores that are the same for every row, such as popularity."""

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets, kernel
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.ranking.top_n import NO_GROUPS
from lacunar.compute.sparse.cells import Cells


class FixedOrder:
    """An `Index` that needs no vectors. A list is its start, less what the row hides."""

    def __init__(self, scores: Floats) -> None:
        self._columns = np.argsort(-scores, kind="stable").astype(np.int32)
        self._scores = np.append(scores.astype(np.float64), -np.inf)

    def top(
        self,
        queries: Floats,
        n: int,
        hidden: Cells,
        allowed: Flags,
        groups: tuple[Indices, Indices] = NO_GROUPS,
    ) -> Top:
        """As `ItemIndex.top`. The queries are empty."""
        lists = np.full((len(queries), n), EMPTY, np.int32)
        order = self._columns if allowed.all() else self._columns[allowed[self._columns]]
        is_hidden, held = np.zeros(len(allowed), np.bool_), np.zeros_like(groups[1])
        _walk(order, hidden.indptr, hidden.indices, *groups, is_hidden, held, lists)
        return Top(lists, self._scores.take(lists, mode="clip"))


@kernel
def _walk(
    order: Indices,
    indptr: Offsets,
    hidden: Indices,
    group_of: Indices,
    limits: Indices,
    is_hidden: Flags,
    held: Indices,
    lists: Indices,
) -> None:
    for row in range(len(lists)):
        for p in range(indptr[row], indptr[row + 1]):
            is_hidden[hidden[p]] = True
        length = 0
        for column in order:
            if length == lists.shape[1]:
                break
            if is_hidden[column]:
                continue
            if len(limits):
                if held[group_of[column]] >= limits[group_of[column]]:
                    continue
                held[group_of[column]] += 1
            lists[row, length] = column
            length += 1
        for p in range(indptr[row], indptr[row + 1]):
            is_hidden[hidden[p]] = False
        for place in range(length if len(limits) else 0):
            held[group_of[lists[row, place]]] = 0
