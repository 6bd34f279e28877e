"""Random choices inside kernels. Each draw depends on a seed and a position, not on a thread."""

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.sparse.cells import Cells, PerRow


def pick_cells(cells: Cells, per_row: Offsets, seed: int, first_row: int = 0) -> Flags:
    """Flag `per_row[i]` cells of each row i, all choices being equally likely.

    A block of a table picks what the whole table would, given its `first_row`.
    """
    picked = np.zeros(cells.size, np.bool_)
    rows = np.arange(first_row, first_row + len(per_row))
    cells.run(_pick, PerRow(rows), PerRow(per_row), seed, picked)
    return picked


@inlined
def uniform(seed: int, position: int) -> float:
    """Return draw number `position` from (0, 1), with the constants of Vigna's splitmix64.c."""
    bits = np.uint64(seed) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float((np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52)


@kernel
def _pick(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    rows: Offsets,
    per_row: Offsets,
    seed: int,
    out: Flags,
) -> None:
    for i in range(len(per_row)):
        wanted, p, stop = per_row[i], indptr[i], indptr[i + 1]
        while wanted > 0 and p < stop:
            if uniform(seed, rows[i] << 32 | indices[p]) * (stop - p) < wanted:
                out[p] = True
                wanted -= 1
            p += 1
