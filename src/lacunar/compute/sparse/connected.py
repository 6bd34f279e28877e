"""A table's connected components, by union-find: blocks that share no row and no column."""

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.simd import at
from lacunar.compute.sparse.cells import Cells, PerRow, Written


def connected_blocks(cells: Cells, rows: Flags, columns: Flags) -> tuple[Offsets, Offsets]:
    """Return the block of each row and of each column: a number from 0, or -1 for none.

    Only the non-zero cells of the flagged rows and columns count.
    """
    anchors = np.full(len(rows), -1, np.int64)
    heads = np.arange(len(columns))
    for linked, heads_there in cells.run(_link_block, PerRow(rows), columns, Written(anchors)):
        _join_pairs(linked, heads_there, heads)
    heads = roots(heads)
    used = np.unique(heads[anchors[anchors >= 0]])
    numbers = np.full(len(columns), -1)
    numbers[used] = np.arange(len(used))
    return np.where(anchors >= 0, numbers[heads[anchors]], -1), numbers[heads]


def _link_block(
    indptr: Offsets, indices: Indices, values: Floats, rows: Flags, columns: Flags, anchors: Offsets
) -> list[tuple[Indices, Indices]]:
    heads = np.arange(len(columns))
    _join_rows(indptr, indices, values, rows, columns, anchors, heads)
    linked = np.flatnonzero(heads != np.arange(len(columns)))
    return [(linked.astype(np.int32), heads[linked].astype(np.int32))]


def roots(heads: Offsets) -> Offsets:
    """Follow a forest, in which each node names its parent or itself, up to the roots."""
    while not np.array_equal(above := heads[heads], heads):
        heads = above
    return heads


@kernel
def _join_rows(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    rows: Flags,
    columns: Flags,
    anchors: Offsets,
    heads: Offsets,
) -> None:
    """Join the columns of each row, and note one of them as the row's anchor."""
    for i in range(len(rows)):
        anchor = np.int64(-1)
        for p in range(indptr[i], indptr[i + 1] if rows[i] else 0):
            j = np.int64(at(indices, p))
            if columns[np.uint64(j)] and at(values, p) != 0:
                anchor = j if anchor < 0 else anchor
                _join(anchor, j, heads)
        anchors[i] = anchor


@kernel
def _join_pairs(first: Indices, second: Indices, heads: Offsets) -> None:
    for k in range(len(first)):
        _join(np.int64(first[k]), np.int64(second[k]), heads)


@inlined
def _join(a: np.int64, b: np.int64, heads: Offsets) -> None:
    while at(heads, a) != at(heads, b):  # Rem's algorithm: splice the paths while climbing.
        if heads[a] < heads[b]:
            a, b = b, a
        above = heads[a]
        heads[a] = heads[b]
        a = above
