"""The numbers of an array or frame as a dense matrix with NaN holes, and the way back."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.sparse.assemble import from_dense
from lacunar.data.labels import Labels, spelling
from lacunar.data.table import Table
from lacunar.io.read import as_table
from lacunar.runtime.errors import TableError, listed
from lacunar.runtime.memory import require_memory


@dataclass(frozen=True, eq=False)
class MaskedMatrix:
    """A matrix with holes. Unlike the reader, this takes a frame by its types and guesses nothing.

    Attributes
    ----------
    fields
        The names of all the source's fields, numeric or not, or None for a bare matrix.
    rebuilt
        Returns the source with other values in place of these.
    frame
        All the fields, if the source has any besides a matrix.
    series
        The source, if it was a lone field.
    """

    values: Floats
    rows: Labels
    columns: Labels
    fields: Labels | None
    rebuilt: Callable[[Floats], Any]
    frame: Any = None
    series: Any = None

    @classmethod
    def of(cls, source: Any, numeric: Labels | None = None) -> Self:
        """Take an array, a frame, a series, or anything that `read` takes.

        A frame's fields that `numeric` names count as numbers even if they hold only None.
        """
        if isinstance(source, cls):
            return source
        if hasattr(source, "__arrow_c_stream__") and not hasattr(source, "iloc"):
            source = _to_pandas(source)
        if hasattr(source, "iloc"):
            if source.ndim == 1:
                return replace(cls._of_pandas(source.to_frame(), numeric), series=source)
            return cls._of_pandas(source, numeric)
        table = as_table(source, "ratings")
        if table.kind != "ratings":
            raise TableError("This table holds counts, so it has no holes: an absent cell is zero.")
        return cls.of_table(table)

    @classmethod
    def of_table(cls, table: Table) -> Self:
        """Spread out a table of ratings."""
        n_rows, n_columns = table.shape
        job = f"The full {n_rows:,} x {n_columns:,} matrix"
        require_memory(48 * n_rows * n_columns, job, "Fit SoftImpute, and predict what you need.")
        values = np.full(table.shape, np.nan)
        values[table.cells.row_indices(), table.cells.indices] = table.cells.values
        fields = None if table.columns == list(range(n_columns)) else table.columns
        labelled = cls(values, table.rows, table.columns, fields, np.asarray).labelled
        return cls(values, table.rows, table.columns, fields, labelled)

    @classmethod
    def _of_pandas(cls, frame: Any, numeric: Labels | None) -> Self:
        if len(set(map(spelling, frame.columns))) < frame.shape[1]:
            repeated = list(frame.columns[frame.columns.astype(str).duplicated()])
            raise TableError(f"The frame repeats the name {listed(repeated)}. Rename one.")
        places = [
            j
            for j, (name, field) in enumerate(frame.items())
            if holds_numbers(field) or (numeric is not None and name in numeric)
        ]
        if not frame.size:
            raise TableError("The frame holds no numbers.")
        values = np.reshape([numbers_of(frame.iloc[:, j]) for j in places], (-1, len(frame))).T
        if np.isinf(values).any():
            i, j = np.argwhere(np.isinf(values))[0]
            raise TableError(
                f"Row {frame.index[i]!r}, field {frame.columns[places[j]]!r} is infinite. "
                "Correct it, or make it NaN if it is missing."
            )

        def rebuilt(filled: Floats) -> Any:
            result = frame.copy()
            for k in np.flatnonzero(np.isnan(values).any(axis=0)):
                result.isetitem(places[k], _in_type(frame.iloc[:, places[k]], filled[:, k]))
            return result

        is_named = frame.index.nlevels == 1 and frame.index.is_unique and not frame.index.hasnans
        rows = Labels.of(frame.index) if is_named else Labels.numbered(len(frame))
        fields = Labels.of(list(frame.columns))
        return cls(values, rows, fields.take(np.array(places, int)), fields, rebuilt, frame)

    def table(self, columns: NDArray[np.integer[Any]]) -> Table:
        """Return some of the columns as a table of ratings."""
        values = self.values[:, columns]
        cells = from_dense(values, ~np.isnan(values))
        return Table(cells, self.rows, self.columns.take(columns), "ratings")

    def labelled(self, values: Floats) -> Any:
        """Return an array of this shape as a frame, unless the source had no labels."""
        if self.fields is None and self.rows == list(range(len(values))):
            return values
        import pandas as pd

        return pd.DataFrame(values, self.rows.to_pandas(), self.columns.to_pandas())


def holds_numbers(field: Any) -> bool:
    """Say whether a pandas field is of numbers. Decimals, as databases give, have no NumPy type."""
    from pandas.api.types import infer_dtype

    kinds = "decimal", "integer", "floating", "mixed-integer-float"
    return field.dtype.kind in "iuf" or (field.dtype.kind == "O" and infer_dtype(field) in kinds)


def numbers_of(field: Any) -> Floats:
    """Return a pandas field as floats, with NaN holes."""
    try:
        values: Floats = field.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise TableError(
            f"Field {field.name!r} held numbers, and no longer does: {error}."
        ) from error
    return values


def with_values(field: Any, rows: Offsets, values: Sequence[Any]) -> Any:
    """Return a pandas field with these values in some rows, in its own type and spelling."""
    import pandas as pd

    is_categorical = isinstance(field.dtype, pd.CategoricalDtype)
    known = field.cat.categories if is_categorical else field.dropna().unique()
    own = {spelling(value): value for value in known}
    new = [own.get(spelling(value), value) for value in values]
    if is_categorical:
        if unknown := [value for value in dict.fromkeys(new) if value not in known]:
            field = field.cat.add_categories(unknown)
            if isinstance(known.dtype, pd.StringDtype):  # Adding infers their type afresh.
                field = field.cat.rename_categories(field.cat.categories.astype(known.dtype))
    elif field.isna().all() and field.dtype.kind == "f":  # Its type only says that it is empty.
        field = field.astype(object)
    field = field.copy()
    field.iloc[rows] = new
    return field


def _to_pandas(stream: Any) -> Any:
    """Return an Arrow stream as a frame, or as a series if it has no fields."""
    try:
        return pa.table(stream).to_pandas()
    except pa.ArrowInvalid:
        return pa.chunked_array(stream).to_pandas().rename(getattr(stream, "name", None))


def _in_type(field: Any, filled: Floats) -> Any:
    """Return `filled` in the type of `field`, unless that cannot hold it."""
    holes = np.flatnonzero(field.isna())
    is_whole = field.dtype.kind in "iu" and not np.nansum(filled[holes] % 1)
    if field.dtype.kind == "f" or is_whole:
        with suppress(TypeError, ValueError, OverflowError):  # A fill may be too large for it.
            field = field.copy()
            field.iloc[holes] = type(field)(filled[holes]).astype(field.dtype).array
            return field
    return filled
