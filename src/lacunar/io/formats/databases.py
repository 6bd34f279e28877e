"""PostgreSQL and SQLite, through ADBC: finding a database, connecting, and wording its errors."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from lacunar.runtime.addresses import Address, address_of
from lacunar.runtime.errors import TableError
from lacunar.runtime.extras import import_extra

SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")

_CONNECT_SECONDS = 15  # A judgement. libpq would wait for minutes, deaf to Ctrl-C.
_DRIVER_WORDS = re.compile(
    r"^[A-Z_]+: |\[\w+\]:? |Failed to \w+( query)?: |could not begin COPY: |Execution error "
    r"|(ERROR|FATAL):  |^LINE \d+: .*|^ *\^$|^(Query was|query):[\s\S]*|\. SQLSTATE.*",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Database:
    """A SQLite file's `path` or a server's `address`, and any `table` that was named with it."""

    path: Path | None = None
    address: Address | None = None
    table: str | None = None

    def __str__(self) -> str:
        return str(self.path or self.address)

    def is_same(self, other: "Database") -> bool:
        """Say whether both name one file, or one server's database in the same words."""
        if self.path and other.path:
            return self.path.resolve() == other.path.resolve()
        return str(self) == str(other)

    @contextmanager
    def cursor(self, *, writing: bool = False) -> Iterator[Any]:
        """Yield a cursor in one transaction, which is read-only or else committed at the end."""
        module = "adbc_driver_sqlite.dbapi" if self.path else "adbc_driver_postgresql.dbapi"
        driver = import_extra(module, extra="database", purpose="A database")
        uri = self._uri(writing)
        try:
            with driver.connect(uri) as connection, connection.cursor() as cursor:
                if self.path:
                    cursor.execute("PRAGMA busy_timeout = 5000").fetchall()
                elif not writing:
                    cursor.execute("SET TRANSACTION READ ONLY")
                yield cursor
                if writing:
                    connection.commit()
            return
        except (driver.Error, pa.ArrowInvalid, OSError) as error:
            reason = " ".join(_DRIVER_WORDS.sub("", str(error).replace(uri, str(self))).split())
        # Raised out here, so that the driver's error, which may quote the address, is not attached.
        outcome = "Nothing was written to" if writing else "Cannot read"
        has_no_password = self.address and not self.address.secrets and "password" in reason
        advice = " Put the password in PGPASSWORD or ~/.pgpass." if has_no_password else ""
        raise TableError(f"{outcome} {self}: {reason.rstrip('.')}.{advice}".replace("?.", "?"))

    def _uri(self, writing: bool) -> str:
        if self.path:
            return f"{self.path.absolute().as_uri()}?mode={'rwc' if writing else 'ro'}"
        assert self.address is not None
        wait = os.environ.get("PGCONNECT_TIMEOUT", _CONNECT_SECONDS)
        given = *self.address.parameters, *self.address.secrets
        parameters = "&".join([f"connect_timeout={wait}", *given, "client_encoding=UTF8"])
        return f"postgresql://{self.address.place}?{parameters}"


def database_at(source: Any) -> Database | None:
    """Return the database that an address names, or that a file is by its first bytes."""
    if not isinstance(source, str | os.PathLike):
        return None
    text = os.fspath(source)
    if os.path.isfile(path := os.path.expanduser(text)):  # noqa: PTH111, PTH113
        if not os.access(path, os.R_OK):
            return None
        with Path(path).open("rb") as stream:
            return Database(Path(path)) if stream.read(16) == b"SQLite format 3\0" else None
    text = re.sub("^file:(?!//)", "file://", re.sub("^sqlite:(?!//)", "sqlite:///", text))
    if (address := address_of(text)) is None:
        return None
    tables = [p for p in address.parameters if p.startswith("table=")]
    found = Database(table=unquote(tables[-1].removeprefix("table=")) if tables else None)
    if address.scheme.partition("+")[0] in ("postgresql", "postgres"):
        others = tuple(p for p in address.parameters if p not in tables)
        return replace(found, address=address._replace(parameters=others))
    if address.scheme not in ("sqlite", "file"):
        return None
    file = Path(unquote(address.place))
    # In SQLAlchemy, sqlite:///data/shop.db is relative. Others write an absolute path so.
    relative = Path(unquote(address.place).removeprefix("/"))
    is_relative = address.scheme == "sqlite" and relative.parent.is_dir()
    return replace(found, path=relative if is_relative else file)


def takes_query(source: Any) -> bool:
    """Say whether `source` is a database, with no table named."""
    database = database_at(source)
    return database is not None and database.table is None


def quoted(*names: str | None) -> str:
    """Spell a name, after any schema, so that SQL takes it as it is."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names if name is not None)


def column_types(cursor: Any, rows: str, columns: list[str]) -> list[str]:
    """Return PostgreSQL's names for the types of some columns of `rows`, without reading any."""
    types = ", ".join(f"pg_typeof(coalesce({column}, NULL))::text" for column in columns)
    none = f"(SELECT * FROM {rows} LIMIT 0) AS none_"  # Coalescing gives a domain's base type.
    cursor.execute(f"SELECT ARRAY[{types}] FROM (SELECT) AS one_ LEFT JOIN {none} ON true")
    return list(cursor.fetchall()[0][0])
