"""Excel and OpenDocument workbooks."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa

from lacunar.data.notes import Place, decided, option
from lacunar.io.fields.names import names_roles
from lacunar.io.fields.numbers import is_number
from lacunar.io.formats.dialect import Record
from lacunar.io.formats.files import refusing_damage, require_room
from lacunar.io.formats.header_footer import (
    SAMPLE_LINES,
    Line,
    find_footer,
    find_outline,
    looks_like_baskets,
)
from lacunar.io.formats.ragged_lines import read_lists
from lacunar.io.grid import Grid
from lacunar.io.options import Options
from lacunar.runtime.errors import TableError, listed, suggestion

_BYTES_PER_CELL = 12
_DECLARED = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED = re.compile(rb'\br="([A-Z]+)(\d+)"[^>]*(?<!/)>\s*<(?!/)')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Merge = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of a merged cell's first corner, and of its last."""


def read_sheet(data: bytes, source: str, options: Options) -> Grid:
    """Read the sheet that `options` names, or else the one that holds the table."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum, load_workbook

    with refusing_damage(source, "workbook"):
        require_room(_largest_area(data) * _BYTES_PER_CELL, source)
        book = load_workbook(io.BytesIO(data))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if options.sheet is None:
            names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        else:
            names = [_find_sheet([sheet.name for sheet in sheets], str(options.sheet), source)]
        content = _open_document(data)
        loaded = {n: book.get_sheet_by_name(n, load_merged_cells=content is None) for n in names}
        contents = {
            name: sheet.to_python(skip_empty_area=False, preserve_errors=True)
            for name, sheet in loaded.items()
        }
        name = _main_sheet(contents, source)
        merges = loaded[name].merged_cell_ranges if content is None else [*_spans(content, name)]
    lines = [[_as_text(cell) for cell in row] for row in contents[name]]
    top = next((i for i, line in enumerate(lines) if any(line)), 0)
    left = next((j for j, field in enumerate(zip(*lines, strict=True)) if any(field)), 0)
    lines = [line[left:] for line in lines[top:]]
    merges = [((i - top, j - left), (k - top, m - left)) for (i, j), (k, m) in merges]
    note = decided(f"The sheet is {name!r}", "sheet", name)

    def place(line: int) -> Place:
        return Place("row", top + line + 1, name)

    if options.layout == "baskets" or (
        options.layout is None and looks_like_baskets(lines[:SAMPLE_LINES])
    ):
        _spread(lines, merges, 0)
        records = map(Record._make, enumerate(lines))
        return read_lists(records, source, place, options.header).noting(note)
    outline = find_outline(lines[:SAMPLE_LINES], f"{source}, sheet {name!r},", options.header)
    _spread(lines, merges, outline.first)
    body, width = lines[outline.first :], len(outline.names)
    n_notes, footer_notes = find_footer(body[-SAMPLE_LINES:], width)
    body = body[: len(body) - n_notes]
    grid = Grid(
        source,
        outline.names,
        [pa.chunked_array([[line[j] or None for line in body]], pa.string()) for j in range(width)],
        lambda line: place(outline.first + line),
        has_header=outline.has_header,
        index=outline.index,
        notes=(note, *outline.notes, *footer_notes),
    )
    if width == 1 and options.layout == "wide":  # A lone field's holes are blank rows.
        return grid
    return grid.without_blank_lines() if outline.has_header else grid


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
    """Return the sheet with over twice the cells of any other. A word under no header counts 0.1.

    Both figures are judgements: stricter ones would ask for `sheet` more often.
    """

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


def _largest_area(data: bytes) -> int:
    """Return the area of the largest sheet, which is loaded densely however little it holds."""

    def area(corners: list[tuple[bytes, bytes]]) -> int:
        names = {letters for letters, _ in corners}
        widths = (reduce(lambda n, letter: 26 * n + letter - 64, name, 0) for name in names)
        return max(widths, default=0) * max((int(row) for _, row in corners), default=0)

    if not data.startswith(b"PK"):
        return 0
    areas = [0]
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            if member.filename.startswith("xl/worksheets/"):
                with archive.open(member) as stream:
                    declared = area(_DECLARED.findall(stream.read(4096)))
                # A sheet also declares the cells that only have a colour, which are not loaded.
                is_full = declared < member.file_size
                areas.append(declared if is_full else area(_FILLED.findall(archive.read(member))))
    return max(areas)


def _spread(lines: list[Line], merges: list[Merge], first: int) -> None:
    """Repeat each merged cell from line `first` on in the cells that it covers.

    Words that run across fields are a heading, and only go down. A line with nothing of its own
    only makes the one above it taller.
    """
    for (top, left), (bottom, right) in merges:
        if first <= top < len(lines) and 0 <= left < len(lines[top]) and (cell := lines[top][left]):
            for line in filter(any, lines[top : bottom + 1]):
                covered = slice(left, (right if is_number(cell) else left) + 1)
                line[covered] = [cell] * len(line[covered])


def _open_document(data: bytes) -> bytes | None:
    """Return the XML of an OpenDocument workbook, or None for one of Excel's."""
    if not data.startswith(b"PK"):
        return None
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return archive.read("content.xml") if "content.xml" in archive.namelist() else None


def _spans(content: bytes, sheet: str) -> Iterator[Merge]:
    """Yield the merged cells of an OpenDocument sheet, which calamine does not report."""
    if b"-spanned" not in content:
        return

    def number(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    i, name = 0, None
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        if (event, element.tag) == ("start", f"{_TABLE}table"):
            i, name = 0, element.get(f"{_TABLE}name")
        elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
            j = 0
            for cell in element if name == sheet else ():
                height, width = number(cell, "rows-spanned"), number(cell, "columns-spanned")
                if height * width > 1:
                    yield (i, j), (i + height - 1, j + width - 1)
                j += number(cell, "columns-repeated")
            i += number(element, "rows-repeated")
            element.clear()
