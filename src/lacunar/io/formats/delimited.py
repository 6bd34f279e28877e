"""CSV and its relatives, read by Arrow with every field as text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lacunar.compute.parse import parse_lines
from lacunar.data.notes import Place, decided, option
from lacunar.io.fields.numbers import decimal_mark
from lacunar.io.formats.blocks import as_lines
from lacunar.io.formats.dialect import LONGEST_LINE, SEPARATORS, Record, Text, is_filler, too_long
from lacunar.io.formats.files import require_room, to_utf8
from lacunar.io.formats.header_footer import (
    SAMPLE_LINES,
    find_footer,
    find_outline,
    looks_like_baskets,
)
from lacunar.io.formats.ragged_lines import read_lists
from lacunar.io.grid import Grid
from lacunar.io.options import ROLES, LayoutError, Options
from lacunar.runtime.errors import counted

_BLOCK = 2 << 20
_WORTH_A_KERNEL = 16 << 20
_FEW_FIELDS = 12
_SAMPLE_CELLS = 20_000
_BYTES_PER_FIELD = 1000  # What Arrow spends on a field, however short.


def read_delimited(data: bytes, source: str, options: Options, *, numbers: bool) -> Grid:
    """Cut text into fields. Baskets come back as one field of lists.

    With `numbers`, the plain numbers of a large file skip the stage of text.
    """
    data, encoding = to_utf8(data, source, options.encoding)
    blocks = as_lines(data) if options.layout != "baskets" else None
    text = Text.of(blocks or data, source, options.separator)
    names = {separator: name for name, separator in SEPARATORS.items()}
    separator = names.get(text.typed_separator, options.separator)
    notes = (
        *["Each line such as '1:' names the item of the lines below it."] * bool(blocks),
        decided(f"The text is {encoding}", "encoding", encoding),
        decided(f"The separator is {separator}", "separator", text.typed_separator),
    )
    sample = list(_sample(text))
    lines = [record.cells for record in sample]
    is_free = options.layout is None and all(getattr(options, r) is None for r in ROLES[1:])
    if options.layout == "baskets" or (is_free and looks_like_baskets(lines)):
        require_room(5 * len(text.data), source)  # Python strings are large.
        lists = read_lists(
            text.records(), source, lambda at: Place("line", text.line_number(at)), options.header
        )
        return lists.noting(*notes)
    outline = find_outline(lines, source, options.header)
    width = len(outline.names)
    start = sample[outline.first].start if outline.first < len(sample) else len(text.data)
    stop, footer_notes = _find_stop(text, start, width)
    cells = list(islice(chain.from_iterable(lines[outline.first :]), 2000))
    grid = Grid(
        source,
        outline.names,
        [],
        lambda line: Place("line", _line_of(text, start, width, line)),
        has_header=outline.has_header,
        decimal=options.decimal or decimal_mark(cells) or ("." if text.separator == "," else None),
        index=outline.index,
        layout="long" if text.typed_separator == "::" else None,  # As MovieLens writes.
        notes=(*notes, *outline.notes, *footer_notes),
    )

    def filled(fields: list[pa.ChunkedArray], **changes: Any) -> Grid:
        full = replace(grid, fields=fields, **changes)
        # With no header, a line of bare separators may be a row of a matrix.
        return full.without_blank_lines() if outline.has_header else full

    def as_text() -> Grid:
        return filled(_read_fields(text, start, stop, width))

    if width == 1 and options.layout == "wide" and start < stop:
        _read_fields(text, start, stop, width)  # It refuses a line with more fields.
        return _as_series(text, start, grid)
    if numbers and (plain := _read_plain(text, start, stop, lines[outline.first :], grid)):
        return filled(plain[0], respelled=plain[1], as_text=as_text)
    return as_text()


def _as_series(text: Text, start: int, grid: Grid) -> Grid:
    """Keep the empty lines of a lone field, since its holes look like nothing else."""
    first = text.line_number(start)
    if not grid.has_header:  # Holes may come before the first value.
        first -= len(list(takewhile(b'""'.__eq__, reversed(text.data[:start].splitlines()))))
    records = text.series(first)
    return replace(
        grid,
        fields=[pa.chunked_array([[cells[0] or None for _, cells in records]], pa.string())],
        place=lambda line: Place("line", text.line_number(records[line].start)),
    )


def _read_plain(
    text: Text, start: int, stop: int, sample: list[list[str]], grid: Grid
) -> tuple[list[pa.ChunkedArray], frozenset[int]] | None:
    """Return the fields of a large, even, unquoted file, and which of them lost their spelling."""
    width = len(grid.names)
    if stop - start <= _WORTH_A_KERNEL or not 1 < width <= _FEW_FIELDS:
        return None
    if _is_quoted(text, start, stop) or _is_padded(text, start):
        return None
    points = grid.decimal == "."
    is_number = re.compile(r"(-?(0|[1-9][0-9]{0,12})%s)?" % (r"(\.[0-9]{0,6})?" * points)).fullmatch
    even = [line for line in sample if len(line) == width]
    is_text = np.array([not all(is_number(line[j]) for line in even) for j in range(width)])
    parsed = parse_lines(text.data, start, stop, is_text, ord(text.separator), points=points)
    if parsed is None:
        return None
    numbers, texts, fields = iter(parsed.numbers), iter(parsed.texts), []
    for holds_text, gapped in zip(is_text, parsed.gapped.tolist(), strict=True):
        if holds_text:
            field = pa.chunked_array(
                pa.StringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(text))
                for ends, text in next(texts)
            )
            fields.append(_blank_as_null(field) if gapped else field)
        else:
            fields.append(pa.chunked_array([pa.array(next(numbers), from_pandas=gapped)]))
    return fields, frozenset(np.flatnonzero(parsed.respelled).tolist())


def _sample(text: Text) -> Iterator[Record]:
    n_lines = n_cells = 0
    for record in text.records():
        if (is_filled := any(record.cells)) or n_lines:
            yield record
            n_lines, n_cells = n_lines + is_filled, n_cells + len(record.cells)
        if n_lines >= SAMPLE_LINES or (n_lines >= 12 and n_cells > _SAMPLE_CELLS):
            return


def _find_stop(text: Text, start: int, width: int) -> tuple[int, tuple[str, ...]]:
    """Return the byte at which the data end, and a note on what follows them."""
    window = max(start, len(text.data) - (1 << 16))
    lines, end = text.data[window:].splitlines(keepends=True), len(text.data)
    last: list[Record] = []
    for line in reversed(lines[window > start :][-SAMPLE_LINES:]):
        if line.count(b'"') % 2 or (len(last) > 1 and sum(map(bool, last[1].cells)) > 3):
            break
        end -= len(line)
        last.insert(0, Record(end, next(replace(text, data=line).records()).cells))
    n_lines, notes = find_footer([record.cells for record in last], width)
    return last[-n_lines].start if n_lines else len(text.data), notes


def _read_fields(text: Text, start: int, stop: int, width: int) -> list[pa.ChunkedArray]:
    if start >= stop:
        return [pa.chunked_array([], pa.string())] * width
    body = pa.py_buffer(text.data)[start:stop]
    names = [str(j) for j in range(width)]
    require_room(width * _BYTES_PER_FIELD, text.source)
    is_padded, is_quoted = _is_padded(text, start), _is_quoted(text, start, stop)
    ragged: list[Any] = []

    def judge(row: Any) -> str:
        if is_filler(row.text.split(text.separator)):
            return "skip"
        ragged.append(row)
        return "error"

    def parse(block_size: int, threads: bool, handler: Any) -> list[pa.ChunkedArray]:
        table = csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=names, block_size=block_size, use_threads=threads),
            csv.ParseOptions(
                delimiter=text.separator,
                quote_char=is_quoted and '"',
                escape_char=text.escape == "\\" and "\\",
                newlines_in_values=is_quoted,
                invalid_row_handler=handler,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return [_blank_as_null(field) if is_padded else field for field in table.columns]

    try:
        block_size = min(max(_BLOCK, 4000 * width), LONGEST_LINE)
        return parse(block_size, len(body) > block_size, None)
    except pa.ArrowInvalid:
        pass  # Some line is uneven or very long. Go through them in order.
    try:
        return parse(LONGEST_LINE, False, judge)
    except pa.ArrowInvalid as error:
        if not ragged:
            raise too_long(f"A line of {text.source}") from error
    whole_line = rb"(?<![^\r\n])%s(?![^\r\n])" % re.escape(ragged[0].text.encode()[:_BLOCK])
    found = re.compile(whole_line).search(text.data, start)
    raise LayoutError(
        f"{text.source}, line {text.line_number(found.start() if found else start):,}, has "
        f"{counted(ragged[0].actual_columns, 'field')} where {width} are expected. Correct it, or "
        f"check {option('separator')}. For lists of items, pass {option('layout', 'baskets')}."
    )


def _is_quoted(text: Text, start: int, stop: int) -> bool:
    return text.escape is not None and text.data.find(b'"', start, stop) >= 0


def _is_padded(text: Text, start: int) -> bool:
    mark = re.escape(text.separator).encode()
    return bool(re.search(rb" [%s\r\n]|%s " % (mark, mark), text.data[start : start + 4096]))


def _blank_as_null(field: pa.ChunkedArray) -> pa.ChunkedArray:
    field = pc.ascii_trim_whitespace(field)
    return pc.if_else(pc.equal(field, ""), None, field)


def _line_of(text: Text, start: int, width: int, position: int) -> int:
    """Return the line of the file that became entry `position` of the fields."""
    if text.escape is None and width > 1:  # Then a pattern can count without Python per line.
        mark = re.escape(text.separator).encode()
        entry = rb"(?:[^%s\r\n]*+%s){%d}[^%s\r\n]*+(?![^\r\n])" % (mark, mark, width - 1, mark)
        others = rb"(?:[\r\n]|(?!%s)[^\r\n]++)*+" % entry
        before = re.compile(rb"(?:%s%s){%d}+%s" % (others, entry, position, others))
        found = before.match(text.data, start)
        return text.line_number(found.end() if found else start)
    entries = (
        record.start
        for record in text.records(start)
        if len(record.cells) == width and text.data[record.start] not in b"\r\n"
    )
    return text.line_number(next(islice(entries, position, None), start))
