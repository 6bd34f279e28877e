"""`lacunar complete`: the same file back, with its holes filled."""

import gzip
import io
import sys
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from lacunar.cli.modelling import RunOptions
from lacunar.cli.output import SUFFIXES, OutputOptions, check_destination, check_figure
from lacunar.cli.reading import Data, ReadOptions
from lacunar.data.notes import Note, changes
from lacunar.runtime.errors import DataWarning, ParameterError, counted
from lacunar.runtime.files import replacing

if TYPE_CHECKING:
    from lacunar.compute.kernel import Floats
    from lacunar.io.write_back.matrix_file import MatrixFile
    from lacunar.selection.imputer.model import Imputer

_OWN_SUFFIXES = {"workbook": ".xlsx", "parquet": ".parquet"}
_KEPT = {"margin": "Passed through", "unused": "Passed through", "skipped": "Passed over"}
_NOT_TEXT = {
    *(".json", ".jsonl", ".parquet", ".npy", ".npz", ".arrow", ".feather", ".mtx"),
    *(".xlsx", ".xls", ".xlsb", ".ods", ".html", ".png", ".svg", ".pdf"),
    *(".zip", ".bz2", ".xz", ".zst", ".sav", ".zsav", ".dta", ".db", ".sqlite"),
}


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class FilledOptions(OutputOptions):
    """Where the filled matrix goes.

    Parameters
    ----------
    output
        Write the same file back here. Another suffix converts: csv, tsv, json, parquet or npy.
    format
        Convert to this, whatever the suffix.
    errors
        Also write each cell's standard error to this file: csv, tsv, json, jsonl or parquet.
    plot
        Also draw the held-out error along the penalty path, to a .png, .svg or .pdf file.
    report
        Also write an HTML page on the errors and the holes.
    """

    errors: Path | None = None
    plot: Path | None = None
    report: Path | None = None

    @property
    def paths(self) -> list[Path]:
        """The files that were asked for."""
        return [path for path in (self.output, self.errors, self.plot, self.report) if path]

    def check(self, *inputs: str | Path | None) -> None:
        """Refuse a destination that cannot work, before any time is spent."""
        if len({path.resolve() for path in self.paths}) < len(self.paths):
            raise ParameterError("Two outputs have the same name. Give each its own.")
        for path in self.paths:
            check_destination(path, *inputs)
        OutputOptions(output=self.errors).check()
        check_figure(self.plot)

    def conversion(self, file: "MatrixFile", source: str) -> str | None:
        """Return the format to write, or None for the input's own."""
        if self.format:
            return self.format
        if self.output is None:
            return "table" if sys.stdout.isatty() else None if file.form == "text" else "csv"
        suffix = _suffix(self.output)
        if suffix == _OWN_SUFFIXES.get(file.form):
            return None
        if file.form == "text" and suffix not in _NOT_TEXT:
            usual = ".tsv" if file.decision("separator") == "\t" else ".csv"
            is_other = suffix in (".csv", ".tsv") and suffix not in (usual, _suffix(Path(source)))
            return SUFFIXES[suffix] if is_other else None
        if suffix == ".npy" or suffix in SUFFIXES:
            return SUFFIXES.get(suffix, "npy")
        raise ParameterError(
            f"This input cannot be written as {self.output}. End the name in .csv, .tsv, .json, "
            ".jsonl, .parquet or .npy."
        )

    def deliver(self, file: "MatrixFile", filled: "Floats", conversion: str | None) -> list[str]:
        """Write the filled matrix, and return any notes on that."""
        import numpy as np

        from lacunar.cli.formats import WRITERS

        stream, notes = io.BytesIO(), list[str]()
        if conversion is None:
            content, notes = file.patched(filled)
            stream.write(content)
        elif conversion == "npy":
            np.save(stream, filled)
        elif self.output is None:
            replace(self, format=conversion).write(file.to_frame(filled))  # type: ignore[arg-type]
        else:
            WRITERS[conversion](file.to_frame(filled), stream)
        if self.output is None:
            sys.stdout.buffer.write(stream.getvalue())
            return notes
        is_packed = self.output.suffix.lower() == ".gz"
        with replacing(self.output) as out:
            out.write(gzip.compress(stream.getvalue(), mtime=0) if is_packed else stream.getvalue())
        return notes


def complete(
    matrix: Data,
    /,
    *,
    model: Literal["auto", "gaussian-em", "soft-impute"] = "auto",
    clip: bool | None = None,
    seed: int = 0,
    writing: FilledOptions = FilledOptions(),
    running: RunOptions = RunOptions(),
    reading: ReadOptions = ReadOptions(),
) -> None:
    """Fill the holes of a matrix, and say how large the errors are likely to be.

    Parameters
    ----------
    matrix
        A file with a line for each row and a field for each column, or - for standard input.
    model
        By default, the one that errs less on held-out cells.
    clip
        Keep filled cells within their column's observed range. By default, if that errs less.
    seed
        The seed that picks the held-out cells.
    """
    import numpy as np

    from lacunar.io.write_back.matrix_file import MatrixFile

    writing.check(matrix)
    imputer = _imputer(model, running.parameters()).set_params(
        clip="auto" if clip is None else clip, random_state=seed
    )
    imputer.check_params()
    with running.working():
        file = MatrixFile.open(matrix, **reading.keywords())
        conversion, (n_rows, n_columns) = writing.conversion(file, matrix), file.table.shape
        n_holes = n_rows * n_columns - file.table.n_cells
        size = f"{n_rows:,} x {n_columns:,} with {counted(n_holes, 'hole')}"
        running.tell(f"Read a matrix of {size}.", *map(_reworded, changes(file.table.notes)))
        filled = file.matrix.values
        if n_holes or writing.errors or writing.plot or writing.report:
            filled = np.asarray(imputer.fit_transform(file.matrix))
            running.tell(*imputer.summary().splitlines())
        else:
            running.tell("If a number such as 0 or 99 stands for a hole, name it with --missing.")
        _write_extras(imputer, file, writing)
        running.tell(*writing.deliver(file, filled, conversion))
    if writing.paths:
        running.tell(f"Wrote {', '.join(map(str, writing.paths))}.")


def _reworded(note: str) -> str:
    """What the reader leaves out of the matrix is still in the file that is written back."""
    if isinstance(note, Note) and note.topic in _KEPT:
        return f"{_KEPT[note.topic]} {note.value}"
    return note


def _imputer(name: Any, settings: dict[str, Any]) -> "Imputer":
    from lacunar import GaussianEM, Imputer, SoftImpute

    if not settings:
        return Imputer(model=name)
    if name == "auto":
        raise ParameterError("--set needs --model gaussian-em or --model soft-impute.")
    model = (GaussianEM() if name == "gaussian-em" else SoftImpute()).set_params(**settings)
    model.check_params()
    return Imputer(model=model)


def _write_extras(imputer: "Imputer", file: "MatrixFile", writing: FilledOptions) -> None:
    import numpy as np

    if writing.plot is not None:  # First, since there may be no path to draw.
        imputer.plot("path", writing.plot)
    if writing.errors is not None:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # Already given.
            errors = np.asarray(imputer.standard_errors(file.matrix))
        OutputOptions(output=writing.errors).write(file.to_frame(errors, everywhere=True))
    if writing.report is not None:
        name = Path(file.grid.source).name if file.grid else "the matrix"
        imputer.report(writing.report, title=f"Completion of {name}")


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
