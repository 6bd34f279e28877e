"""The server's log: events, choices and rewards in one SQLite file. See docs/server.md."""

import json
import os
import secrets
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from lacunar.data.table import Kind
from lacunar.runtime.errors import LacunarError, TableError, listed
from lacunar.runtime.files import PathLike, make_private

FORMAT_VERSION = 2

_MAGIC = b"SQLite format 3\0"
_APPLICATION_ID = int.from_bytes(b"lcnr")
_PATIENCE_MS, _SIDES = 5000, ("wal", "shm")
_SIDE_FILES_INHERIT = sys.platform != "win32"  # SQLite gives them the mode of the log.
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
)


class LogError(LacunarError):
    """The log cannot be opened, read or written."""


class ConflictError(LacunarError, ValueError):
    """An id is already in the log, with other content."""


class Event(NamedTuple):
    """A user rated or bought an item."""

    id: str
    user: str
    item: str
    value: float


class TitledEvent(NamedTuple):
    """An event whose request named the item by this title, by which a retry is known."""

    event: Event
    title: str


class LoggedChoice(NamedTuple):
    """A policy chose an arm. The context is JSON, or None."""

    id: str
    policy: str
    context: str | None
    arm: str
    probability: float

    @property
    def given(self) -> Any:
        """The context as the policy was given it."""
        return None if self.context is None else json.loads(self.context)


class Reward(NamedTuple):
    """The reward of the choice with this id."""

    id: str
    reward: float


class Round(NamedTuple):
    """A choice and any reward, each with its position and time."""

    choice: LoggedChoice
    position: int
    time: float
    reward: float
    reward_position: int | None
    reward_time: float


Row = Event | LoggedChoice | Reward
Entry = Row | TitledEvent

_TABLES = {Event: "events", LoggedChoice: "choices", Reward: "rewards"}


