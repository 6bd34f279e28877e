"""Wide tables: a matrix, with a line for each row and a field for each column."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.data.labels import Labels, label_array
from lacunar.data.notes import Decision, Note, decided, omitted, option, topic_of
from lacunar.data.table import Table
from lacunar.io.fields.codes import missing_codes
from lacunar.io.fields.ids import field_labels, to_labels
from lacunar.io.fields.names import is_total_name, words_of
from lacunar.io.fields.numbers import to_numbers
from lacunar.io.fields.profile import Profile
from lacunar.io.formats.matrices import require_shape
from lacunar.io.grid import Grid, flags, is_text
from lacunar.io.layouts.blanks import holes_note, why_holes
from lacunar.io.layouts.detection import Fields
from lacunar.io.layouts.matrix import dense_table
from lacunar.io.layouts.totals import without_total_line, without_totals
from lacunar.io.options import NO_FIELD, LayoutError, Options
from lacunar.io.surveys.questions import Question
from lacunar.runtime.errors import TableError, counted, listed


@dataclass(frozen=True)
class Wide:
    """A wide table, and where in its grid it came from, so that it can be written back.

    Attributes
    ----------
    lines, fields
        For each row of the table its line in the grid, and for each column its field.
    """

    table: Table
    lines: list[int]
    fields: list[int]


def read_wide(grid: Grid, options: Options, detected: Fields | None = None) -> Wide:
    """Read the numeric fields as a matrix. Fields of text and margins are left out, with a note."""
    detected = detected or Fields(grid, options)
    label = detected.label_field()
    origin = None if label is None else _called(grid, label)
    others = [j for j in detected.content if j != label]
    grid = without_total_line(grid, list(detected.content), lambda: False)
    if label is None and "row" not in detected.given and (hourly := _hourly(grid, detected)):
        grid, label, clock = hourly
        origin = f"{grid.called(label)} and {grid.called(clock)}"
        others = [j for j in others if j not in (label, clock)]
    numeric = [j for j in others if detected.content[j].is_numeric]
    fields = [j for j in numeric if not _is_key(grid, j, detected.content[j])] or numeric
    if not fields:
        raise LayoutError(
            f"{grid.source} has no field of numbers. Check {option('separator')}, or pass "
            f"{option('layout')} as long or baskets."
        )
    require_shape((len(grid), len(fields)), len(grid) * len(fields), grid.source)
    notes: list[str] = [
        decided("The layout is wide: a line for each row", "layout", "wide"),
        row_note(origin),
    ]
    if texts := [grid.names[j] for j in others if not detected.content[j].is_numeric]:
        notes.append(omitted("unused", f"{counted(len(texts), 'field')} of text: {listed(texts)}."))
    if keys := [grid.names[j] for j in sorted({*numeric} - {*fields})]:
        notes.append(omitted("unused", f"{counted(len(keys), 'field')} of ids: {listed(keys)}."))
    values, first_unknown, flagged = _values(grid, fields, options)
    notes += flagged
    rows, kept = _rows(grid, label, values)
    if lost := int((~kept & ~np.isnan(values).all(axis=1)).sum()):
        notes.append(f"Dropped {counted(lost, 'line')} with no row label.")
    columns = _columns(grid, fields)
    values, lines = values if kept.all() else values[kept], np.flatnonzero(kept)
    table = dense_table(values, rows, columns, first_unknown)
    table = without_totals(replace(table, notes=(*grid.notes, *notes, *table.notes)))
    table = table.noting(*_doubtful_totals(table))
    if table.shape != values.shape:
        i, k = rows.find(table.rows), columns.find(table.columns)
        values, lines, fields = values[np.ix_(i, k)], lines[i], [fields[j] for j in k]
    is_open = not (first_unknown or options.missing or detected.options.kind)
    holes = _holes(grid, values, lines, fields) if is_open else []
    codes = _blank_codes(values, options)  # Only now, since totals would include them.
    if codes or (holes and table.kind == "counts"):
        holed = dense_table(values, table.rows, table.columns, first_unknown, bool(holes))
        notes = [note for note in table.notes if topic_of(note) != "kind"]
        table = replace(holed, notes=(*notes, *holed.notes, *codes))
    return Wide(table.noting(*holes), lines.tolist(), fields)


def row_note(origin: str | None) -> Decision:
    """Record where the row labels come from."""
    finding = f"The row labels come from {origin}" if origin else "The rows are numbered from 0"
    return decided(finding, "row", origin)


def _called(grid: Grid, field: int) -> str:
    return "the index" if grid.is_typed and field == grid.index else grid.called(field)


def _values(
    grid: Grid, fields: list[int], options: Options
) -> tuple[Floats, str | None, list[str]]:
    """Convert all text in one go, so that one decimal mark holds for the whole matrix."""
    n_lines = len(grid)
    values = np.empty((len(fields), n_lines))
    unknown = np.zeros(values.shape, np.bool_)
    notes: list[str] = []
    groups: dict[pa.DataType, list[int]] = {}
    for k, j in enumerate(fields):
        groups.setdefault(grid.fields[j].type, []).append(k)
    for group in groups.values():

        def at(position: int, group: list[int] = group) -> str:
            return grid.at(position % n_lines, fields[group[position // n_lines]])

        stacked = pa.chunked_array([c for k in group for c in grid.fields[fields[k]].chunks])
        numbers = to_numbers(stacked, at, options, grid.decimal, nulls_are_blank=not grid.is_typed)
        notes += numbers.notes
        values[group] = numbers.values.reshape(-1, n_lines)
        if numbers.unknown is not None:
            unknown[group] = numbers.unknown.reshape(-1, n_lines)
    if not unknown.any():
        return values.T, None, notes
    line, k = divmod(int(unknown.T.argmax()), len(fields))
    return values.T, grid.at(line, fields[k]), notes


def _hourly(grid: Grid, detected: Fields) -> tuple[Grid, int, int] | None:
    """Join a time of day to its date, as loggers write them apart, if that names every line."""
    day = next((j for j, p in detected.content.items() if p.is_date), None)
    clock = next((j for j, p in detected.content.items() if p.is_clock), None)
    if day is None or clock is None:
        return None
    fields = list(grid.fields)
    parts = (fields[j].cast(pa.string()) for j in (day, clock))
    fields[day] = pc.binary_join_element_wise(*parts, " ")
    is_distinct = pc.count_distinct(fields[day]).as_py() == len(grid)
    return (replace(grid, fields=fields), day, clock) if is_distinct else None


def _is_key(grid: Grid, position: int, field: Profile) -> bool:
    """Tell whether numbers are ids, as in `region_code`.

    A bare "id" or "key" may be a word that is counted, so its values must be those of ids too.
    """
    if not (field.is_id and field.is_whole):
        return False
    *others, last = words_of(field.name)
    if others and last in ("id", "code", "key"):
        return True
    if last in ("number", "index") or min(field.steps, default=0) == 0:  # As in "price index".
        return False
    return (last == "id" and field.is_telling) or Question.read(grid, position).is_id


def _holes(grid: Grid, values: Floats, lines: Offsets, fields: list[int]) -> list[str]:
    """Note it if the blanks look like holes. A dash is how printed tables write 0."""
    if not (blank := np.isnan(values)).any():
        return []
    i, k = divmod(int(blank.argmax()), len(fields))
    line, field = int(lines[i]), fields[k]
    is_dash = str(grid.fields[field][line].as_py() or "").strip()
    reason = None if is_dash else why_holes(values)
    return [holes_note(reason, grid.at(line, field))] if reason else []


def _blank_codes(values: Floats, options: Options) -> list[str]:
    """Make holes of the numbers that stand for them. Counts have none."""
    codes = {} if options.keeps_codes or options.kind == "counts" else missing_codes(values)
    notes: list[str] = []
    for code, columns in codes.items():
        is_code = (values == code) & np.isin(np.arange(values.shape[1]), columns)
        values[is_code] = np.nan
        text = (
            f"{code:g} lies far off the other values, so it is taken as the code for a hole, in "
            f"{counted(int(is_code.sum()), 'cell')}. To keep it: {option('missing', NO_FIELD)}."
        )
        notes.append(Note(text, "code", code))
    return notes


def _rows(grid: Grid, label: int | None, values: Floats) -> tuple[Labels, Flags]:
    """Return the row labels, and the lines that have one."""
    if label is None:
        return Labels.numbered(len(grid)), np.ones(len(grid), np.bool_)
    labels = field_labels(grid, label).dictionary_decode()
    kept = flags(labels.is_valid())
    if 2 * kept.sum() < np.count_nonzero(~np.isnan(values).all(axis=1)) or not kept.any():
        raise LayoutError(
            f"In {grid.source}, {_called(grid, label)} leaves most rows without a label. "
            f"Name another with {option('row')}, or 'none' to number the rows."
        )
    if (repeat := _first_repeat(labels)) is not None:
        raise LayoutError(
            f"{grid.at(repeat, label)} repeats the row label {listed([labels[repeat].as_py()])}. "
            f"Rename it, number the rows with {option('row', 'none')}, or, if each line is one "
            f"cell, pass {option('layout', 'long')}."
        )
    return Labels(labels.drop_null()), kept


def _columns(grid: Grid, fields: list[int]) -> Labels:
    if not grid.has_header and not grid.is_typed:
        return Labels.numbered(len(fields))
    if grid.typed_names:
        names = label_array([grid.typed_names[j] for j in fields])
    else:
        names = pa.array([grid.names[j] for j in fields], pa.large_string())
    labels = to_labels(
        pa.chunked_array([names]), lambda _: f"The header of {grid.source}"
    ).dictionary_decode()
    if labels.null_count and is_text(names):  # Here even "NA" is a name.
        labels = labels.fill_null(names)
    repeat = _first_repeat(labels)
    nameless = (k for k, name in enumerate(labels.to_pylist()) if name in (None, ""))
    if (faulty := next(nameless, repeat)) is not None:
        fault = f"repeats the name {listed([labels[faulty].as_py()])}"
        raise TableError(
            f"In {grid.source}, field {fields[faulty] + 1} "
            f"{fault if faulty == repeat else 'has no name'}. Give it one of its own, leave it out "
            f"with {option('skip')}, or pass {option('header', False)} if there is no header."
        )
    return Labels(labels)


def _first_repeat(labels: pa.Array) -> int | None:
    if len(labels.drop_null().unique()) == len(labels) - labels.null_count:
        return None
    firsts: dict[object, int] = {}
    present = ((k, label) for k, label in enumerate(labels.to_pylist()) if label is not None)
    return next((k for k, label in present if firsts.setdefault(label, k) != k), None)


def _doubtful_totals(table: Table) -> list[str]:
    return [
        f"Kept the last {side}, {labels[-1]!r}: it is not the total of the others."
        for side, labels in (("row", table.rows), ("column", table.columns))
        if is_total_name(labels[-1])
    ]
