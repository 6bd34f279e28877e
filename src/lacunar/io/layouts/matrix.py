"""Bare matrices, dense or sparse. Their kind stays open until a model or the user settles it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Floats
from lacunar.compute.sparse.assemble import assemble, from_dense
from lacunar.data.kinds import kind_note, kind_of_values
from lacunar.data.labels import Labels
from lacunar.data.table import Guess, Kind, Table
from lacunar.io.fields.numbers import declares_na, without_codes
from lacunar.io.formats.matrices import require_shape
from lacunar.io.options import Options
from lacunar.runtime.errors import TableError, counted


def from_matrix(matrix: Any, source: str, options: Options) -> Table:
    """Label an array or a SciPy matrix 0, 1, 2 and so on. NaN and masked cells are absent."""
    is_sparse = hasattr(matrix, "tocoo")
    require_shape(matrix.shape, matrix.nnz if is_sparse else matrix.size, source)
    if matrix.dtype.kind not in "biuf":
        raise TableError(f"{source} holds {matrix.dtype}, but a table holds real numbers.")
    rows, columns = map(Labels.numbered, matrix.shape)
    if is_sparse:
        return _from_sparse(matrix.tocoo(), rows, columns, source, options)
    values = np.asarray(matrix)
    if np.ma.isMaskedArray(matrix):
        values = np.where(np.ma.getmaskarray(matrix), np.nan, values)
    values, unknown = _checked(values, source, options, lambda p: divmod(p, len(columns)))
    return dense_table(values, rows, columns, unknown)


def dense_table(
    values: Floats, rows: Labels, columns: Labels, first_unknown: str | None, holed: bool = False
) -> Table:
    """Make a table of the cells that are not NaN, as the kind that they look like.

    If `holed`, the others are known to be no zeros.
    """
    stored = ~np.isnan(values)
    table = Table(from_dense(values, stored), rows, columns, "ratings")
    is_full, present = table.n_cells == values.size, table.cells.values
    if is_full:
        is_counts = _are_counts(present)
    else:  # Blanks may be a pivot table's zeros, unless zeros are written out too.
        is_counts = bool(present.all()) and kind_of_values(present) == "counts"
    if not is_counts or first_unknown or holed:
        return _assumed(table, "ratings", Guess(first_unknown))
    table = table.without_zeros()
    return _assumed(table, "counts", Guess(n_nonzero=table.n_cells if is_full else None))


def _from_sparse(coo: Any, rows: Labels, columns: Labels, source: str, options: Options) -> Table:
    values, unknown = _checked(coo.data, source, options, lambda p: (coo.row[p], coo.col[p]))
    i, j = coo.row.astype(np.int32, copy=False), coo.col.astype(np.int32, copy=False)
    if (absent := np.isnan(values)).any():
        i, j, values = i[~absent], j[~absent], values[~absent]
    kind = options.kind or kind_of_values(values)
    kind = kind or ("counts" if _are_counts(values) else "ratings")
    cells = assemble(i, j, values, coo.shape, add=kind == "counts")
    # A zero that was stored on purpose must survive until the kind is settled.
    is_counts = kind == "counts" and not unknown and bool(cells.values.all())
    table = Table(cells, rows, columns, "ratings")
    table = _assumed(table, "counts" if is_counts else "ratings", Guess(unknown))
    if merged := len(values) - cells.size:
        rule = "they add up" if kind == "counts" else "the last wins"
        return table.noting(f"Merged {counted(merged, 'value')} of a repeated cell: {rule}.")
    return table


def _checked(
    values: NDArray[Any], source: str, options: Options, cell: Callable[[int], tuple[int, int]]
) -> tuple[Floats, str | None]:
    """Blank the values that mean "missing", refuse infinite ones, and find the first NaN."""

    def first(flagged: NDArray[np.bool_]) -> str | None:
        if not flagged.any():
            return None
        return "{}, row {}, column {},".format(source, *cell(int(flagged.argmax())))

    values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
    unknown = None if declares_na(options) else first(np.isnan(values))
    values = without_codes(values, options)
    if infinite := first(np.isinf(values)):
        raise TableError(f"{infinite} is infinite. Correct it, or make it NaN if it is missing.")
    return values, unknown


def _are_counts(values: Floats) -> bool:
    return bool((values >= 0).all() and (values == np.floor(values)).all())


def _assumed(table: Table, kind: Kind, guess: Guess) -> Table:
    table = replace(table, kind=kind, guess=guess)
    return table.noting(kind_note(kind, "unless the job expects otherwise"))
