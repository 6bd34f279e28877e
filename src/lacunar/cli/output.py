"""Results to standard output or a file, and notes to standard error."""

import errno
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TextIO

from cyclopts import Parameter

from lacunar.cli.escaping import printable
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.files import replacing

if TYPE_CHECKING:
    import pandas as pd

Format = Literal["table", "csv", "json"]

SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".parquet": "parquet",
    ".txt": "table",
}
PAGES, FIGURES, MODELS = (".html", ".htm"), (".png", ".svg", ".pdf"), (".lacunar",)


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """Where a command's result goes.

    Parameters
    ----------
    output
        Write to this file, in the format of its suffix: csv, tsv, json, jsonl, parquet or txt.
    format
        By default, a table on a terminal and CSV in a pipe.
    """

    output: Annotated[Path | None, Parameter(alias="-o")] = None
    format: Format | None = None

    def check(self, *inputs: str | Path | None) -> None:
        """Refuse a destination that cannot work, before any time is spent."""
        if self.output is not None:
            check_destination(self.output, *inputs)
            self._file_format(self.output)

    def write(self, frame: "pd.DataFrame") -> None:
        """Write a result, without its index."""
        from lacunar.cli.formats import WRITERS

        if self.output is not None:
            with replacing(self.output) as stream:
                WRITERS[self._file_format(self.output)](frame, stream)
            return
        sys.stdout.flush()
        WRITERS[self._stream_format()](frame, sys.stdout.buffer)

    def is_table(self) -> bool:
        """Say whether the result is for reading by eye."""
        return (self._file_format(self.output) if self.output else self._stream_format()) == "table"

    def _stream_format(self) -> str:
        return self.format or ("table" if sys.stdout.isatty() else "csv")

    def _file_format(self, path: Path) -> str:
        if name := self.format or SUFFIXES.get(path.suffix.lower()):
            return name
        raise ParameterError(
            f"The name {path} does not say which format to write. "
            f"End it in one of {', '.join(SUFFIXES)}, or give --format."
        )


@dataclass(frozen=True, kw_only=True)
class DrawnOutputOptions(OutputOptions):
    """For a command whose result may also be a report, a plot or a model file.

    Parameters
    ----------
    title
        The heading of the report.
    """

    plot: str | None = None
    title: str | None = None

    @property
    def suffix(self) -> str:
        """That of the output's name, in lower case."""
        return self.output.suffix.lower() if self.output else ""

    @property
    def is_screen(self) -> bool:
        """Whether the result goes to a terminal, in no format that was asked for."""
        return self.output is None and self.format is None and sys.stdout.isatty()

    def check(self, *inputs: str | Path | None) -> None:
        """Refuse a destination that cannot work, before any time is spent."""
        if self.plot and self.suffix not in FIGURES:
            raise ParameterError("--plot needs -o with a name that ends in .png, .svg or .pdf.")
        if self.output is not None and self.suffix in (*PAGES, *FIGURES, *MODELS):
            check_destination(self.output, *inputs)
        elif self.output is not None and not self.format and self.suffix not in SUFFIXES:
            raise ParameterError(
                f"The name {self.output} does not say what to write. End it in .html for a "
                "report, .png, .svg or .pdf for a plot, or .csv for the numbers."
            )
        else:
            super().check(*inputs)


def check_destination(path: Path, *inputs: str | Path | None) -> None:
    """Refuse to write to a folder, into a missing one, or over one of the command's inputs."""
    if path.parts and path.parts[0].startswith("postgres") and path.parts[0].endswith(":"):
        raise ParameterError("This result goes to a file. Only lists go to a database.")
    if path.is_dir():
        raise ParameterError(f"{path} is a folder. Give -o the name of a file.")
    if not path.parent.is_dir():
        raise ParameterError(f"Cannot write {path}: there is no folder {path.parent}.")
    for source in (Path(source) for source in inputs if source is not None):
        if path.is_file() and source.is_file() and path.samefile(source):
            raise ParameterError(f"-o would overwrite the input {source}. Give it another name.")


def check_figure(path: Path | None) -> None:
    """Refuse a name for a plot that cannot work."""
    if path is not None:
        from lacunar.report.saving import figure_format

        check_destination(path)
        figure_format(path)


def note(*lines: str) -> None:
    """Tell the user something, on standard error."""
    try:
        for line in lines:
            print(printable(line), file=sys.stderr)
    except OSError as error:
        if not is_closed_pipe(error):
            raise
        discard(sys.stderr)  # Whoever read the notes has left, but the result is still wanted.


def is_closed_pipe(error: OSError) -> bool:
    """Windows says EINVAL, as it does of a bad file name. That error names its file."""
    is_invalid = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (is_invalid and sys.platform == "win32")


def discard(stream: TextIO) -> None:
    """Send the rest of a stream nowhere, so that flushing it at exit cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