class EventLog:
    """One connection to a log, for one thread at a time.

    Parameters
    ----------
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
        with self._wording_faults():
            self._database = sqlite3.connect(
                self.path, _PATIENCE_MS / 1000, isolation_level=None, check_same_thread=False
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

    def require_kind(self, kind: Kind) -> None:
        """Refuse to mix ratings and counts."""
        if kind != self.kind:
            raise TableError(
                f"{self.path} holds {self.kind}, and the table holds {kind}. Use another log."
            )

    def append(self, requests: Sequence[Sequence[Entry]]) -> list[list[bool] | ConflictError]:
        """Write several requests with one sync to disk. Each is taken whole or not at all.

        For each entry, say whether it is new. A retry has an id that is there already, and adds
        nothing. A retried choice may differ in its outcome, and the first stands.
        """
        outcomes: list[list[bool] | ConflictError] = []
        self.verify()
        with self._wording_faults(), self._transaction():
            for entries in requests:
                self._database.execute("SAVEPOINT request")
                try:
                    outcomes.append(list(map(self._insert, entries)))
                except ConflictError as conflict:
                    self._database.execute("ROLLBACK TO request")
                    outcomes.append(conflict)
                self._database.execute("RELEASE request")
        self.flush()
        self.verify()
        return outcomes

    def flush(self) -> None:
        """Empty the -wal file into the log, so that the one file is whole wherever it is moved.

        What a reader still needs waits for the next call. It is durable meanwhile.
        """
        run = self._database.execute
        run("PRAGMA busy_timeout = 0")
        with suppress(sqlite3.OperationalError):
            run("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        run(f"PRAGMA busy_timeout = {_PATIENCE_MS}")

    def needs_flush(self) -> bool:
        """Say whether the -wal file holds anything."""
        return _size(self._files[1]) > 0

    def verify(self) -> None:
        """Raise `LogError` unless a restart would find at the path all that this has seen."""
        for file, inode in zip(self._files, self._inodes, strict=True):
            if _inode(file) != inode:
                raise LogError(
                    f"{file} was moved, deleted or replaced while in use, so nothing more is "
                    "stored. Put it back, or restart the server."
                )
        self._verify_rows()

    def rescue(self) -> Path | None:
        """If the log has left its path, save it beside that from the open file, and say where."""
        if _inode(self._files[0]) == self._inodes[0]:
            return None
        self._verify_rows()
        self.flush()
        copy = self._files[0].with_suffix(f".rescued-{self.id}.db")
        copy.touch(0o600)
        make_private(copy)
        with self._wording_faults(), closing(sqlite3.connect(copy)) as target:
            target.execute("PRAGMA fullfsync = ON")
            self._database.backup(target)
        return copy

    def events(self, after: int = 0) -> Iterator[tuple[int, Event]]:
        """Yield the events beyond a position, in order, each with its own."""
        query = "SELECT position, id, user, item, value FROM events WHERE position > ? ORDER BY 1"
        return ((row[0], Event(*row[1:])) for row in self._rows(query, after))

    def choices(self, after: int = 0) -> Iterator[tuple[int, LoggedChoice]]:
        """Yield the choices beyond a position, in order, each with its own."""
        query = (
            f"SELECT position, {_columns(LoggedChoice)} FROM choices WHERE position > ? ORDER BY 1"
        )
        return ((row[0], LoggedChoice(*row[1:])) for row in self._rows(query, after))

    def rounds(self, after: int = 0) -> Iterator[Round]:
        """Yield the choices beyond a position, in order, with the rewards that have come."""
        return self._rounds("choices LEFT JOIN rewards", "choices", after)

    def rewards(self, after: int = 0) -> Iterator[Round]:
        """Yield the rewards beyond a position, in order, with their choices."""
        return self._rounds("rewards JOIN choices", "rewards", after)

    def windows(self) -> dict[str, float]:
        """Return, by policy, the seconds after which a choice with no reward counts as 0."""
        return dict(self._rows("SELECT policy, seconds FROM windows"))

    def set_window(self, policy: str, seconds: float) -> None:
        """Record a policy's window."""
        self._write("REPLACE INTO windows VALUES (?, ?)", policy, seconds)

    def bases(self) -> dict[str, int]:
        """Return the digest of all that was served with this log, and the position it included."""
        return dict(self._rows("SELECT digest, position FROM bases"))

    def add_base(self, digest: str, position: int) -> None:
        """Record that whatever has this digest includes the log up to `position`."""
        self._write("INSERT OR IGNORE INTO bases VALUES (?, ?)", digest, position)

    def last_position(self, until: float) -> int:
        """Return the position of the last event that was logged by some time, or 0."""
        [(position,)] = self._rows("SELECT max(position) FROM events WHERE time <= ?", until)
        return position or 0

    def item_called(self, name: str, event_id: str) -> str | None:
        """Return the item of a logged event, if it or its request had this name for it."""
        query = "SELECT item FROM events LEFT JOIN titles USING (id) WHERE id = ? AND ? IN "
        found = list(self._rows(query + "(item, title)", event_id, name))
        return found[0][0] if found else None

    def choice(self, choice_id: str) -> LoggedChoice | None:
        """Return the choice with this id, if there is one."""
        found = self._find(LoggedChoice, choice_id)
        return None if found is None else LoggedChoice(*found)

    def marked(self, marks: str | None, position: int) -> str:
        """Return a model's `last_event_`, changed to say that it includes this log so far."""
        others = [mark for mark in (marks or "").split() if not mark.startswith(f"{self.id}/")]
        return " ".join([*others, self._mark(position)])

    def position_of(self, marks: str | None) -> int | None:
        """Return the position of the last event of this log that a model includes, if it says."""
        for mark in (marks or "").split():
            log, _, rest = mark.partition("/")
            if log == self.id:
                position = int(rest.partition("/")[0])
                if mark != self._mark(position):
                    raise LogError(
                        f"The model includes event {position:,} of {self.path}, but that event is "
                        "not there: this is an older copy of the log. Use the newer copy or a new "
                        "log, or fit again from the data."
                    )
                return position
        return None

    def _mark(self, position: int) -> str:
        """The time tells an event from one that took its place in a restored copy."""
        times = list(self._rows("SELECT time FROM events WHERE position = ?", position))
        return f"{self.id}/{position}/{times[0][0] if times else None}"

    def _create(self) -> None:
        log, wal, shm = self._files
        if _size(log):
            return
        if _size(wal):
            raise LogError(
                f"{wal} may hold events of a log that is no longer at {self.path}. Put that log "
                "back, or move this file beside it, or delete it to start afresh."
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
        with self._wording_faults():
            self._database.execute("PRAGMA shrink_memory")  # Read the file, not the cache.
        is_whole = list(self._rows("SELECT id FROM about")) == [(self.id,)] and all(
            list(self._rows(f"SELECT time FROM {table} WHERE position = ?", position)) == [(when,)]
            for table, position, when in self._last_rows
        )
        if not is_whole:
            raise LogError(
                f"{self.path} was overwritten while in use, and has lost entries, so nothing more "
                "is stored. Stop the server, and put the newest copy of the log there."
            )
        query = "SELECT '{0}', position, time FROM {0} ORDER BY position DESC LIMIT 1"
        self._last_rows = [row for t in _TABLES.values() for row in self._rows(query.format(t))]

    def _rounds(self, tables: str, order: str, after: int) -> Iterator[Round]:
        query = (
            f"SELECT {_columns(LoggedChoice)}, choices.position, choices.time, reward, "
            f"rewards.position, rewards.time FROM {tables} USING (id) "
            f"WHERE {order}.position > ? ORDER BY {order}.position"
        )
        return (Round(LoggedChoice(*row[:5]), *row[5:]) for row in self._rows(query, after))

    def _write(self, statement: str, *values: Any) -> None:
        with self._wording_faults():
            self._database.execute(statement, values)
        self.flush()

    def _insert(self, entry: Entry) -> bool:
        if isinstance(entry, TitledEvent):
            if is_new := self._insert(entry.event):
                row = entry.event.id, entry.title
                self._database.execute("INSERT INTO titles VALUES (?, ?)", row)
            return is_new
        cls = type(entry)
        if (earlier := self._find(cls, entry.id)) is None:
            slots = "?" + ", ?" * len(entry)
            statement = f"INSERT INTO {_TABLES[cls]} (time, {_columns(cls)}) VALUES ({slots})"
            self._database.execute(statement, (time.time(), *entry))
            return True
        if cls is not LoggedChoice and earlier != entry:
            raise ConflictError(
                f"The id {listed([entry.id])} is already in the log, with {listed(earlier[1:])}. "
                "A retry must repeat the request, and a new request needs a new id."
            )
        return False

    def _find(self, cls: type[Row], entry_id: str) -> tuple[Any, ...] | None:
        query = f"SELECT {_columns(cls)} FROM {_TABLES[cls]} WHERE id = ?"
        rows = list(self._rows(query, entry_id))
        return rows[0] if rows else None

    def _rows(self, query: str, *values: Any) -> Iterator[tuple[Any, ...]]:
        with self._wording_faults():
            yield from self._database.execute(query, values)

    @contextmanager
    def _transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        self._database.execute(f"BEGIN {mode}")
        with self._database:  # Commits, or rolls back.
            yield

    @contextmanager
    def _wording_faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
                raise LogError(f"{self.path} is not an event log. Name another file.") from error
            raise LogError(f"Cannot use the log {self.path}: {error}.") from error


def is_database(source: Any) -> bool:
    """Say whether `source` is the path of an SQLite file.

    Never ask this of a log that the process is writing: closing any handle on a file drops all
    of the process's locks on it.
    """
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):  # noqa: PTH113
        return False
    with Path(source).open("rb") as stream:
        return stream.read(len(_MAGIC)) == _MAGIC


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


def _columns(cls: type[Row]) -> str:
    return ", ".join(cls._fields)
