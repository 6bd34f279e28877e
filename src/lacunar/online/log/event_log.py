"""The entries of the server's log: events, choices and rewards. See docs/server.md."""

import json
import math
import time
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from lacunar.data.table import Kind
from lacunar.online.log.log_file import LogError, LogFile
from lacunar.runtime.errors import LacunarError, TableError, listed


class ConflictError(LacunarError, ValueError):
    """An id is already in the log, with other content."""


class Event(NamedTuple):
    """A user rated or bought an item. With no `time`, the log gives it one."""

    id: str
    user: str
    item: str
    value: float
    time: float | None = None


class PostedEvent(NamedTuple):
    """An event with what its request said, which is kept to recognise a retry.

    Attributes
    ----------
    quantity, kind
        The event's value is the quantity times the weight that the kind had then.
    title
        The request's name for the item, if that was not its label.
    earliest
        An event with no time happens no sooner than this.
    """

    event: Event
    quantity: float
    kind: str | None = None
    title: str | None = None
    earliest: float = -math.inf


class LoggedChoice(NamedTuple):
    """A policy chose an arm. The context is JSON, or None.

    Where a `visitor` kept their arm, it and its probability are those of the choice `kept_from`.
    """

    id: str
    policy: str
    context: str | None
    arm: str
    probability: float
    visitor: str | None = None
    kept_from: str | None = None

    @property
    def given(self) -> Any:
        """The context as the policy was given it."""
        return None if self.context is None else json.loads(self.context)


class Draw(NamedTuple):
    """A new choice, which gives way to its visitor's last arm if that is among the `offered`."""

    choice: LoggedChoice
    offered: Container[str]

    @property
    def id(self) -> str:
        """That of the choice."""
        return self.choice.id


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


Row = LoggedChoice | Reward
Entry = Row | Draw | Event | PostedEvent

_TABLES = {LoggedChoice: "choices", Reward: "rewards"}
_EVENTS = "events JOIN occasions USING (id, user)"
_MOMENT = 1e-3  # The seconds that keep two requests of one user apart.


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
        nothing. A retried choice may differ in its outcome, and the first stands. A user's events
        that have no time share one in each request, which is after all of that user's others.
        """
        outcomes: list[list[bool] | ConflictError] = []
        self.verify()
        with self._as_log_errors(), self._transaction():
            for entries in requests:
                self._database.execute("SAVEPOINT request")
                try:
                    outcomes.append(self._insert_all(entries))
                except ConflictError as conflict:
                    self._database.execute("ROLLBACK TO request")
                    outcomes.append(conflict)
                self._database.execute("RELEASE request")
        self.flush()
        self.verify()
        return outcomes

    def events(self, after: int = 0) -> Iterator[tuple[int, Event]]:
        """Yield the events beyond a position, in order, each with its own."""
        query = f"SELECT position, id, user, item, value, happened FROM {_EVENTS} "
        rows = self._rows(query + "WHERE position > ? ORDER BY 1", after)
        return ((row[0], Event(*row[1:])) for row in rows)

    def outdated(self, after: int = 0) -> set[str]:
        """Return the ids of the ratings beyond a position that came after a later-dated one."""
        query = f"SELECT id FROM {_EVENTS} WHERE position > ? AND is_outdated"
        return {event_id for (event_id,) in self._rows(query, after)}

    def kinds_of(self, user: str) -> dict[tuple[str, float], str]:
        """Return the kinds of a user's events, by item and time."""
        query = f"SELECT item, happened, group_concat(DISTINCT kind) FROM {_EVENTS} "
        rows = self._rows(query + "WHERE occasions.user = ? GROUP BY 1, 2", user)
        return {(item, when): kind for item, when, kind in rows}

    def has_event(self, event_id: str) -> bool:
        """Say whether an event has this id."""
        return bool(list(self._rows("SELECT 1 FROM events WHERE id = ?", event_id)))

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
        return (Round(LoggedChoice(*row[:-5]), *row[-5:]) for row in self._rows(query, after))

    def _insert_all(self, entries: Sequence[Entry]) -> list[bool]:
        posted = [PostedEvent(e, e.value) if isinstance(e, Event) else e for e in entries]
        now, baskets = time.time(), dict[str, float]()
        for entry in posted:
            if isinstance(entry, PostedEvent) and (user := entry.event.user) not in baskets:
                [(last,)] = self._rows("SELECT max(happened) FROM occasions WHERE user = ?", user)
                baskets[user] = max(now, entry.earliest, (last or 0) + _MOMENT)
        return [
            self._insert_event(entry, now, baskets[entry.event.user])
            if isinstance(entry, PostedEvent)
            else self._insert(entry, now)
            for entry in posted
        ]

    def _insert_event(self, posted: PostedEvent, now: float, basket: float) -> bool:
        event, run = posted.event, self._database.execute
        query = f"SELECT user, item, quantity, kind, happened FROM {_EVENTS} WHERE id = ?"
        if (earlier := run(query, [event.id]).fetchone()) is not None:
            when = earlier[-1] if event.time is None else event.time
            if earlier != (event.user, event.item, posted.quantity, posted.kind, when):
                raise _conflict(event.id, [part for part in earlier if part is not None])
            return False
        when = basket if event.time is None else event.time
        later = f"SELECT 1 FROM {_EVENTS} WHERE user = ? AND item = ? AND happened > ?"
        is_outdated = self.kind == "ratings" and any(run(later, (event.user, event.item, when)))
        row = event.id, event.user, when, posted.kind, posted.quantity, is_outdated
        run("INSERT INTO occasions VALUES (?, ?, ?, ?, ?, ?)", row)
        run("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", (now, *event[:4]))
        if posted.title is not None:
            run("INSERT INTO titles VALUES (?, ?)", (event.id, posted.title))
        return True

    def _settled(self, draw: Draw) -> LoggedChoice:
        """Look inside the write's transaction, so that of two processes the first one decides."""
        query = (
            "SELECT arm, probability, coalesce(kept_from, id) FROM choices WHERE visitor = ? "
            "ORDER BY position DESC LIMIT 1"
        )
        for arm, probability, first in list(self._rows(query, draw.choice.visitor)):
            if arm in draw.offered:
                return draw.choice._replace(arm=arm, probability=probability, kept_from=first)
        return draw.choice

    def _insert(self, entry: Row | Draw, now: float) -> bool:
        entry = self._settled(entry) if isinstance(entry, Draw) else entry
        cls = type(entry)
        if (earlier := self._find(cls, entry.id)) is None:
            slots = "?" + ", ?" * len(entry)
            statement = f"INSERT INTO {_TABLES[cls]} (time, {_columns(cls)}) VALUES ({slots})"
            self._database.execute(statement, (now, *entry))
            return True
        if cls is not LoggedChoice and earlier != entry:
            raise _conflict(entry.id, earlier[1:])
        return False

    def _find(self, cls: type[Row], entry_id: str) -> tuple[Any, ...] | None:
        query = f"SELECT {_columns(cls)} FROM {_TABLES[cls]} WHERE id = ?"
        rows = list(self._rows(query, entry_id))
        return rows[0] if rows else None


def _conflict(entry_id: str, content: Sequence[Any]) -> ConflictError:
    return ConflictError(
        f"The id {listed([entry_id])} is already in the log, with {listed(content, 5)}. "
        "A retry must repeat the request, and a new request needs a new id."
    )


def _columns(cls: type[Row]) -> str:
    return ", ".join(cls._fields)
