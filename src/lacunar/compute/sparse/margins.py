"""Sums along rows, and shifting and scaling cells by row and by column."""

import numpy as np
from numpy.typing import DTypeLike

from lacunar.compute.kernel import Floats, Indices, Offsets, kernel
from lacunar.compute.simd import at
from lacunar.compute.sparse.cells import Cells, PerRow, Written


def margin(length: int, shift: Floats | float = 0.0, factor: Floats | float = 1.0) -> Floats:
    """Return a (shift, factor) pair for each row, or each column, for the functions below."""
    out = np.empty((length, 2))
    out[:, 0], out[:, 1] = shift, factor
    return out


def standardised(cells: Cells, rows: Floats, columns: Floats, dtype: DTypeLike) -> Cells:
    """Return `(value - row shift - column shift) * row factor * column factor` for each cell."""
    return cells.map(_standardise, rows, columns, dtype=dtype)


def scaled(
    cells: Cells,
    rows: Floats | float = 1.0,
    columns: Floats | float = 1.0,
    dtype: DTypeLike | None = None,
) -> Cells:
    """Return `value * row factor * column factor` for each cell, in its precision or `dtype`."""
    n_rows, n_columns = cells.shape
    margins = margin(n_rows, factor=rows), margin(n_columns, factor=columns)
    return standardised(cells, *margins, cells.dtype if dtype is None else dtype)


def in_units(cells: Cells, origin: float, unit: float) -> Cells:
    """Return `(value - origin) / unit` for each cell, in float32."""
    return cells.apply(lambda values: ((values - np.float64(origin)) / unit).astype(np.float32))


def row_moments(cells: Cells, shifts: Floats, columns: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each row's sums of g, g r and (g r)².

    g is a cell's column factor, and r its value less its row's and its column's shifts.
    """
    out = np.empty((cells.shape[0], 3))
    cells.run(_sum_rows, PerRow(shifts), columns, Written(out))
    return out[:, 0], out[:, 1], out[:, 2]


def sum_of_squares(cells: Cells) -> float:
    """Return the sum of the squared values."""
    return float(cells.run(_sum_squares))


@kernel
def _standardise(
    indptr: Offsets, indices: Indices, values: Floats, out: Floats, rows: Floats, columns: Floats
) -> None:
    for i in range(len(rows)):
        shift, factor = rows[i, 0], rows[i, 1]
        for p in range(indptr[i], indptr[i + 1]):
            j = 2 * at(indices, p)
            out[np.uint64(p)] = (
                (at(values, p) - shift - at(columns, j)) * factor * at(columns, j + 1)
            )


@kernel
def _sum_rows(
    indptr: Offsets, indices: Indices, values: Floats, shifts: Floats, columns: Floats, out: Floats
) -> None:
    for i in range(len(shifts)):
        shift, weight, first, second = shifts[i], 0.0, 0.0, 0.0
        for p in range(indptr[i], indptr[i + 1]):
            j = 2 * at(indices, p)
            value = (at(values, p) - shift - at(columns, j)) * at(columns, j + 1)
            weight += at(columns, j + 1)
            first += value
            second += value * value
        out[i, 0], out[i, 1], out[i, 2] = weight, first, second


@kernel
def _sum_squares(indptr: Offsets, indices: Indices, values: Floats) -> float:
    result = 0.0
    for p in range(indptr[0], indptr[-1]):
        result += np.float64(at(values, p)) * at(values, p)
    return result
