"""`lacunar complete`: the same file back, with its holes filled."""

import gzip
import io
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from lacunar.cli.modelling import Repeated, RunOptions
from lacunar.cli.output import PAGES, SUFFIXES, OutputOptions, check_destination, check_figure
from lacunar.cli.reading import Data, ReadOptions, roles_line
from lacunar.data.notes import Note, changes
from lacunar.runtime.errors import DataWarning, ParameterError, counted
from lacunar.runtime.files import replacing

if TYPE_CHECKING:
    from lacunar.io.write_back.grid_frame import Filled
    from lacunar.io.write_back.matrix_file import MatrixFile
    from lacunar.selection.imputer.model import Imputer

_OWN_SUFFIXES = {"workbook": ".xlsx", "parquet": ".parquet"}
_KEPT = {"margin": "Passed through", "skipped": "Passed over"}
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
        With .html, write only the report.
    format
        Convert to this, whatever the suffix.
    errors
        Also write each cell's standard error to this file: csv, tsv, json, jsonl or parquet.
    intervals
        Also write a line for each filled cell, with its 90% interval, to such a file.
    draws
        Draw the holes this many times, for multiple imputation. The tables are stacked, with a
        first field `draw`. With {} in the output's name, each gets a file of its own.
    plot
        Also draw the held-out error along the penalty path, to a .png, .svg or .pdf file.
    report
        Also write an HTML page on the fills and their errors.
    """

    errors: Path | None = None
    intervals: Path | None = None
    draws: int | None = None
    plot: Path | None = None
    report: Path | None = None

    @property
    def paths(self) -> list[Path]:
        """The files that were asked for."""
        return [path for path in (*self.outputs, *self.extras) if path]

    @property
    def extras(self) -> list[Path]:
        """Those that describe the fills."""
        return [path for path in (self.errors, self.intervals, self.plot, self.report) if path]

    @property
    def outputs(self) -> list[Path | None]:
        """The files for the filled table: one, or one for each draw. None is standard output."""
        if not (self.draws and self.output and "{}" in self.output.name):
            return [self.output]
        numbers = (f"{k + 1:0{len(str(self.draws))}}" for k in range(self.draws))
        return [self.output.with_name(self.output.name.replace("{}", k)) for k in numbers]

    def check(self, *inputs: str | Path | None) -> None:
        """Refuse a destination that cannot work, before any time is spent."""
        from lacunar.runtime.parameters import Count, check_value

        check_value("--draws", self.draws, Count | None)
        if len({path.resolve() for path in self.paths}) < len(self.paths):
            raise ParameterError("Two outputs have the same name. Give each its own.")
        for path in self.paths:
            check_destination(path, *inputs)
        OutputOptions(output=self.errors).check()
        OutputOptions(output=self.intervals).check()
        check_figure(self.plot)

    def conversion(self, file: "MatrixFile", source: str) -> str | None:
        """Return the format to write, or None for the input's own."""
        if self.format:
            return self.format
        if self.output is None:
            return "table" if sys.stdout.isatty() else None if file.form == "text" else "csv"
        suffix = _suffix(self.output)
        if self.draws and self.outputs == [self.output] and suffix == ".xlsx":
            raise ParameterError(
                "A workbook holds one draw. Put {} in its name, or end it in .csv."
            )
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

    def deliver(
        self, file: "MatrixFile", tables: "list[Filled]", conversion: str | None
    ) -> list[str]:
        """Write the filled table or its draws, and return any notes on that."""
        import numpy as np
        import pandas as pd

        from lacunar.cli.formats import WRITERS

        if self.outputs != [self.output]:
            for path, table in zip(self.outputs, tables, strict=True):
                notes = replace(self, output=path, draws=None).deliver(file, [table], conversion)
            return notes
        stream, notes = io.BytesIO(), []
        if conversion is None and not self.draws:
            content, notes = file.patched(tables[0])
            stream.write(content)
        elif conversion == "npy":
            np.save(
                stream, [table.numbers for table in tables] if self.draws else tables[0].numbers
            )
        else:
            frame = pd.concat(map(file.to_frame, tables), ignore_index=True)
            if self.draws:
                name = "draw" + "_" * sum(str(name).rstrip("_") == "draw" for name in frame)
                frame.insert(0, name, np.arange(len(frame)) * self.draws // len(frame) + 1)
            if self.output is None:
                replace(self, format=conversion).write(frame)  # type: ignore[arg-type]
            else:
                WRITERS[conversion or SUFFIXES.get(_suffix(self.output), "csv")](frame, stream)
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
    time: Repeated = (),
    group: Repeated = (),
    category: Repeated = (),
    clip: bool | None = None,
    seed: int = 0,
    writing: FilledOptions = FilledOptions(),
    running: RunOptions = RunOptions(),
    reading: ReadOptions = ReadOptions(),
) -> None:
    """Fill the holes of a table, and say how large the errors are likely to be.

    Parameters
    ----------
    matrix
        A file with a line for each row and a field for each column, or - for standard input.
    model
        Fill the numbers by one model alone. By default, that is only for a wide or sparse matrix.
    time
        The field that orders the rows, or "none". Repeat it for year and month, say.
    group
        The field whose rows belong together, such as a town's, or "none". Repeat it for several.
    category
        A field whose numbers only name categories. Repeat it for several.
    clip
        Keep filled cells within their field's observed range. By default, natural limits hold.
    seed
        The seed that picks the held-out cells, the trees and the draws.
    """
    import numpy as np
    import pandas as pd

    from lacunar.io.write_back.matrix_file import MatrixFile

    is_page = writing.output is not None and writing.output.suffix.lower() in PAGES
    if is_page and (writing.report or writing.draws):
        raise ParameterError("-o names a report, so give neither --report nor --draws.")
    writing = replace(writing, output=None, report=writing.output) if is_page else writing
    writing.check(matrix)
    imputer = _imputer(model, running.parameters()).set_params(
        time=_fields([*time, *filter(None, [reading.time_field])]),
        group=_fields(group),
        categories=tuple(category),
        clip="auto" if clip is None else clip,
        random_state=seed,
    )
    imputer.check_params()
    with running.working():
        file = MatrixFile.open(matrix, **replace(reading, time_field=None).keywords())
        conversion, source = writing.conversion(file, matrix), file.matrix
        cells = source.values if source.frame is None else source.frame
        n_holes, notes = int(np.asarray(pd.isna(cells)).sum()), _notes(file)
        size = "{:,} x {:,}".format(*cells.shape)
        running.tell(f"Read a table of {size} with {counted(n_holes, 'hole')}.", *notes)
        if file.grid is None:  # A wide file comes back whole, so none of its fields was chosen.
            running.tell(*filter(None, [roles_line(file.table, of_users=False)]))
        if n_holes or writing.extras:
            running.tell(*imputer.fit(source).summary().splitlines())
            results = (
                imputer.sample(source, writing.draws)
                if writing.draws
                else []
                if is_page
                else [imputer.transform(source)]
            )
        else:
            running.tell("If a number such as 0 or 99 stands for a hole, name it with --missing.")
            results = [cells] * (writing.draws or 1)
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # Already given.
            _write_extras(imputer, file, writing, notes)
        if not is_page:
            running.tell(*writing.deliver(file, list(map(file.filled, results)), conversion))
    if writing.paths:
        running.tell(f"Wrote {', '.join(map(str, writing.paths))}.")


