"""Bringing models and policies up to date with a server's log, so that each entry counts once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from lacunar.compute.assemble import assemble
from lacunar.data.growing import add_cells, settled
from lacunar.data.labels import Labels
from lacunar.data.table import Kind, Table
from lacunar.estimator.inputs import training_table
from lacunar.estimator.recommender import Recommender
from lacunar.online.choice import Choice
from lacunar.online.event_log import Event, EventLog
from lacunar.online.policy import Policy
from lacunar.runtime.errors import ParameterError, TableError, counted
from lacunar.runtime.files import PathLike

R = TypeVar("R", bound=Recommender)

_WORTH_A_BATCH, _AT_ONCE = 1000, 1_000_000
_NO_COLUMN = 2**31 - 1  # None awaits a fold-in, since a fit follows.


class LiveModel:
    """A recommender, and the `position` of the last event of a log that it includes."""

    def __init__(self, model: Recommender, log: EventLog) -> None:
        log.require_kind(model.table_.kind)
        self.model, self.position = model, log.position_of(model.last_event_)
        self.catch_up(log)

    def catch_up(self, log: EventLog, changed: Callable[[set[str]], None] | None = None) -> None:
        """Fold in the events that came since, mark the last, and tell `changed` of their users."""
        while lines := list(islice(log.events(self.position), _AT_ONCE)):
            try:
                self._fold_in(lines, log.kind)
            finally:
                if changed is not None:
                    changed({event.user for _, event in lines})
            self.model.last_event_ = log.marked(self.model.last_event_, self.position)

    def _fold_in(self, lines: list[tuple[int, Event]], kind: Kind) -> None:
        """The position moves first, so that even after an error no event counts twice."""
        if len(lines) > _WORTH_A_BATCH:
            self.position = lines[-1][0]
            self.model.update(_table_of([event for _, event in lines], kind))
            return
        for position, event in lines:
            self.position = position
            self.model.record(event.user, event.item, event.value)


class LivePolicy:
    """A policy that learns from the choices and rewards in a log.

    Attributes
    ----------
    n_skipped
        The rewards that it could not use: for arms that it lacks, or from another kind of policy.
    """

    def __init__(self, policy: Policy, log: EventLog) -> None:
        self.policy, self.n_skipped = policy, 0
        self._choices_before, self._choice, self._reward = policy.n_choices_, 0, 0
        self.catch_up(log)

    def catch_up(self, log: EventLog) -> None:
        """Take in the choices and rewards that came since."""
        policy = self.policy
        for position, made in log.choices(self._choice):
            self._choice = position
            if made.arm in policy:
                with suppress(ParameterError):
                    policy.remember(Choice(made.arm, made.given))
        # A restart must not repeat the random draws.
        policy.n_choices_ = max(policy.n_choices_, self._choices_before + self._choice)
        for position, made, reward in log.rewards(self._reward):
            self._reward = position
            n_before = policy.n_rewards_
            if made.arm in policy:
                with suppress(ParameterError):
                    policy.update(Choice(made.arm, made.given, made.probability), reward)
            self.n_skipped += policy.n_rewards_ == n_before


def fit_with_events(model: R, log: PathLike, data: Any = None) -> R:
    """Fit `model` to some data and the events in a server's log, and mark the last of those.

    A server that is given the result replays only the events that came later.

    Parameters
    ----------
    data
        Anything that `fit` takes, which must not hold the log's events already. Or a fitted
        recommender, whose histories are taken, with only the events that it lacks. With None,
        the events are all the data.
    """
    model.check_params()
    name, marks, table = type(model).__name__, None, None
    with EventLog(log) as opened:
        if isinstance(data, Recommender):
            table, marks = settled(data.table_), data.last_event_
        elif data is not None:
            kinds = (opened.kind,) if opened.kind in model.kinds else model.kinds
            table = training_table(data, None, kinds, name)
        position = opened.position_of(marks)
        lines = list(opened.events(position))
        if table is not None:
            opened.require_kind(table.kind)
        marks = opened.marked(marks, lines[-1][0] if lines else position)
    if lines:
        new = _table_of([event for _, event in lines], opened.kind)
        if table is not None:
            new = settled(add_cells(table, _NO_COLUMN, new.rows, new.columns, new.cells)[0])
        table = new
    if table is None:
        raise TableError(f"{log} holds no events yet.")
    model.fit(table.noting(f"Took {counted(len(lines), 'event')} from {log}."))
    model.last_event_ = marks
    return model


def _table_of(events: Sequence[Event], kind: Kind) -> Table:
    """The labels are exact, so none of the reader's guesses may touch them."""
    _, users, items, values = zip(*events, strict=True)
    rows, columns = (
        pa.array(side, pa.large_string()).dictionary_encode() for side in (users, items)
    )
    cells = assemble(
        rows.indices.to_numpy(),
        columns.indices.to_numpy(),
        np.array(values, np.float64),
        (len(rows.dictionary), len(columns.dictionary)),
        add=kind == "counts",
    ).cells
    return Table(cells, Labels(rows.dictionary), Labels(columns.dictionary), kind)
