"""SPSS and Stata files, whose fields hold codes with labels."""

import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lacunar.data.labels import spelling
from lacunar.io.fields.ids import field_labels
from lacunar.io.fields.names import meaning_of
from lacunar.io.formats.files import refusing_damage, require_room
from lacunar.io.formats.frames import from_frame
from lacunar.io.grid import Grid, is_text
from lacunar.io.options import NO_FIELD, Options
from lacunar.runtime.errors import TableError, counted
from lacunar.runtime.extras import import_extra

# Before Stata 13, a file starts with its version, its byte order and a 1.
LABELLED = re.compile(rb"\$FL[23]@\(#\)|<stata_dta>|[\x68-\x73][\x01\x02]\x01")


def read_labelled(data: bytes, name: str, options: Options) -> Grid:
    """Read a .sav, .zsav or .dta file. The codes that it declares as missing become null."""
    product = "SPSS" if data.startswith(b"$") else "Stata"
    library = import_extra("pyreadstat", extra="stats", purpose=f"Reading {product} files")
    read = library.read_sav if product == "SPSS" else library.read_dta
    with refusing_damage(name, f"{product} file"):
        given = {"encoding": options.encoding, "output_format": "dict"}
        _, about = read(io.BytesIO(data), metadataonly=True, user_missing=True, **given)
        require_room(10 * (about.number_rows or 0) * about.number_columns, name)
        columns, _ = read(io.BytesIO(data), **given)
    if not any(map(len, columns.values())):
        raise TableError(f"{name} has no lines of data.")
    grid = from_frame(columns)
    stored = [about.readstat_variable_types[variable] for variable in columns]
    fields = list(map(_tidied, grid.fields, stored))
    labels = {
        j: named
        for j, variable in enumerate(columns)
        if (named := _labels_in_use(fields[j], about.variable_value_labels.get(variable, {})))
    }
    grid = replace(grid, source=name, fields=fields, value_labels=labels)
    if declared := [_worded(*entry) for entry in about.missing_ranges.items()]:
        shown = "; ".join(declared[:5]) + "; ..." * (len(declared) > 5)
        grid = grid.noting(
            f"The file has codes for no answer in {counted(len(declared), 'field')}, which are "
            f"taken as missing: {shown}."
        )
    return grid


def with_events_in_words(grid: Grid, options: Options) -> Grid:
    """Put labels in place of the codes of kinds of event and of statuses, which go by words."""
    if not grid.value_labels:
        return grid
    worded = {j for j in grid.value_labels if meaning_of(grid.names[j]).role in ("event", "status")}
    if options.event not in (None, NO_FIELD):
        worded |= grid.value_labels.keys() & {grid.find(options.event, "event")}
    if options.value not in (None, NO_FIELD):
        worded -= {grid.find(options.value, "value")}
    return _in_words(grid, worded)


def with_categories_in_words(grid: Grid) -> Grid:
    """Put labels in place of codes where each has one: no region lies between two others."""
    sizes = {j: pc.count_distinct(grid.fields[j]).as_py() for j in grid.value_labels}
    return _in_words(grid, {j for j, size in sizes.items() if size == len(grid.value_labels[j])})


def _in_words(grid: Grid, worded: set[int]) -> Grid:
    fields = [
        pa.chunked_array([field_labels(grid, j).dictionary_decode()]) if j in worded else field
        for j, field in enumerate(grid.fields)
    ]
    labels = {j: named for j, named in grid.value_labels.items() if j not in worded}
    return replace(grid, fields=fields, value_labels=labels)


def _tidied(field: pa.ChunkedArray, stored: str) -> pa.ChunkedArray:
    """These formats have no null for text, and SPSS has no integers."""
    if is_text(field):
        return pc.if_else(pc.equal(field, ""), None, field)
    if pa.types.is_floating(field.type) and (pc.max(pc.abs(field)).as_py() or 0) <= 2**53:
        with suppress(pa.ArrowInvalid):
            return field.cast(pa.int64())
        if stored == "float":  # Stata's usual type, in which 5.1 would come out as 5.0999999.
            return field.cast(pa.float32()).cast(pa.string()).cast(pa.float64())
    return field


def _labels_in_use(field: pa.ChunkedArray, labels: dict[Any, str]) -> dict[str, str]:
    """Return the label of each code in a field, by its spelling. No two codes get the same."""
    if not labels:
        return {}
    given = {spelling(code): text.strip() for code, text in labels.items()}
    codes = [str(spelling(code)) for code in field.unique().drop_null().sort().to_pylist()]
    uses = Counter(given.get(code) or code for code in codes)
    return {
        code: text if uses[text] == 1 else f"{text} ({code})"
        for code in codes
        if (text := given.get(code))
    }


def _worded(variable: str, ranges: list[dict[str, Any]]) -> str:
    ends = (dict.fromkeys(str(spelling(part[end])) for end in ("lo", "hi")) for part in ranges)
    return f"{variable} {', '.join(map(' to '.join, ends))}"
