"""From ratings or counts to the interactions that models of ranking learn from."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.sparse.cells import Cells
from lacunar.data.table import Table

_PAIRS_A_CELL, _NEVER_THINNED, _USUAL_ROWS = 100, 3000, 20  # Judgements. See `without_robots`.


def liking_threshold(table: Table) -> float | None:
    """Return the lowest rating that counts as a liking, or None for a table of counts."""
    return table.scale.liked if table.kind == "ratings" else None


def is_interaction(values: Floats, threshold: float | None) -> Flags:
    """Flag the positive counts, or the ratings of at least `threshold`."""
    return values > 0 if threshold is None else values >= np.float64(threshold)


def interactions(cells: Cells, threshold: float | None, *, graded: bool = False) -> Cells:
    """Return a 1 for each positive count, or for each rating of at least `threshold`.

    With `graded`, a count becomes log2(1 + count), so that a huge one cannot swamp the rest.
    """
    kept = cells.where(lambda values: is_interaction(values, threshold))
    if graded and threshold is None:
        return kept.apply(lambda counts: np.log2(1 + counts).astype(np.float32, copy=False))
    return kept.apply(lambda values: np.ones(len(values), np.float32))


def popularity(cells: Cells, threshold: float | None) -> Floats:
    """Return the share of the rows that have an interaction with each column."""
    shares: Floats = cells.run(_count_interactions, threshold, cells.shape[1]) / cells.shape[0]
    return shares


def without_robots(cells: Cells) -> Cells:
    """Thin out any outsized row whose pairs of cells would cost more than the rest of the table.

    Someone with so many items says little of which go together. A row is kept whole up to 3,000
    cells, 20 times the median row, or 10 √cells, whichever is the most.
    """
    longest = max(math.isqrt(_PAIRS_A_CELL * cells.size), _NEVER_THINNED)
    if cells.counts.max(initial=0) <= longest:
        return cells
    longest = max(longest, _USUAL_ROWS * int(np.median(cells.counts[cells.counts > 0])))

    def thinned(block: Cells, _: slice) -> Cells:
        strides = 1 + (block.counts - 1) // longest
        places = np.arange(block.size) - block.indptr[:-1].repeat(block.counts)
        return block.keep(places % strides.repeat(block.counts) == 0)

    return cells.rewrite(thinned)


def _count_interactions(
    indptr: Offsets, indices: Indices, values: Floats, threshold: float | None, n_columns: int
) -> NDArray[Any]:
    block = slice(indptr[0], indptr[-1])
    return np.bincount(indices[block], is_interaction(values[block], threshold), n_columns)
