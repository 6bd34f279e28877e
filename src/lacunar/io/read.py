"""From anything that holds a table to a `Table`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Never

import pyarrow as pa

from lacunar.data.kinds import as_kind
from lacunar.data.table import Kind, Table
from lacunar.io.examples import example_source
from lacunar.io.formats.files import data_name
from lacunar.io.formats.labelled import with_events_in_words
from lacunar.io.formats.sources import Matrix, open_source, within_memory
from lacunar.io.grid import Grid
from lacunar.io.layouts.baskets import basket_triples
from lacunar.io.layouts.blanks import count_blanks, noting_blanks, refuse_holes
from lacunar.io.layouts.detection import Fields
from lacunar.io.layouts.long import Triples, to_table, to_triples
from lacunar.io.layouts.matrix import from_matrix
from lacunar.io.layouts.refusal import with_whole_choices
from lacunar.io.layouts.wide import read_wide
from lacunar.io.options import ROLES, FieldName, Layout, Options, UndecidedError, option
from lacunar.io.titles import with_names
from lacunar.runtime.errors import ParameterError, TableError


def read(
    source: Any,
    *,
    row: FieldName | None = None,
    column: FieldName | None = None,
    value: FieldName | None = None,
    time: FieldName | None = None,
    event: FieldName | None = None,
    event_weights: Mapping[str, float] | None = None,
    kind: Kind | None = None,
    layout: Layout | None = None,
    titles: Any = None,
    title: FieldName | None = None,
    row_names: Any = None,
    missing: str | float | Iterable[str | float] | None = None,
    skip: FieldName | Iterable[FieldName] | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["day-first", "month-first"] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    query: str | None = None,
    **others: Never,
) -> Table:
    """Read a table, working out whatever the options leave open.

    The table's `notes` say what was decided, merged and dropped. Where two readings are
    plausible, a `TableError` names the option that settles it.

    Parameters
    ----------
    source
        A path, an open file, "-" for standard input, "example:NAME", a data frame of any library,
        a list of records, a NumPy array, a SciPy sparse matrix, or a `Table`. A file may be
        delimited text, a workbook, Parquet, Arrow, JSON Lines, SPSS, Stata, Matrix Market, `.npy`
        or `.npz`, and may be compressed.
    row, column, value, time
        The field for each role, by name or by position from 1. "none" means that there is none.
        In a wide table or in baskets, `row` is the field with the row labels.
    event
        The field with each line's kind of event, such as a view or a purchase, or "none".
    event_weights
        What each kind weighs, such as `{"view": 0.2, "dislike": -1}`. A line counts its quantity
        times its weight, and 0 drops it. Usual kinds that are not named keep their usual weights.
    kind
        "ratings": an absent cell is unknown, and of duplicates the latest wins.
        "counts": an absent cell is zero, and duplicates add up.
    layout
        "long" (one cell a line), "wide" (a matrix) or "baskets" (one row's items a line).
    titles
        Names to show for the columns: a file, a frame, a mapping from id to title, or a list.
    title
        The field with those names, in `titles` or else in the table itself.
    row_names
        Labels to give the rows, in any form that `titles` takes.
    missing
        Values that stand for an empty cell, such as 99.
    skip
        Fields to ignore.
    header
        Whether the first line of the table names the fields.
    separator, decimal, encoding
        The dialect of a text file.
    date_order
        How to read a date such as 01/02/2024.
    sheet
        The sheet of a workbook, by name or by position from 1.
    query
        The SELECT to run, where `source` is "postgresql://HOST/NAME" or a SQLite file.
    others
        Any other option is refused with the name to use, such as `row` for `user`.

    Examples
    --------
    >>> read({"user": ["ann", "ann", "bob"], "film": ["Up", "Heat", "Up"], "stars": [2, 5, 4]})
    <Table of ratings: 2 x 2, 3 cells>
    """
    options = dict(locals())
    return as_table(options.pop("source"), None, **options.pop("others"), **options)


def example(name: str) -> Table:
    """Return an example table.

    Parameters
    ----------
    name
        "movielens": 100,004 film ratings by 671 users, with titles and times, from GroupLens
        (Harper and Konstan, 2015). It needs the extra `examples`.
        "colours": the colour that each of 22 people matched to each of 9 sounds (Abdi and Béra,
        2017).
        "state-of-the-union": how often 43 presidencies, from Washington to Trump, used 572 word
        stems in their addresses up to 2018. A stem is labelled with its commonest word.
    """
    source, options = example_source(name)
    table = read(source, **options)
    return replace(table, name=name, notes=table.notes if name == "movielens" else ())


def as_table(
    source: Any, expected: Kind | None, *, net_returns: bool = True, **options: Any
) -> Table:
    """Return `source` as a table, for a job that works on the `expected` kind.

    A bare matrix takes that kind, and so do long values that could be either. A table whose kind
    is known keeps it. With `net_returns`, a pair of long counts that totals 0 or less is dropped;
    without it, negative totals stay, and blanks that look like holes are refused. `options` are
    those of `read`.
    """
    chosen = Options.of(**options)
    with within_memory(source):
        strict = expected == "counts" and not net_returns
        table = _load(source, chosen, expected, strict=strict)
        if isinstance(table, Triples):
            pa.default_memory_pool().release_unused()  # The text is gone: make room for sorting.
            table = to_table(table, net_returns=net_returns)
        if (n_blank := count_blanks(table)) and strict and not chosen.kind:
            refuse_holes(table)
        if chosen.kind and (table.kind_assumed or table.kind != chosen.kind):
            table = as_kind(table, chosen.kind, "as given")
        elif expected and table.kind_assumed:
            table = as_kind(table, expected, "as the job expects")
        if n_blank:
            table = noting_blanks(table, n_blank)
        if name := data_name(source):
            table = replace(table, name=name)
        return with_names(table, chosen)


def _load(source: Any, options: Options, expected: Kind | None, *, strict: bool) -> Table | Triples:
    if isinstance(source, str) and source.startswith("example:"):
        source = example(source.removeprefix("example:"))
    if isinstance(source, Table):
        _refuse_field_options(options, "a table that has been read", "missing")
        return source
    if options.asks_for_events:
        if options.layout not in (None, "long"):
            raise ParameterError(f"Kinds of event need one a line: {option('layout', 'long')}.")
        options = replace(options, layout="long")
    opened = open_source(source, options, numbers=options.layout in (None, "long"))
    if isinstance(opened, Matrix):
        _refuse_field_options(options, "a bare matrix")
        options = replace(options, kind=options.kind or expected)
        return from_matrix(opened.values, opened.source, options).noting(*opened.notes)
    if not len(opened):
        raise TableError(f"{opened.source} has no lines of data.")
    opened = with_events_in_words(opened, options)
    interpret = partial(_interpret, expected=expected, strict=strict)
    try:
        return interpret(opened, options)
    except UndecidedError as doubt:
        raise with_whole_choices(doubt, opened, options, interpret) from None


def _interpret(
    grid: Grid, options: Options, *, expected: Kind | None, strict: bool
) -> Table | Triples:
    fields = Fields(grid, replace(options, row=None) if len(grid.fields) == 1 else options)
    match fields.layout():
        case "long":
            roles = fields.roles()
            grid = grid.spelled({roles.row, roles.column}).noting(*fields.left_out(roles))
            return to_triples(grid, roles, options, expected, strict=strict)
        case "wide":
            options = replace(options, kind=options.kind or expected)
            return read_wide(grid.as_text() if grid.as_text else grid, options, fields).table
        case "baskets":
            return basket_triples(grid, options)


def _refuse_field_options(options: Options, what: str, *others: str) -> None:
    for name in (*ROLES, "event", "event_weights", "skip", "query", *others):
        if getattr(options, name) not in (None, ()):
            raise ParameterError(f"{option(name)} does not apply to {what}. Leave it out.")
