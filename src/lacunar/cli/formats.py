"""A frame as an aligned table, CSV, JSON or Parquet. Users' text stays text in each."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len, set_cell_size

from lacunar.cli.escaping import printable
from lacunar.data.labels import label_array, spelling, typed_array
from lacunar.runtime.threads import parallel_map, spans

_LINES_AT_ONCE, _BATCHES_AT_ONCE = 100_000, 8
_NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
_FORMULA = r"^(\s*[-+=@]|[\t\r])"


def write_table(frame: pd.DataFrame, stream: BinaryIO) -> None:
    """Write aligned columns. On a terminal, the widest is cut to fit the window."""
    columns = [[printable(str(name)), *_shown(frame[name])] for name in frame.columns]
    widths = [max(map(cell_len, column)) for column in columns]
    if stream.isatty():
        excess = sum(widths) + 2 * (len(widths) - 1) - shutil.get_terminal_size().columns
        widest = widths.index(max(widths))
        widths[widest] = min(widths[widest], max(widths[widest] - excess, 24))
    for column, width, dtype in zip(columns, widths, frame.dtypes, strict=True):
        is_number = dtype.kind in "iuf"
        column[:] = (text.rjust(width) if is_number else _fitted(text, width) for text in column)
        column.insert(1, "─" * width)
    lines = ("  ".join(cells).rstrip() + "\n" for cells in zip(*columns, strict=True))
    stream.write("".join(lines).encode())


def _shown(column: "pd.Series[Any]") -> list[str]:
    if column.dtype.kind != "f":
        return ["" if pd.isna(value) else printable(str(value)) for value in column]
    sizes = np.abs(column.to_numpy(float))
    largest = sizes.max(initial=0, where=np.isfinite(sizes))
    decimals = int(np.clip(3 - np.floor(np.log10(largest)), 0, 12)) if largest else 0
    return ["" if pd.isna(value) else f"{value:.{decimals}f}" for value in column]


def _fitted(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return set_cell_size(text, width)
    return set_cell_size(text, width - 1) + "…"


def write_delimited(frame: pd.DataFrame, stream: BinaryIO, separator: str = ",") -> None:
    """Write UTF-8 lines, with quotes only where they are needed.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """

    def as_lines(columns: list[pa.Array]) -> pa.Buffer:
        fields = [_field(column, separator, stream.isatty()) for column in columns]
        lines = _joined(_joined(*fields, separator), "", "\n")
        _, offsets, text = lines.buffers()
        return text[: int(np.frombuffer(offsets, np.int64)[len(lines)])]

    stream.write(as_lines([pa.array([str(name)]) for name in frame.columns]))
    batches = [batch.columns for batch in _to_arrow(frame).to_batches(_LINES_AT_ONCE)]
    for some in spans(len(batches), _BATCHES_AT_ONCE):
        stream.writelines(parallel_map(as_lines, batches[some]))


def _field(column: pa.Array, separator: str, on_terminal: bool) -> pa.Array:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.cast(pa.large_string()).fill_null("")
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        column = pa.array(map(spelling, column.to_pylist()))
    column = column.cast(pa.large_string())
    if pc.all(pc.ascii_is_alnum(column)).as_py():  # As most ids are.
        return column.fill_null("")
    encoded = column.fill_null("").dictionary_encode()
    text = encoded.dictionary
    if on_terminal:
        text = pa.array(map(printable, text.to_pylist()), text.type)
    is_formula = pc.and_not(*(pc.match_substring_regex(text, p) for p in (_FORMULA, _NUMBER)))
    text = pc.if_else(is_formula, _joined("'", text, ""), text)
    quoted = _joined('"', pc.replace_substring(text, '"', '""'), '"', "")
    # Some spreadsheets split at a semicolon or a tab, whatever the separator.
    needs_quotes = pc.match_substring_regex(text, f'[{separator};\t"\r\n]')
    return pc.if_else(needs_quotes, quoted, text).take(encoded.indices)


def _joined(*parts: Any) -> pa.Array:
    """Join arrays and strings element by element, with the last as the separator."""
    typed = (pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in parts)
    return pc.binary_join_element_wise(*typed)


def write_json(frame: pd.DataFrame, stream: BinaryIO, *, one_a_line: bool = False) -> None:
    """Write a list of objects, or JSON Lines."""
    encode = json.JSONEncoder(ensure_ascii=stream.isatty(), default=str).encode
    start, between, end = ("", "\n", "\n") if one_a_line else ("[", ",\n ", "]\n")
    stream.write(start.encode())
    for number, batch in enumerate(_to_arrow(frame, typed_array).to_batches(_LINES_AT_ONCE)):
        text = between.join(map(encode, batch.to_pylist()))
        stream.write(((between if number else "") + text).encode())
    stream.write(end.encode())


def write_parquet(frame: pd.DataFrame, stream: BinaryIO) -> None:
    """Write Parquet, which keeps every type. Only a field of mixed types becomes text."""
    import pyarrow.parquet

    pyarrow.parquet.write_table(_to_arrow(frame), stream)


def _to_arrow(frame: pd.DataFrame, convert: Callable[[Any], pa.Array] = label_array) -> pa.Table:
    try:
        return pa.Table.from_pandas(frame, preserve_index=False)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # Some field holds labels of several types.
        return pa.table({name: convert(field.tolist()) for name, field in frame.items()})


WRITERS: dict[str, Callable[[pd.DataFrame, BinaryIO], None]] = {
    "table": write_table,
    "csv": write_delimited,
    "tsv": partial(write_delimited, separator="\t"),
    "json": write_json,
    "jsonl": partial(write_json, one_a_line=True),
    "parquet": write_parquet,
}
