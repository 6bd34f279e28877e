"""Names to show for the columns of a table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Indices
from lacunar.data.labels import UNKNOWN, label_array
from lacunar.data.notes import decided, topic_of
from lacunar.data.table import Table
from lacunar.io.fields.content import Content
from lacunar.io.fields.ids import field_labels, tidy_text
from lacunar.io.fields.names import is_id_name, meaning_of
from lacunar.io.formats.sources import read_grid
from lacunar.io.grid import Grid, flags
from lacunar.runtime.errors import TableError, counted, listed


def with_titles(table: Table, source: Any) -> Table:
    """Return `table` with titles for its columns, from a file, a frame or a mapping of id to title.

    The ids are in the field that matches the table's columns. The titles are in a field with a
    name such as "title" or "name", or else in the first other field of text.
    """
    if isinstance(source, Mapping) and all(map(np.isscalar, source.values())):
        source = {"id": label_array(source), "title": label_array(source.values())}
    elif getattr(source, "ndim", None) == 1 and hasattr(source, "iloc"):
        source = {"id": label_array(source.index), "title": source}
    grid = read_grid(source)
    fields = [j for j in grid.usable(()) if not pa.types.is_nested(grid.fields[j].type)]
    if len(fields) < 2 or not len(grid):
        raise TableError(f"{grid.source} needs a field of ids and a field of titles, with values.")
    key, positions = _id_field(table, grid, fields)
    field = _title_field(grid, [j for j in fields if j != key])
    texts = tidy_text(grid.fields[field].cast(pa.large_string()).combine_chunks())
    lines = np.flatnonzero((positions != UNKNOWN) & flags(texts.is_valid()))
    columns, firsts = np.unique(positions[lines], return_index=True)
    chosen = np.full(table.shape[1], -1)
    chosen[columns] = lines[firsts]
    notes: list[str] = [
        decided(f"The titles come from {grid.source}, {grid.called(field)}", "titles")
    ]
    if untitled := table.shape[1] - len(columns):
        notes.append(f"There is no title for {counted(untitled, 'column')} in {grid.source}.")
    kept = [note for note in table.notes if topic_of(note) != "titles"]
    return replace(
        table, titles=texts.take(pa.array(chosen, mask=chosen < 0)), notes=(*kept, *notes)
    )


def _id_field(table: Table, grid: Grid, fields: list[int]) -> tuple[int, Indices]:
    """Return the field of ids, and for each line its column in the table."""

    def rank(field: int) -> int:
        name = grid.names[field]
        if (meaning := meaning_of(name)) and meaning.role == "column":
            return 0
        return 1 if is_id_name(name) else 2 if field == (grid.index or fields[0]) else 3

    # Numbers in any field match some ids by chance, so only the likeliest fields compete.
    ranked = sorted(fields, key=rank)
    likely = [j for j in ranked if rank(j) <= max(rank(ranked[0]), 1)]
    others = [j for j in ranked if j not in likely and not Content(grid.fields[j]).is_numeric]
    if not Content(grid.fields[likely[0]]).is_numeric:
        others = ranked[len(likely) :]
    for candidates in likely, [j for j in others if Content(grid.fields[j]).is_distinct]:
        found = {j: table.columns.find(field_labels(grid, j)) for j in candidates}
        matched = {j: len(np.unique(found[j][found[j] != UNKNOWN])) for j in candidates}
        if any(matched.values()):
            best = max(matched, key=matched.__getitem__)
            return best, found[best]
    raise TableError(
        f"No id in {grid.source} is a column of the table. It has "
        f"{listed(grid.fields[ranked[0]][:3].to_pylist())}, and the table has "
        f"{listed(table.columns[:3])}. Check that they belong together, leading zeros included."
    )


def _title_field(grid: Grid, fields: list[int]) -> int:
    def rank(field: int) -> tuple[int, bool]:
        meaning, content = meaning_of(grid.names[field]), Content(grid.fields[field])
        is_title = meaning is not None and meaning.role == "title"
        return meaning.rank if meaning and is_title else 1000, content.is_numeric or content.is_date

    return min(fields, key=rank)
