"""The entries of the server's log: events, choices and rewards. See docs/server.md."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lacunar.data.table import Kind
from lacunar.online.log.log_file import LogError, LogFile
from lacunar.runtime.errors import LacunarError, TableError, listed


class ConflictError(LacunarError, ValueError):
    """An id is already in the log, with other content."""


class Event(NamedTuple):
    """A user rated or bought an item."""

    id: str
    user: str
    item: str
    value: float


class TitledEvent(NamedTuple):
    """An event whose request named the item by title. The title is kept to recognise a retry."""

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


class EventLog(LogFile):
    """The entries of a log: appending each once, and reading them in order."""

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
        with self._as_log_errors(), self._transaction():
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
        """Map the digest of each table or policy served so far to the last event it included."""
        return dict(self._rows("SELECT digest, position FROM bases"))

    def add_base(self, digest: str, position: int) -> None:
        """Record that whatever has this digest includes the log up to `position`."""
        self._write("INSERT OR IGNORE INTO bases VALUES (?, ?)", digest, position)

    def last_position(self, until: float) -> int:
        """Return the position of the last event that was logged by some time, or 0."""
        [(position,)] = self._rows("SELECT max(position) FROM events WHERE time <= ?", until)
        return position or 0

    def item_called(self, name: str, event_id: str) -> str | None:
        """Return the item of a logged event, if `name` is its label or the request's title."""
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
        """Return "log id/position/time". The time differs if a restored log reuses the position."""
        times = list(self._rows("SELECT time FROM events WHERE position = ?", position))
        return f"{self.id}/{position}/{times[0][0] if times else None}"

    def _rounds(self, tables: str, order: str, after: int) -> Iterator[Round]:
        query = (
            f"SELECT {_columns(LoggedChoice)}, choices.position, choices.time, reward, "
            f"rewards.position, rewards.time FROM {tables} USING (id) "
            f"WHERE {order}.position > ? ORDER BY {order}.position"
        )
        return (Round(LoggedChoice(*row[:5]), *row[5:]) for row in self._rows(query, after))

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


def _columns(cls: type[Row]) -> str:
    return ", ".join(cls._fields)
