"""Events in the user's words, made ready to enter a table."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from lacunar.compute.sparse.assemble import from_lines
from lacunar.data.growing import add_cells, settled
from lacunar.data.labels import UNKNOWN, Labels, label_array, spelling
from lacunar.data.table import Table
from lacunar.estimator.items import ItemFinder
from lacunar.runtime.locks import shared

T = TypeVar("T")

_NO_COLUMN = 2**31 - 1  # No item awaits a fold-in, since a fit follows.


def with_events(table: Table, events: Table) -> Table:
    """Return a new table that holds `events` too, as a model's histories would after `update`."""
    events = by_id(events, table, ItemFinder(table.columns, table.titles))
    return settled(add_cells(settled(table), _NO_COLUMN, events)[0])


@shared
def twin_of(model: T) -> T:
    """Return a copy of a fitted model. Events that enter either do not reach the other."""
    twin: T = _copied(model, {})
    return twin


def _copied(value: Any, copies: dict[int, Any]) -> Any:
    """Copy what an event can change in place. What was shared within the model stays shared."""
    if id(value) in copies:
        return copies[id(value)]
    copy = value
    if isinstance(value, Table):
        copy = settled(value).with_scale(value.scale)
    elif isinstance(value, np.ndarray):
        copy = value.copy("K")
    elif type(value) in (list, tuple):
        copy = type(value)(_copied(element, copies) for element in value)
    elif is_dataclass(value) and not isinstance(value, type):
        copy = object.__new__(type(value))  # With the fields alone, and so with no caches.
        for entry in fields(value):
            object.__setattr__(copy, entry.name, _copied(getattr(value, entry.name), copies))
    copies[id(value)] = copy
    return copy


def by_id(events: Table, table: Table, finder: ItemFinder) -> Table:
    """Return `events` with an id in place of each title of one of the items of `table`."""
    if table.titles is None:
        return events
    names = events.columns.tolist()
    found = finder.find(names)
    titled = np.flatnonzero((found != UNKNOWN) & (table.columns.find(names) == UNKNOWN))
    if not len(titled):
        return events
    for k in titled:
        names[k] = table.columns[found[k]]
    ids = label_array(list(map(spelling, names))).dictionary_encode()
    codes, lines = ids.indices.to_numpy(), events.cells.lines()
    shape, add = (events.shape[0], len(ids.dictionary)), events.kind == "counts"
    cells = from_lines(lines._replace(columns=codes[lines.columns]), shape, add=add)
    titles = events.titles and events.titles.take(np.unique(codes, return_index=True)[1])
    return replace(events, cells=cells, columns=Labels(ids.dictionary), titles=titles)
