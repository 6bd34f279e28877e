"""What users have rated or bought: from a table, from a mapping, and with new cells added."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.compute.sparse.assemble import from_lines
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.times import Lines
from lacunar.data.clock import just_now
from lacunar.data.labels import UNKNOWN, spelling
from lacunar.data.table import Table
from lacunar.estimator.items import ItemFinder, flat_list
from lacunar.runtime.errors import ParameterError, counted
from lacunar.runtime.parameters import Range, check_value

Value = Annotated[float, Range(-1e15, 1e15)]
"""A single event's value. A larger one would overflow the squares in float32."""


class Users(NamedTuple):
    """The users to score. Those with no `rows` in the fitted table are known by history alone.

    Users whose histories are not the stored ones, such as with a cart, have their rows in `known`.
    """

    histories: Cells
    rows: Indices | None = None
    known: Indices | None = None

    def take(self, positions: Indices) -> "Users":
        """Return some of the users."""
        return self._some(self.histories.take(positions), positions)

    def part(self, span: slice) -> "Users":
        """Return a run of the users."""
        return self._some(self.histories.part(span), span)

    def _some(self, histories: Cells, at: Indices | slice) -> "Users":
        rows, known = (None if side is None else side[at] for side in (self.rows, self.known))
        return Users(histories, rows, known)


class PairGroup(NamedTuple):
    """Some distinct `rows`, the positions of their `pairs`, and which of the rows owns each."""

    rows: Indices
    pairs: Offsets
    owners: Indices


def by_user(rows: Indices, blocks: Callable[[int], list[slice]]) -> list[PairGroup]:
    """Group pairs by their row. `blocks` cuts a number of distinct rows into groups."""
    distinct, owners = np.unique(rows, return_inverse=True)
    order, ends = np.argsort(owners, kind="stable"), np.append(0, np.cumsum(np.bincount(owners)))
    groups = ((span, order[ends[span.start] : ends[span.stop]]) for span in blocks(len(distinct)))
    return [
        PairGroup(distinct[s], pairs, (owners[pairs] - s.start).astype(np.int32))
        for s, pairs in groups
    ]


def by_span(owners: Offsets, users: list[slice]) -> Iterator[tuple[slice, slice]]:
    """Yield each run of `users`, with the run of the rising `owners` that lies in it."""
    for span in users:
        yield span, slice(*owners.searchsorted((span.start, span.stop)).tolist())


def histories_of(table: Table, rows: Indices) -> Cells:
    """Return the cells of `rows`. An `UNKNOWN` row has none."""
    if (known := rows != UNKNOWN).all():
        return table.cells.take(rows)
    cells = table.cells.take(rows[known])
    indptr = cells.indptr[np.concatenate([[0], np.cumsum(known)])]
    return Cells(indptr, cells.indices, cells.values, table.shape[1], times=cells.times)


def returned_by(table: Table, users: Users) -> Cells | None:
    """Return the items that users sent back in full or disliked, or None if there are none."""
    rows = users.known if users.rows is None else users.rows
    if rows is None or not table.returns:
        return None
    owners = np.flatnonzero(rows != UNKNOWN)
    labels = zip(owners.tolist(), table.rows.objects_at(rows[owners]), strict=True)
    pairs = [(k, item) for k, user in labels for item in table.returns.get(str(spelling(user)), ())]
    if not pairs:
        return None
    i, j = (
        np.array([k for k, _ in pairs], np.int32),
        table.columns.find([item for _, item in pairs]),
    )
    return on_columns(table, i, j, np.ones(len(i)), len(rows))


def united(first: Cells, second: Cells | None) -> Cells:
    """Return the items of both in each row, for hiding: they are in no order, and may repeat."""
    if second is None or not second.size:
        return first
    indptr, indices = first.indptr + second.indptr, np.empty(first.size + second.size, np.int32)
    places = first.indptr[1:].repeat(second.counts) + np.arange(second.size)
    is_first = np.ones(len(indices), np.bool_)
    is_first[places] = False
    indices[is_first], indices[places] = first.indices, second.indices
    return Cells(indptr, indices, np.ones(len(indices), np.float32), first.shape[1])


def checked_value(name: str, value: Any, table: Table) -> float:
    """Return an event's value, or refuse it. None stands for the top rating, or one purchase."""
    check_value(name, value, Value | None)
    if table.kind == "counts":
        return 1.0 if value is None else float(value)
    scale = table.scale
    if value is not None and not scale.floor <= value <= scale.ceiling:
        raise ParameterError(
            f"{name} is {value:g}, far off the model's ratings of {scale.lowest:g} to "
            f"{scale.highest:g}. Correct it, or if the scale has changed, fit again."
        )
    return scale.highest if value is None else float(value)


def parse_history(
    history: Any, table: Table, finder: ItemFinder, own: Cells | None = None
) -> Cells:
    """Return one row of cells from `{item: value}` or a list, added to a user's `own` history.

    A bare item is bought once, or rated top. A list is in order, and a mapping is one basket.
    """
    if is_mapping := hasattr(history, "items") and not hasattr(history, "columns"):
        pairs = list(history.items())
    else:
        pairs = [(item, None) for item in flat_list(history, "A history")]
    values = [checked_value(f"The value of {i!r} in the history", v, table) for i, v in pairs]
    columns, times = finder.find_known([item for item, _ in pairs], "the history"), None
    if table.cells.has_times:
        is_in_order = not is_mapping or isinstance(history, OrderedDict)
        times = just_now(own) + np.arange(len(pairs)) * is_in_order
    lines = Lines(np.zeros(len(pairs), np.int32), columns, np.array(values), times)
    lines = Lines.joined(own.lines(), lines) if own is not None and own.size else lines
    return on_columns(table, *lines[:3], n_rows=1, times=lines.times)


def on_columns(
    table: Table,
    rows: Indices,
    columns: Indices,
    values: Any,
    n_rows: int,
    times: Floats | None = None,
) -> Cells:
    """Return lines as histories over the columns of `table`, skipping `UNKNOWN` columns."""
    known, is_counts = columns != UNKNOWN, table.kind == "counts"
    lines = Lines(
        rows[known], columns[known], values[known], None if times is None else times[known]
    )
    cells = from_lines(lines, (n_rows, table.shape[1]), add=is_counts)
    return cells.where(lambda counts: counts > 0) if is_counts else cells


def without_returns(table: Table) -> Table:
    """Drop and report the counts that total 0 or less, which are no sign of a liking."""
    if table.kind != "counts" or not (n_dropped := table.cells.count(lambda counts: counts <= 0)):
        return table
    return table.netted().noting(f"Dropped {counted(n_dropped, 'count')} of 0 or less.")
