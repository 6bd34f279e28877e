"""Replacing some cells of a file, and leaving the rest of it as it was."""

import codecs
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from lacunar.io.formats.dialect import SEPARATOR_LINE, Text
from lacunar.io.formats.files import refusing_damage, to_utf8
from lacunar.io.grid import Grid
from lacunar.io.options import Options
from lacunar.runtime.errors import TableError, counted
from lacunar.runtime.extras import import_extra

Patches = Iterable[tuple[int, list[int], list[Any]]]
"""Lines of a grid, in rising order, each with some of its fields and their new cells."""


class Copy(NamedTuple):
    """A new cell that is the same as that of another line, just as it was typed."""

    line: int


_LINES_AT_ONCE = 2000
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def patch_text(
    data: bytes, grid: Grid, options: Options, patches: Patches
) -> tuple[bytes, list[str]]:
    """Return delimited text with its own encoding, quotes, line ends and notes, and any remarks."""
    unicode, encoding = to_utf8(data, grid.source, options.encoding)
    text = Text.of(unicode, grid.source, options.separator)
    starts, n_blank = _line_starts(text, grid)
    separator, pieces, done = text.separator.encode(), [], 0
    for line, fields, new in patches:
        cells = text.raw_cells(starts[line])
        pieces.append(text.data[done : starts[line]])
        done = starts[line] + len(separator.join(cells))
        for field, cell in zip(fields, new, strict=True):
            if isinstance(cell, Copy):
                cells[field] = text.raw_cells(starts[cell.line])[field]
            else:  # In Eurostat's files a hole is a colon, and a flag may follow it.
                flag = cells[field][1:] if cells[field].startswith(b":") else b""
                cells[field] = (f'"{cell}"' if text.separator in cell else cell).encode() + flag
        pieces.append(separator.join(cells))
    body = b"".join([*pieces, text.data[done:]]).replace(separator, text.typed_separator.encode())
    hint = SEPARATOR_LINE.match(unicode)
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    whole = ((hint[0] if hint else b"") + body).decode()
    note = (
        f"Left {counted(n_blank, 'line')} of bare separators as blank. To have such a row filled, "
        "write NA in it."
    )
    return mark + whole.encode(_MARKS.get(mark, encoding)), [note] * bool(n_blank)


def _line_starts(text: Text, grid: Grid) -> tuple[list[int], int]:
    """Find the grid's lines in the text, by their cells. Also count the blank rows among them."""
    if len(grid.fields) == 1:  # Its holes would match any blank line.
        return [record.start for record in text.series(grid.place(0).number or 1)], 0
    starts: list[int] = []
    records, n_blank = text.records(), 0
    for wanted in _lines(grid):
        for record in records:
            if len(record.cells) != len(wanted):
                continue
            if record.cells == wanted or all(
                a == b or '"' in a or "\\" in a for a, b in zip(record.cells, wanted, strict=True)
            ):
                starts.append(record.start)
                break
            n_blank += bool(starts) and not any(record.cells)
        else:
            raise TableError(
                f"{grid.source}, {grid.place(len(starts))}, cannot be written back as it is. "
                "Ask for another format, such as --format csv."
            )
    return starts, n_blank


def _lines(grid: Grid) -> Iterator[list[str]]:
    for start in range(0, len(grid), _LINES_AT_ONCE):
        parts = (field[start : start + _LINES_AT_ONCE].fill_null("") for field in grid.fields)
        for line in zip(*(part.to_numpy().tolist() for part in parts), strict=True):
            yield list(map(str.strip, line))


def patch_workbook(data: bytes, grid: Grid, patches: Patches) -> tuple[bytes, list[str]]:
    """Return an .xlsx file with its sheets and styles."""
    openpyxl = import_extra("openpyxl", extra="excel", purpose="Writing a workbook")
    with refusing_damage(grid.source, "workbook"):
        # A formula would lose its value until a spreadsheet next opens the file.
        book = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    cells = book[grid.place(0).sheet]
    left = next(
        number
        for number, column in enumerate(cells.iter_cols(min_col=1, values_only=True), 1)
        if any(value is not None and str(value).strip() for value in column)
    )
    for line, fields, new in patches:
        row = grid.place(line).number
        for field, value in zip(fields, new, strict=True):
            cell = cells.cell(row, left + field)
            if isinstance(cell, openpyxl.cell.MergedCell):
                raise TableError(f"{grid.at(line, field)} is part of a merged cell. Unmerge it.")
            if isinstance(value, Copy):
                value = cells.cell(grid.place(value.line).number, left + field).value
            cell.value = value
    book.save(stream := io.BytesIO())
    note = "The new workbook has values in place of any formulas, and no charts."
    return stream.getvalue(), [note]


def patch_parquet(data: bytes, fields: dict[int, pa.Array]) -> bytes:
    """Return a Parquet file with other fields at some positions, in their old types if possible."""
    from pyarrow import parquet

    table = parquet.read_table(pa.BufferReader(data))
    retyped = set()
    for j, field in fields.items():
        try:
            field = field.cast(table.schema.types[j])
        except pa.ArrowException:
            retyped.add(table.column_names[j])
        table = table.set_column(j, table.column_names[j], field)
    if described := table.schema.pandas_metadata:  # It may say that a field holds whole numbers.
        for entry in described["columns"]:
            if entry["field_name"] in retyped:
                entry.update(pandas_type="float64", numpy_type="float64", metadata=None)
        table = table.replace_schema_metadata(
            {**table.schema.metadata, b"pandas": json.dumps(described)}
        )
    parquet.write_table(table, stream := io.BytesIO())
    return stream.getvalue()
