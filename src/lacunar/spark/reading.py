"""From a Spark DataFrame or Parquet files to a table whose cells stay on the cluster."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession, functions

from lacunar.compute.kernel import Offsets
from lacunar.data.fields.ids import tidy_text, to_ids
from lacunar.data.formats.frames import from_arrow
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.layouts.choice import Fields, Roles
from lacunar.data.layouts.long import to_triples
from lacunar.data.options import Decision, FieldName, Options
from lacunar.data.table import Kind, Table
from lacunar.data.titles import with_titles
from lacunar.runtime.errors import TableError, counted
from lacunar.runtime.memory import require_memory
from lacunar.spark.blocks import Blocks, Triples
from lacunar.spark.cells import SparkCells
from lacunar.spark.session import active

_SOURCE = "the Spark table"
_SAMPLE, _CHUNK = 50_000, 1_000_000
_BYTES_A_LABEL = 400


def read(
    source: Any,
    *,
    row: FieldName | None = None,
    column: FieldName | None = None,
    value: FieldName | None = None,
    time: FieldName | None = None,
    kind: Kind | None = None,
    titles: Any = None,
    session: SparkSession | None = None,
) -> Table:
    """Read a long table, one cell a line, from a Spark DataFrame or a Parquet path.

    The options and rules are those of `lacunar.read`, with the fields and the kind worked out from
    the first 50,000 lines. Only the labels come to the driver. Times decide between repeated
    ratings, and are not kept.
    """
    options = Options.of(row=row, column=column, value=value, time=time, kind=kind, titles=titles)
    return as_table(source, options, None, session=session)


def as_table(
    source: Any,
    options: Options,
    expected: Kind | None,
    *,
    net_returns: bool = True,
    session: SparkSession | None = None,
) -> Table:
    """As `read`, for a job that works on the `expected` kind."""
    frame = _open(source, session)
    sample = from_arrow(frame.limit(_SAMPLE).toArrow(), _SOURCE)
    if not len(sample):
        raise TableError("The Spark table has no lines.")
    roles = Fields(sample, options).roles()
    first = to_triples(sample, roles, options, expected)
    titles, options = options.titles, replace(options, kind=first.kind, titles=None)
    fields = [_field(frame, k) for k in range(len(frame.columns))]
    row_labels, sizes, n_lines = _labels(frame.groupBy(fields[roles.row]).count(), "rows")
    column_labels, _, _ = _labels(frame.groupBy(fields[roles.column]).count(), "columns")

    used = {role: k for role, k in vars(roles).items() if k is not None and role != "title"}
    if first.kind == "counts" or first.times is None:
        used.pop("time", None)
    narrow = Roles(**{role: position for position, role in enumerate(used)})
    complete = frame.select([fields[k] for k in used.values()])
    for role in used.keys() & {"row", "column", "value"}:
        complete = complete.where(fields[used[role]].isNotNull())

    def convert(batches: Iterable[pa.RecordBatch]) -> Iterator[Triples]:
        for chunk in _chunks(batches):
            lines = to_triples(from_arrow(chunk, _SOURCE), narrow, options, options.kind)
            rows = row_labels.find(lines.rows.labels)[lines.rows.codes]
            columns = column_labels.find(lines.columns.labels)[lines.columns.codes]
            if (rows == UNKNOWN).any() or (columns == UNKNOWN).any():
                raise TableError(
                    "The Spark table gave other ids when it was read again, as one made by limit "
                    "or from changing files can. Write it to Parquet, and read that."
                )
            yield Triples(rows, columns, lines.values, lines.times)

    blocks = Blocks(complete, convert, sizes, len(column_labels), add=first.kind == "counts")
    cells = SparkCells.of(blocks, (len(row_labels), len(column_labels)))
    decisions = tuple(note for note in first.notes if isinstance(note, Decision))
    table = Table(cells, row_labels, column_labels, first.kind, decisions)
    if first.kind == "counts" and net_returns:
        table = replace(table, cells=cells.where(lambda totals: totals > 0))
    if roles.title is not None:
        table = replace(
            table, titles=_titles(frame, fields[roles.column], fields[roles.title], column_labels)
        )
    if not table.n_cells:
        raise TableError("The Spark table has no line with a row, a column and a value.")
    table = table.restricted(table.cells.counts > 0, table.cells.column_counts() > 0)
    if n_lines > table.n_cells:
        table = table.noting(
            f"{counted(n_lines, 'line')} gave {counted(table.n_cells, 'cell')}. The others repeat "
            "a pair, lack an id or a value, or cancel out."
        )
    return table if titles is None else with_titles(table, titles)


def _open(source: Any, session: SparkSession | None) -> DataFrame:
    if isinstance(source, DataFrame):
        active(source.sparkSession)
        return source
    if not isinstance(source, str | os.PathLike):
        raise TableError(
            f"Give a Spark DataFrame or a Parquet path, not a {type(source).__name__}."
        )
    try:
        return active(session).read.parquet(os.fspath(source))
    except (AnalysisException, Py4JJavaError) as error:
        raise TableError(
            f"Spark finds no Parquet table at {source}. Check the path, or give a DataFrame."
        ) from error


def _field(frame: DataFrame, position: int) -> Any:
    return functions.col("`{}`".format(frame.columns[position].replace("`", "``")))


def _labels(counted_ids: DataFrame, side: str) -> tuple[Labels, Offsets, int]:
    """Return one side's labels, the number of lines of each, and of all."""
    counted_ids = counted_ids.toDF("id", "lines")
    n_ids = counted_ids.count()
    require_memory(_BYTES_A_LABEL * n_ids, f"Labelling {n_ids:,} {side}", "Give the driver more.")
    found = counted_ids.toArrow()
    codes, labels = to_ids(found["id"], lambda _: f"Among the {side} of {_SOURCE}, an id")
    lines, known = found["lines"].to_numpy(), codes != UNKNOWN
    return (
        labels,
        np.bincount(codes[known], lines[known], len(labels)).astype(np.int64),
        int(lines.sum()),
    )


def _titles(frame: DataFrame, item: Any, title: Any, labels: Labels) -> pa.Array:
    found = (
        frame.groupBy(item.alias("id")).agg(functions.mode(title, True).cast("string")).toArrow()
    )
    positions, places = labels.find(found[0]), np.full(len(labels), -1)
    places[positions[positions != UNKNOWN]] = np.flatnonzero(positions != UNKNOWN)
    texts = tidy_text(found[1].combine_chunks().cast(pa.large_string()))
    return texts.take(pa.array(places, mask=places < 0))


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, n_lines = [], 0
    for batch in batches:
        held.append(batch)
        if (n_lines := n_lines + batch.num_rows) >= _CHUNK:
            yield pa.Table.from_batches(held)
            held, n_lines = [], 0
    if n_lines:
        yield pa.Table.from_batches(held)
