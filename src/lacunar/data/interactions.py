"""From ratings or counts to the interactions that models of ranking learn from."""

import numpy as np

from lacunar.compute.cells import Cells
from lacunar.compute.kernel import Flags, Floats
from lacunar.data.table import Table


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
    liked = cells.where(lambda values: is_interaction(values, threshold))
    return liked.column_counts() / cells.shape[0]
