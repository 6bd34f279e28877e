"""Long tables: one cell a line."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Flags, Floats
from lacunar.compute.sparse.assemble import assemble
from lacunar.data.kinds import kind_note, kind_of_values
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.notes import Note, decided, option
from lacunar.data.table import Kind, Table
from lacunar.io.fields.codes import missing_code
from lacunar.io.fields.dates import DateOrderError, evident_order, from_serials, to_times
from lacunar.io.fields.frequencies import is_frequency_name
from lacunar.io.fields.ids import Ids, field_ids, tidy_text
from lacunar.io.fields.names import CANCELLED, meaning_of
from lacunar.io.fields.numbers import Numbers, to_numbers
from lacunar.io.grid import Grid, encode, flags, is_text
from lacunar.io.layouts.events import weighed, weights_in
from lacunar.io.layouts.refusal import Choice, undecided
from lacunar.io.layouts.roles import Roles
from lacunar.io.layouts.totals import without_total_line
from lacunar.io.options import NO_FIELD, Options
from lacunar.runtime.errors import TableError, counted, listed, warn

_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True)
class Triples:
    """The usable lines of a long table. Once these exist, its text can be freed."""

    source: str
    rows: Ids
    columns: Ids
    values: Floats
    kind: Kind
    notes: tuple[str, ...]
    times: Floats | None = None
    titles: pa.Array | None = None
    date_doubt: DateOrderError | None = None
    are_all_used: bool = False  # Every label is on some line.
    event_weights: dict[str, float] | None = None


def to_triples(
    grid: Grid, roles: Roles, options: Options, expected: Kind | None, *, strict: bool = False
) -> Triples:
    """Convert the fields that have a role, and drop the lines that lack an id or a value.

    If `strict`, a count that is NA is an error.
    """
    grid = _without_headers(grid, roles)
    grid = without_total_line(grid, grid.usable(()), partial(_ends_in_sum, grid, roles, options))
    grid = _without_cancelled(_with_whole_orders(grid, roles), roles)
    weights, event_note = weights_in(grid, roles, options)
    grid = grid.noting(event_note) if event_note else grid
    if weights is None:
        roles = replace(roles, event=None)
    else:
        grid, weights = _dropping(grid, weights == 0, "of weight 0"), weights[weights != 0]
    tasks: list[Callable[[], Any]] = [
        partial(_ids, grid, roles.row),
        partial(_ids, grid, roles.column),
        partial(_values, grid, roles, options),
        partial(_times, grid, roles, options),
    ]
    converted = grid.map(lambda task: task(), tasks)
    rows, columns, (values, unknown, flagged), (times, date_doubt, time_notes) = converted
    if weights is not None:
        values, unknown = weighed(values, weights), None
    kept, drops = _complete_lines(grid, roles, rows, columns, values)
    titles = None if roles.title is None else _titles(grid.fields[roles.title], columns, kept)
    if not kept.all():
        rows, columns = (Ids(ids.codes[kept], ids.labels) for ids in (rows, columns))
        values, times = values[kept], None if times is None else times[kept]
    if not len(values):
        raise TableError(" ".join([f"{grid.source} has no usable line.", *drops]))
    _check_codes(grid, roles, values, options)
    kind, reason = _kind(grid, roles, values, options.kind, expected)
    if strict and kind == "counts" and unknown is not None and roles.value is not None:
        raise TableError(
            f"{grid.at(int(unknown.argmax()), roles.value)} is missing, but a count must be known. "
            f"Write 0 there, or pass {option('missing', 'NA')} to leave such lines out."
        )
    notes = (
        *grid.notes,
        *_role_notes(grid, roles, options),
        kind_note(kind, reason),
        *time_notes,
        *drops,
    )
    notes += flagged
    extras = times, titles, date_doubt, bool(kept.all())
    used = options.weights | event_note.value if event_note and weights is not None else None
    return Triples(grid.source, rows, columns, values, kind, notes, *extras, used)


def to_table(triples: Triples, *, net_returns: bool) -> Table:
    """Merge the lines of each pair. With `net_returns`, counts that total 0 or less are dropped."""
    rows, columns, add = triples.rows, triples.columns, triples.kind == "counts"
    shape = len(rows.labels), len(columns.labels)
    cells = assemble(rows.codes, columns.codes, triples.values, shape, add=add, times=triples.times)
    table = Table(cells, rows.labels, columns.labels, triples.kind, triples.notes, triples.titles)
    table = replace(table, event_weights=triples.event_weights or {})
    if merged := len(triples.values) - cells.size:
        if triples.date_doubt and not add:
            raise triples.date_doubt
        rule = "the counts add up" if add else f"the {'latest' if cells.has_times else 'last'} wins"
        table = table.noting(f"Merged {counted(merged, 'line')} with a repeated pair: {rule}.")
    if add and np.isinf(cells.values).any():
        raise TableError(f"The counts of a pair in {triples.source} add up to infinity.")
    if not triples.are_all_used:
        table = table.without_empty()
    table = table.noting(*_case_twins(table.rows, "row"), *_case_twins(table.columns, "column"))
    return _netted(table, triples.source, net_returns) if add else table


def _netted(table: Table, source: str, net_returns: bool) -> Table:
    netted = table.netted() if net_returns else table.without_zeros()
    if netted.n_cells == table.n_cells or not net_returns:
        return netted
    if not netted.n_cells:
        raise TableError(
            f"No pair in {source} has a count above 0. "
            f"If the values are ratings, pass {option('kind', 'ratings')}."
        )
    netted = netted.without_empty()
    note = f"Dropped {counted(table.n_cells - netted.n_cells, 'pair')} whose counts total 0 or less"
    if netted.shape != table.shape:
        n_rows, n_columns = np.subtract(table.shape, netted.shape)
        note += f", and with them {counted(n_rows, 'row')} and {counted(n_columns, 'column')}"
    return netted.noting(f"{note}.")


def _case_twins(labels: Labels, side: str) -> list[str]:
    """Point out labels that may be one thing typed in two ways."""
    if not is_text(labels.array) or pc.all(pc.ascii_is_decimal(labels.array)).as_py():
        return []
    codes, distinct = encode(pa.chunked_array([pc.utf8_lower(labels.array)]))
    if len(distinct) == len(labels):
        return []
    twins = labels.take(np.flatnonzero(codes == np.bincount(codes).argmax())[:2])
    return [f"Some {side} labels differ only in letter case, and stay apart: {listed(twins)}."]


def _without_headers(grid: Grid, roles: Roles) -> Grid:
    """Drop the copies of the header that joining several files leaves behind."""
    others = [roles.row] if roles.value is None else [roles.row, roles.value]
    all_text = all(is_text(grid.fields[j]) for j in (roles.column, *others))
    if grid.is_typed or not grid.has_header or not all_text:
        return grid
    field = grid.fields[roles.column]
    is_header = pc.equal(field, pa.scalar(grid.names[roles.column], field.type))
    if not pc.any(is_header).as_py():
        return grid
    for j in others:
        is_header = pc.and_(is_header, pc.ends_with(grid.fields[j], grid.names[j]))
    return _dropping(grid, flags(is_header), "with the header again")


def _ends_in_sum(grid: Grid, roles: Roles, options: Options) -> bool:
    """Tell whether the last line lacks an id, or has the sum of the values above it."""
    if not all(grid.fields[j][-1].is_valid for j in (roles.row, roles.column)):
        return True
    values = _values(grid, roles, options).values
    with np.errstate(over="ignore", invalid="ignore"):
        return len(grid) > 3 and bool(np.isclose(values[-1], np.nansum(values[:-1])))


def _with_whole_orders(grid: Grid, roles: Roles) -> Grid:
    """Copy to each line of an order the customer, time and status that only one of them states."""
    if roles.order is None:
        return grid
    orders, fields = encode(grid.fields[roles.order])[0], list(grid.fields)
    for j in (j for j in (roles.row, roles.time, roles.status) if j is not None):
        stated, sources = flags(fields[j].is_valid()), np.full(len(grid), -1)
        sources[orders[stated]] = np.flatnonzero(stated)
        lines = np.where(stated, np.arange(len(grid)), sources[orders])
        fields[j] = fields[j].take(pa.array(lines, mask=lines < 0))
    return replace(grid, fields=fields).noting(order_note(grid, roles.order))


def order_note(grid: Grid, order: int) -> Note:
    """Record that what an order states once holds for all of its lines."""
    which = f"Lines that share {grid.called(order)} are one order"
    return Note(f"{which}: what one of them states holds for all.", "order")


def _without_cancelled(grid: Grid, roles: Roles) -> Grid:
    if roles.status is None or not is_text(field := grid.fields[roles.status]):
        return grid
    codes, distinct = encode(field)
    cancelled = flags(pc.match_substring_regex(distinct, CANCELLED))[codes]
    if roles.value is not None:  # A negative line undoes an earlier one, and must stay to do so.
        amounts = grid.fields[roles.value].cast(pa.large_string())
        cancelled &= ~flags(pc.match_substring_regex(amounts, "[-−(]"))
    keeping = option("skip", grid.names[roles.status])
    return _dropping(grid, cancelled, f"of cancelled orders ({keeping} keeps them)")


def _dropping(grid: Grid, dropped: Flags, which: str) -> Grid:
    if not dropped.any():
        return grid
    return grid.keep(~dropped).noting(f"Dropped {counted(int(dropped.sum()), 'line')} {which}.")


def _ids(grid: Grid, field: int) -> Ids:
    ids = field_ids(grid, field)
    if grid.is_typed:
        return ids
    return Ids(ids.codes, Labels(ids.labels.array.cast(pa.large_string())))


def _values(grid: Grid, roles: Roles, options: Options) -> Numbers:
    if roles.value is None:
        return Numbers(np.ones(len(grid), np.float32), None)
    field, at = grid.fields[roles.value], partial(grid.at, field=roles.value)
    if (
        not (options.decimal or grid.decimal)
        and is_text(field)
        and meaning_of(grid.names[roles.value]).kind == "counts"
    ):
        first = field.drop_null()[
            :200
        ].to_pylist()  # Counts are seldom printed with three decimals.
        if all(map(_THOUSANDS.fullmatch, first)) and not all(c.endswith("000") for c in first):
            doubt = f"the point in {grid.called(roles.value)} could set off thousands or decimals"
            raise undecided(grid, doubt, [{"decimal": ","}, {"decimal": "."}])
    return to_numbers(field, at, options, decimal=grid.decimal, nulls_are_blank=not grid.is_typed)


def _times(
    grid: Grid, roles: Roles, options: Options
) -> tuple[Floats | None, DateOrderError | None, list[str]]:
    """Convert the times. A field that nobody asked for may fail, with a note."""
    if roles.time is None:
        return None, None, []
    where = f"{grid.source}, {grid.called(roles.time)},"
    field, notes = grid.fields[roles.time], []
    try:
        times = to_times(field, where, options.date_order)
    except DateOrderError as doubt:
        if (order := evident_order(field)) is None:
            if options.time is not None:
                raise
            return None, doubt.with_traceback(None), [times_left_out(doubt)]
        times = to_times(field, where, order)
        notes.append(
            f"The dates are read {order}, by their order or spacing. If that is wrong, pass "
            f"{option('date_order')}."
        )
    times, unknown = from_serials(times, grid.names[roles.time]), np.isnan(times)
    if unknown.all():
        fault = f"{where} holds no dates or numbers. Write dates as 2024-01-31 14:30."
        if options.time is not None:
            raise TableError(fault)
        return None, None, [times_left_out(fault)]
    if not unknown.any():
        return times, None, notes
    lines = f"{counted(int(unknown.sum()), 'line')}, from {grid.place(int(unknown.argmax()))}"
    return times, None, [*notes, f"The time is missing or unreadable on {lines}."]


def times_left_out(fault: object) -> Note:
    """Record why a field of times is not used."""
    return Note(f"The times are left out: {fault}", "untimed")


def _complete_lines(
    grid: Grid, roles: Roles, rows: Ids, columns: Ids, values: Floats
) -> tuple[Flags, list[str]]:
    kept, notes = np.ones(len(grid), np.bool_), []
    for field, absent in (
        (roles.row, rows.codes == UNKNOWN),
        (roles.column, columns.codes == UNKNOWN),
        (roles.value if roles.event is None else roles.event, np.isnan(values)),
    ):
        absent &= kept
        if field is not None and absent.any():
            kept &= ~absent
            lines = counted(int(absent.sum()), "line")
            notes.append(f"Dropped {lines} on which {grid.called(field)} is missing.")
    return kept, notes


def _titles(field: pa.ChunkedArray, columns: Ids, kept: Flags) -> pa.Array:
    """Return each column's commonest title: exports also use the field for remarks."""
    codes, distinct = encode(field)
    texts = tidy_text(distinct.cast(pa.large_string()))
    codes = (pc.rank(texts, tiebreaker="min").to_numpy().astype(np.int64) - 1)[codes]
    texts = texts.sort()  # Of equally common titles, the first in the alphabet wins.
    kept = kept & flags(texts.is_valid())[codes]
    pairs = columns.codes[kept].astype(np.int64) * len(texts) + codes[kept]
    pairs, counts = np.unique(pairs, return_counts=True)
    owners, titles = np.divmod(pairs[np.argsort(-counts, kind="stable")], len(texts))
    owners, firsts = np.unique(owners, return_index=True)
    chosen = np.full(len(columns.labels), -1)
    chosen[owners] = titles[firsts]
    return texts.take(pa.array(chosen, mask=chosen < 0))


