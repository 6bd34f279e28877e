"""A file's fields as the frame that an imputer takes, and the way back to its cells."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Floats, Offsets
from lacunar.data.labels import Labels, plain, spelling
from lacunar.io.fields.numbers import NA_WORDS
from lacunar.io.grid import Grid, is_text
from lacunar.io.layouts.wide import Wide
from lacunar.io.options import Options
from lacunar.io.write_back.masked_matrix import MaskedMatrix

_NO_ANSWER = (NA_WORDS - {"none"}) | {"", "?", "."}  # "None" and "unknown" are answers.


class Filled(NamedTuple):
    """A file's numbers, and for each other field that changed, the line that each line copies."""

    numbers: Floats
    copies: dict[int, Offsets]


@dataclass(frozen=True)
class GridFrame:
    """The matrix of a wide file, with its other fields beside it.

    Attributes
    ----------
    others
        Those fields, by their position in the grid. Numbers that label the rows are the index.
    """

    matrix: MaskedMatrix
    others: dict[int, Any]
    lines: Offsets
    n_lines: int

    @classmethod
    def of(cls, grid: Grid, wide: Wide, options: Options) -> Self:
        """Take every field that `options` do not skip."""
        numbers, lines = MaskedMatrix.of_table(wide.table), np.array(wide.lines)
        names = dict(zip(wide.fields, map(spelling, numbers.columns), strict=True))
        taken, others, keys = set(names.values()), {}, []
        for j in sorted({*grid.usable(options.skip)} - {*wide.fields}):
            name = (grid.names[j] or "index") if grid.has_header else f"field {j + 1}"
            taken.add(name := f"{name}.{j}" if name in taken else name)
            field = _field(plain(grid.fields[j]).take(lines), options).rename(name)
            as_numbers = pd.to_numeric(field.iloc[:200].astype("string"), errors="coerce")
            if 2 * as_numbers.count() > field.iloc[:200].count():
                keys.append(pd.to_numeric(field, errors="coerce"))
            else:
                others[j], names[j] = field, name
        order = [names[j] for j in sorted(names)]

        def rebuilt(values: Floats) -> Any:
            block = pd.DataFrame(values, columns=[names[j] for j in wide.fields])
            frame = pd.concat([block, *others.values()], axis=1)[order]
            return frame.set_index(keys) if keys else frame

        matrix = replace(
            numbers, fields=Labels.of(order), rebuilt=rebuilt, frame=rebuilt(numbers.values)
        )
        return cls(matrix, others, lines, len(grid))

    def filled(self, frame: Any) -> Filled:
        """Read off a filled copy of the frame. A category is copied from a cell that holds it."""
        copies = {}
        for j, field in self.others.items():
            new = frame[field.name].reset_index(drop=True)
            if (is_new := (field.isna() & new.notna()).to_numpy()).any():
                codes = pd.factorize(new)[0]
                seen = np.flatnonzero(field.notna())[::-1]
                firsts = np.zeros(codes.max() + 1, np.int64)
                firsts[codes[seen]] = seen
                copies[j] = np.arange(self.n_lines)
                copies[j][self.lines[is_new]] = self.lines[firsts[codes[is_new]]]
        return Filled(frame[list(map(spelling, self.matrix.columns))].to_numpy(float), copies)


def _field(cells: pa.ChunkedArray, options: Options) -> Any:
    """Return a field for pandas, with null wherever its text stands for no value."""
    if not is_text(cells):
        return cells.to_pandas()
    cells = pc.utf8_trim_whitespace(cells)
    words = _NO_ANSWER | {str(word).strip().lower() for word in options.missing if word != "none"}
    pairs = pc.unique(cells).drop_null()
    if len(pairs) > 3 and pc.all(pc.match_substring_regex(pairs, "^[A-Z]{2}$")).as_py():
        words -= {"na"} - {str(word).lower() for word in options.missing}  # Namibia's code.
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(words)), None, cells).to_pandas()
