"""A file that holds a matrix with holes, opened so that it can be given back with them filled."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import ne
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lacunar.compute.kernel import Floats
from lacunar.data.kinds import as_kind
from lacunar.data.notes import Decision, option
from lacunar.data.table import Table
from lacunar.io.fields.names import names_roles
from lacunar.io.fields.numbers import decimal_mark, to_numbers
from lacunar.io.formats.databases import database_at
from lacunar.io.formats.files import named_stream, read_bytes
from lacunar.io.formats.sources import Matrix, open_source, within_memory
from lacunar.io.grid import Grid
from lacunar.io.layouts.detection import LONGEST_RECORD, Fields
from lacunar.io.layouts.wide import Wide, read_wide
from lacunar.io.options import Options
from lacunar.io.read import as_table
from lacunar.io.write_back import cell_edits
from lacunar.io.write_back.masked_matrix import MaskedMatrix
from lacunar.runtime.errors import ParameterError, TableError

if TYPE_CHECKING:
    import pandas as pd

Form = Literal["text", "workbook", "parquet", "other"]

# A filled cell is rounded to this many digits, counted from the first of its column's standard
# deviation. A judgement: far finer than any estimate's error, and still short enough to read.
_DIGITS = 6
_DIGIT = re.compile(r"\d")
_UNITS = re.compile(r"([$€£¥] ?)?[^$€£¥%]*?(\s?[$€£¥%])?")


@dataclass(frozen=True, eq=False)
class MatrixFile:
    """The numbers of a file, and where each came from. Long input has no `grid` to go back to."""

    table: Table
    matrix: MaskedMatrix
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
            return cls._of_table(as_table(source, "ratings", **given))
        with within_memory(source):
            data = None if database_at(source) else read_bytes(source)

            def opened() -> Any:
                return source if data is None else named_stream(data, source)

            grid = open_source(opened(), replace(options, layout="wide"))
            if not isinstance(grid, Matrix) and not len(grid):
                raise TableError(f"{grid.source} has no lines of data.")
            if isinstance(grid, Matrix) or _is_long(grid, options):
                return cls._of_table(as_table(opened(), "ratings", **given))
            wide = read_wide(_for_reading(grid, options), options)
            table = as_kind(wide.table, "ratings", "as the job expects")
            return cls(table, MaskedMatrix.of_table(table), data or b"", grid, wide, options)

    @classmethod
    def _of_table(cls, table: Table) -> Self:
        return cls(table, MaskedMatrix.of(table))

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

    def patched(self, filled: Floats) -> tuple[bytes, list[str]]:
        """Return the file with `filled` in its holes, and notes on what else to know."""
        assert self.grid is not None
        if self.form == "parquet":
            return cell_edits.patch_parquet(self.data, self._changed_fields(filled)), []
        patches = self._patches(filled, as_text=self.form == "text")
        if self.form == "workbook":
            return cell_edits.patch_workbook(self.data, self.grid, patches)
        return cell_edits.patch_text(self.data, self.grid, self.options, patches)

    def to_frame(self, values: Floats, *, everywhere: bool = False) -> "pd.DataFrame":
        """Return all fields, with `values` in the holes, or else in every cell of the matrix."""
        import pandas as pd

        if self.grid is None:
            frame = pd.DataFrame(values, columns=list(map(str, self.table.columns)))
            if self.table.rows != list(range(len(values))):
                frame.insert(0, "", self.table.rows.to_pandas())
            return frame
        fields = dict(enumerate(self.grid.fields)) | self._changed_fields(values, everywhere)
        order = sorted(fields, key=partial(ne, self.grid.index))  # The row labels come first.
        names = [self.grid.names[j] for j in order]
        names = [f"{name}.{k}" if name in names[:k] else name for k, name in enumerate(names)]
        table = pa.table([fields[j] for j in order], names)
        result: pd.DataFrame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        return result

    def _changed_fields(self, values: Floats, everywhere: bool = False) -> dict[int, pa.Array]:
        grid, wide, changed = self.grid, self.wide, {}
        assert grid is not None
        assert wide is not None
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

    def _patches(self, filled: Floats, as_text: bool) -> cell_edits.Patches:
        """Yield each line that has holes, in order, with the new cell for each of their fields."""
        grid, wide = self.grid, self.wide
        assert grid is not None
        assert wide is not None
        is_new = np.isnan(self.matrix.values) & ~np.isnan(filled)
        rounded = filled.copy()
        for k in np.flatnonzero(is_new.any(axis=0)):
            rounded[:, k] = _rounded(filled[:, k], self.matrix.values[~is_new[:, k], k])
        rows, columns = np.nonzero(is_new)
        cells: NDArray[Any] = rounded[rows, columns]
        if as_text:
            cells = _written(cells, self.options.decimal or _decimal_mark(grid, wide.fields))
            signs = np.array([_units(grid.fields[j]) for j in wide.fields], object)
            if signs.any():
                cells = signs[columns, 0] + cells + signs[columns, 1]
        fields, new = np.array(wide.fields)[columns], np.cumsum(is_new.sum(axis=1)).tolist()
        for line, (start, stop) in zip(wide.lines, pairwise([0, *new]), strict=True):
            if start < stop:
                yield line, fields[start:stop].tolist(), cells[start:stop].tolist()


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
        raise TableError(
            f"{grid.source} could hold one cell a line (row, column, value) or be a matrix. "
            f"Pass {option('layout', 'long')} or {option('layout', 'wide')}."
        )
    return is_long


def _for_reading(grid: Grid, options: Options) -> Grid:
    """Hide what would keep the reader from every line: labels that repeat or are missing.

    Fields of true and false become text too, since no fraction belongs in them.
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


def _rounded(numbers: Floats, observed: Floats) -> Floats:
    if (spread := float(observed.std())) <= 1e-12 * np.abs(observed).max():
        return numbers
    return numbers.round(max(_DIGITS - 1 - int(np.floor(np.log10(spread))), 0)) + 0.0


def _written(numbers: Floats, mark: str) -> NDArray[np.object_]:
    texts = pa.array(numbers).cast(pa.string())
    # 1.234 could be read as 1234, and 1.2340 cannot.
    zeros = pc.if_else(pc.equal(pc.utf8_slice_codeunits(texts, -4, -3), "."), "0", "")
    texts = pc.replace_substring(pc.binary_join_element_wise(texts, zeros, ""), ".", mark)
    return np.asarray(texts, object)


def _sample(field: pa.ChunkedArray) -> Iterator[str]:
    return map(str.strip, filter(_DIGIT.search, field.drop_null()[:200].to_numpy()))


def _units(field: pa.ChunkedArray) -> tuple[str, ...]:
    """Return the currency or per cent signs that stand around all of a field's numbers."""
    matches = map(_UNITS.fullmatch, _sample(field))
    units = (match.groups("") if match else ("", "") for match in matches)
    first = next(units, ("", ""))
    return first if any(first) and all(unit == first for unit in units) else ("", "")


def _decimal_mark(grid: Grid, fields: list[int]) -> str:
    """Return the mark of the first field that shows one."""
    marks = (decimal_mark(_sample(grid.fields[j])) for j in fields)
    return next(filter(None, marks), grid.decimal or ".")