def _check_codes(grid: Grid, roles: Roles, values: Floats, options: Options) -> None:
    """Refuse ratings among which some number seems to say "unrated", unless the kind was given."""
    if roles.value is None or roles.event is not None or options.keeps_codes:
        return
    kind = options.kind or meaning_of(grid.names[roles.value]).kind
    if kind == "counts" or (code := missing_code(values)) is None:
        return
    rest = values[values != code]
    if not kind and code <= 0 and kind_of_values(rest) != "ratings":
        return  # Among counts, these are returns or zeros.
    doubt = (
        f"{grid.called(roles.value)} is {code:g} on {counted(len(values) - len(rest), 'line')}, "
        f"and otherwise from {rest.min():g} to {rest.max():g}, so {code:g} is likely a code for "
        "'none'"
    )
    if options.kind:
        keeping = option("missing", f"{code:.7g}")
        warn(f"In {grid.source}, {doubt}. It is taken as a rating. To drop it, pass {keeping}.")
        return
    choices: list[Choice] = [{"missing": (*options.missing, f"{code:.7g}")}, {"value": None}]
    choices.append({"missing": (*options.missing, NO_FIELD)})
    ways = "Those lines can be dropped, or every line count once, or the code stay a rating"
    raise undecided(grid, f"{doubt}. {ways}", choices)


