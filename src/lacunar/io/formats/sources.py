"""Telling what a source is, by its type or its first bytes, and opening it."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lacunar.data.notes import Note
from lacunar.io.formats import frames
from lacunar.io.formats.databases import database_at
from lacunar.io.formats.delimited import read_delimited
from lacunar.io.formats.files import SMALLER, name_of, read_bytes, zip_format
from lacunar.io.formats.labelled import LABELLED, read_labelled
from lacunar.io.formats.matrices import read_matrix_market, read_numpy
from lacunar.io.formats.queries import read_query
from lacunar.io.formats.sheets import read_sheet
from lacunar.io.grid import Grid
from lacunar.io.options import ROLES, LayoutError, Options, option
from lacunar.runtime.errors import LacunarError, MemoryLimitError, ParameterError, TableError

_JSON = re.compile(rb'(\xef\xbb\xbf|\xff\xfe)?[\s\0]*(\[[\s\0]*)?\{[\s\0]*"')
_FOREIGN = {
    rb"%PDF-": "a PDF",
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded",
    rb"SQLite format 3": "a database, which is read only from a file of its own",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML",
    rb"version https://git-lfs": "a Git LFS pointer",
}


class Matrix(NamedTuple):
    """A NumPy array or a SciPy sparse matrix, and what to call it in a message."""

    values: Any
    source: str
    notes: tuple[str, ...] = ()


def read_grid(source: Any, **options: Any) -> Grid:
    """Return the named fields of a file or frame, without deciding what they mean.

    This takes the sources of `lacunar.read`, and those of its options that concern the format.
    Fields of a text file or a sheet are text.
    """
    with within_memory(source):
        opened = open_source(source, replace(Options.of(**options), layout="long"))
    if isinstance(opened, Matrix):
        raise TableError(f"{opened.source} is a bare matrix, but named fields are needed.")
    return opened


def peek_grid(source: Any, **dialect: Any) -> Grid | None:
    """Return the fields of a file, if it has any. Its faults are left for the reader to word."""
    try:
        is_example = isinstance(source, str) and source.startswith("example:")
        return None if is_example else read_grid(source, **dialect)
    except TableError:
        return None
    finally:
        if isinstance(source, io.BytesIO):
            source.seek(0)


def open_source(source: Any, options: Options, *, numbers: bool = False) -> Grid | Matrix:
    """Return the fields or the matrix that `source` holds. `numbers` is as in `read_delimited`."""
    if database := database_at(source):
        return read_query(database, options.query)
    if isinstance(source, str | os.PathLike) or hasattr(type(source), "read"):
        return _open_file(source, options, numbers)
    _refuse_query(options, "data in memory")
    if hasattr(type(source), "tocoo"):
        return Matrix(source, "the matrix")
    is_long = options.layout == "long" or any(getattr(options, r) is not None for r in ROLES)
    if isinstance(source, list | tuple) and options.layout == "baskets":
        return frames.from_lists(source)
    if isinstance(source, np.ndarray | list | tuple) and not is_long:
        array = _numeric_array(source)
        if array is not None:
            return Matrix(array, "the array")
    is_frame = hasattr(source, "__arrow_c_stream__") or frames.is_lazy(source)
    if is_frame or (isinstance(source, Iterable | Mapping) and not isinstance(source, bytes)):
        return frames.from_frame(source)
    raise TableError(
        f"A {type(source).__name__} cannot be read as a table. "
        "Pass a path, a data frame, a NumPy array or a SciPy sparse matrix."
    )


@contextmanager
def within_memory(source: Any) -> Iterator[None]:
    """Word the failure of an allocation that no estimate foresaw."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Under a cap on address space, there may be no room even for a thread's stack.
        is_memory = isinstance(error, MemoryError) or "start new thread" in str(error)
        if isinstance(error, LacunarError) or not is_memory:
            raise
        name = name_of(source) if isinstance(source, str | os.PathLike) else "the table"
        raise MemoryLimitError(
            f"Reading {name} needs more memory than this process may take. {SMALLER}"
        ) from error


def _refuse_query(options: Options, what: str) -> None:
    if options.query is not None:
        raise ParameterError(
            f"{option('query')} needs postgresql://HOST/NAME or a SQLite file, not {what}."
        )


def _numeric_array(source: Any) -> Any:
    """Return an array of numbers, or a list of lists of them, as an array. Tuples are records."""
    if isinstance(source, np.ndarray) and source.dtype.kind in "biufc":
        return source
    if not isinstance(source, np.ndarray) and not all(
        isinstance(row, list | np.ndarray) for row in source
    ):
        return None
    try:
        cells = np.array(source, dtype=object)
        is_numeric = not any(isinstance(cell, str | bytes | tuple) for cell in cells.flat)
        return cells.astype(np.float64) if is_numeric else None
    except (TypeError, ValueError):
        return None


def _open_file(source: Any, options: Options, numbers: bool) -> Grid | Matrix:
    name = name_of(source)
    if not hasattr(source, "read") and source != "-" and name and os.path.isdir(name):  # noqa: PTH112
        _refuse_query(options, name)
        return frames.read_parquet(Path(name), name)
    data = read_bytes(source)
    _refuse_query(options, name)
    zipped = zip_format(data, name) if data.startswith(b"PK\x03\x04") else None
    if zipped == "workbook" or data.startswith(b"\xd0\xcf\x11\xe0"):
        return read_sheet(data, name, options)
    if zipped == "npz" or data.startswith(b"\x93NUMPY"):
        return Matrix(read_numpy(data, name), name)
    if b"%%matrixmarket" in data[:20].lower():
        numbering = "Rows and columns are numbered from 0 here, and from 1 in the file."
        return Matrix(read_matrix_market(data, name), name, (Note(numbering, "numbering"),))
    if data.startswith(b"PAR1\x15"):
        return frames.read_parquet(data, name)
    if data.startswith(b"ARROW1\0"):
        return frames.read_arrow(data, name)
    if LABELLED.match(data):
        return read_labelled(data, name, options)
    if _JSON.match(data):
        return frames.read_json(data, name, options)
    for magic, what in _FOREIGN.items():
        if re.match(magic, data):
            raise TableError(f"{name} is {what}. Give the table as CSV, Parquet or a workbook.")
    try:
        return read_delimited(data, name, options, numbers=numbers)
    except LayoutError:
        # pandas leaves a text with a carriage return unquoted. A matrix is written back as it is.
        mended, n_strays = re.subn(rb"\r(?!\n)", b" ", data)
        if options.layout == "wide" or not 0 < 2 * n_strays < data.count(b"\n"):
            raise
    grid = read_delimited(mended, name, options, numbers=numbers)
    return grid.noting("Carriage returns inside a line are taken as spaces.")