def _fields(names: Sequence[str]) -> Any:
    return None if list(names) == ["none"] else list(names) or "auto"


def _notes(file: "MatrixFile") -> list[str]:
    """What the reader leaves out of its matrix is still in the file, and may be filled too."""
    return [
        f"{_KEPT[note.topic]} {note.value}"
        if isinstance(note, Note) and note.topic in _KEPT
        else note
        for note in changes(file.table.notes)
        if getattr(note, "topic", None) != "unused"
    ]


def _imputer(name: Any, settings: dict[str, Any]) -> "Imputer":
    from lacunar import GaussianEM, Imputer, SoftImpute

    if not settings:
        return Imputer(model=name)
    if name == "auto":
        raise ParameterError("--set needs --model gaussian-em or --model soft-impute.")
    model = (GaussianEM() if name == "gaussian-em" else SoftImpute()).set_params(**settings)
    model.check_params()
    return Imputer(model=model)


def _write_extras(
    imputer: "Imputer", file: "MatrixFile", writing: FilledOptions, notes: list[str]
) -> None:
    import numpy as np

    from lacunar.io.write_back.grid_frame import Filled

    if writing.plot is not None:  # First, since there may be no path to draw.
        imputer.plot("path", writing.plot)
    if writing.errors is not None:
        errors = Filled(np.asarray(imputer.standard_errors(file.matrix)), {})
        OutputOptions(output=writing.errors).write(file.to_frame(errors, everywhere=True))
    if writing.intervals is not None:
        lines = imputer.intervals()
        lines = lines.astype({"value": str}) if lines.value.dtype == object else lines
        OutputOptions(output=writing.intervals).write(lines)
    if writing.report is not None:
        name = Path(file.grid.source).name if file.grid else file.table.name
        imputer.report(writing.report, name=name, notes=notes)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
