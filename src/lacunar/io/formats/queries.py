"""The result of a query, in the types that a file's fields would have."""

import re
import shlex
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lacunar.data.notes import decided
from lacunar.io.formats.databases import Database, column_types, quoted
from lacunar.io.formats.files import require_room
from lacunar.io.formats.frames import from_arrow
from lacunar.io.grid import Grid
from lacunar.io.options import option
from lacunar.runtime.errors import ParameterError, TableError, counted, listed

_SELECT = re.compile(r"(?:[\s(]|--.*|/\*[\s\S]*?\*/)*+(select|with|values|table)\b", re.IGNORECASE)
_END = re.compile(r";(\s|;|--[^\n']*+)*+\Z")
_AS_THEY_ARE = {"boolean", "smallint", "integer", "bigint", "real", "double precision", "bytea"}
_TIMES = {"date", "timestamp with time zone", "timestamp without time zone"}
_NUMERIC = {"numeric", "money"}
_SQLITE_TABLES = (
    "SELECT NULL, name FROM sqlite_master WHERE type IN ('table', 'view') "
    "AND substr(name, 1, 7) <> 'sqlite_' ORDER BY name"
)
_POSTGRESQL_TABLES = (
    "SELECT nullif(table_schema::text, current_schema()), table_name::text "
    "FROM information_schema.tables "
    "WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1 NULLS FIRST, 2"
)


def read_query(database: Database, query: str | None) -> Grid:
    """Run a query that only reads. With none, read the table that was named, or the only one."""
    if query is not None and database.table is not None:
        raise ParameterError(f"Give ?table= or {option('query')}, and not both.")
    if query is not None and not (isinstance(query, str) and _SELECT.match(query)):
        raise ParameterError(
            f"A query must be one SELECT, such as 'select * from orders', not {listed([query])}. "
            "Reading never changes a database."
        )
    if database.path and not database.path.is_file():
        raise TableError(f"There is no file {listed([str(database.path)])}.")
    notes: list[str] = []
    with database.cursor() as cursor:
        if query is None:
            table = quoted(database.table) or _only_table(cursor, database)
            notes.append(decided(f"The lines are those of the table {table}", "query"))
            query = f"SELECT * FROM {table}"
        fetch = _from_sqlite if database.path else _from_postgresql
        result = fetch(cursor, _END.sub("", query), str(database))
    if not len(result):
        raise TableError(f"In {database}, the query {listed([query])} gives no rows.")
    return from_arrow(result, str(database)).noting(*notes)


def _only_table(cursor: Any, database: Database) -> str:
    tables = cursor.execute(_SQLITE_TABLES if database.path else _POSTGRESQL_TABLES).fetchall()
    if len(tables) == 1:
        return quoted(*tables[0])
    if not tables:
        raise TableError(f"{database} has no tables.")
    names = [".".join(filter(None, table)) for table in tables]
    example = shlex.quote(f"select * from {quoted(*tables[0])}")
    raise TableError(
        f"{database} has {counted(len(names), 'table')}: {listed(names, 20)}. Say what to read "
        f"with {option('query')}, as in --query {example}"
    )


def _from_postgresql(cursor: Any, query: str, source: str) -> pa.Table:
    """Let the server spell what the driver would give as raw bytes: enums, addresses and so on."""
    names = cursor.adbc_execute_schema(query).names  # It also refuses several statements.
    if not names:
        raise ParameterError("The query selects no field. Reading never changes a database.")
    columns = [f"c{j}" for j in range(len(names))]
    rows = f"({query}\n) AS query({', '.join(columns)})"
    types = column_types(cursor, rows, columns)
    cursor.execute(f"SELECT {', '.join(map(_portable, columns, types))} FROM {rows}")
    fields = _fetched(cursor, source).columns
    return pa.table(
        [_exact(f) if kind in _NUMERIC else f for f, kind in zip(fields, types, strict=True)], names
    )


def _portable(column: str, kind: str) -> str:
    if kind.removesuffix("[]") in _AS_THEY_ARE:
        return column
    if kind in _TIMES:
        return f"CASE WHEN isfinite({column}) THEN {column} END"
    if kind in _NUMERIC:
        return f"{column}::numeric::text"
    return f"{column}::text{'[]' * kind.endswith('[]')}"


def _exact(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert NUMERIC. Whole numbers may be ids, so they keep every digit."""
    whole = pc.replace_substring_regex(texts, r"\.0+$", "")
    with suppress(pa.ArrowInvalid):
        return whole.cast(pa.int64())
    is_whole = pc.all(pc.match_substring_regex(whole, r"^-?\d+$")).as_py()
    return whole if is_whole else texts.cast(pa.float64())


def _from_sqlite(cursor: Any, query: str, source: str) -> pa.Table:
    """Fetch each cell as an SQL literal, since a column may hold any mix of types.

    The driver would guess a type from the first rows, and round the reals that are among text.
    """
    names = cursor.execute(f"SELECT * FROM ({query}\n) LIMIT 0").fetch_arrow_table().column_names
    cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": "65536"})
    literals = ", ".join(f"quote({quoted(name)})" for name in names)
    cursor.execute(f"SELECT {literals} FROM ({query}\n)")
    return pa.table(list(map(_from_literals, _fetched(cursor, source).columns)), names)


def _from_literals(literals: pa.ChunkedArray) -> pa.ChunkedArray:
    literals = literals.cast(pa.string())  # With no rows, the driver says that they are integers.
    cells = pc.if_else(pc.equal(literals, "NULL"), None, literals)
    with suppress(pa.ArrowInvalid):
        cells[:200].cast(pa.float64())  # Failing costs as much as succeeding: fail early.
        return cells.cast(pa.int64())
    is_quoted = pc.ends_with(cells, "'")
    if not pc.any(is_quoted).as_py() and pc.max(pc.abs(reals := cells.cast("f8"))).as_py() < 2**53:
        return reals
    texts = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), "''", "'")
    return pc.if_else(pc.starts_with(cells, "'"), texts, cells)


def _fetched(cursor: Any, source: str) -> pa.Table:
    reader, batches, size = cursor.fetch_record_batch(), [], 0
    for batch in reader:
        batch.validate(full=True)  # SQLite takes any bytes as text.
        batches.append(batch)
        require_room(size := size + batch.nbytes, source)
    return pa.Table.from_batches(batches, reader.schema)
