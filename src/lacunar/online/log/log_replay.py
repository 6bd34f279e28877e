"""Bringing a recommender up to date with a server's log, so that each event counts once."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa

from lacunar.compute.sparse.assemble import assemble
from lacunar.data.growing import settled
from lacunar.data.labels import UNKNOWN, Labels, spelling
from lacunar.data.notes import Note
from lacunar.data.table import Kind, Table
from lacunar.estimator.events import with_events
from lacunar.estimator.inputs import training_table
from lacunar.estimator.items import ItemFinder
from lacunar.estimator.recommender import Recommender
from lacunar.io.options import option
from lacunar.online.log.event_log import Event, EventLog
from lacunar.online.log.log_file import LogError
from lacunar.runtime.errors import ParameterError, TableError, UnknownLabelError, counted
from lacunar.runtime.files import PathLike

R = TypeVar("R", bound=Recommender)

# Up to this many events are folded in one by one, as they were live, and more as one table. A
# judgement: the first repeats the live updates exactly, and the second makes a long replay quick.
_WORTH_A_BATCH = 1000
_AT_ONCE = 1_000_000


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
    n_skipped
        The events that name a title which several items share.
    is_broken
        An error left it unknown which events the model took, so it takes no more.
    """

    def __init__(self, model: Recommender, log: EventLog, written: float = math.inf) -> None:
        log.require_kind(model.table_.kind)
        self.model, self.n_skipped, self.is_broken = model, 0, False
        digest, marked = _digest(model.table_), log.position_of(model.last_event_)
        self.position = (
            _last_included(model.table_, digest, log, written) if marked is None else marked
        )
        log.add_base(digest, self.position)
        self.catch_up(log)

    def catch_up(self, log: EventLog, changed: Callable[[set[str]], None] | None = None) -> None:
        """Fold in the events that came since, mark the last, and tell `changed` of their users."""
        if self.is_broken:
            raise LogError(f"The model failed to take event {self.position + 1:,} or a later one.")
        model = self.model
        while lines := list(islice(log.events(self.position), _AT_ONCE)):
            events = _unambiguous([event for _, event in lines], model.finder)
            n_skipped = len(lines) - len(events)
            events = _current(events, model.table_, log, self.position)
            self.is_broken = True
            for part in [events] if len(events) > _WORTH_A_BATCH else [[e] for e in events]:
                model.add_events(table_of(part, log.kind))
            if changed is not None:
                changed({event.user for event in events})
            self.position, self.is_broken = lines[-1][0], False
            self.n_skipped += n_skipped
            model.last_event_ = log.marked(model.last_event_, self.position)


def fit_with_events(
    model: R,
    log: PathLike,
    data: Any = None,
    *,
    holds: Literal["none", "all"] | datetime | str | None = None,
) -> R:
    """Fit `model` to some data and the events in a server's log, and mark the last of those.

    A server that is given the result replays only the events that came later.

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
        position = opened.position_of(marks)
        if table is not None:
            opened.require_kind(table.kind)
            if position is None and until is not None:
                position = opened.last_position(until)
            elif position is None:
                position = _last_included(table, _digest(table), opened)
        lines = list(opened.events(position := position or 0))
        marks = opened.marked(marks, lines[-1][0] if lines else position)
        events = [event for _, event in lines]
        if table is not None:
            events = _unambiguous(events, ItemFinder(table.columns, table.titles))
        current = _current(events, table, opened, position)
    if table is not None:
        table = with_events(table, table_of(current, opened.kind)) if current else table
    elif current:
        table = table_of(current, opened.kind)
        table = table.netted() if opened.kind == "counts" else table
    else:
        raise TableError(f"{log} holds no events yet.")
    n_skipped = len(lines) - len(events)
    skipped = f" Skipped {n_skipped:,} whose title several items share." if n_skipped else ""
    note = Note(f"Took {counted(len(events), 'event')} from {log}.{skipped}", "log")
    model.fit(table.noting(note))
    model.last_event_ = marks
    if isinstance(data, Recommender) and data.attributes_ is not None:
        model.set_items(data.attributes_)
    return model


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


def _current(events: list[Event], table: Table | None, log: EventLog, after: int) -> list[Event]:
    """Drop counts of 0, and outdated ratings if the table has no times by which to tell them."""
    if log.kind == "counts":
        return [event for event in events if event.value]
    if table is None or table.cells.has_times:
        return events
    outdated = log.outdated(after)
    return [event for event in events if event.id not in outdated]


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
