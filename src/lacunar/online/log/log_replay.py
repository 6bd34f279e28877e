"""Bringing a recommender up to date with a server's log, so that each event counts once."""

import copy
import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import islice
from typing import Any, Literal, Self, TypeVar

import numpy as np
import pyarrow as pa

from lacunar.compute.sparse.assemble import assemble
from lacunar.data.growing import settled
from lacunar.data.labels import UNKNOWN, Labels, spelling
from lacunar.data.notes import Note
from lacunar.data.table import Kind, Table
from lacunar.estimator.events import twin_of, with_events
from lacunar.estimator.inputs import training_table
from lacunar.estimator.items import ItemFinder
from lacunar.estimator.operations.forgetting import without_users
from lacunar.estimator.recommender import Recommender
from lacunar.io.options import option
from lacunar.online.log.event_log import Changes, Event, EventLog, Mark
from lacunar.online.log.log_file import LogError
from lacunar.runtime.errors import ParameterError, TableError, UnknownLabelError, counted
from lacunar.runtime.files import PathLike

R = TypeVar("R", bound=Recommender)

Changed = Callable[[set[str]], None]

# Up to this many events are folded in request by request, as they were live, and more as one
# table. A judgement: the first repeats the live updates exactly, and the second is quick.
_WORTH_A_BATCH = 1000
_AT_ONCE, _LONGEST_REQUEST = 1_000_000, 1000

# A step takes some milliseconds. New items cost far more, and least if they come together.
_EVENTS_A_STEP, _NEW_ITEMS_A_STEP = 128, 8


class OverlapError(TableError):
    """Some data may hold a log's events already, so adding them could count them twice."""


class LiveModel:
    """A recommender, and the `position` of the last event of a log that it includes.

    Parameters
    ----------
    model, log
        The model is changed in place, and is up to date with the log once this is made.
    written
        When the model's file was written.

    Attributes
    ----------
    start, latest
        The position that the model came with, and that of the log's last event when last read.
    tombstones
        The digests of the deleted users that the model has yet to drop.
    n_skipped
        The events that name a title which several items share.
    skipped_attributes
        Those whose logged values the model refused, as when a newer product file retyped one.
    is_broken
        An error left it unknown which events the model took, so it takes no more.
    """

    def __init__(self, model: Recommender, log: EventLog, written: float = math.inf) -> None:
        log.require_kind(model.table_.kind)
        self.model, self.n_skipped, self.is_broken = model, 0, False
        digest = _digest(model.table_)
        with log.snapshot():
            self.position, self._deletion = mark_of(model, log, written, digest)
        self.latest, self._change, self._n_own = self.position, 0, model.table_.shape[0]
        self.start, self.skipped_attributes = self.position, list[str]()
        self.tombstones, self._latest_deletion = set[int](), self._deletion
        log.add_base(digest, self.position)
        self.catch_up(log)

    @property
    def included(self) -> Mark:
        """How much of the log the model has."""
        return Mark(self.position, self._deletion)

    @property
    def known(self) -> Mark:
        """How much the log had, when it was last read."""
        return Mark(self.latest, self._latest_deletion)

    @property
    def is_behind(self) -> bool:
        """Whether the model lacks any of that."""
        return self.lacks(self.known)

    def lacks(self, mark: Mark) -> bool:
        """Say whether the model lacks an event or a deletion up to a mark."""
        return self.position < mark.event or self._deletion < mark.deletion

    def catch_up(self, log: EventLog, changed: Changed | None = None) -> None:
        """Take in all that came since, and tell `changed` of the users."""
        self.notice(log, changed)
        while self.latest - self.position > _WORTH_A_BATCH:
            with self._reading(log, changed):
                self._forget(log, changed)
                self._add(log, list(islice(log.events(self.position), _AT_ONCE)), changed)
        self.step_to(self.known, log, changed)

    def notice(self, log: EventLog, changed: Changed | None = None) -> None:
        """Take in items' attributes, and see what events and deletions there are."""
        with self._reading(log, changed):
            pass

    def step_to(self, mark: Mark, log: EventLog, changed: Changed | None = None) -> None:
        """Take steps up to a mark."""
        while self.lacks(mark):
            self.step(log, changed)

    def step(self, log: EventLog, changed: Changed | None = None, *, quick: bool = False) -> bool:
        """Take in deletions and the next few events. If `quick`, return False for slow ones."""
        with self._reading(log, changed):
            lines = log.next_request(self.position, _LONGEST_REQUEST)
            columns = self.model.table_.columns.find(list({event.item for _, event in lines}))
            is_new = (columns == UNKNOWN) | (columns >= self.model.n_fitted_items_)
            has_many_new = is_new.sum() > _NEW_ITEMS_A_STEP
            if quick and (has_many_new or self.tombstones):
                return False
            self._forget(log, changed)
            self._add(log, lines if has_many_new else lines[:_EVENTS_A_STEP], changed)
        return True

    def is_last(self, user: str) -> bool:
        """Say whether the model's file would have no user left without this one."""
        return self._n_own == 1 and self.model.table_.rows.find([user])[0] == 0

    def twin(self) -> Self:
        """Return a copy that can take slow steps on another thread, while this one answers."""
        twin = copy.copy(self)
        twin.model = twin_of(self.model)
        return twin

    @contextmanager
    def _reading(self, log: EventLog, changed: Changed | None) -> Iterator[None]:
        """Read one snapshot of the log, and then mark how much of it the model has."""
        if self.is_broken:
            raise LogError(f"The model failed to take event {self.position + 1:,} or a later one.")
        with log.snapshot():
            before, self.latest = self.included, log.latest()
            if (deletion := log.latest("forgotten")) != self._latest_deletion:
                self.tombstones, self._latest_deletion = log.tombstones(self._deletion), deletion
            if log.latest("attributes") > self._change:
                changes, last = log.item_changes(self._change)
                self.skipped_attributes = change_items(self.model, changes)
                self._change = last
                if changed is not None:
                    changed(set())
            yield
            if self.included != before:
                self.model.last_event_ = log.marked(self.model.last_event_, self.included)

    def _forget(self, log: EventLog, changed: Changed | None) -> None:
        """Deletions go before events: any of a deleted user's that is left came later."""
        if users := _forgotten(self.model.table_, log, self.tombstones):
            since = log.events_of(users, self.position)
            rows = self.model.table_.rows.find(users)
            self.model.forget(users)
            self._n_own -= int(((rows != UNKNOWN) & (rows < self._n_own)).sum())
            self._fold_in(log, since, changed, set(users))
        self.tombstones, self._deletion = set(), self._latest_deletion

    def _add(self, log: EventLog, lines: list[tuple[int, Event]], changed: Changed | None) -> None:
        events = [event for _, event in lines]
        self._fold_in(log, events, changed, {event.user for event in events})
        self.position = lines[-1][0] if lines else self.latest

    def _fold_in(
        self, log: EventLog, events: list[Event], changed: Changed | None, users: set[str]
    ) -> None:
        usable = _unambiguous(events, self.model.finder)
        current = _current(usable, self.model.table_, log)
        self.is_broken = True
        if current:
            self.model.add_events(table_of(current, log.kind))
        if changed is not None:
            changed(users)
        self.is_broken = False
        self.n_skipped += len(events) - len(usable)


