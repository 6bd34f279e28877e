"""The options with which every command reads its data."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from lacunar.data.notes import Decision
from lacunar.runtime.errors import ParameterError, counted, listed

if TYPE_CHECKING:
    from lacunar.data.table import Kind, Table

Data = Annotated[str, Parameter(allow_leading_hyphen=True)]  # It may be "-".
DataPath = Annotated[Data, Parameter(help="A path, - for standard input, or example:NAME.")]
_Repeatable = Annotated[list[str] | None, Parameter(negative=(), allow_leading_hyphen=True)]


@dataclass(frozen=True, kw_only=True)
class FormatOptions:
    """How a file is written, whatever it holds.

    Parameters
    ----------
    missing
        A value that stands for an empty cell, such as 99. Repeat it for several.
    header
        Whether the first line names the fields.
    separator
        What separates the fields: a character, "::", "tab" or "space".
    decimal
        The decimal mark.
    encoding
        The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252.
    sheet
        The sheet of a workbook, by name or by position from 1.
    query
        The SELECT to run, where the data is postgresql://HOST/NAME or a SQLite file.
    """

    missing: _Repeatable = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    query: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None


@Parameter(name="*", group=Group("Reading the data", sort_key=9))
@dataclass(frozen=True, kw_only=True)
class ReadOptions(FormatOptions):
    """Overrides for what the reader works out by itself.

    Parameters
    ----------
    row_field
        The field with the users or row labels, by name or by position from 1.
    column_field
        The field with the items.
    value_field
        The field with the ratings or counts, or "none" to count each line once.
    time_field
        The field with the times, or "none".
    event_field
        The field with each line's kind of event, such as view or purchase, or "none".
    event_weight
        What a kind of event weighs, such as view=0.2. Repeat it for several. 0 drops its lines.
    kind
        Whether an absent cell is unknown (ratings) or zero (counts).
    layout
        One cell a line (long), a matrix (wide), or one row's items a line (baskets).
    titles
        A file with the items' ids and the names to show for them, or with one name a line.
    title_field
        The field with those names, in that file or else in the data.
    row_names
        A file like that of --titles, with labels for the rows.
    skip
        A field to ignore. Repeat it for several.
    date_order
        How to read a date such as 01/02/2024.
    spark
        A Spark master, such as local[4] or spark://HOST:7077. DATA is then a Parquet table, which
        stays on the cluster.
    """

    row_field: str | None = None
    column_field: str | None = None
    value_field: str | None = None
    time_field: str | None = None
    event_field: str | None = None
    event_weight: _Repeatable = None
    kind: Literal["ratings", "counts"] | None = None
    layout: Literal["long", "wide", "baskets"] | None = None
    titles: str | None = None
    title_field: str | None = None
    row_names: str | None = None
    skip: _Repeatable = None
    date_order: Literal["day-first", "month-first"] | None = None
    spark: str | None = None

    def keywords(self) -> dict[str, Any]:
        """Return the options that were given, as `lacunar.read` names them."""
        if self.spark is not None:
            raise ParameterError("This job needs its data on one machine. Leave out --spark.")
        weights = self.event_weight and dict(map(_kind_and_weight, self.event_weight))
        given = (asdict(self) | {"event_weight": None, "event_weights": weights}).items()
        return {name.removesuffix("_field"): value for name, value in given if value is not None}

    def read(
        self, data: str, expected: "Kind | None" = None, *, net_returns: bool = True
    ) -> "Table":
        """Read a path, "-" or "example:NAME" for a job that works on the `expected` kind."""
        if self.spark is not None:
            from lacunar.io.options import Options
            from lacunar.spark import reading, start

            options, session = Options.of(**replace(self, spark=None).keywords()), start(self.spark)
            return reading.as_table(
                data, options, expected, net_returns=net_returns, session=session
            )
        from lacunar.io.read import as_table

        return as_table(data, expected, net_returns=net_returns, **self.keywords())


def roles_line(table: "Table", *, of_users: bool = True) -> str | None:
    """Say which fields gave the users, items, values and times, with their counts."""
    origins = {note.topic: note.value for note in table.notes if isinstance(note, Decision)}
    if origins.get("layout") is None:
        return None
    is_matrix, parts = origins["layout"] == "wide", []
    origins.setdefault("column", "the other fields" if is_matrix else "the lists")
    for role, noun, labels in ("row", "user", table.rows), ("column", "item", table.columns):
        origin = f"from {origins[role]}" if origins.get(role) else "by position"
        size = counted(len(labels), noun if of_users and not is_matrix else role)
        parts.append(f"{size} {origin} ({', '.join(listed([x]) for x in labels[:2])})")
    if not is_matrix:
        values = [origins[role] for role in ("value", "event") if origins.get(role)]
        origin = f"from {' and '.join(values)}" if values else "of 1 a line"
        parts.append(f"{table.n_cells:,} {table.kind} {origin}")
        is_timed = table.cells.has_times and origins.get("time")
        parts.append(f"times from {origins['time']}" if is_timed else "no times")
    return f"Took {'; '.join(parts)}."


def _kind_and_weight(text: str) -> tuple[str, float]:
    kind, _, weight = text.rpartition("=")
    with suppress(ValueError):
        if kind and "=" not in kind:
            return kind, float(weight)
    raise ParameterError(
        f"--event-weight takes one kind and its weight, such as view=0.2, not {text!r}. "
        "Repeat it for several."
    )
