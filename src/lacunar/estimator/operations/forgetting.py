"""Taking users out of a fitted recommender, and out of every model inside it."""

from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any

import numpy as np

from lacunar.compute.kernel import Flags
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.remote_cells import AbsentCells
from lacunar.data.growing import settled
from lacunar.data.labels import UNKNOWN, Labels, spelling
from lacunar.data.table import Table
from lacunar.estimator.scorer import Scorer
from lacunar.estimator.state import shrunk
from lacunar.runtime.errors import TableError


def is_held(table: Table, users: list[Any]) -> Flags:
    """Flag the users who have a row, or only returns."""
    has_returns = np.array([bool(table.returns.get(_key(user))) for user in users], np.bool_)
    held: Flags = (table.rows.find(users) != UNKNOWN) | has_returns
    return held


def forget(model: Scorer, users: list[Any]) -> None:
    """Remove the users' rows. Every new state is made first, so that a failure changes nothing."""
    tables: dict[int, Table] = {}  # Models that shared their cells go on sharing them.
    states = []
    for part in list(_within(model)):
        table, kept = part.table_, _others(part.table_, users)
        if id(table.cells) not in tables:
            tables[id(table.cells)] = without_users(table, users)
        rest = replace(tables[id(table.cells)], titles=table.titles).with_scale(table.scale)
        own = {**part.state_without(kept, rest), "table_": rest}
        states.append((part, shrunk(part, kept, own.keys()) | own))
    for part, state in states:
        part.take_state(state)


def _within(model: Scorer) -> Iterator[Scorer]:
    yield model
    for entry in fields(model):
        value = getattr(model, entry.name)
        for inner in value if isinstance(value, list | tuple) else [value]:
            if isinstance(inner, Scorer) and "table_" in vars(inner):
                yield from _within(inner)


def _others(table: Table, users: list[Any]) -> Flags:
    kept, rows = np.ones(table.shape[0], np.bool_), table.rows.find(users)
    kept[rows[rows != UNKNOWN]] = False
    if not kept.any():
        raise TableError("A model cannot forget all of its users. Delete its file instead.")
    return kept


def without_users(table: Table, users: list[Any]) -> Table:
    """Return a table without some users' rows and returns. Its notes go too: they may quote ids."""
    kept = _others(table, users)
    gone = {*map(_key, users), *map(spelling, table.rows.take(np.flatnonzero(~kept)))}
    table = settled(table)
    returns = {user: own for user, own in table.returns.items() if user not in gone}
    rows = Labels(table.rows.array.take(np.flatnonzero(kept)))
    return replace(table, cells=_rows_of(table.cells, kept), rows=rows, returns=returns, notes=())


def _rows_of(cells: Cells, kept: Flags) -> Cells:
    if isinstance(cells, AbsentCells):
        return AbsentCells(cells.counts[kept], cells.column_counts())
    if not cells.is_local:
        return cells.restricted(kept, np.ones(cells.shape[1], np.bool_))
    cuts = pairwise([-1, *np.flatnonzero(~kept).tolist(), len(kept)])
    return Cells.stacked([cells.part(slice(a + 1, b)) for a, b in cuts if b > a + 1])


def _key(user: Any) -> str:
    return str(spelling(user))