def fit_with_events(
    model: R,
    log: PathLike,
    data: Any = None,
    *,
    holds: Literal["none", "all"] | datetime | str | None = None,
) -> R:
    """Fit `model` to some data and the events in a server's log, and mark the last of those.

    A server that is given the result replays only the events that came later. Users who were
    deleted from the log are left out of the data, and its changes to attributes are kept.

    Parameters
    ----------
    model
        The recommender to fit, which is returned.
    log
        The path of the log.
    data
        Anything that `fit` takes, or a fitted recommender, whose histories are taken. Only the
        events that it lacks are added. With None, the events are all the data.
    holds
        Which events `data` holds already: "none", "all", or those logged up to a time, such as
        "2027-01-31T02:00Z". It is asked for where the log cannot tell, as with a fresh export.
    """
    model.check_params()
    name, marks, table = type(model).__name__, None, None
    until = None if holds is None else _seconds(holds)
    with EventLog(log) as opened:
        if isinstance(data, Recommender):
            table, marks = settled(data.table_), data.last_event_
        elif data is not None:
            kinds = (opened.kind,) if opened.kind in model.kinds else model.kinds
            table = training_table(data, None, kinds, name)
        if table is not None:
            opened.require_kind(table.kind)
        with opened.snapshot():
            start = opened.mark_in(marks) or Mark(_held(table, opened, until))
            marks = opened.marked(marks, Mark(opened.latest(), opened.latest("forgotten")))
            tombstones = opened.tombstones(start.deletion)
            gone = [] if table is None else _forgotten(table, opened, tombstones)
            logged = opened.events_of(gone, start.event)
            logged += [event for _, event in opened.events(start.event)]
            changes, _ = opened.item_changes()
            finder = None if table is None else ItemFinder(table.columns, table.titles)
            events = logged if finder is None else _unambiguous(logged, finder)
            current = _current(events, table, opened)
    if table is not None:
        table = without_users(table, gone) if gone else table
        table = with_events(table, table_of(current, opened.kind)) if current else table
    elif current:
        table = table_of(current, opened.kind)
        table = table.netted() if opened.kind == "counts" else table
    else:
        raise TableError(f"{log} holds no events yet.")
    said = f"Took {counted(len(events), 'event')} from {log}."
    if n_skipped := len(logged) - len(events):
        said += f" Skipped {n_skipped:,} whose title several items share."
    if gone:
        said += f" Left out {counted(len(gone), 'deleted user')}."
    model.fit(table.noting(Note(said, "log")))
    model.last_event_ = marks
    if isinstance(data, Recommender) and data.attributes_ is not None:
        model.set_items(data.attributes_)
    change_items(model, changes)
    return model


def _held(table: Table | None, log: EventLog, until: float | None) -> int:
    """Return the position of the last event that some data with no mark holds."""
    if table is None:
        return 0
    return _last_included(table, _digest(table), log) if until is None else log.last_position(until)


