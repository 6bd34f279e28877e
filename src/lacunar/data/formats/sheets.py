"""Excel and OpenDocument workbooks."""

import datetime
import io
import re
import zipfile
from functools import reduce
from typing import Any

import pyarrow as pa

from lacunar.data.fields.names import names_roles
from lacunar.data.formats.dialect import Record
from lacunar.data.formats.files import refusing_damage, require_room
from lacunar.data.formats.lists import read_lists
from lacunar.data.formats.outline import (
    SAMPLE_LINES,
    Line,
    find_footer,
    find_outline,
    looks_like_baskets,
)
from lacunar.data.grid import Grid
from lacunar.data.options import Options, decided, option
from lacunar.runtime.errors import TableError, listed, suggestion

_BYTES_PER_CELL = 12


def read_sheet(data: bytes, source: str, options: Options) -> Grid:
    """Read the sheet that `options` names, or else the one that holds the table."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum, load_workbook

    with refusing_damage(source, "workbook"):
        require_room(_declared_cells(data) * _BYTES_PER_CELL, source)
        book = load_workbook(io.BytesIO(data))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if options.sheet is None:
            names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        else:
            names = [_find_sheet([sheet.name for sheet in sheets], str(options.sheet), source)]
        contents = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
            for name in names
        }
    name = _main_sheet(contents, source)
    lines = [[_as_text(cell) for cell in row] for row in contents[name]]
    top = next((i for i, line in enumerate(lines) if any(line)), 0)
    left = next((j for j, field in enumerate(zip(*lines, strict=True)) if any(field)), 0)
    lines = [line[left:] for line in lines[top:]]
    note = decided(f"The sheet is {name!r}", "sheet")

    def place(line: int) -> str:
        return f"sheet {name!r}, row {top + line + 1:,}"

    if options.layout == "baskets" or (
        options.layout is None and looks_like_baskets(lines[:SAMPLE_LINES])
    ):
        records = map(Record._make, enumerate(lines))
        return read_lists(records, source, place, options.header).noting(note)
    outline = find_outline(lines[:SAMPLE_LINES], f"{source}, sheet {name!r},", options.header)
    body, width = lines[outline.first :], len(outline.names)
    n_notes, footer_notes = find_footer(body[-SAMPLE_LINES:], width)
    grid = Grid(
        source,
        outline.names,
        _fields(body[: len(body) - n_notes], width),
        lambda line: place(outline.first + line),
        has_header=outline.has_header,
        index=outline.index,
        notes=(note, *outline.notes, *footer_notes),
    )
    return grid.without_blank_lines() if outline.has_header else grid


def _fields(lines: list[Line], width: int) -> list[pa.ChunkedArray]:
    return [
        pa.chunked_array([[line[j] or None for line in lines]], pa.string()) for j in range(width)
    ]


def _as_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return str(getattr(cell, "value", cell)).strip()  # An error cell has its text in `value`.


def _find_sheet(names: list[str], wanted: str, source: str) -> str:
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise TableError(
        f"{source} has no sheet {wanted!r}. It has {listed(names, 10)}.{suggestion(wanted, names)}"
    )


def _main_sheet(contents: dict[str, list[list[Any]]], source: str) -> str:
    """Return the sheet that is plainly the largest table. Notes have few numbers and no header."""

    def weight(rows: list[list[Any]]) -> float:
        is_named = any(names_roles(list(map(str, row))) > 1 for row in rows[:20])
        cells = [cell for row in rows for cell in row if cell != ""]
        return sum(1 if is_named or not isinstance(cell, str) else 0.1 for cell in cells)

    if not contents:
        raise TableError(f"{source} has no visible sheet. Name one with {option('sheet')}.")
    weights = {name: weight(rows) if len(contents) > 1 else 1 for name, rows in contents.items()}
    rivals = [name for name in weights if 2 * weights[name] >= max(weights.values())]
    if len(rivals) > 1 and any(weights.values()):
        raise TableError(
            f"{source} has tables on the sheets {listed(rivals)}. Choose with {option('sheet')}."
        )
    return rivals[0]


def _declared_cells(data: bytes) -> int:
    """Return the area of the largest sheet, which is loaded densely however little it holds."""
    if not data.startswith(b"PK"):
        return 0
    areas = [0]
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.namelist():
            if member.startswith("xl/worksheets/"):
                with archive.open(member) as stream:
                    found = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', stream.read(4096))
                if found:
                    width = reduce(lambda n, letter: 26 * n + letter - 64, found[1], 0)
                    areas.append(width * int(found[2]))
    return max(areas)
