"""Reading new rows, or new columns, and lining them up with those of a fitted analysis."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lacunar.analysis.base import Side, opposite
from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.table import Table
from lacunar.estimator.completion import is_unlabelled
from lacunar.estimator.transformer import as_samples
from lacunar.runtime.errors import TableError, counted, listed, warn


def multiply_new(
    new: Any,
    side: Side,
    fitted: Labels,
    scores: Floats,
    read: Callable[..., Table],
    prepare: Callable[[Cells], Cells] = lambda cells: cells,
) -> tuple[Labels, Floats]:
    """Return the labels of new rows (or columns), and their products with `scores`, which has a
    line for each `fitted` column (or row). Those match by label, or in a bare matrix by position.

    `prepare` does to the cells what the fit did.
    """
    table = _read(as_samples(new, fitted) if side == "rows" else new, side, fitted, read)
    cells, own, shared = table.cells, table.rows, table.columns
    if side == "columns":
        cells, own, shared = cells.T, shared, own
    matrix, is_bare = SparsePlusLowRank(cells), is_unlabelled(new)
    if is_bare and _has_total(matrix, shared, fitted):
        known = fitted.find(shared)
    else:
        known = _match(shared, fitted, opposite(side), by_position=is_bare)
    return own, SparsePlusLowRank(prepare(cells)) @ (scores[known] * (known != UNKNOWN)[:, None])


def _has_total(matrix: SparsePlusLowRank, given: Labels, fitted: Labels) -> bool:
    """Say whether a bare matrix has the fitted columns and their total, which `fit` left out."""
    if len(given) != len(fitted) + 1:
        return False
    is_known = fitted.find(given) != UNKNOWN
    parts, total = (matrix @ np.column_stack([is_known, ~is_known]).astype(np.float64)).T
    return bool(is_known.sum() == len(fitted) and np.allclose(parts, total))


def _read(new: Any, side: Side, fitted: Labels, read: Callable[..., Table]) -> Table:
    import pandas as pd

    if isinstance(new, Mapping) and all(np.isscalar(count) for count in new.values()):
        new = pd.Series(new)
    if isinstance(new, pd.Series):
        new = new.to_frame().T if side == "rows" else new.to_frame()
    if isinstance(new, pd.DataFrame):
        shared = new.columns if side == "rows" else new.index
        if (fitted.find(list(shared)) != UNKNOWN).any():
            return read(new, layout="wide")
    return read(new)


def _match(given: Labels, fitted: Labels, side: Side, *, by_position: bool) -> Indices:
    """Return the position among the fitted labels of each given one, or `UNKNOWN`."""
    if by_position:
        if len(given) != len(fitted):
            raise TableError(
                f"The matrix has {len(given):,} {side}, and the analysis has {len(fitted):,}. "
                f"Give it a frame, whose {side} are matched by label."
            )
        return np.arange(len(given), dtype=np.int32)
    known = fitted.find(given)
    unknown = given.take(np.flatnonzero(known == UNKNOWN))
    if len(unknown) == len(given):
        raise TableError(
            f"None of the {side} ({listed(given)}) is among the analysis's ({listed(fitted)})."
        )
    if unknown:
        warn(f"Skipped {counted(len(unknown), f'unknown {side[:-1]}')}: {listed(unknown)}.")
    return known
