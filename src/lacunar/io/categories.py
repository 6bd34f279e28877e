"""From answers to categorical questions to a table of indicators."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Indices
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import UNKNOWN, Labels, spelling
from lacunar.data.table import Table
from lacunar.io.fields.ids import Ids, field_ids
from lacunar.io.fields.numbers import is_number
from lacunar.io.formats.header_footer import named_by_first_line
from lacunar.io.formats.sources import read_grid
from lacunar.io.grid import Grid
from lacunar.io.options import FieldName, option
from lacunar.runtime.errors import TableError, counted, listed
from lacunar.runtime.memory import require_memory

MISSING = "(missing)"

# Judgements. A field is an id if 6 or more answers all differ, or if it has over 20 values and most
# differ. Lower limits would drop real variables, and higher ones would make categories of ids.
_FEW_LINES, _MANY_NUMBERS = 6, 20


class Indicators(NamedTuple):
    """Individuals by categories, with a 1 for each answer.

    Attributes
    ----------
    variable_of
        For each category, the position of its variable.
    caveats
        The fields that were left out, or that do not look categorical.
    """

    table: Table
    variables: Labels
    variable_of: Indices
    caveats: tuple[str, ...]


def read_categories(
    source: Any,
    variables: Labels | None = None,
    *,
    row: FieldName | None = None,
    skip: Sequence[FieldName] = (),
    **options: Any,
) -> Indicators:
    """Read a file or frame with a line for each individual: the given `variables`, or all fields.

    The field `row` labels the individuals. By default a frame's index does, or else the first id.
    """
    grid = source if isinstance(source, Grid) else read_grid(source, **options)
    grid = named_by_first_line(grid) if options.get("header") is None else grid
    grid = grid if grid.is_typed else grid.without_blank_lines()
    if not len(grid):
        raise TableError(f"{grid.source} has no lines of data.")
    naming = grid.index if row is None else grid.find(row, "row")
    fields = [j for j in grid.usable(skip) if j != naming]
    if variables is not None:
        fields = [grid.find(name, "column") for name in variables]
    require_memory(16 * len(grid) * len(fields), "The indicators", "Leave out some fields.")
    answers: dict[str, Ids] = {}
    caveats = []
    for field in fields:
        ids, name = field_ids(grid, field), grid.names[field]
        if variables is None and (fault := _fault(ids, len(grid))):
            is_naming = naming is None and len(ids.labels) == len(grid)
            naming = field if is_naming else naming
            use = "It labels the rows" if is_naming else "It is left out"
            caveats.append(f"The {grid.called(field)} {fault}. {use}.")
            continue
        if name in answers:
            raise TableError(f"{grid.source} has two fields named {name!r}. Rename one.")
        answers[name] = ids
        if len(ids.labels) > _MANY_NUMBERS and all(is_number(str(x)) for x in ids.labels[:50]):
            caveats.append(
                f"Each of the {len(ids.labels):,} numbers in {grid.called(field)} is taken as a "
                f"category. Cut them into classes, or leave the field out with {option('skip')}."
            )
    if not answers:
        raise TableError(f"{grid.source} has no categorical field. {' '.join(caveats[:3])}")
    table, variable_of = _indicators(answers, _row_labels(grid, naming))
    names = Labels.of(list(answers)) if variables is None else variables
    return Indicators(table.noting(*grid.notes), names, variable_of, tuple(caveats))


def holds_answers(grid: Grid) -> bool:
    """Tell a survey, with three or more fields of a few words each and no counts, from a table."""
    n_variables = 0
    for j, field in enumerate(grid.fields if grid.has_header else []):
        if pa.types.is_nested(field.type):
            return False
        values = field.unique().drop_null()
        is_numeric = len(values) > 1 and all(is_number(str(x)) for x in values[:50].to_pylist())
        is_numeric &= j not in grid.value_labels
        if len(values) < len(grid) and (is_numeric or len(values) > _MANY_NUMBERS):
            return False
        n_variables += 2 <= len(values) <= len(grid) / 2
    return n_variables >= 3


def _fault(ids: Ids, n_lines: int) -> str | None:
    """Say why a field is not a variable, if it is not."""
    n_values, n_answers = len(ids.labels), int(np.sum(ids.codes != UNKNOWN))
    is_unique = n_values == n_answers >= _FEW_LINES
    if is_unique or (n_values > _MANY_NUMBERS and 2 * n_values > n_answers):
        return f"has {n_values:,} different values on {n_lines:,} lines, like an id"
    if n_values + (n_answers < n_lines) < 2:
        return "is the same on every line"
    return None


def _row_labels(grid: Grid, field: int | None) -> Labels:
    if field is not None:
        ids = field_ids(grid, field)
        if len(ids.labels) == len(grid):
            return ids.labels.take(ids.codes)
        if field != grid.index:
            raise TableError(
                f"{grid.source}: {grid.called(field)} cannot label the rows, since some of its "
                "values repeat or are missing."
            )
    return Labels.numbered(len(grid))


def _indicators(answers: dict[str, Ids], rows: Labels) -> tuple[Table, Indices]:
    indices = np.empty((len(rows), len(answers)), np.int32)
    categories: list[str] = []
    sizes, incomplete = [], []
    for position, (name, (codes, labels)) in enumerate(answers.items()):
        values = [str(spelling(label)) for label in labels]
        if (missing := codes == UNKNOWN).any():
            values += [] if MISSING in values else [MISSING]
            codes = np.where(missing, values.index(MISSING), codes)
            incomplete.append(name)
        indices[:, position] = len(categories) + codes
        categories += [f"{name}={value}" for value in values]
        sizes.append(len(values))
    if len(set(categories)) < len(categories):
        raise TableError("Two categories would get one label. Rename the fields that hold '='.")
    indptr = np.arange(len(rows) + 1, dtype=np.int64) * len(answers)
    cells = Cells(indptr, indices.ravel(), np.ones(indices.size, np.float32), len(categories))
    table = Table(cells, rows, Labels.of(categories), "counts")
    if incomplete:
        table = table.noting(
            f"No answer is the category {MISSING!r} of {counted(len(incomplete), 'variable')}: "
            f"{listed(incomplete)}."
        )
    return table, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
