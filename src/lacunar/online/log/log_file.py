"""The log's SQLite file: its format, durable writes, and noticing that it was moved or replaced."""

import glob
import os
import secrets
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from lacunar.data.table import Kind
from lacunar.runtime.errors import LacunarError
from lacunar.runtime.files import PathLike, make_private

FORMAT_VERSION = 2

_APPLICATION_ID = int.from_bytes(b"lcnr")
_BUSY_TIMEOUT_MS = 30_000  # Writers wait while a large log is rewritten, after a deletion.
_SIDES = "wal", "shm"
_SIDE_FILES_INHERIT = sys.platform != "win32"  # SQLite gives them the mode of the log.
_ENTRY_TABLES = ("events", "choices", "rewards", "forgotten")
_FORMAT_1 = (
    "CREATE TABLE about (id TEXT NOT NULL, kind TEXT NOT NULL)",
    """CREATE TABLE events (
        position INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, id TEXT NOT NULL UNIQUE,
        user TEXT NOT NULL, item TEXT NOT NULL, value REAL NOT NULL)""",
    """CREATE TABLE choices (
        position INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, id TEXT NOT NULL UNIQUE,
        policy TEXT NOT NULL, context TEXT, arm TEXT NOT NULL, probability REAL NOT NULL)""",
    """CREATE TABLE rewards (
        position INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL,
        id TEXT NOT NULL UNIQUE REFERENCES choices (id), reward REAL NOT NULL)""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    "PRAGMA user_version = 1",
)
_FORMAT_2_TABLES = (
    "bases (digest TEXT PRIMARY KEY, position INTEGER NOT NULL)",
    "titles (id TEXT PRIMARY KEY, title TEXT NOT NULL)",
    "windows (policy TEXT PRIMARY KEY, seconds REAL NOT NULL)",
    """occasions (
        id TEXT PRIMARY KEY, user TEXT NOT NULL, happened REAL NOT NULL, kind TEXT,
        quantity REAL NOT NULL, is_outdated INTEGER NOT NULL)""",
    """attributes (
        position INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, item TEXT NOT NULL,
        name TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (item, name))""",
    """forgotten (
        position INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, digest INTEGER NOT NULL,
        is_scrubbed INTEGER NOT NULL)""",
    """erased (
        origin TEXT NOT NULL, position INTEGER NOT NULL, time REAL NOT NULL, digest INTEGER,
        PRIMARY KEY (origin, position))""",
    """checkpoints (
        digest TEXT PRIMARY KEY, choice INTEGER NOT NULL, reward INTEGER NOT NULL,
        closed INTEGER NOT NULL, zeros BLOB NOT NULL, kept BLOB NOT NULL,
        policy BLOB NOT NULL)""",
)
_FORMAT_2_ROWS = (
    "INSERT INTO occasions SELECT id, user, time, NULL, value, 0 FROM events",
    "CREATE INDEX occasions_by_user ON occasions (user, happened)",
    "CREATE INDEX forgotten_by_digest ON forgotten (digest)",
    "CREATE INDEX erased_by_digest ON erased (digest)",
)
CONTEXT_IS_TEXT = "context < '['"
"""True of a JSON string, and not of a list. A query must say it too, to use the index."""
_VISITOR_COLUMNS = (
    "ALTER TABLE choices ADD visitor TEXT",
    "ALTER TABLE choices ADD kept_from TEXT",
    "CREATE INDEX choices_by_visitor ON choices (visitor) WHERE visitor IS NOT NULL",
    f"CREATE INDEX choices_by_context ON choices (context) WHERE {CONTEXT_IS_TEXT}",
)
_NO_VISITORS = (
    "CREATE TEMP VIEW choices AS SELECT *, NULL AS visitor, NULL AS kept_from FROM main.choices",
)


class LogError(LacunarError):
    """The log cannot be opened, read or written."""


class LogFile:
    """One connection to a log, for one thread at a time.

    Parameters
    ----------
    path
        The file.
    kind
        Create the log if there is none, for values of this kind, and bring it to today's format.
    """

    def __init__(self, path: PathLike, kind: Kind | None = None) -> None:
        self.path = Path(path)
        self._files = [self.path.absolute(), *(Path(f"{self.path.resolve()}-{s}") for s in _SIDES)]
        if kind is not None:
            self._create()
        if not self.path.is_file():
            raise LogError(f"There is no event log {path}. `lacunar serve` writes one.")
        absent = [file for file in self._files if not file.exists()]
        with self._as_log_errors():
            self._database = sqlite3.connect(
                self.path, _BUSY_TIMEOUT_MS / 1000, isolation_level=None, check_same_thread=False
            )
            try:
                self._open(kind)
                for file in () if _SIDE_FILES_INHERIT else filter(Path.exists, absent):
                    make_private(file)
            except BaseException:
                self.close()
                raise
        self._inodes, self._last_rows = list(map(_inode, self._files)), list[tuple[Any, ...]]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. The last one to close leaves the whole log in one file."""
        self._database.close()

    def flush(self) -> None:
        """Empty the -wal file into the log, so that the one file is whole wherever it is moved.

        Pages that an open reader uses stay in the -wal file, durably, until the next call.
        """
        run = self._database.execute
        run("PRAGMA busy_timeout = 0")
        with suppress(sqlite3.OperationalError):
            run("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        run(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_MS}")

    def scrub(self) -> None:
        """Write the file anew. Even `secure_delete` leaves the copies made when pages split."""
        with self._as_log_errors():
            self._database.execute("VACUUM")
        self.drain()

    def drain(self) -> None:
        """As `flush`, and wait for any readers that are in the way."""
        deadline = time.monotonic() + _BUSY_TIMEOUT_MS / 1000
        # SQLite does not wait for another connection's checkpoint.
        while self._value("PRAGMA wal_checkpoint(TRUNCATE)"):
            if time.monotonic() > deadline:
                raise LogError(
                    f"Another program keeps reading {self.path}, so deleted entries are still in "
                    "its files. End that program, and delete the user again."
                )
            time.sleep(0.01)

    def revision(self) -> int:
        """Return a number that differs once any other connection has written."""
        return int(self._value("PRAGMA data_version"))

    def snapshot(self) -> AbstractContextManager[None]:
        """Let all the reads of a block see the log as it is at the first."""
        return self._transaction("DEFERRED")

    def latest(self, table: str = "events") -> int:
        """Return the last position that a table has given out, or 0."""
        query = "SELECT seq FROM main.sqlite_sequence WHERE name = ?"
        return self._value(query, table) or 0

    def time_at(self, table: str, position: int) -> float | None:
        """Return when an entry was logged, even if it has been erased since."""
        query = (
            f"SELECT time FROM {table} WHERE position = ? "
            "UNION ALL SELECT time FROM erased WHERE origin = ? AND position = ?"
        )
        when: float | None = self._value(query, position, table, position)
        return when

    def rescued_copies(self) -> list[Path]:
        """Return the copies that `rescue` has left beside the log."""
        return sorted(self.path.parent.glob(f"{glob.escape(self.path.stem)}.rescued-*.db"))

    def needs_flush(self) -> bool:
        """Say whether the -wal file holds anything."""
        return _size(self._files[1]) > 0

    def verify(self) -> None:
        """Raise `LogError` if the files were moved, replaced or overwritten while open."""
        for file, inode in zip(self._files, self._inodes, strict=True):
            if _inode(file) != inode:
                raise LogError(
                    f"{file} was moved, deleted or replaced while in use, so nothing more is "
                    "stored. Put it back, or restart the server."
                )
        self._verify_rows()

    def rescue(self) -> Path | None:
        """If the file was moved or deleted, copy the open database to its old folder."""
        if _inode(self._files[0]) == self._inodes[0]:
            return None
        self._verify_rows()
        self.flush()
        copy = self._files[0].with_suffix(f".rescued-{self.id}.db")
        copy.touch(0o600)
        make_private(copy)
        with self._as_log_errors(), closing(sqlite3.connect(copy)) as target:
            target.execute("PRAGMA fullfsync = ON")
            self._database.backup(target)
        return copy

    def _create(self) -> None:
        log, wal, shm = self._files
        if _size(log):
            return
        if _size(wal):
            raise LogError(
                f"{wal} may hold events of a log that is no longer at {self.path}. Put that log "
                "back, or move this file beside it, or delete it to start afresh."
            )
        for copy in self.rescued_copies():  # A new log would bring its deleted users back.
            raise LogError(
                f"{self.path} is gone, and {copy} was saved from it. Give that copy the log's "
                "name, or move it away to start afresh."
            )
        if not log.exists():
            for file in wal, shm:  # A server whose log was moved may still have them open.
                file.unlink(missing_ok=True)
        log.touch(0o600)
        make_private(log)  # It will hold what people did.

    def _open(self, kind: Kind | None) -> None:
        run = self._database.execute
        run("PRAGMA trusted_schema = OFF")
        run("PRAGMA synchronous = FULL")
        run("PRAGMA fullfsync = ON")  # On macOS, a plain sync stops at the drive's cache.
        run("PRAGMA foreign_keys = ON")
        run("PRAGMA secure_delete = ON")
        with self._transaction("IMMEDIATE" if kind else "DEFERRED"):
            if kind is not None and not run("SELECT 1 FROM sqlite_master").fetchall():
                for statement in _FORMAT_1:
                    run(statement)
                run("INSERT INTO about VALUES (?, ?)", (secrets.token_hex(8), kind))
            if run("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise LogError(f"{self.path} is a database, but not an event log of lacunar.")
            if (version := run("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise LogError(
                    f"{self.path} is in format {version}, and this lacunar reads up to "
                    f"{FORMAT_VERSION}. Upgrade lacunar to open it."
                )
            if version == 1:
                for table in _FORMAT_2_TABLES:  # A reader leaves the file as it is.
                    run(f"CREATE {'' if kind else 'TEMP'} TABLE {table}")
                for statement in _FORMAT_2_ROWS + (_VISITOR_COLUMNS if kind else _NO_VISITORS):
                    run(statement)
                if kind is not None:
                    run("PRAGMA user_version = 2")
        if kind is not None:
            run("PRAGMA journal_mode = WAL")
        about = run("SELECT id, kind FROM about").fetchone()
        if about is None:
            raise sqlite3.DatabaseError("the table 'about' is empty")
        self.id: str = about[0]
        self.kind: Kind = about[1]

    def _verify_rows(self) -> None:
        """A file that is copied over keeps its inode, so look for the last rows that were seen."""
        with self._as_log_errors():
            self._database.execute("PRAGMA shrink_memory")  # Read the file, not the cache.
        is_whole = list(self._rows("SELECT id FROM about")) == [(self.id,)] and all(
            self.time_at(table, position) == when for table, position, when in self._last_rows
        )
        if not is_whole:
            raise LogError(
                f"{self.path} was overwritten while in use, and has lost entries, so nothing more "
                "is stored. Stop the server, and put the newest copy of the log there."
            )
        query = "SELECT '{0}', position, time FROM {0} ORDER BY position DESC LIMIT 1"
        self._last_rows = [row for t in _ENTRY_TABLES for row in self._rows(query.format(t))]

    def _write(self, statement: str, *values: Any) -> None:
        with self._as_log_errors():
            self._database.execute(statement, values)
        self.flush()

    def _rows(self, query: str, *values: Any) -> Iterator[tuple[Any, ...]]:
        with self._as_log_errors():
            yield from self._database.execute(query, values)

    def _value(self, query: str, *values: Any) -> Any:
        """Return the first value of the first row, or None."""
        rows = list(self._rows(query, *values))
        return rows[0][0] if rows else None

    @contextmanager
    def _transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        with self._as_log_errors():
            self._database.execute(f"BEGIN {mode}")
            with self._database:  # Commits, or rolls back.
                yield

    @contextmanager
    def _as_log_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
                raise LogError(f"{self.path} is not an event log. Name another file.") from error
            raise LogError(f"Cannot use the log {self.path}: {error}.") from error


def is_event_log(source: Any) -> bool:
    """Say whether `source` is the path of a log, and not of some other database or file.

    SQLite does the looking: closing any other handle on a file would drop this process's locks.
    """
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):  # noqa: PTH113
        return False
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(source)) as database:
        return bool(database.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID)
    return False


def _inode(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
