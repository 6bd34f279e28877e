"""Names to show for the columns of a table, and names for its rows."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Indices
from lacunar.data.labels import UNKNOWN, Labels, label_array, spelling
from lacunar.data.notes import decided, topic_of
from lacunar.data.table import Table
from lacunar.io.fields.ids import field_labels, tidy_text
from lacunar.io.fields.profile import Profile
from lacunar.io.formats.files import data_name
from lacunar.io.formats.sources import read_grid
from lacunar.io.grid import Grid, flags
from lacunar.io.options import FieldName, Options
from lacunar.io.pairs import read_labels
from lacunar.runtime.errors import TableError, counted, listed


def with_names(table: Table, options: Options) -> Table:
    """Return `table` with the titles and the row names that the options give, if any."""
    if options.titles is not None:
        table = with_titles(table, options.titles, options.title)
    return table if options.row_names is None else with_row_names(table, options.row_names)


def with_titles(table: Table, source: Any, field: FieldName | None = None) -> Table:
    """Return `table` with titles for its columns, from a file, a frame, a mapping or a list.

    The ids are in the field that matches the table's columns. The titles are in `field`, or else
    in the field of text that best tells the items apart. A bare list has one title a line.
    """
    titles, origin = _names(table, "column", source, field)
    notes: list[str] = [
        decided(f"The titles come from {origin}", "titles" if field is None else "title")
    ]
    if titles.null_count:
        notes.append(f"There is no title for {counted(titles.null_count, 'id')} in {origin}.")
    kept = [note for note in table.notes if topic_of(note) not in ("title", "titles")]
    return replace(table, titles=titles, notes=(*kept, *notes))


def with_row_names(table: Table, source: Any) -> Table:
    """Return `table` with its rows relabelled. A name that recurs gets the old label too."""
    found, origin = _names(table, "row", source, None)
    names, old = found.to_pylist(), [str(spelling(label)) for label in table.rows.tolist()]
    uses = Counter(names)
    labels: list[str] = [
        label if name is None else name if uses[name] == 1 else f"{name} ({label})"
        for name, label in zip(names, old, strict=True)
    ]
    if len(set(labels)) < len(labels):
        raise TableError(f"A name in {origin} is the label of a row that has none. Name them all.")
    renamed = dict(zip(old, labels, strict=True))
    returns = {renamed.get(row, row): lines for row, lines in table.returns.items()}
    table = replace(table, rows=Labels.of(labels), returns=returns)
    return table.noting(decided(f"The rows are named by {origin}", "row_names"))


def _names(table: Table, side: str, source: Any, field: FieldName | None) -> tuple[pa.Array, str]:
    """Return a name or null for each row or column, and where the names come from."""
    labels = table.rows if side == "row" else table.columns
    if isinstance(source, Mapping) and all(map(np.isscalar, source.values())):
        source = {"id": label_array(source), "title": label_array(source.values())}
    elif getattr(source, "ndim", None) == 1 and hasattr(source, "iloc"):
        source = {"id": label_array(source.index), "title": source}
    elif isinstance(source, list | tuple | np.ndarray) and all(isinstance(x, str) for x in source):
        return _by_line(labels, side, list(source), "the list")
    is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)  # noqa: PTH113
    try:
        grid = read_grid(source)
        is_from_1 = is_file and "numbering" in map(topic_of, table.notes)
        return _by_id(labels, side, grid, field, is_from_1=is_from_1)
    except TableError:
        # Spaces and commas in a bare list of names look like fields, and then match no id.
        names = read_labels(source) if is_file and field is None else []
        if not names or (
            _first_id(labels, len(names)) is None and set("".join(names)) & {*",;|\t"}
        ):
            raise
    return _by_line(labels, side, names, data_name(source))


def _by_line(labels: Labels, side: str, names: list[str], source: str) -> tuple[pa.Array, str]:
    if (first := _first_id(labels, len(names))) is None:
        raise TableError(
            f"{source} has {counted(len(names), 'name')} and no ids, but the table has "
            f"{counted(len(labels), side)}: {listed(labels, 3)}. Give one name a line for "
            f"{side}s that are numbered from 0 or 1, or put each {side}'s id before its name."
        )
    lines = pa.array([int(str(label)) - first for label in labels.tolist()])
    texts = tidy_text(pa.array(names, pa.large_string())).take(lines)
    return texts, f"{source}, whose first line is {side} {first}"


def _first_id(labels: Labels, n_names: int) -> int | None:
    """Return the id of a list's first name, if the labels are numbers that show it."""
    spelled = [str(label) for label in labels.tolist()]
    if not all(label.isdecimal() and len(label) < 20 for label in spelled):
        return None
    lowest, highest = min(map(int, spelled)), max(map(int, spelled))
    return (
        0
        if lowest == 0 and highest == n_names - 1
        else 1
        if lowest and highest == n_names
        else None
    )


