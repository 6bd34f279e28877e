"""Observed cells, each hidden in the way that some real hole is."""

from typing import NamedTuple, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.models.completion.stack.sheet import Sheet
from lacunar.models.completion.stack.timeline import Gaps

_EXTRA_SHARE = 0.3  # A judgement: enough other gaps to learn how the guesses fare in them.


class Cases(NamedTuple):
    """Cells of one field to predict.

    Attributes
    ----------
    hidden
        For each, the columns of `Sheet.holes` that it may not see in its row.
    n_typical
        The first so many follow the real holes. The others have gaps of every length, as new
        rows may, and count for nothing in the errors.
    """

    gaps: Gaps
    hidden: Flags
    n_typical: int

    @classmethod
    def of_holes(cls, sheet: Sheet, rows: Offsets) -> Self:
        """Take cells as they are."""
        return cls(Gaps(rows, rows, rows), sheet.holes[rows], len(rows))

    @classmethod
    def held_out(cls, sheet: Sheet, j: int, most: int, random: np.random.Generator) -> Self:
        """Give up to `most` observed cells of field `j` the runs and the rows of its holes."""
        is_hole, timeline, n = sheet.holes[:, j], sheet.timeline, len(sheet.timeline)
        rows = random.permutation(np.flatnonzero(~is_hole))[:most]
        before, after = np.zeros((2, len(rows)), np.int64)
        hidden = sheet.holes[rows]
        if is_hole.any():
            models = random.choice(np.flatnonzero(is_hole), len(rows))
            if len(timeline.follows):
                # Cells and holes are paired by the rank of their runs. A cell that is already
                # as far from its neighbours as its hole is then loses no more of them.
                left, right = timeline.runs(is_hole)
                lengths = left + right
                rows, models = (a[np.argsort(lengths[a], kind="stable")] for a in (rows, models))
                is_longer = lengths[models] > lengths[rows]
                before, after = left[models] * is_longer, right[models] * is_longer
            is_lone = (np.bincount(timeline.groups, ~is_hole) == 0)[timeline.groups[models]]
            before, after = np.where(is_lone, n, before), np.where(is_lone, n, after)
            is_tied = random.random((len(rows), 1)) < _excess(sheet.holes, is_hole)
            hidden = sheet.holes[rows] | (sheet.holes[models] & is_tied)
        n_typical = len(rows)
        if timeline.series[-1] < n - 1 or timeline.groups[-1] > 0:
            extra = random.permutation(rows)[: int(_EXTRA_SHARE * len(rows))]
            longest = np.bincount(timeline.series).max()
            sides = ((longest + 1.0) ** random.random((2, len(extra)))).astype(np.int64) - 1
            sides[:, ::3], sides[:, 1::3] = 0, n
            before, after = np.hstack([[before, after], sides])
            rows, hidden = np.append(rows, extra), np.vstack([hidden, sheet.holes[extra]])
        hidden[:, j] = True
        return cls(Gaps(rows, rows - before, rows + after), hidden, n_typical)


def _excess(holes: Flags, is_hole: Flags) -> Floats:
    """Return the share of each column's holes in these rows that chance does not explain."""
    here, elsewhere = holes[is_hole].mean(axis=0), holes[~is_hole].mean(axis=0)
    return np.asarray((here - elsewhere) / np.maximum(here * (1 - elsewhere), 1e-12))
