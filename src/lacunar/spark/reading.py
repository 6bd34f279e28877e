"""From a Spark DataFrame or Parquet files to a table whose cells stay on the cluster."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from operator import and_
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from py4j.protocol import Py4JJavaError
from pyspark import StorageLevel
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession, Window, functions
from pyspark.sql.types import AtomicType, StringType, VariantType

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.data.labels import UNKNOWN, Labels, label_array
from lacunar.data.notes import Decision, Place, topic_of
from lacunar.data.table import Kind, Table
from lacunar.io.fields.dates import DateOrderError, from_serials, to_times
from lacunar.io.fields.ids import tidy_text, to_ids
from lacunar.io.fields.names import CANCELLED
from lacunar.io.fields.numbers import to_numbers
from lacunar.io.formats.databases import database_at
from lacunar.io.formats.folders import refuse_logged
from lacunar.io.formats.frames import from_arrow
from lacunar.io.grid import Grid
from lacunar.io.layouts.detection import Fields
from lacunar.io.layouts.events import to_weights, weighed, weights_note
from lacunar.io.layouts.long import times_left_out, to_triples
from lacunar.io.layouts.roles import Roles
from lacunar.io.layouts.totals import without_total_line
from lacunar.io.options import NO_FIELD, FieldName, Options
from lacunar.io.titles import with_names
from lacunar.runtime.errors import TableError, counted
from lacunar.runtime.memory import require_memory
from lacunar.spark.blocks import Blocks, Triples
from lacunar.spark.cells import CHANGED, SparkCells
from lacunar.spark.session import active

_SOURCE = "the Spark table"
_NO_LINES = "The Spark table has no line with a row, a column and a value."
_SAMPLE = 50_000  # A judgement: more lines settle the kind more surely, and load the driver.
_CHUNK = 1_000_000
_BYTES_A_LABEL = 400
_PATH, _START, _PLACE = "_lacunar_path", "_lacunar_start", "_lacunar_place"
_GUESS_TYPES = "spark.sql.sources.partitionColumnTypeInference.enabled"
_ANY_DIGIT = r"(?<=\d)\d(?=\d)|[1-9]"  # Only an outer 0 says anything about the decimal mark.
_DAY_AND_MONTH = r"(?<![\d:./-])\d\d?[-/. ]+\d\d?(?=[-/., ]+\d)"

Converter = Callable[[pa.ChunkedArray], Floats]


def read(
    source: Any,
    *,
    row: FieldName | None = None,
    column: FieldName | None = None,
    value: FieldName | None = None,
    time: FieldName | None = None,
    event: FieldName | None = None,
    event_weights: Mapping[str, float] | None = None,
    kind: Kind | None = None,
    titles: Any = None,
    date_order: Literal["day-first", "month-first"] | None = None,
    session: SparkSession | None = None,
) -> Table:
    """Read a long table, one cell a line, from a Spark DataFrame or a Parquet path.

    The options and rules are those of `lacunar.read`, with the fields and the kind worked out from
    a sample of 50,000 lines. Only the labels come to the driver.

    Parameters
    ----------
    source
        A Spark DataFrame, or the path of a Parquet file or folder that the cluster can reach.
    row, column, value, time
        The field for each role, by name or by position from 1. "none" means that there is none.
    event
        The field with each line's kind of event, such as a view or a purchase, or "none".
    event_weights
        What each kind weighs, such as `{"view": 0.2, "dislike": -1}`. A line counts its quantity
        times its weight, and 0 drops it. Usual kinds that are not named keep their usual weights.
    kind
        "ratings", where an absent cell is unknown, or "counts", where it is zero.
    titles
        Names to show for the columns: a local file, a frame, or a mapping from id to title.
    date_order
        How to read a date such as 01/02/2024.
    session
        The session that opens a path. By default, the active one.
    """
    fields = {"row": row, "column": column, "value": value, "time": time, "event": event}
    options = Options.of(
        **fields, event_weights=event_weights, kind=kind, titles=titles, date_order=date_order
    )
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
    sample = _sample(frame)
    roles = Fields(sample, options).roles()
    # Lines outside the sample may settle the order of dates, so a doubt is no error yet.
    first = to_triples(sample, roles, replace(options, time=None), expected)
    if first.times is None and not first.date_doubt and options.time not in (None, NO_FIELD):
        first = to_triples(sample, roles, options, expected)
    if first.event_weights is None:
        roles = replace(roles, event=None)
    used = {role: k for role, k in vars(roles).items() if k is not None}
    if first.times is None and not first.date_doubt:
        used.pop("time", None)
    fields = [_field(frame, k).alias(role) for role, k in used.items()]
    if first.kind == "ratings" and not isinstance(source, DataFrame):
        frame, fields = _numbered(frame), [*fields, functions.col(_PLACE).alias("place")]
    snapshot = frame.select(fields).persist(StorageLevel.DISK_ONLY)
    try:
        lines = _without_total_line(snapshot, sample, used)
        table = _read_lines(lines, sample, roles, replace(options, kind=first.kind), net_returns)
    finally:
        snapshot.unpersist()
    decisions = [note for note in first.notes if isinstance(note, Decision)]
    unused = ["unweighed", "order", "guess", *["untimed"] * (not first.date_doubt)]
    omissions = [note for note in first.notes if topic_of(note) in unused]
    table = replace(table, notes=(*decisions, *omissions, *table.notes))
    return with_names(table, options)


class _Side(NamedTuple):
    """One side's labels, settled on the driver so that every partition agrees on them.

    `codes` has the position among `labels` for each id as it is `written`.
    """

    labels: Labels
    written: Labels
    codes: Indices

    def find(self, ids: pa.ChunkedArray) -> Indices:
        found = self.written.find(ids)
        if (found == UNKNOWN).any():
            raise TableError(CHANGED)
        return self.codes[found]


def _read_lines(
    lines: DataFrame, sample: Grid, roles: Roles, options: Options, net_returns: bool
) -> Table:
    """Make a table of a frame whose fields are named by their roles."""
    assert options.kind is not None
    n_lines, add = lines.count(), options.kind == "counts"
    if roles.order is not None:  # What an order states once holds for all of its lines.
        for role in {"row", "time", "status"}.intersection(lines.columns):
            stated = functions.max(role).over(Window.partitionBy("order"))
            lines = lines.withColumn(role, functions.coalesce(role, stated))
    if _is_text(lines, "status"):
        cancelled = lines["status"].rlike(CANCELLED)
        if roles.value is not None:  # A negative line undoes an earlier one.
            cancelled &= ~lines["value"].cast("string").rlike("[-−(]")
        lines = lines.where(~cancelled.eqNullSafe(True))
    (rows, sizes), (columns, _) = _side(lines, "row"), _side(lines, "column")
    values_of = times_of = doubt = None
    if roles.value is not None:
        values_of = _values(lines, f"In {_SOURCE}, {sample.called(roles.value)}", options)
    if roles.time is not None and "time" in lines.columns:
        try:
            times_of = _times(lines, sample, roles.time, options)
        except DateOrderError as error:
            doubt = error

    notes, weights = [times_left_out(doubt)] if doubt else [], {}
    if roles.event is not None:
        where = f"In {_SOURCE}, {sample.called(roles.event)}"
        weigh = partial(to_weights, at=lambda _: where, options=options)
        weights = weigh(lines.select("event").distinct().toArrow()[0])[1]
        notes.append(weights_note(sample.called(roles.event), weights))

    def convert(batches: Iterable[pa.RecordBatch]) -> Iterator[Triples]:
        for chunk in _chunks(batches):
            i, j = rows.find(chunk["row"]), columns.find(chunk["column"])
            values = values_of(chunk["value"]) if values_of else np.ones(len(i), np.float32)
            if weights:
                factors = weigh(chunk["event"])[0]
                values = np.where(factors == 0, np.nan, weighed(values, factors))
            kept = (i != UNKNOWN) & (j != UNKNOWN) & ~np.isnan(values)
            times = times_of(chunk["time"])[kept] if times_of else None
            places = chunk["place"].to_numpy()[kept] if "place" in chunk.column_names else None
            yield Triples(i[kept], j[kept], values[kept], times, places)

    needed = "row", "column", "event" if weights else "value"
    complete = lines.dropna(subset=[role for role in needed if role in lines.columns])
    blocks = Blocks(
        complete.drop("title", "status", "order"), convert, sizes, len(columns.labels), add=add
    )
    cells = SparkCells.of(blocks, (len(rows.labels), len(columns.labels)), times_of is not None)
    if doubt and (options.time is not None or (not add and cells.size < complete.count())):
        raise doubt
    table = Table(cells, rows.labels, columns.labels, options.kind, tuple(notes))
    table = replace(table, event_weights=weights and options.weights | weights)
    if add and net_returns:
        table = table.netted()
    elif add:
        table = replace(table, cells=cells.where(lambda totals: totals != 0))
    if roles.title is not None:
        table = replace(table, titles=_titles(complete, columns))
    if not table.n_cells:
        raise TableError(_NO_LINES)
    table = table.without_empty()
    if n_lines == table.n_cells:
        return table
    return table.noting(
        f"{counted(n_lines, 'line')} gave {counted(table.n_cells, 'cell')}. The others repeat "
        "a pair, lack an id or a value, weigh 0, or cancel out."
    )


def _open(source: Any, session: SparkSession | None) -> DataFrame:
    if isinstance(source, DataFrame):
        active(source.sparkSession)
        return source
    if not isinstance(source, str | os.PathLike):
        raise TableError(
            f"Give a Spark DataFrame or a Parquet path, not a {type(source).__name__}."
        )
    if database := database_at(source):
        raise TableError(f"{database} is a database. Read it without Spark, or give a DataFrame.")
    session, path = active(session), os.fspath(source)
    before = str(session.conf.get(_GUESS_TYPES))
    session.conf.set(_GUESS_TYPES, "false")  # It would merge item=007 with item=7.
    try:
        _refuse_logged(session, path)
        return session.read.parquet(path, mergeSchema=True)
    except (AnalysisException, Py4JJavaError) as error:
        raise TableError(
            f"Spark finds no Parquet table at {source}. Check the path, and that each field has "
            "one type in all parts, or give a DataFrame."
        ) from error
    finally:
        session.conf.set(_GUESS_TYPES, before)


def _refuse_logged(session: SparkSession, path: str) -> None:
    jvm: Any = session._jvm
    to_path = jvm.org.apache.hadoop.fs.Path
    state = session._jsparkSession.sessionState()
    files = to_path(path).getFileSystem(state.newHadoopConf())
    folders = [files.makeQualified(to_path(path))]
    while (parent := folders[-1].getParent()) is not None:
        folders.append(parent)

    def holds(folder: Any, pattern: str) -> bool:
        with suppress(Py4JJavaError):  # The folders above the table may be closed to us.
            return bool(files.globStatus(to_path(folder, pattern)))
        return False

    refuse_logged(path, folders, holds)


def _field(frame: DataFrame, position: int) -> Column:
    return functions.col("`{}`".format(frame.columns[position].replace("`", "``")))


def _numbered(frame: DataFrame) -> DataFrame:
    """Number the lines of Parquet files in the order of their paths. Spark takes them by size."""
    frame = frame.withColumn(_PATH, functions.col("_metadata.file_path"))
    frame = frame.withColumn(_PLACE, functions.col("_metadata.row_index"))
    paths = frame.select(_PATH).distinct().toArrow().sort_by(_PATH)
    starts = frame.sparkSession.createDataFrame(
        paths.append_column(_START, [np.arange(len(paths), dtype=np.int64) << 40])
    )
    joined = frame.join(functions.broadcast(starts), _PATH)
    return joined.withColumn(_PLACE, joined[_START] + joined[_PLACE])


def _is_text(lines: DataFrame, role: str) -> bool:
    return role in lines.columns and isinstance(lines.schema[role].dataType, StringType)


def _sample(frame: DataFrame) -> Grid:
    """Return lines that are chosen by their content, wherever they lie."""
    hashable = [
        _field(frame, k)
        for k, field in enumerate(frame.schema)
        if isinstance(field.dataType, AtomicType) and not isinstance(field.dataType, VariantType)
    ]
    lines = frame.orderBy(functions.xxhash64(functions.lit(0), *hashable)).limit(_SAMPLE).toArrow()
    if not len(lines):
        raise TableError("The Spark table has no lines.")
    return replace(from_arrow(lines, _SOURCE), place=lambda _: Place("line"))


def _without_total_line(lines: DataFrame, sample: Grid, used: dict[str, int]) -> DataFrame:
    texts = [role for role in used if _is_text(lines, role)]
    if not texts or not (last := lines.tail(1)):
        return lines
    others = lines.where(~reduce(and_, (lines[r].eqNullSafe(last[0][r]) for r in texts)))

    def is_sum() -> bool:
        value = lines["value"].try_cast("double") if "value" in used else functions.lit(1)
        rest, whole = (part.agg(functions.sum(value)).collect()[0][0] for part in (others, lines))
        return bool(rest) and lines.count() > 3 and bool(np.isclose(2 * rest, whole))

    above = {role: sample.fields[used[role]] for role in texts}
    ended = [pa.chunked_array([*f.chunks, [last[0][role]]], f.type) for role, f in above.items()]
    grid = replace(sample, fields=ended)
    is_kept = without_total_line(grid, list(range(len(texts))), is_sum) is grid
    return lines if is_kept or lines.count() > others.count() + 1 else others


def _side(lines: DataFrame, role: str) -> tuple[_Side, Offsets]:
    """Return the rows or the columns, and the number of lines of each."""
    ids = lines.groupBy(role).count()
    n_ids = ids.count()
    require_memory(_BYTES_A_LABEL * n_ids, f"Labelling {n_ids:,} {role}s", "Give the driver more.")
    found = ids.toArrow().drop_null()
    codes, labels = to_ids(found[role], lambda _: f"Among the {role}s of {_SOURCE}, an id")
    if not len(labels):
        raise TableError(_NO_LINES)
    known = codes != UNKNOWN
    sizes = np.bincount(codes[known], found["count"].to_numpy()[known], len(labels))
    return _Side(labels, Labels(label_array(found[role])), codes), sizes.astype(np.int64)


def _values(lines: DataFrame, where: str, options: Options) -> Converter:
    def convert(field: pa.ChunkedArray) -> Floats:
        return to_numbers(field, lambda _: where, options, decimal=".").values

    return _agreed(convert, lines, "value", functions.regexp_replace("value", _ANY_DIGIT, "1"))


def _times(lines: DataFrame, sample: Grid, position: int, options: Options) -> Converter:
    where, name = f"In {_SOURCE}, {sample.called(position)}", sample.names[position]

    def convert(field: pa.ChunkedArray) -> Floats:
        return from_serials(to_times(field, where, options.date_order), name)

    return _agreed(convert, lines, "time", functions.regexp_extract("time", _DAY_AND_MONTH, 0))


def _agreed(convert: Converter, lines: DataFrame, role: str, form: Column) -> Converter:
    """Make `convert` read any piece of a field of text as it would read the whole.

    One cell of each `form` goes before the piece, and shows the decimal mark or the order of dates.
    """
    if not _is_text(lines, role):
        return convert
    examples = lines.groupBy(form).agg(functions.min(role)).toArrow()[1].combine_chunks().sort()
    convert(pa.chunked_array([examples]))
    return lambda piece: convert(pa.chunked_array([examples, *piece.chunks]))[len(examples) :]


def _titles(lines: DataFrame, columns: _Side) -> pa.Array:
    """Return each column's commonest title, and of several the first in the alphabet."""
    found = lines.groupBy("column", lines["title"].cast("string").alias("title")).count().toArrow()
    texts = tidy_text(label_array(found["title"]))
    uses = pa.table({"j": columns.find(found["column"]), "title": texts, "n": found["count"]})
    uses = uses.drop_null().group_by(["j", "title"]).aggregate([("n", "sum")])
    uses = uses.sort_by([("n_sum", "descending"), ("title", "ascending")])
    firsts = pc.index_in(np.arange(len(columns.labels), dtype=np.int32), uses["j"])
    return uses["title"].take(firsts).combine_chunks()


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, n_lines = [], 0
    for batch in batches:
        held.append(batch)
        if (n_lines := n_lines + batch.num_rows) >= _CHUNK:
            yield pa.Table.from_batches(held)
            held, n_lines = [], 0
    if n_lines:
        yield pa.Table.from_batches(held)
