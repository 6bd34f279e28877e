"""Typed sources: frames of any library, Parquet, Arrow files and JSON."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lacunar.data.formats.files import refusing_damage, require_room, to_utf8
from lacunar.data.grid import Grid
from lacunar.data.labels import spelling
from lacunar.data.options import ROLES, Options
from lacunar.runtime.errors import TableError, listed

_FRAME = "the frame"


def from_frame(frame: Any) -> Grid:
    """Wrap a pandas frame or series, an Arrow stream, a mapping of fields, or a list of lines."""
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
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    index = next((j for j, name in enumerate(table.column_names) if [name] == stored), None)
    return _grid(names, table.columns, source, index)


def read_parquet(source: bytes | Path, name: str) -> Grid:
    """Read a Parquet file, or a folder of parts."""
    from pyarrow import dataset, parquet

    with refusing_damage(name, "Parquet file"):
        if isinstance(source, bytes):
            file = parquet.ParquetFile(pa.BufferReader(source))
            require_room(3 * file.metadata.num_rows * file.metadata.num_columns, name)
            table = file.read()
        else:
            parts = [
                str(path)
                for path in sorted(source.rglob("*"))
                if path.suffix.lower() in (".parquet", ".pq")
                and path.is_file()
                and not any(part[0] in "._" for part in path.relative_to(source).parts)
            ]
            if not parts:
                inside = sorted(path.name for path in source.iterdir())
                raise TableError(
                    f"{name} is a folder with no Parquet parts. Name a file in it: "
                    f"{listed(inside) or 'there is none'}."
                )
            folder = dataset.dataset(parts, partitioning="hive", partition_base_dir=str(source))
            require_room(3 * folder.count_rows() * len(folder.schema), name)
            table = folder.to_table()
        table.validate(full=True)
        return from_arrow(table, name)


def read_arrow(data: bytes, name: str) -> Grid:
    """Read an Arrow IPC (Feather) file."""
    with refusing_damage(name, "Arrow file"):
        table = pa.ipc.open_file(data).read_all()
        table.validate(full=True)
        return from_arrow(table, name)


def read_json(data: bytes, name: str, options: Options) -> Grid:
    """Read JSON Lines, or one JSON array of records."""
    from pyarrow.json import read_json as read_lines

    data, _ = to_utf8(data, name, options.encoding)
    is_array = data.lstrip().startswith(b"[")
    if not is_array and len(data) > 1 << 20:
        try:
            return from_arrow(read_lines(pa.BufferReader(data)), name)
        except pa.ArrowException:
            pass  # A field changes its type, or a line is faulty: Python tells which.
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
        lambda line: f"record {line + 1:,}",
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
    field = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    if pa.types.is_dictionary(field.type):
        plain = _as_field(pa.chunked_array([], field.type.value_type)).type
        return pa.chunked_array(
            [c.dictionary.cast(plain).take(c.indices) for c in field.chunks], plain
        )
    if field.type in (pa.string_view(), pa.null()):
        return field.cast(pa.large_string())
    if isinstance(field.type, pa.BaseExtensionType):
        return pa.chunked_array([map(_as_text, field.to_pandas())], pa.large_string())
    return field.cast(pa.float32()) if field.type == pa.float16() else field


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [spelling(item) for item in value]
    return None if str(value) in ("<NA>", "NaT") else spelling(value)
