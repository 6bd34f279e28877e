"""Output options for the commands whose lists may also go to a database."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from lacunar.cli.output import Format, OutputOptions
from lacunar.cli.reading import ReadOptions
from lacunar.runtime.errors import ParameterError

if TYPE_CHECKING:
    import pandas as pd

    from lacunar.io.write_back.database_table import Destination


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class TableOutputOptions:
    """Where a command's lists go.

    Parameters
    ----------
    place
        A file, in the format of its suffix: csv, tsv, json, jsonl, parquet or txt. Or a database:
        postgresql://HOST/NAME, or a SQLite file (db, sqlite).
    format
        By default, a table on a terminal and CSV in a pipe.
    table
        The table to write in a database.
    schema
        Its schema, in PostgreSQL.
    if_exists
        What to do if that table is there. By default, fail.
    """

    # Text, since a path would lose a slash of an address.
    place: Annotated[str | None, Parameter(name="--output", alias="-o")] = None
    format: Format | None = None
    table: str | None = None
    schema: str | None = None
    if_exists: Literal["fail", "replace", "append"] | None = None

    @property
    def output(self) -> Path | None:
        """The place as a path."""
        return None if self.place is None else Path(self.place)

    def check(self, source: str, reading: ReadOptions, *others: str | Path | None) -> None:
        """Refuse a destination that cannot work, before any time is spent."""
        if destination := self._destination():
            destination.check_is_not(source, reading.query)
            destination.check()
        elif self.table or self.schema or self.if_exists:
            raise ParameterError(
                "--table, --schema and --if-exists need a database: -o postgresql://HOST/NAME, "
                "or -o NAME.db for SQLite."
            )
        else:
            OutputOptions(output=self.output, format=self.format).check(
                source, reading.titles, *others
            )

    def write(self, frame: "pd.DataFrame") -> None:
        """Write a result, without its index."""
        if destination := self._destination():
            destination.write(frame.reset_index(drop=True))
        else:
            OutputOptions(output=self.output, format=self.format).write(frame)

    def _destination(self) -> "Destination | None":
        if self.place is None:
            return None
        from lacunar.io.write_back.database_table import Destination

        found = Destination.of(self.place, self.table, self.schema, self.if_exists or "fail")
        if found and self.format:
            raise ParameterError("A database has no format. Leave out --format.")
        return found
