"""Pairs of labels and lists of labels, which keep their order and all of their lines."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lacunar.data.table import Kind, Table
from lacunar.io.fields.ids import field_labels, tidy_text
from lacunar.io.formats.files import name_of, read_bytes, to_utf8
from lacunar.io.formats.frames import from_frame
from lacunar.io.formats.sources import read_grid
from lacunar.io.grid import Grid
from lacunar.io.layouts.detection import Fields
from lacunar.io.layouts.long import to_table, to_triples
from lacunar.io.layouts.roles import Roles
from lacunar.io.options import Options
from lacunar.runtime.errors import TableError


def read_pairs(source: Any, **options: Any) -> tuple[pa.DictionaryArray, pa.DictionaryArray]:
    """Return the user and the item on each line of a file or frame. A missing one is null.

    The fields are found by name, or else they are the first two. Others are ignored.
    """
    grid = read_grid(source, **options)
    users, items = grid.map(partial(field_labels, grid), _pair_fields(grid, options))
    return users, items


def table_from_pairs(pairs: Any, values: Any, kind: Kind) -> Table:
    """Make a table from scikit-learn's `X`, with a row and a column label a line, and its `y`."""
    grid = from_frame(pairs)
    fields = [j for j in range(len(grid.fields)) if j != grid.index]
    if len(fields) != 2:
        raise TableError(f"X must have two fields, the user and the item, not {len(fields)}.")
    row, column = _pair_fields(grid, {})
    if np.shape(values) not in ((len(grid),), (len(grid), 1)):
        raise TableError(f"X has {len(grid):,} pairs, but y has the shape {np.shape(values)}.")
    y = from_frame({"y": np.ravel(values)}).fields
    grid = replace(grid, source="(X, y)", names=[*grid.names, "y"], fields=[*grid.fields, *y])
    roles = Roles(row, column, value=len(grid.fields) - 1)
    return to_table(to_triples(grid, roles, Options(kind=kind), kind), net_returns=True)


def _pair_fields(grid: Grid, options: dict[str, Any]) -> list[int]:
    return list(Fields(grid, Options.of(**options | {"layout": "long"})).pair())


def read_labels(path: Any, *, encoding: str | None = None) -> list[str]:
    """Return the labels in a file that has one a line. Blank lines are skipped."""
    data, _ = to_utf8(read_bytes(path), name_of(path), encoding)
    lines = (line.decode().strip() for line in data.splitlines())
    unquoted = [
        line[1:-1].replace('""', '"') if len(line) > 1 and line[0] == line[-1] == '"' else line
        for line in lines
    ]
    labels: list[str] = tidy_text(pa.array(unquoted, pa.large_string())).drop_null().to_pylist()
    return labels