def _kind(
    grid: Grid, roles: Roles, values: Floats, given: Kind | None, expected: Kind | None
) -> tuple[Kind, str]:
    if roles.event is not None:
        return "counts", "each event counts its weight"
    if given:
        return given, "as given"
    if roles.value is None:
        return "counts", "each line counts once"
    if (meaning := meaning_of(grid.names[roles.value])).kind:
        return meaning.kind, "by the field's name"
    if is_frequency_name(grid.names[roles.value]):
        return "counts", "by the field's name"
    if kind := kind_of_values(values):
        return kind, "a short scale" if kind == "ratings" else "by their distribution"
    if expected:
        return expected, "as the job expects"
    doubt = "could hold ratings (an absent cell is unknown) or counts (it is zero)"
    choices: list[Choice] = [{"kind": "ratings"}, {"kind": "counts"}, {"value": None}]
    raise undecided(grid, f"{grid.called(roles.value)} {doubt}", choices)


def _role_notes(grid: Grid, roles: Roles, options: Options) -> list[str]:
    notes: list[str] = [decided("The layout is long: one cell a line", "layout", "long")]
    for role in "row", "column", "value", "time", "event", "title":
        if (field := getattr(roles, role)) is not None:
            called = grid.called(field)
            notes.append(decided(f"The {role}s come from {called}", role, called))
    if not grid.has_header and not grid.is_typed and options.row is options.column is None:
        swap = f"{option('row', roles.column + 1)} and {option('column', roles.row + 1)}"
        guess = "No header says which field has the users, so the earlier one is taken"
        notes.append(Note(f"{guess}. If the items come first, pass {swap}.", "guess"))
    return notes
