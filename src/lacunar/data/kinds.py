"""Ratings or counts: telling which, and taking a bare matrix as either."""

from dataclasses import replace

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.sparse.assemble import from_dense
from lacunar.data.notes import Decision, decided, option, topic_of
from lacunar.data.scale import SHORT_SCALE, bulk_of
from lacunar.data.table import Kind, Table
from lacunar.runtime.errors import TableError
from lacunar.runtime.memory import require_memory

_SAMPLE = 100_000  # Values that are judged. A judgement: more would see a rarer tail, more slowly.
_MEANING = {"ratings": "an absent cell is unknown", "counts": "an absent cell is zero"}


def kind_of_values(values: Floats) -> Kind | None:
    """Return the kind that the values' distribution points to, or None if it fits both.

    Ratings have few, evenly spaced steps, and the lowest is not the commonest. Counts are whole,
    at least 4 in 5 are positive, and the largest is over 10 times the median. These limits are
    judgements: looser ones would ask for `kind` less often, and guess wrong more often.

    >>> [kind_of_values(np.array(v)) for v in ([3, 4, 4, 5], [1, 1, 2, 90], [1, 1, 2, 3])]
    ['ratings', 'counts', None]
    """
    sample = values[:: len(values) // _SAMPLE + 1].astype(np.float64)
    sample.sort()
    floor, ceiling = bulk_of(sample)
    bulk = sample[(sample >= floor) & (sample <= ceiling)]
    if len(bulk) < len(sample) and bulk[-1] == ceiling and kind_of_values(bulk) == "ratings":
        return "ratings"  # A few slips among stars.
    steps, counts = np.unique(sample, return_counts=True)
    if len(steps) < 2:
        return "counts" if steps.tolist() == [1] else None
    if np.abs(steps).max() > 2**53:
        return None
    is_short = len(steps) <= SHORT_SCALE and np.ptp(steps) < SHORT_SCALE * np.diff(steps).min()
    if is_short and counts[0] <= counts[1:].max():
        return "ratings"
    positive = sample[sample > 0]
    if (steps % 1).any() or 5 * len(positive) < 4 * np.count_nonzero(sample) or not len(positive):
        return None
    return "counts" if positive.max() > 10 * np.median(positive) else None


def kind_note(kind: Kind, reason: str) -> Decision:
    """Word the choice of a kind."""
    return decided(f"The values are {kind} ({reason}): {_MEANING[kind]}", "kind", kind)


def as_kind(table: Table, kind: Kind, reason: str) -> Table:
    """Return `table` as `kind`, for good. Counts store no zeros, and may have had no NA."""
    cells = table.cells
    notes: list[str] = [kind_note(kind, reason)]
    if kind == "counts":
        if table.guess and table.guess.first_unknown:
            raise TableError(
                f"{table.guess.first_unknown} is missing, but a count must be known. Write 0 "
                f"there, or pass {option('missing', 'NA')} to take every missing cell as 0."
            )
        table = table.without_zeros()
    else:
        if table.zeros_observed:
            n_cells = table.shape[0] * table.shape[1]
            require_memory(20 * n_cells, "Storing the zeros", f"Pass {option('missing', 0)}.")
            dense = np.zeros(table.shape, cells.dtype)
            dense[cells.row_indices(), cells.indices] = cells.values
            table = replace(table, cells=from_dense(dense, np.ones(table.shape, np.bool_)))
        if 2 * (zeros := np.count_nonzero(table.cells.values == 0)) > table.n_cells:
            notes.append(
                f"{zeros / table.n_cells:.0%} of the values are 0, and count as observed. "
                f"If 0 means unrated, pass {option('missing', 0)}."
            )
    kept = [note for note in table.notes if topic_of(note) != "kind"]
    return replace(table, kind=kind, notes=(*kept, *notes), guess=None)


def is_bare_sparse(table: Table) -> bool:
    """Say whether `table` came as a sparse matrix, whose absent cells could be zeros or holes."""
    is_wide = "layout" in map(topic_of, table.notes)
    has_absent = table.n_cells < table.shape[0] * table.shape[1] and not table.zeros_observed
    return table.guess is not None and has_absent and not (is_wide or table.guess.first_unknown)


def sparse_as_counts(table: Table) -> Table:
    """Take the absent cells of a bare sparse matrix as zeros, unless it holds stars."""
    if is_bare_sparse(table) and kind_of_values(table.cells.gathered().values) != "ratings":
        return as_kind(table, "counts", "as in a sparse matrix")
    return table
