"""Setting cells aside, to choose a parameter on data that the fit has not seen."""

from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Flags, Offsets
from lacunar.compute.sampling import pick_cells
from lacunar.compute.sparse.cells import Cells

_MOST_TRIAL_CELLS = 25_000_000


class HoldOut(NamedTuple):
    """Cells of one shape, with none in common. The test cells are in this process."""

    train: Cells
    test: Cells


def hold_out(
    cells: Cells, share: float, random: np.random.Generator, *, max_rows: int | None = None
) -> HoldOut:
    """Set aside `share` of each row's cells, or of `max_rows` random rows' only."""
    wanted = share_of_rows(cells, share, random)
    giving = np.flatnonzero(wanted)
    if max_rows is not None and len(giving) > max_rows:
        wanted[random.permutation(giving)[max_rows:]] = 0
    seed = _seed(cells, random)

    def part(is_test: bool) -> Cells:
        return cells.rewrite(
            lambda block, rows: block.keep(
                pick_cells(block, wanted[rows], seed, rows.start) == is_test
            )
        )

    return HoldOut(part(False), part(True).gathered())


def trial_rows(cells: Cells, random: np.random.Generator, *, per_column: int = 0) -> Cells:
    """Return `cells`, or of a huge table enough random rows to choose a penalty by.

    The columns keep at least `per_column` cells on average.
    """
    enough = max(_MOST_TRIAL_CELLS, per_column * cells.shape[1])
    if cells.size <= enough:
        return cells
    kept = random.random(cells.shape[0]) < enough / cells.size
    return cells.restricted(kept, np.ones(cells.shape[1], np.bool_))


def share_of_rows(cells: Cells, share: float, random: np.random.Generator) -> Offsets:
    """Return `share` of each row's number of cells, rounded at random, and never all of them."""
    wanted = (share * cells.counts + random.random(cells.shape[0])).astype(np.int64)
    return np.minimum(wanted, np.maximum(cells.counts - 1, 0))


def pick(cells: Cells, per_row: Offsets, random: np.random.Generator) -> Flags:
    """Flag `per_row[i]` random cells of each row i."""
    return pick_cells(cells, per_row, _seed(cells, random))


def _seed(cells: Cells, random: np.random.Generator) -> int:
    """A split of a split often has the same seed, and the cells left are those with high draws."""
    return int(np.random.default_rng([int(random.integers(2**63)), cells.size]).integers(2**63))