def _by_id(
    labels: Labels, side: str, grid: Grid, field: FieldName | None, *, is_from_1: bool
) -> tuple[pa.Array, str]:
    usable = (j for j in grid.usable(()) if not pa.types.is_nested(grid.fields[j].type))
    fields = {j: Profile(grid.fields[j], grid.names[j]) for j in usable}
    if len(fields) < 2 or not len(grid):
        raise TableError(f"{grid.source} needs a field of ids and a field of titles, with values.")
    chosen = None if field is None else grid.find(field, "title")
    key, positions = id_field(labels, side, grid, {j: p for j, p in fields.items() if j != chosen})
    if chosen is None:
        chosen = max((j for j in fields if j != key), key=lambda j: _title_points(fields[j]))
    origin = f"{data_name(grid.source) or grid.source}, {grid.called(chosen)}"
    if 0 not in positions and labels == list(range(len(labels))):
        # A bare matrix is numbered from 0 here, whatever the program that wrote it did.
        shifted = Labels.of(list(range(1, len(labels) + 1))).find(field_labels(grid, key))
        if is_from_1 or len(labels) - 1 in shifted:
            positions, origin = shifted, f"{origin}, where the ids start at 1"
    texts = tidy_text(grid.fields[chosen].cast(pa.large_string()).combine_chunks())
    lines = np.flatnonzero((positions != UNKNOWN) & flags(texts.is_valid()))
    named, firsts = np.unique(positions[lines], return_index=True)
    taken = np.full(len(labels), -1)
    taken[named] = lines[firsts]
    return texts.take(pa.array(taken, mask=taken < 0)), origin


def id_field(
    labels: Labels, side: str, grid: Grid, fields: dict[int, Profile]
) -> tuple[int, Indices]:
    """Return the field of ids, and for each line its position among the labels."""

    def rank(j: int) -> int:
        is_first = j == (grid.index or min(fields))
        return 0 if fields[j].role == side else 1 if fields[j].is_id else 2 if is_first else 3

    # Numbers in any field match some ids by chance, so only the likeliest fields compete.
    ranked = sorted(fields, key=rank)
    likely = [j for j in ranked if rank(j) <= max(rank(ranked[0]), 1)]
    others = [j for j in ranked[len(likely) :] if fields[j].is_distinct]
    others = [j for j in others if not (fields[j].is_numeric and fields[likely[0]].is_numeric)]
    for candidates in likely, others:
        found = {j: labels.find(field_labels(grid, j)) for j in candidates}
        matched = {j: len(np.unique(found[j][found[j] != UNKNOWN])) for j in candidates}
        if any(matched.values()):
            best = max(matched, key=matched.__getitem__)
            return best, found[best]
    raise TableError(
        f"No id in {grid.source} is a {side} of the table. It has "
        f"{listed(grid.fields[ranked[0]][:3].to_pylist())}, and the table has "
        f"{listed(labels[:3])}. Check that they belong together, leading zeros included."
    )


def _title_points(field: Profile) -> float:
    """A title tells items apart. Its name counts for less, and an address or a code is none."""
    is_code = field.is_id or any("://" in cell or cell.endswith(".jpg") for cell in field.cells)
    named = (field.role == "title") * field.meaning.points
    apart = round(field.variety * field.filled, 1)  # A few titles recur in most catalogues.
    return 40 * field.is_text + 20 * apart + named - 20 * is_code - 8 * (field.n_words > 20)
