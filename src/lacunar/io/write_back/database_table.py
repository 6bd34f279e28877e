"""Writing a result to a table of a database, whole or not at all."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import pyarrow as pa

from lacunar.io.formats.databases import (
    SQLITE_SUFFIXES,
    Database,
    column_types,
    database_at,
    quoted,
)
from lacunar.io.formats.frames import from_frame
from lacunar.io.options import option
from lacunar.runtime.addresses import without_password
from lacunar.runtime.errors import ParameterError, TableError, listed
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import check_value

IfExists = Literal["fail", "replace", "append"]

_LONGEST_NAME = 63  # In bytes. PostgreSQL cuts a longer one, which may then name another table.
_STAGE = "lacunar_new_rows"
_FROM = re.compile(r'\bfrom\s+(?:"?\w+"?\.)?"?(\w+)', re.IGNORECASE)
_TEXTS = {"text", "character", "character varying"}


def write_table(
    frame: Any,
    database: PathLike,
    table: str | None = None,
    *,
    schema: str | None = None,
    if_exists: IfExists = "fail",
) -> None:
    """Write lists, or any frame, to a table of PostgreSQL or SQLite, in one transaction.

    Parameters
    ----------
    frame
        What `recommend` returned, say. An index other than 0, 1, 2 and so on is written too.
    database
        An address such as "postgresql://HOST/shop", or a SQLite file, which need not exist.
    table, schema
        Their names, exactly as they are. By default, PostgreSQL's current schema.
    if_exists
        Whether to "fail" if the table is there, "replace" it, or "append" to them.
    """
    destination = Destination.of(database, table, schema, if_exists)
    if destination is None:
        raise ParameterError(
            f"{without_password(str(database))} is no database. Give postgresql://HOST/NAME, or a "
            f"file whose name ends in {', '.join(SQLITE_SUFFIXES)}."
        )
    destination.write(frame)


@dataclass(frozen=True)
class Destination:
    """A table to write, as `write_table` describes it."""

    database: Database
    table: str
    schema: str | None
    if_exists: IfExists

    @classmethod
    def of(
        cls, place: PathLike, table: str | None, schema: str | None, if_exists: IfExists
    ) -> Self | None:
        """Check the names. Return None if `place` is no database."""
        if (database := database_at(place)) is None:
            if Path(place).suffix.lower() not in SQLITE_SUFFIXES or "://" in os.fspath(place):
                return None
            database = Database(Path(place).expanduser())
        check_value("if_exists", if_exists, IfExists)
        if (table := table or database.table) is None:
            raise ParameterError(f"Name the table to write in {database} with {option('table')}.")
        for name in table, "public" if schema is None else schema:
            if (
                not isinstance(name, str)
                or "\0" in name
                or not 0 < len(name.encode()) <= _LONGEST_NAME
            ):
                raise ParameterError(
                    f"A name must be text of 1 to {_LONGEST_NAME} bytes, not {listed([name])}."
                )
        if database.path and schema is not None:
            raise ParameterError(f"SQLite has no schemas. Leave out {option('schema')}.")
        if database.path and not database.path.parent.is_dir():
            raise ParameterError(f"Cannot write {database}: there is no such folder.")
        return cls(database, table, schema, if_exists)

    def check(self) -> None:
        """Refuse now what `write` would refuse whatever the frame."""
        if not self.database.path or self.database.path.exists():
            with self.database.cursor(writing=True) as cursor:
                self._existing(cursor)

    def check_is_not(self, source: str, query: str | None) -> None:
        """Refuse to change the table that the data comes from. A query may join any other."""
        if (origin := database_at(source)) is None or not origin.is_same(self.database):
            return
        first = _FROM.search(query or "")
        if (origin.table or (first[1] if first else "")).lower() == self.table.lower():
            raise ParameterError(f"The data comes from the table {self.table!r}. Write to another.")

    def write(self, frame: Any) -> None:
        """Make the table, or fill the one that is there, which keeps its indexes and grants."""
        grid = from_frame(frame)
        fields = [f.cast(pa.string()) if f.type == pa.null() else f for f in grid.fields]
        rows = pa.table(fields, [name or "index" for name in grid.names])
        with self.database.cursor(writing=True) as cursor:
            if (target := self._existing(cursor)) and self._holds(cursor, target, rows):
                self._fill(cursor, target, rows)
                return
            if target:
                cursor.execute(f"DROP TABLE {target}")
            cursor.adbc_ingest(self.table, rows, mode="create", db_schema_name=self.schema)

    def _existing(self, cursor: Any) -> str | None:
        """Return the table's full name if it is there and may be changed."""
        if self.database.path:
            if cursor.execute("PRAGMA application_id").fetchall() == [(int.from_bytes(b"lcnr"),)]:
                raise ParameterError(f"{self.database} is a server's log. Write to another file.")
            query = "SELECT 'main', type = 'table' FROM sqlite_master WHERE name = ? COLLATE NOCASE"
            found = cursor.execute(query, [self.table]).fetchall()
        else:
            query = (
                "SELECT nspname::text, relkind IN ('r', 'p') FROM pg_class JOIN pg_namespace AS n "
                "ON n.oid = relnamespace WHERE relname = $1 "
                "AND nspname = coalesce(nullif($2, ''), current_schema())"
            )
            found = cursor.execute(query, [self.table, self.schema or ""]).fetchall()
        for schema, is_table in found:
            if not is_table:
                raise TableError(
                    f"In {self.database}, {self.table!r} is not a table. Choose another name."
                )
            if self.if_exists == "fail":
                raise TableError(
                    f"{self.database} has a table {self.table!r} already. Choose another name, or "
                    f"pass {option('if_exists', 'replace')} or {option('if_exists', 'append')}."
                )
            return quoted(schema, self.table)
        return None

    def _holds(self, cursor: Any, target: str, rows: pa.Table) -> bool:
        """Say whether the table has a column for each field. To append, it must."""
        held = cursor.execute(f"SELECT * FROM {target} LIMIT 0").fetch_arrow_table().column_names
        known = {name.lower() for name in held} if self.database.path else held
        absent = [name for name in rows.column_names if name not in (*held, *known)]
        if absent and self.if_exists == "append":
            raise TableError(
                f"In {self.database}, the table {self.table!r} has the columns {listed(held, 10)}, "
                f"and lacks {listed(absent, 10)}. Add those, or choose another name."
            )
        return not absent

    def _fill(self, cursor: Any, target: str, rows: pa.Table) -> None:
        """Go through a temporary table, since the driver's own appending converts no types."""
        columns = values = [quoted(name) for name in rows.column_names]
        cursor.adbc_ingest(_STAGE, rows, mode="create", temporary=True)
        if not self.database.path:
            cursor.execute(f"LOCK {target} IN EXCLUSIVE MODE")  # Writers queue, and readers go on.
            types = zip(columns, column_types(cursor, target, columns), strict=True)
            values = [c if kind in _TEXTS else f"{c}::text::{kind}" for c, kind in types]
        if self.if_exists == "replace":
            cursor.execute(f"DELETE FROM {target}")
        cursor.execute(
            f"INSERT INTO {target} ({', '.join(columns)}) SELECT {', '.join(values)} FROM {_STAGE}"
        )
