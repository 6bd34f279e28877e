"""Typed sources: frames of any library, Parquet, Arrow files and JSON."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.data.labels import plain, spelling
from lacunar.data.notes import Place
from lacunar.io.formats.files import refusing_damage, require_room, to_utf8
from lacunar.io.formats.folders import find_parts
from lacunar.io.grid import Grid
from lacunar.io.options import ROLES, Options
from lacunar.runtime.errors import TableError, listed
from lacunar.runtime.threads import parallel_map

_FRAME = "the frame"
_INDEX = "__index_level_0__"


def is_lazy(frame: Any) -> bool:
    """Tell whether this is a query, such as Polars' LazyFrame, that `collect` makes a frame of."""
    return hasattr(type(frame), "collect") and hasattr(type(frame), "collect_schema")


def from_frame(frame: Any) -> Grid:
    """Wrap a pandas frame or series, an Arrow stream, a mapping of fields, or a list of lines."""
    frame = frame.collect() if is_lazy(frame) else frame
    if hasattr(frame, "iloc"):
        return _from_pandas(frame.to_frame() if frame.ndim == 1 else frame)
    if hasattr(frame, "__arrow_c_stream__"):
        with refusing_damage(_FRAME, "frame"):
            return from_arrow(pa.table(frame), _FRAME)
    if isinstance(frame, Mapping):
        if all(isinstance(inner, Mapping) for inner in frame.values()):
            cells = [(i, j, x) for i, inner in frame.items() for j, x in inner.items()]
            return _grid(["row", "column", "value"], list(zip(*cells, strict=True)), _FRAME)
        return _grid(list(frame), list(frame.values()), _FRAME)
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        return _grid(frame.dtype.names, [frame[name] for name in frame.dtype.names], _FRAME)
    if isinstance(frame, np.ndarray) and frame.ndim == 2:
        return _grid(range(frame.shape[1]), list(frame.T), "the array")
    return _from_lines(list(frame), "the list")


def from_lists(lists: Sequence[Any]) -> Grid:
    """Wrap baskets that are given as a list of collections."""
    return _grid(["items"], [[list(items) for items in lists]], "the list")


def from_arrow(table: pa.Table, source: str) -> Grid:
    """Wrap an Arrow table. One that pandas wrote keeps its index."""
    return _from_parts([table], source)


def read_parquet(source: bytes | Path, name: str) -> Grid:
    """Read a Parquet file, or a folder of parts."""
    from pyarrow import parquet

    def read_part(part: Any) -> pa.Table:
        with parquet.ParquetFile(part) as file:
            table = file.read()
        table.validate(full=True)
        for key, text in parts[part].items():
            field = pa.repeat(pa.scalar(text, pa.large_string()), len(table))
            table = table.drop_columns({key} & {*table.column_names}).append_column(key, field)
        return table

    _know_pandas_types()
    with refusing_damage(name, "Parquet file"):
        parts: dict[Any, dict[str, str | None]] = (
            find_parts(source, name) if isinstance(source, Path) else {pa.BufferReader(source): {}}
        )
        sizes = map(parquet.read_metadata, parts)
        require_room(3 * sum(size.num_rows * size.num_columns for size in sizes), name)
        return _from_parts(parallel_map(read_part, list(parts)), name)


def read_arrow(data: bytes, name: str) -> Grid:
    """Read an Arrow IPC (Feather) file."""
    _know_pandas_types()
    with refusing_damage(name, "Arrow file"):
        table = pa.ipc.open_file(data).read_all()
        table.validate(full=True)
        return from_arrow(table, name)


