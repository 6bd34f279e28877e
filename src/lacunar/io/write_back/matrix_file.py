"""A file that holds a matrix with holes, opened so that it can be given back with them filled."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from operator import ne
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.sparse.assemble import from_dense
from lacunar.data.kinds import as_kind
from lacunar.data.labels import Labels, plain
from lacunar.data.notes import Decision, Note, option
from lacunar.data.table import Table
from lacunar.io.fields.names import names_roles
from lacunar.io.fields.numbers import NA_WORDS, to_numbers
from lacunar.io.fields.profile import Profile
from lacunar.io.formats.databases import database_at
from lacunar.io.formats.files import named_stream, read_bytes
from lacunar.io.formats.labelled import with_categories_in_words
from lacunar.io.formats.sources import Matrix, open_source, within_memory
from lacunar.io.grid import Grid
from lacunar.io.layouts.detection import LONGEST_RECORD, Fields
from lacunar.io.layouts.wide import Wide, read_wide
from lacunar.io.options import NO_FIELD, Options
from lacunar.io.read import as_table
from lacunar.io.write_back import cell_edits, number_style
from lacunar.io.write_back.grid_frame import Filled, GridFrame
from lacunar.io.write_back.masked_matrix import MaskedMatrix
from lacunar.runtime.errors import ParameterError, TableError

if TYPE_CHECKING:
    import pandas as pd

Form = Literal["text", "workbook", "parquet", "other"]


@dataclass(frozen=True, eq=False)
class MatrixFile:
    """The numbers of a file, and where each came from. Long input has no `grid` to go back to."""

    table: Table
    data: bytes = b""
    grid: Grid | None = None
    wide: Wide | None = None
    options: Options = Options()

    @classmethod
    def open(cls, source: str, **given: Any) -> Self:
        """Read a path or "-" with the options of `lacunar.read`. The layout is wide by default."""
        options = Options.of(**given)
        if options.kind == "counts" or options.layout == "baskets":
            raise ParameterError(
                "Counts and baskets have no holes to fill: an absent cell is zero."
            )
        if source.startswith("example:") or Path(source).is_dir():
            return cls(as_table(source, "ratings", **given))
        with within_memory(source):
            data = None if database_at(source) else read_bytes(source)

            def opened() -> Any:
                return source if data is None else named_stream(data, source)

            grid = open_source(opened(), replace(options, layout="wide"))
            if not isinstance(grid, Matrix) and not len(grid):
                raise TableError(f"{grid.source} has no lines of data.")
            if isinstance(grid, Matrix) or _is_long(grid, options):
                return cls(as_table(opened(), "ratings", **given))
            wide = _read(grid := with_categories_in_words(grid), options)
            return cls(wide.table, data or b"", grid, wide, options)

    @cached_property
    def matrix(self) -> MaskedMatrix:
        """What an imputer is given: the numbers, with any other fields beside them."""
        return MaskedMatrix.of(self.table) if self.grid is None else self._frame.matrix

    def filled(self, result: Any) -> Filled:
        """Take an imputer's result. Numbers that were typed get their own field's decimals."""
        if self.grid is None:
            return Filled(np.asarray(result), {})
        numbers, copies = self._frame.filled(result)
        holes, numbers = np.isnan(self.matrix.values), numbers.copy()
        for k in np.flatnonzero(holes.any(axis=0) & (not self.grid.is_typed)):
            own = holes[:, k]
            numbers[own, k] = number_style.rounded(numbers[own, k], numbers[~own, k])
        return Filled(numbers, copies)

    @property
    def form(self) -> Form:
        """The kind of file that `patched` returns. It cannot return an "other" one."""
        if self.grid is None:
            return "other"
        if self.grid.is_typed:
            return "parquet" if self.data.startswith(b"PAR1") else "other"
        if self.decision("sheet") is None:
            return "text"
        return "workbook" if b"xl/workbook.xml" in self.data else "other"

    def decision(self, name: str) -> Any:
        """Return the value that the reader chose for an option, or None."""
        decisions = (note for note in self.table.notes if isinstance(note, Decision))
        return next((note.value for note in decisions if note.topic == name), None)

    def patched(self, filled: Filled) -> tuple[bytes, list[str]]:
        """Return the file with `filled` in its holes, and notes on what else to know."""
        assert self.grid is not None
        if self.form == "parquet":
            return cell_edits.patch_parquet(self.data, self._changed_fields(filled)), []
        patches = self._patches(filled, as_text=self.form == "text")
        if self.form == "workbook":
            return cell_edits.patch_workbook(self.data, self.grid, patches)
        return cell_edits.patch_text(self.data, self.grid, self.options, patches)

    def to_frame(self, filled: Filled, *, everywhere: bool = False) -> "pd.DataFrame":
        """Return all fields, with `filled` in the holes, or else in every cell of the matrix."""
        import pandas as pd

        if self.grid is None:
            frame = pd.DataFrame(filled.numbers, columns=list(map(str, self.table.columns)))
            if self.table.rows != list(range(len(frame))):
                frame.insert(0, "", self.table.rows.to_pandas())
            return frame
        fields = dict(enumerate(self.grid.fields)) | self._changed_fields(filled, everywhere)
        order = sorted(fields, key=partial(ne, self.grid.index))  # The row labels come first.
        names = [self.grid.names[j] for j in order]
        names = [f"{name}.{k}" if name in names[:k] else name for k, name in enumerate(names)]
        table = pa.table([fields[j] for j in order], names)
        result: pd.DataFrame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        return result

    @cached_property
    def _frame(self) -> GridFrame:
        assert self.grid is not None
        assert self.wide is not None
        return GridFrame.of(self.grid, self.wide, self.options)

    def _changed_fields(self, filled: Filled, everywhere: bool = False) -> dict[int, pa.Array]:
        grid, wide, values = self.grid, self.wide, filled.numbers
        assert grid is not None
        assert wide is not None
        changed = {j: plain(grid.fields[j]).take(lines) for j, lines in filled.copies.items()}
        if not everywhere and any(
            isinstance(n, Note) and n.topic == "flags" for n in self.table.notes
        ):
            return changed | self._flagged_fields(filled)
        for k, j in enumerate(wide.fields):
            if everywhere:
                numbers = np.full(len(grid), np.nan)
            elif grid.is_typed and not np.isnan(self.matrix.values[:, k]).any():
                continue
            elif len(wide.lines) == len(grid):
                numbers = np.empty(len(grid))
            else:  # A line of totals keeps its own.
                at = partial(grid.at, field=j)
                numbers = to_numbers(grid.fields[j], at, self.options, grid.decimal).values.copy()
            numbers[wide.lines] = values[:, k]
            changed[j] = pa.array(numbers, from_pandas=True)
        return changed

    def _flagged_fields(self, filled: Filled) -> dict[int, pa.Array]:
        """Return the numbers as text, since a letter after one would otherwise be lost."""
        assert self.grid is not None
        fields = {
            j: pc.utf8_trim_whitespace(field).to_pylist()
            for j, field in enumerate(self.grid.fields)
        }
        for line, places, new in self._patches(Filled(filled.numbers, {}), as_text=True):
            for j, cell in zip(places, new, strict=True):
                old = fields[j][line] or ""
                fields[j][line] = cell + old[1:] * old.startswith(":")
        return {
            j: pa.array(cells, pa.string()) for j, cells in fields.items() if j not in filled.copies
        }

    def _patches(self, filled: Filled, as_text: bool) -> cell_edits.Patches:
        """Yield each line that has holes, in order, with the new cell for each of their fields."""
        grid, wide = self.grid, self.wide
        assert grid is not None
        assert wide is not None
        is_new, all_lines = (
            np.isnan(self.matrix.values) & ~np.isnan(filled.numbers),
            np.array(wide.lines),
        )
        mark = as_text and (self.options.decimal or number_style.mark_of(grid, wide.fields))
        parts = []
        for k in np.flatnonzero(is_new.any(axis=0)):
            j, numbers = wide.fields[k], filled.numbers[is_new[:, k], k]
            new = number_style.written(numbers, grid.fields[j], mark) if mark else numbers
            parts.append((all_lines[is_new[:, k]], j, new.tolist()))
        for j, sources in filled.copies.items():
            own = np.flatnonzero(sources != np.arange(len(sources)))
            parts.append((own, j, list(map(cell_edits.Copy, sources[own].tolist()))))
        if not parts:
            return
        lines = np.concatenate([part[0] for part in parts])
        cells = [(j, cell) for _, j, new in parts for cell in new]
        order = np.argsort(lines, kind="stable")
        changed, starts = np.unique(lines[order], return_index=True)
        for line, (start, stop) in zip(changed.tolist(), pairwise([*starts, None]), strict=True):
            places, new_cells = zip(*(cells[k] for k in order[start:stop]), strict=True)
            yield line, list(places), list(new_cells)


def _is_long(grid: Grid, options: Options) -> bool:
    """Say whether each line is one cell. With more fields than a record has, it never is."""
    if options.layout or options.column is not None or options.value is not None:
        return options.layout != "wide"
    if len(grid.usable(options.skip)) > LONGEST_RECORD:
        return False
    try:
        is_long = Fields(grid, options).layout() == "long"
    except TableError:
        return False
    if is_long and names_roles(grid.names) < 2 and grid.has_header:
        if any(Profile(field).is_numeric and _has_holes(field) for field in grid.fields):
            return False  # The holes of a long file are the lines that it lacks.
        raise TableError(
            f"{grid.source} could hold one cell a line (row, column, value) or be a matrix. "
            f"Pass {option('layout', 'long')} or {option('layout', 'wide')}."
        )
    return is_long


def _has_holes(field: pa.ChunkedArray) -> bool:
    words = (str(cell).strip().lower() for cell in pc.unique(plain(field)).to_pylist())
    return not NA_WORDS.isdisjoint(words)


def _read(grid: Grid, options: Options) -> Wide:
    """Read the numbers. A file of categories alone has a matrix with no columns."""
    grid = _for_reading(grid, options)
    options = replace(options, row=NO_FIELD) if grid.index is None else options
    profiles = Fields(grid, options).content
    if len(profiles) > 1 and not any(p.is_numeric for j, p in profiles.items() if j != grid.index):
        nothing = np.empty((len(grid), 0))
        cells, rows = from_dense(nothing, nothing > 0), Labels.numbered(len(grid))
        return Wide(Table(cells, rows, Labels.of([]), "ratings", notes=grid.notes), list(rows), [])
    wide = read_wide(grid, options)
    return replace(wide, table=as_kind(wide.table, "ratings", "as the job expects"))


def _for_reading(grid: Grid, options: Options) -> Grid:
    """Hide what would keep the reader from every line: labels that repeat or are missing.

    Fields of true and false become text too, since they are categories.
    """
    detected, fields = Fields(grid, options), list(grid.fields)
    label = detected.label_field()
    for j, content in detected.content.items():
        if {cell.lower() for cell in content.cells if cell} & {"true", "false"} and j != label:
            fields[j] = pa.chunked_array([pa.repeat("text", len(grid))])
    if label is None:
        return replace(grid, fields=fields)
    names = [str(name or "").strip() for name in grid.fields[label].to_pylist()]
    if "" in names or len(set(names)) < len(names) or {"NA", "NULL"} & set(names):
        fields[label] = pa.chunked_array(
            [[f"{name} (row {k})".strip() for k, name in enumerate(names, 1)]]
        )
    return replace(grid, fields=fields, index=label)
