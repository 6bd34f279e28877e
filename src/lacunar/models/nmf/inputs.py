"""What NMF is fitted to: a table with no negative cell, and the cells' weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.sparse.assemble import assemble
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin, row_moments
from lacunar.compute.sparse.pairs import ABSENT, locate
from lacunar.data.kinds import as_kind, is_bare_sparse, sparse_as_counts
from lacunar.data.labels import UNKNOWN
from lacunar.data.table import Table
from lacunar.estimator.completion import is_unlabelled
from lacunar.estimator.transformer import as_samples
from lacunar.io.options import option
from lacunar.runtime.errors import ParameterError, TableError, counted, listed, warn


def are_pairs(source: Any, y: Any, *, if_unclear: bool = True) -> bool:
    """Tell (user, item) pairs and their values from a matrix and a pipeline's target.

    Two fields of whole numbers, with no telling names, could be either.
    """
    from pandas.api.types import infer_dtype

    from lacunar.io.fields.names import names_roles

    if isinstance(source, Table) or hasattr(type(source), "tocsr"):
        return False
    shape = source.shape if hasattr(source, "shape") else np.asarray(source, object).shape
    if len(shape) != 2:
        return True
    if shape[1] <= 3 and names_roles(list(map(str, getattr(source, "columns", ())))) > 1:
        return True
    if shape[1] != 2:
        return False
    cells = np.asarray(source).ravel()
    if infer_dtype(cells) not in ("integer", "floating", "mixed-integer-float"):
        return True
    is_whole = not np.any(cells.astype(np.float64) % 1 > 0)
    return if_unclear and is_whole and infer_dtype(np.ravel(y)) != "string"


def non_negative_table(source: Any, *, is_samples: bool = False) -> Table:
    """Read `source`. The absent cells of a bare sparse matrix are zeros, unless it holds stars.

    In a pipeline's samples they are always zeros, as for the other steps.
    """
    from lacunar.io.read import as_table

    table = as_table(as_samples(source) if is_samples else source, None)
    check_signs(table)
    if is_samples and is_bare_sparse(table):
        return as_kind(table, "counts", "as in a sparse matrix")
    table = sparse_as_counts(table)
    if is_bare_sparse(table):
        warn(
            "The values of the sparse matrix look like stars, so an absent cell is taken as "
            f"unknown. Read it with {option('kind', 'ratings')} to confirm that, or with "
            f"{option('kind', 'counts')} for zeros."
        )
    return table


def check_signs(table: Table) -> None:
    """Refuse a table with a negative cell, wherever its cells live."""
    if table.scale.lowest < 0:
        negative = table.cells.where(lambda values: values < 0)
        row = np.flatnonzero(negative.counts)[:1].astype(np.int32)
        refuse_negative(negative.take(row), table.rows.take(row), table.columns)


def refuse_negative(cells: Cells, rows: Any, columns: Any) -> None:
    """Name the first cell below 0, if there is one. `rows` is None for a history."""
    if cells.size and cells.values.min() < 0:
        p = int(np.argmax(cells.values < 0))
        row = "the history" if rows is None else f"row {listed([rows[cells.row_indices()[p]]])}"
        raise TableError(
            f"NMF needs cells of at least 0, but in {row}, column "
            f"{listed([columns[int(cells.indices[p])]])} is {cells.values[p]:g}. "
            "Shift the values, or choose a model that takes any sign, such as SoftImpute or SVD."
        )


def group_scales(table: Table, names: Sequence[Any] | None, weight: float, loss: str) -> Floats:
    """Return the scales by which columns take on their groups' weights."""
    n_rows, n_columns = table.shape
    if names is None:
        return np.ones(n_columns)
    if len(names) != n_columns:
        raise ParameterError(
            f"column_groups has {counted(len(names), 'name')}, and the table has "
            f"{counted(n_columns, 'column')}. Give one for each."
        )
    groups = np.unique(list(map(str, names)), return_inverse=True)[1]
    power = 1 if loss == "kl" else 2
    moments = row_moments(table.cells.T, np.zeros(n_columns), margin(n_rows))[power]
    sizes = np.bincount(groups, moments)[groups]
    if not sizes.all():
        raise TableError("A group of columns holds only zeros, so it cannot be given a weight.")
    weights = np.where(groups == groups[0], 1, weight * sizes[0] / sizes)
    scales: Floats = weights ** (1 / power)
    return scales


def with_weights(table: Table, source: Any) -> tuple[Cells, Cells]:
    """Return the cells that need a weight, and their weights. One that is not listed weighs 1."""
    given, cells = _read_weights(table, source), table.cells
    if table.kind == "counts":  # A zero with a weight must be stored.
        rows = np.concatenate([cells.row_indices(), given.row_indices()])
        columns = np.concatenate([cells.indices, given.indices])
        values = np.concatenate([cells.values, np.zeros(given.size)])
        cells = assemble(rows, columns, values, table.shape, add=True)
    places = locate(given, cells.row_indices(), cells.indices)
    weights = np.where(places == ABSENT, 1, given.values[places]).astype(np.float64)
    if not weights.any():
        raise ParameterError("Every cell has the weight 0, which leaves nothing to fit.")
    return cells, Cells(cells.indptr, cells.indices, weights, cells.shape[1])


def _read_weights(table: Table, source: Any) -> Cells:
    from lacunar.io.read import as_table

    shape = getattr(source, "shape", None)
    is_wide = shape == table.shape and hasattr(source, "iloc")
    given = as_table(source, "ratings", kind="ratings", layout="wide" if is_wide else None)
    if is_unlabelled(source) or isinstance(source, list):
        if given.shape != table.shape:
            raise ParameterError(f"The weights have shape {given.shape}, the table {table.shape}.")
        given = replace(given, rows=table.rows, columns=table.columns)
    rows, columns = table.rows.find(given.rows), table.columns.find(given.columns)
    for labels, places in (given.rows, rows), (given.columns, columns):
        if unknown := labels.take(np.flatnonzero(places == UNKNOWN)):
            raise ParameterError(f"The weights name {listed(unknown)}, which the table lacks.")
    cells = given.cells
    if not cells.size or cells.values.min() < 0:
        raise ParameterError("The weights must be numbers of at least 0.")
    if cells.size < table.shape[0] * table.shape[1] and (cells.values == 1).all():
        raise ParameterError(
            "Every listed weight is 1, and so is that of a cell that is not listed. "
            "To leave cells out, list them with the weight 0, or make them NaN."
        )
    triples = rows[cells.row_indices()], columns[cells.indices], cells.values
    return assemble(*triples, table.shape, add=False)
