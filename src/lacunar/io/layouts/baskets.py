"""Baskets: one row's items a line."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.data.kinds import kind_note
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.notes import decided, option
from lacunar.io.fields.ids import Ids, field_ids, to_ids
from lacunar.io.formats.ragged_lines import ENOUGH_BASKETS
from lacunar.io.grid import Grid, is_list
from lacunar.io.layouts.detection import Fields
from lacunar.io.layouts.long import Triples
from lacunar.io.layouts.wide import row_note
from lacunar.io.options import NO_FIELD, Options
from lacunar.runtime.errors import TableError

# A judgement. Of the neighbours that recur, sorted lines reverse none, and histories about half.
_FEWEST_REVERSED = 0.02


def basket_triples(grid: Grid, options: Options) -> Triples:
    """Count each item once for each time that a line lists it."""
    is_bare = len(grid.fields) == 1 and is_list(grid.fields[0])
    rows, lines, items, origin = _bare_lists(grid, options) if is_bare else _fields(grid, options)
    columns = to_ids(items, lambda p: f"{grid.source}, {grid.place(int(lines[p]))},")
    owners = rows.codes[lines]
    kept = (owners != UNKNOWN) & (columns.codes != UNKNOWN)
    if not kept.any():
        raise TableError(f"{grid.source} lists no items.")
    kind = options.kind or "counts"
    notes = [
        *grid.notes,
        decided("The layout is baskets: one row's items a line", "layout", "baskets"),
        row_note(origin),
        kind_note(kind, "each item counts once"),
    ]
    rows, columns = Ids(owners[kept], rows.labels), Ids(columns.codes[kept], columns.labels)
    times = None
    may_have_order = options.time != NO_FIELD and any(map(is_list, grid.fields))
    if may_have_order and _has_order(lines[kept], columns.codes):
        times = _steps(rows.codes)
        notes.append(decided("The times are the order of each line's items", "time", "their order"))
    values = np.ones(len(rows.codes), np.float32)
    return Triples(grid.source, rows, columns, values, kind, tuple(notes), times)


def _has_order(lines: Offsets, items: Indices) -> bool:
    """Tell whether neighbours also come the other way round, as they never do in sorted lines."""
    is_pair = (np.diff(lines) == 0) & (np.diff(items) != 0)
    first, second = items[:-1][is_pair].astype(np.int64), items[1:][is_pair]
    pairs = np.minimum(first, second) << 31 | np.maximum(first, second)
    keys = np.sort(pairs << 1 | (first < second))
    repeats = np.diff(keys >> 1) == 0
    n_reversed = np.sum(repeats & (np.diff(keys) != 0))
    return bool(n_reversed > _FEWEST_REVERSED * len(np.unique(keys[1:][repeats] >> 1)))


def _steps(rows: Indices) -> Floats:
    """Number each row's items from 0. A row's later lines go on from its earlier ones."""
    order, steps = np.argsort(rows, kind="stable"), np.empty(len(rows))
    steps[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return steps


def _bare_lists(grid: Grid, options: Options) -> tuple[Ids, Offsets, pa.ChunkedArray, str | None]:
    lines, items = _flattened(grid.fields[0])
    if options.row not in (None, NO_FIELD, 1, "1"):
        raise TableError(
            f"In a list of items only the first entry can label the row. Pass {option('row', 1)}, "
            f"or {NO_FIELD!r}."
        )
    is_first = np.diff(lines, prepend=-1) != 0
    if options.row != NO_FIELD and len(lines):
        starts = lines[is_first]
        firsts = to_ids(
            items.filter(is_first), lambda p: f"{grid.source}, {grid.place(int(starts[p]))},"
        )
        others = items.filter(~is_first)
        is_distinct = len(firsts.labels) == len(starts) >= ENOUGH_BASKETS
        # Were they items, the first entries would repeat as the later ones do.
        if options.row or (
            is_distinct
            and 10 * len(others[: len(starts)].unique()) < 9 * min(len(others), len(starts))
        ):
            codes = np.full(len(grid), UNKNOWN, np.int32)
            codes[starts] = firsts.codes
            return Ids(codes, firsts.labels), lines[~is_first], others, "each line's first entry"
    return _numbered(grid), lines, items, None


def _fields(grid: Grid, options: Options) -> tuple[Ids, Offsets, pa.ChunkedArray, str | None]:
    """Take the items from a frame's field of lists, or else from all of its fields."""
    detected = Fields(grid, options)
    lists = [j for j in detected.content if is_list(grid.fields[j])]
    plain = [j for j in detected.proper if j not in lists]
    label = detected.given.get("row", plain[0] if lists and plain else grid.index)
    if (named := detected.given.get("column")) in lists or lists:
        lines, items = _flattened(grid.fields[named if named in lists else lists[0]])
    else:
        fields = [grid.fields[j].cast(pa.large_string()) for j in plain if j != label]
        items = pa.chunked_array([c for field in fields for c in field.chunks], pa.large_string())
        lines = np.tile(np.arange(len(grid)), len(fields))
    if label is None:
        return _numbered(grid), lines, items, None
    rows = field_ids(grid, label)
    return rows, lines, items, grid.called(label)


def _flattened(lists: pa.ChunkedArray) -> tuple[Offsets, pa.ChunkedArray]:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return np.repeat(np.arange(len(lists)), lengths), pc.list_flatten(lists)


def _numbered(grid: Grid) -> Ids:
    return Ids(np.arange(len(grid), dtype=np.int32), Labels.numbered(len(grid)))
