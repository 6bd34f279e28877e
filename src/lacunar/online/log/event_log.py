"""The entries of the server's log, such as events, choices and rewards. See docs/server.md."""

import hashlib
import json
import math
import time
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from lacunar.data.table import Kind
from lacunar.online.log.log_file import CONTEXT_IS_TEXT, LogError, LogFile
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


class Checkpoint(NamedTuple):
    """A policy's file, and the last choice, reward and closed window that it has taken in."""

    digest: str
    choice: int
    reward: int
    closed: int
    zeros: bytes
    kept: bytes
    policy: bytes


class Mark(NamedTuple):
    """The positions of the last event and of the last deletion that a model includes."""

    event: int
    deletion: int = 0


class Erased(NamedTuple):
    """How many events and choices a deletion took out of a log."""

    events: int
    choices: int


Changes = dict[str, dict[str, Any]]
"""New values of attributes, by item and name."""

Row = LoggedChoice | Reward
Entry = Row | Draw | Event | PostedEvent

_TABLES = {LoggedChoice: "choices", Reward: "rewards"}
_EVENTS = "events JOIN occasions USING (id, user)"
_HAS_CONTEXT = f"context = ? AND {CONTEXT_IS_TEXT}"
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
        with self._writing():
            for entries in requests:
                self._database.execute("SAVEPOINT request")
                try:
                    outcomes.append(self._insert_all(entries))
                except ConflictError as conflict:
                    self._database.execute("ROLLBACK TO request")
                    outcomes.append(conflict)
                self._database.execute("RELEASE request")
        return outcomes

    def change_items(self, changes: Mapping[str, Mapping[str, Any]]) -> None:
        """Store new values of items' attributes. Only the latest of each is kept."""
        now = time.time()
        rows = [
            (now, item, name, json.dumps(value))
            for item, values in changes.items()
            for name, value in values.items()
        ]
        with self._writing():
            self._database.executemany("REPLACE INTO attributes VALUES (NULL, ?, ?, ?, ?)", rows)

    def item_changes(self, after: int = 0) -> tuple[Changes, int]:
        """Return the changes beyond a position, and the position of the last."""
        changes: Changes = {}
        query = "SELECT position, item, name, value FROM attributes WHERE position > ? ORDER BY 1"
        for position, item, name, value in self._rows(query, after):
            changes.setdefault(item, {})[name], after = json.loads(value), position
        return changes, after

    def forget(self, users: Collection[str]) -> Erased:
        """Take users' events, choices and rewards out of the log's bytes, and leave tombstones.

        The position and time of each entry stay, since models' marks point at them. So does a
        digest of each event's id, so that a late retry cannot bring its user back.
        """
        with self._writing():
            counts = [self._erase(user) for user in users]
        # This also finishes a deletion that was killed after its commit.
        if last := self._value("SELECT max(position) FROM forgotten WHERE NOT is_scrubbed"):
            self.scrub()
            self._write("UPDATE forgotten SET is_scrubbed = 1 WHERE position <= ?", last)
        return Erased(sum(n.events for n in counts), sum(n.choices for n in counts))

    def digest(self, *texts: str) -> int:
        """Return what stands for an id in a tombstone. It differs from log to log."""
        content = "\0".join((self.id, *texts)).encode(errors="surrogatepass")
        return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)

    def tombstones(self, after: int = 0) -> set[int]:
        """Return the digests of the users who were deleted beyond a position."""
        query = "SELECT digest FROM forgotten WHERE position > ?"
        return {digest for (digest,) in self._rows(query, after)}

    def has_forgotten(self, user: str) -> bool:
        """Say whether a user was ever deleted."""
        return bool(self._value("SELECT 1 FROM forgotten WHERE digest = ?", self.digest(user)))

    def events(self, after: int = 0) -> Iterator[tuple[int, Event]]:
        """Yield the events beyond a position, in order, each with its own."""
        query = f"SELECT position, id, user, item, value, happened FROM {_EVENTS} "
        rows = self._rows(query + "WHERE position > ? ORDER BY 1", after)
        return ((row[0], Event(*row[1:])) for row in rows)

    def next_request(self, after: int, most: int) -> list[tuple[int, Event]]:
        """As `events`, up to the end of one request. Its events share their time of logging."""
        query = f"SELECT position, id, user, item, value, happened, time FROM {_EVENTS} "
        rows = self._rows(query + "WHERE position > ? ORDER BY 1 LIMIT ?", after, most)
        _, first = next(groupby(rows, itemgetter(-1)), (None, ()))
        return [(row[0], Event(*row[1:-1])) for row in first]

    def events_of(self, users: Collection[str], until: int) -> list[Event]:
        """Return some users' events up to a position. Each user's are in order."""
        query = f"SELECT id, user, item, value, happened FROM {_EVENTS} "
        query += "WHERE occasions.user = ? AND position <= ? ORDER BY position"
        return [Event(*row) for user in users for row in self._rows(query, user, until)]

    def users_between(self, after: int, until: int) -> set[str]:
        """Return the users who have an event beyond one position and up to another."""
        query = "SELECT DISTINCT user FROM events WHERE position > ? AND position <= ?"
        return {user for (user,) in self._rows(query, after, until)}

    def is_outdated(self, event_id: str) -> bool:
        """Say whether a rating came after a later-dated one."""
        return bool(self._value("SELECT is_outdated FROM occasions WHERE id = ?", event_id))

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
        return self._rounds("choices LEFT JOIN rewards", "choices", "choices.position > ?", after)

    def round(self, choice_id: str) -> Round | None:
        """Return the choice with this id and any reward, if there is one."""
        found = list(self._rounds("choices LEFT JOIN rewards", "choices", "id = ?", choice_id))
        return found[0] if found else None

    def rounds_of(self, context: str) -> Iterator[Round]:
        """As `rounds`, for the choices whose context is this visitor's id, in JSON."""
        return self._rounds("choices LEFT JOIN rewards", "choices", _HAS_CONTEXT, context)

    def rewards(self, after: int = 0) -> Iterator[Round]:
        """Yield the rewards beyond a position, in order, with their choices."""
        return self._rounds("rewards JOIN choices", "rewards", "rewards.position > ?", after)

    def checkpoint(self, digest: str) -> Checkpoint | None:
        """Return the checkpoint of the policy that began with this digest."""
        rows = list(self._rows("SELECT * FROM checkpoints WHERE digest = ?", digest))
        return Checkpoint(*rows[0]) if rows else None

    def set_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Store a checkpoint in place of the last."""
        self._write("REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?)", *checkpoint)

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
        query = "SELECT max(position) FROM {} time <= ?"
        sources = "events WHERE", "erased WHERE origin = 'events' AND"
        return max(self._value(query.format(source), until) or 0 for source in sources)

    def item_called(self, name: str, event_id: str) -> str | None:
        """Return the item of a logged event, if `name` is its label or the request's title."""
        query = "SELECT item FROM events LEFT JOIN titles USING (id) WHERE id = ? AND ? IN "
        found = list(self._rows(query + "(item, title)", event_id, name))
        return found[0][0] if found else None

    def choice(self, choice_id: str) -> LoggedChoice | None:
        """Return the choice with this id, if there is one."""
        found = self._find(LoggedChoice, choice_id)
        return None if found is None else LoggedChoice(*found)

    def marked(self, marks: str | None, mark: Mark) -> str:
        """Return a model's `last_event_`, changed to say that it includes this log so far."""
        others = [text for text in (marks or "").split() if not text.startswith(f"{self.id}/")]
        return " ".join([*others, self._spelled(mark)])

    def mark_in(self, marks: str | None) -> Mark | None:
        """Return how much of this log a model includes, if its `last_event_` says."""
        for text in (marks or "").split():
            log, *parts = text.split("/")
            if log == self.id:
                mark = Mark(*map(int, parts[:3:2]))
                if text != self._spelled(mark):
                    last = f"event {mark.event:,}" + f" and deletion {mark.deletion:,}" * bool(
                        mark.deletion
                    )
                    raise LogError(
                        f"The model includes {self.path} up to {last}, which is not there: this "
                        "is an older copy of the log. Use the newer copy or a new log, or fit "
                        "again from the data."
                    )
                return mark
        return None

    def _spelled(self, mark: Mark) -> str:
        """Write each position with its time, which differs if a restored log reuses it."""
        text = f"{self.id}/{mark.event}/{self.time_at('events', mark.event)}"
        if mark.deletion:
            text += f"/{mark.deletion}/{self.time_at('forgotten', mark.deletion)}"
        return text

    def _rounds(self, tables: str, order: str, condition: str, value: Any) -> Iterator[Round]:
        query = (
            f"SELECT {_columns(LoggedChoice)}, choices.position, choices.time, reward, "
            f"rewards.position, rewards.time FROM {tables} USING (id) "
            f"WHERE {condition} ORDER BY {order}.position"
        )
        return (Round(LoggedChoice(*row[:-5]), *row[-5:]) for row in self._rows(query, value))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self.verify()
        with self._transaction():
            yield
        self.flush()
        self.verify()

    def _erase(self, user: str) -> Erased:
        run, counts = self._database.execute, {}
        own_events = "id IN (SELECT id FROM occasions WHERE user = ?)", [user]
        own_choices = f"SELECT id FROM choices WHERE visitor = ? OR {_HAS_CONTEXT}"
        own_rounds = f"id IN ({own_choices})", [user, json.dumps(user)]
        run(f"DELETE FROM titles WHERE {own_events[0]}", [user])
        for table, (condition, values) in {
            "events": own_events,
            "rewards": own_rounds,
            "choices": own_rounds,
        }.items():
            rows = run(f"SELECT position, time, id FROM {table} WHERE {condition}", values)
            kept = [
                (table, position, when, self.digest(user, name) if table == "events" else None)
                for position, when, name in rows
            ]
            self._database.executemany("INSERT INTO erased VALUES (?, ?, ?, ?)", kept)
            counts[table] = run(f"DELETE FROM {table} WHERE {condition}", values).rowcount
        run("DELETE FROM occasions WHERE user = ?", [user])
        tombstone = time.time(), self.digest(user), not any(counts.values())
        run("INSERT INTO forgotten VALUES (NULL, ?, ?, ?)", tombstone)
        return Erased(counts["events"], counts["choices"])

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
                raise _conflict(event.id, ("user", "item", "value", "event", "time"), earlier)
            return False
        if self._value("SELECT 1 FROM erased WHERE digest = ?", self.digest(event.user, event.id)):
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
        if cls is Reward and self._find(LoggedChoice, entry.id) is None:
            return False  # Its visitor was deleted a moment ago.
        if (earlier := self._find(cls, entry.id)) is None:
            slots = "?" + ", ?" * len(entry)
            statement = f"INSERT INTO {_TABLES[cls]} (time, {_columns(cls)}) VALUES ({slots})"
            self._database.execute(statement, (now, *entry))
            return True
        if cls is not LoggedChoice and earlier != entry:
            raise _conflict(entry.id, cls._fields[1:], earlier[1:])
        return False

    def _find(self, cls: type[Row], entry_id: str) -> tuple[Any, ...] | None:
        query = f"SELECT {_columns(cls)} FROM {_TABLES[cls]} WHERE id = ?"
        rows = list(self._rows(query, entry_id))
        return rows[0] if rows else None


def _conflict(entry_id: str, names: Sequence[str], content: Sequence[Any]) -> ConflictError:
    pairs = zip(names, content, strict=True)
    said = ", ".join(f"{name} {listed([part])}" for name, part in pairs if part is not None)
    return ConflictError(
        f"The id {listed([entry_id])} is already in the log, with {said}. "
        "A retry must repeat the request, and a new request needs a new id."
    )


def _columns(cls: type[Row]) -> str:
    return ", ".join(cls._fields)
