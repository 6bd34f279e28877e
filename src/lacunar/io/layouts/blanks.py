"""The blanks of a wide table: a cross-table's zeros, or holes."""

import math
from dataclasses import replace

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.data.notes import Decision, Note, decided, option, topic_of
from lacunar.data.table import Table
from lacunar.runtime.errors import TableError, counted

# Judgements. Zeros come with other small counts, and in like numbers. Blanks are few under a tenth
# of the cells, counts are small up to 5, and one number is unlike another at 5 times its size.
_FEW, _SMALL, _UNLIKE = 0.1, 5, 5


def why_holes(values: Floats) -> str | None:
    """Say why the NaN cells of a matrix, of which there are some, can hardly be zeros.

    >>> why_holes(np.array([[3, np.nan], [0, 5]])), why_holes(np.array([[3, np.nan], [1, 5]]))
    ('the table writes its zeros', None)
    """
    blank = np.isnan(values)
    if (values == 0).any():
        return "the table writes its zeros"
    if (n_blank := int(blank.sum())) > _FEW * values.size:
        return None
    beside = values[:, blank.any(axis=0)]
    is_far = np.nanmin(values) > max(2 * _SMALL, _FEW * float(np.nanmedian(values)))
    if is_far or n_blank > _UNLIKE * (np.sum(beside <= _SMALL) + 2):
        return "the values beside them are seldom near 0"
    if np.sum(beside == 1) > _UNLIKE * (n_blank + 5) and np.nanmax(beside) > 1:
        return "they are far rarer than the ones"
    return None


def holes_note(reason: str, first: str) -> Decision:
    """Record that the blanks look like holes, and where the `first` is."""
    return decided(f"The blanks look like holes, since {reason}", "missing", first)


def refuse_holes(table: Table) -> None:
    """Refuse to take as counts a table whose blanks look like holes."""
    for note in table.notes:
        if isinstance(note, Decision) and note.topic == "missing":
            raise TableError(
                f"{note.value} is blank, but a count must be known. {note.finding}. Fill them with "
                f"lacunar complete, or pass {option('kind', 'counts')} to take them as 0. If the "
                "fields are answers to questions, lacunar ca --mca maps them."
            )


def is_wide(table: Table) -> bool:
    """Say whether a table was read as a matrix with a line for each row."""
    return any(
        isinstance(n, Note) and (n.topic, n.value) == ("layout", "wide") for n in table.notes
    )


def count_blanks(table: Table) -> int:
    """Return the number of blanks in a wide table whose kind is still a guess."""
    is_open = is_wide(table) and table.kind_assumed and not table.zeros_observed
    return is_open * (math.prod(table.shape) - table.n_cells)


def noting_blanks(table: Table, n_blank: int) -> Table:
    """Say how many blanks became zeros, in place of what an earlier guess said."""
    is_counts = table.kind == "counts"
    stale = {"blanks", "missing"} if is_counts else {"blanks"}
    notes = [note for note in table.notes if topic_of(note) not in stale]
    if is_counts and n_blank:
        notes.append(Note(f"Took {counted(n_blank, 'blank cell')} as 0.", "blanks", n_blank))
    return replace(table, notes=tuple(notes))