def read_json(data: bytes, name: str, options: Options) -> Grid:
    """Read JSON Lines, or one JSON array of records."""
    data, _ = to_utf8(data, name, options.encoding)
    is_array = data.lstrip().startswith(b"[")
    if not is_array and len(data) > 1 << 20:
        # Where a field changes its type or a line is faulty, Python tells which.
        with suppress(pa.ArrowException, OverflowError):
            return from_arrow(_read_json_lines(data), name)
    require_room(3 * len(data), name)
    records = []
    for number, line in enumerate([data] if is_array else data.splitlines()):
        try:
            records += [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            place = number + getattr(error, "lineno", 1)
            reason = getattr(error, "msg", "it is too large")
            raise TableError(f"{name}, line {place:,}, is not valid JSON: {reason}.") from error
    return _from_lines(records[0] if is_array else records, name)


def _read_json_lines(data: bytes) -> pa.Table:
    """Read what `json` would, but faster. Left alone, Arrow retypes dates and very long numbers."""
    from pyarrow.json import ParseOptions, read_json

    def as_written(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_list(kind):
            return pa.list_(as_written(kind.value_type))
        return pa.string() if pa.types.is_timestamp(kind) else kind

    table = read_json(pa.BufferReader(data))
    for field in table.columns:
        numbers = pc.list_flatten(field, recursive=True) if pa.types.is_list(field.type) else field
        if numbers.type == pa.float64() and (pc.max(pc.abs(numbers)).as_py() or 0) > 2**53:
            raise OverflowError
    schema = pa.schema(field.with_type(as_written(field.type)) for field in table.schema)
    if schema == table.schema:
        return table
    del table
    return read_json(pa.BufferReader(data), parse_options=ParseOptions(schema))


def _know_pandas_types() -> None:
    """Register periods and intervals, which Arrow would otherwise read as their bare numbers."""
    import_module("pandas.core.arrays.arrow.extension_types")


def _from_parts(parts: list[pa.Table], source: str) -> Grid:
    """Stack tables. A field that a part lacks is null there."""
    parts = [part for part in parts if len(part)] or parts[:1]
    stored = [(part.schema.pandas_metadata or {}).get("index_columns", []) for part in parts]
    ranges = [_range_index(levels, len(part)) for levels, part in zip(stored, parts, strict=True)]
    if any(name != _INDEX or values != range(len(values)) for name, values in filter(None, ranges)):
        for k, found in enumerate(ranges):
            if found and found[0] not in parts[k].column_names:
                parts[k], stored[k] = parts[k].append_column(found[0], [found[1]]), [found[0]]
    names, fields = parts[0].column_names, parts[0].columns
    if len(parts) > 1:
        held = [dict(zip(part.column_names, part.columns, strict=True)) for part in parts]
        names = list(dict.fromkeys(name for own in held for name in own))
        nulls = [pa.chunked_array([pa.nulls(len(part))]) for part in parts]
        fields = [
            _stacked([own.get(name, null) for own, null in zip(held, nulls, strict=True)])
            for name in names
        ]
    index = next((j for j, name in enumerate(names) if [name] in (*stored, [_INDEX])), None)
    index = None if "__index_level_1__" in names or len(stored[0]) > 1 else index
    names = ["" if name.startswith("__index_level_") else name for name in names]
    return _grid(names, fields, source, index)


def _range_index(levels: list[Any], n_lines: int) -> tuple[str, range] | None:
    """Return the name and values of a RangeIndex, which pandas describes and does not store."""
    match levels:
        case [{"name": name, "start": start, "stop": stop, "step": step}]:
            if len(values := range(start, stop, step)) == n_lines:
                return _INDEX if name is None else str(name), values
    return None


def _stacked(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Join one field's pieces in a type that holds them all, or else as text."""
    tables = [pa.table({"": p if p.type == pa.null() else plain(p)}) for p in pieces]
    try:
        return pa.concat_tables(tables, promote_options="permissive")[0]
    except pa.ArrowException:
        return _as_field([_as_text(value) for piece in pieces for value in piece.to_pylist()])


def with_categories(frame: Any) -> Grid:
    """Read a pandas frame, and leave its categorical fields encoded as dictionaries."""
    coded = {j: x.array for j, (_, x) in enumerate(frame.items()) if x.dtype.name == "category"}
    light = frame.copy(deep=False)
    for j, field in coded.items():
        light.isetitem(j, field.codes)
    grid, n_levels = _from_pandas(light), frame.index.nlevels
    for j, field in coded.items():
        codes, values = pa.array(field.codes, mask=field.codes < 0), _as_field(field.categories)
        encoded = pa.DictionaryArray.from_arrays(codes, values.combine_chunks())
        grid.fields[j + n_levels * (n_levels > 1)] = pa.chunked_array([encoded])
    return grid


def _from_pandas(frame: Any) -> Grid:
    import pandas as pd

    names, fields = list(frame.columns), [field for _, field in frame.items()]
    index = frame.index
    if index.nlevels == 1 and index.name is None and index.equals(pd.RangeIndex(len(index))):
        return _grid(names, fields, _FRAME)
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    level_names = ["" if name is None else name for name in index.names]
    if len(levels) > 1:
        return _grid([*level_names, *names], [*levels, *fields], _FRAME)
    # The index goes last, so that the positions of the fields are those that the user sees.
    return _grid([*names, *level_names], [*fields, *levels], _FRAME, len(names))


def _from_lines(lines: list[Any], source: str) -> Grid:
    if all(isinstance(line, Mapping) for line in lines):
        names = list(dict.fromkeys(name for line in lines for name in line))
        require_room(4 * len(names) * len(lines), source)
        return _grid(names, [[line.get(name) for line in lines] for name in names], source)
    for number, line in enumerate(lines):
        if not isinstance(line, list | tuple | np.ndarray) or len(line) != len(lines[0]):
            raise TableError(
                f"{source}, record {number + 1:,}, is {listed([line])}. Each must be a record with "
                "the same fields, such as (user, item, rating), unless the layout is baskets."
            )
    width = len(lines[0])
    is_cell = isinstance(lines[0], tuple) and 1 < width <= len(ROLES)
    names = list(getattr(lines[0], "_fields", ROLES[:width] if is_cell else range(width)))
    return _grid(names, list(zip(*lines, strict=True)), source)


def _grid(
    names: Sequence[Any], values: Sequence[Any], source: str, index: int | None = None
) -> Grid:
    with refusing_damage(source, "set of fields"):
        fields = [_as_field(field) for field in values]
    if not fields:
        raise TableError(f"{source} is empty.")
    if len({len(field) for field in fields}) > 1:
        raise TableError(f"The fields of {source} differ in length.")
    texts = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in names]
    proper = [name for j, name in enumerate(names) if j != index]
    if index is None and texts[0] in ("", "Unnamed: 0"):
        index, texts[0] = 0, ""
    return Grid(
        source,
        [text.strip() for text in texts],
        fields,
        lambda line: Place("record", line + 1),
        has_header=list(map(str, proper)) != list(map(str, range(len(proper)))),
        is_typed=True,
        index=index,
        typed_names=None if all(isinstance(n, str | tuple) for n in proper) else list(names),
    )


def _as_field(values: Any) -> pa.ChunkedArray:
    """Return a collection as a plain Arrow field. Values of mixed types become text."""
    if hasattr(getattr(values, "dtype", None), "fill_value"):
        values = np.asarray(values)
    if not isinstance(values, pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            values = pa.array(map(_as_text, values))
    return plain(values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values]))


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [spelling(item) for item in value]
    return None if str(value) in ("<NA>", "NaT") else spelling(value)
