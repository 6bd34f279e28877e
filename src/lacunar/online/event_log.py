"""The server's log: events, choices and rewards in one SQLite file. See docs/server.md."""

import json
import os
import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from lacunar.data.table import Kind
from lacunar.runtime.errors import LacunarError, TableError, listed
from lacunar.runtime.files import PathLike

FORMAT_VERSION = 1

_MAGIC = b"SQLite format 3\0"
_APPLICATION_ID = int.from_bytes(b"lcnr")
_SCHEMA = (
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
    f"PRAGMA user_version = {FORMAT_VERSION}",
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


Entry = Event | LoggedChoice | Reward

_TABLES = {Event: "events", LoggedChoice: "choices", Reward: "rewards"}


class EventLog:
    """One connection to a log, for one thread at a time.

    Parameters
    ----------
    kind
        Create the log if there is none, for values of this kind.
    """

    def __init__(self, path: PathLike, kind: Kind | None = None) -> None:
        self.path = Path(path)
        if kind is not None and not self.path.exists():
            self.path.touch(0o600)  # It will hold what people did.
        if not self.path.is_file():
            raise LogError(f"There is no event log {path}. `lacunar serve` writes one.")
        with self._wording_faults():
            self._database = sqlite3.connect(
                self.path, isolation_level=None, check_same_thread=False
            )
            try:
                self._open(kind)
            except BaseException:
                self.close()
                raise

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
        with self._wording_faults(), self._transaction():
            for entries in requests:
                self._database.execute("SAVEPOINT request")
                try:
                    outcomes.append(list(map(self._insert, entries)))
                except ConflictError as conflict:
                    self._database.execute("ROLLBACK TO request")
                    outcomes.append(conflict)
                self._database.execute("RELEASE request")
        return outcomes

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

    def rewards(self, after: int = 0) -> Iterator[tuple[int, LoggedChoice, float]]:
        """Yield the rewards beyond a position, in order, each with its own and its choice."""
        query = (
            f"SELECT rewards.position, reward, {_columns(LoggedChoice)} "
            "FROM rewards JOIN choices USING (id) WHERE rewards.position > ? ORDER BY 1"
        )
        return ((row[0], LoggedChoice(*row[2:]), row[1]) for row in self._rows(query, after))

    def rounds(self) -> Iterator[tuple[LoggedChoice, float | None]]:
        """Yield every choice in order, with its reward if that has come."""
        query = (
            f"SELECT reward, {_columns(LoggedChoice)} "
            "FROM choices LEFT JOIN rewards USING (id) ORDER BY choices.position"
        )
        return ((LoggedChoice(*row[1:]), row[0]) for row in self._rows(query))

    def choice(self, choice_id: str) -> LoggedChoice | None:
        """Return the choice with this id, if there is one."""
        found = self._find(LoggedChoice, choice_id)
        return None if found is None else LoggedChoice(*found)

    def marked(self, marks: str | None, position: int) -> str | None:
        """Return a model's `last_event_`, changed to say that it includes this log so far."""
        others = [mark for mark in (marks or "").split() if not mark.startswith(f"{self.id}/")]
        return " ".join([*others, self._mark(position)] if position else others) or None

    def position_of(self, marks: str | None) -> int:
        """Return the position of the last event of this log that a model includes, or 0."""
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
        return 0

    def _mark(self, position: int) -> str:
        """The time tells an event from one that took its place in a restored copy."""
        times = list(self._rows("SELECT time FROM events WHERE position = ?", position))
        return f"{self.id}/{position}/{times[0][0] if times else None}"

    def _open(self, kind: Kind | None) -> None:
        run = self._database.execute
        run("PRAGMA trusted_schema = OFF")
        run("PRAGMA synchronous = FULL")
        run("PRAGMA foreign_keys = ON")
        if kind is not None:
            with self._transaction():
                if not run("SELECT 1 FROM sqlite_master").fetchall():
                    for statement in _SCHEMA:
                        run(statement)
                    run("INSERT INTO about VALUES (?, ?)", (secrets.token_hex(8), kind))
        if run("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise LogError(f"{self.path} is a database, but not an event log of lacunar.")
        if (version := run("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise LogError(
                f"{self.path} is in format {version}, and this lacunar reads up to "
                f"{FORMAT_VERSION}. Upgrade lacunar to open it."
            )
        if kind is not None:
            run("PRAGMA journal_mode = WAL")
        about = run("SELECT id, kind FROM about").fetchone()
        if about is None:
            raise sqlite3.DatabaseError("the table 'about' is empty")
        self.id: str = about[0]
        self.kind: Kind = about[1]

    def _insert(self, entry: Entry) -> bool:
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

    def _find(self, cls: type[Entry], entry_id: str) -> tuple[Any, ...] | None:
        query = f"SELECT {_columns(cls)} FROM {_TABLES[cls]} WHERE id = ?"
        rows = list(self._rows(query, entry_id))
        return rows[0] if rows else None

    def _rows(self, query: str, *values: Any) -> Iterator[tuple[Any, ...]]:
        with self._wording_faults():
            yield from self._database.execute(query, values)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._database.execute("BEGIN IMMEDIATE")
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


def _columns(cls: type[Entry]) -> str:
    return ", ".join(cls._fields)