def mark_of(
    model: Recommender, log: EventLog, written: float = math.inf, digest: str | None = None
) -> Mark:
    """Return how much of a log a model includes, or raise `OverlapError`."""
    table = model.table_
    return log.mark_in(model.last_event_) or Mark(
        _last_included(table, digest or _digest(table), log, written)
    )


def _forgotten(table: Table, log: EventLog, tombstones: set[int]) -> list[str]:
    """Return the users of a table who have one of some tombstones."""
    if not tombstones:
        return []
    users = {*map(str, map(spelling, table.rows)), *filter(table.returns.get, table.returns)}
    return sorted(user for user in users if log.digest(user) in tombstones)


def change_items(model: Recommender, changes: Changes) -> list[str]:
    """Apply each attribute's changes, and return the names of those that the model refuses."""
    by_name, refused = dict[str, Changes](), []
    for item, values in changes.items():
        for name, value in values.items():
            by_name.setdefault(name, {})[item] = {name: value}
    for name, own in by_name.items():
        try:
            model.update_items(own, add=True)
        except ParameterError:
            refused.append(name)
    return refused


def _last_included(table: Table, digest: str, log: EventLog, written: float = math.inf) -> int:
    """Return the position of the last event that a table with no mark holds, or refuse to guess."""
    if digest in (bases := log.bases()):
        return bases[digest]
    # A format 1 log records no digests, so the model file's date and its cells are used.
    is_older = not log.last_position(math.inf if bases else written)
    if is_older or ((table.kind == "ratings" or not bases) and not _clashes(table, log)):
        return 0
    raise OverlapError(
        f"This is not the data that {log.path} was begun with, so it may hold some of those events "
        f"already. Say which: {option('holds', 'all')}, none, or the time of the export."
    )


def _clashes(table: Table, log: EventLog) -> bool:
    """Say whether a replay could double a count, or put an older rating in place of a newer."""
    finder, cells = ItemFinder(table.columns, table.titles), table.cells
    events = _unambiguous([event for _, event in log.events()], finder)
    rows, columns = table.rows.find([e.user for e in events]), finder.find([e.item for e in events])
    values = np.array([e.value for e in events], np.float32)
    is_known = (rows != UNKNOWN) & (columns != UNKNOWN)
    pairs = (rows.astype(np.int64) << 32 | columns)[is_known]
    stored = cells.row_indices().astype(np.int64) << 32 | cells.indices
    is_shared = np.isin(stored, pairs)
    if table.kind == "counts":
        return bool(is_shared.any() or (values < 0).any())
    ratings = zip(stored[is_shared], cells.values[is_shared].astype(np.float32), strict=True)
    return not set(ratings) <= set(zip(pairs, values[is_known], strict=True))


def _digest(table: Table) -> str:
    """Hash a table's histories. Logs store the result, so it must not change between releases."""
    labels = [list(map(spelling, side)) for side in (table.rows, table.columns)]
    pairs = ((user, *pair) for user, own in table.returns.items() for pair in own.items())
    totals = ((user, item, sum(amount for amount, _ in lines)) for user, item, lines in pairs)
    returns = sorted(total for total in totals if total[2] < 0)
    digest = hashlib.sha256(json.dumps([labels, returns], sort_keys=True).encode())
    for part in table.cells.arrays:
        digest.update(np.ascontiguousarray(part, "<f8").data)
    return digest.hexdigest()


def _seconds(holds: Any) -> float:
    if holds in ("none", "all"):
        return math.inf if holds == "all" else -math.inf
    try:
        return datetime.fromisoformat(str(holds)).timestamp()
    except (ValueError, OverflowError):
        raise ParameterError(
            f"{option('holds')} takes none, all, or a time such as 2027-01-31T02:00Z, "
            f"not {holds!r}."
        ) from None


def _unambiguous(events: list[Event], finder: ItemFinder) -> list[Event]:
    """Drop the events that name a title which several items share, as a format 1 log may."""
    usable = set()
    for item in {event.item for event in events}:
        with suppress(UnknownLabelError):
            finder.find([item])
            usable.add(item)
    return [event for event in events if event.item in usable]


def _current(events: list[Event], table: Table | None, log: EventLog) -> list[Event]:
    """Drop counts of 0, and outdated ratings if the table has no times by which to tell them."""
    if log.kind == "counts":
        return [event for event in events if event.value]
    if table is None or table.cells.has_times:
        return events
    return [event for event in events if not log.is_outdated(event.id)]


def table_of(events: Sequence[Event], kind: Kind) -> Table:
    """Return events as a table. It bypasses the reader, so that labels stay exactly as logged."""
    _, users, items, values, times = zip(*events, strict=True)
    rows, columns = (
        pa.array(side, pa.large_string()).dictionary_encode() for side in (users, items)
    )
    cells = assemble(
        rows.indices.to_numpy(),
        columns.indices.to_numpy(),
        np.array(values, np.float64),
        (len(rows.dictionary), len(columns.dictionary)),
        add=kind == "counts",
        times=np.array(times, np.float64),
    )
    return Table(cells, Labels(rows.dictionary), Labels(columns.dictionary), kind)
