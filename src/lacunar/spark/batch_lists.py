"""Everyone's lists, made where the histories are."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import uniform
from lacunar.data.table import Table
from lacunar.estimator.histories import Users, on_columns
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.rules.record import Rules
from lacunar.runtime.errors import ParameterError, TableError
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Count, check_value
from lacunar.runtime.threads import spans
from lacunar.spark.cells import SparkCells
from lacunar.spark.session import active
from lacunar.spark.shipping import Parcel, lines_of, on_worker, raising_ours

_LINES_AT_ONCE = 500_000

Opener = Callable[[list[Any]], tuple[Cells, slice]]


def recommend(
    model: Recommender,
    table: Table | None = None,
    n: int = 10,
    *,
    allow: Any = None,
    deny: Any = None,
    where: Any = None,
    max_per: Any = None,
    rules: Rules | None = None,
    keep_seen: bool = False,
    only_seen: bool = False,
    show: Any = None,
    output: PathLike | None = None,
    session: SparkSession | None = None,
) -> DataFrame:
    """Return every user's best `n` items as a Spark DataFrame, with the fields of `recommend`.

    Parameters
    ----------
    model
        Any fitted recommender, wherever it was fitted.
    table
        From `lacunar.spark.read`. Its users are folded in from their histories there, and need
        not have been fitted. By default, the users are the model's own.
    n, allow, deny, where, max_per, rules, keep_seen, only_seen, show
        As in the model's `recommend`. `deny` may be a Spark DataFrame, which is collected.
    session
        By default, the one that is running.
    output
        Also write the lists to this new Parquet folder, and return them from there.
    """
    check_value("n", n, Count)
    fitted = model.table_
    table, n = table or fitted, min(n, fitted.shape[1])
    deny = deny.toArrow() if isinstance(deny, DataFrame) else deny
    terms = model.terms(allow, deny, where, max_per, rules, show, table.rows)
    if table.kind != fitted.kind:
        raise TableError(
            f"The model was fitted to {fitted.kind}, and the table holds {table.kind}."
        )
    source, opened, blocks = _histories(table, session)
    columns = None if table.cells is fitted.cells else fitted.columns.find(table.columns)
    labels = table.rows.array

    def lists_of(block: Cells, rows: slice) -> pa.Table:
        if columns is None:
            users = Users(block, np.arange(rows.start, rows.stop, dtype=np.int32))
        else:
            i, j, amounts, times = block.lines()
            users = Users(on_columns(fitted, i, columns[j], amounts, block.shape[0], times=times))
        fields = model.list_fields(labels[rows], users, n, terms, keep_seen, only_seen)
        return pa.table({name: uniform(field) for name, field in fields.items()})

    def of_line(line: list[Any]) -> Iterator[pa.RecordBatch]:
        block, rows = opened(line)
        for part in spans(block.shape[0], _LINES_AT_ONCE // n):
            own = slice(rows.start + part.start, rows.start + part.stop)
            yield from lists_of(block.part(part), own).cast(schema).to_batches()

    empty = lists_of(Cells.empty(0, table.shape[1]), slice(0, 0)).schema
    schema = pa.schema((field.name, _for_spark(field.type)) for field in empty)
    parcel = Parcel(source, of_line)

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with on_worker():
            for line in lines_of(batches):
                yield from parcel.open()(line)

    # The result is lazy, so Spark's own cleaner releases this broadcast, once no plan needs it.
    lists = source.mapInArrow(run, from_arrow_schema(schema, prefer_timestamp_ntz=True))
    vars(lists)["_lacunar_blocks"] = blocks
    if output is None:
        return lists
    try:
        with raising_ours():
            lists.write.parquet(os.fspath(output))
    except AnalysisException as error:
        raise ParameterError(
            f"Spark cannot write {output}: {error.getCondition()}. Name a new folder."
        ) from error
    finally:
        parcel.release()
    return source.sparkSession.read.parquet(os.fspath(output))


def _for_spark(kind: pa.DataType) -> pa.DataType:
    """Return the type in which Spark holds labels of this type."""
    if pa.types.is_unsigned_integer(kind):
        return pa.decimal128(20) if kind == pa.uint64() else pa.int64()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    if pa.types.is_date(kind):
        return pa.date32()
    return pa.string() if kind == pa.large_string() or pa.types.is_decimal256(kind) else kind


def _histories(table: Table, session: SparkSession | None) -> tuple[DataFrame, Opener, object]:
    """Return a frame with a line for each block, how to open a line, and what must stay alive."""
    cells = table.cells
    if isinstance(cells, SparkCells):
        return cells.blocks.frame, cells.opener(), cells.blocks
    cells.part(slice(0, 0))  # A model without its histories says so now.
    session = active(session)
    parts = spans(
        table.shape[0], -(-table.shape[0] // (4 * session.sparkContext.defaultParallelism))
    )
    numbers = session.range(len(parts), numPartitions=len(parts))
    return numbers, lambda line: (cells.part(parts[line[0]]), parts[line[0]]), None
