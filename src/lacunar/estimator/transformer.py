"""scikit-learn's protocol for transformers, kept without importing scikit-learn."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.table import Table
from lacunar.runtime.parameters import check_value

Output = Literal["default", "pandas", "polars"]


class Transformer:
    """Names the features that go in and out, and gives results the form that was asked for."""

    _input_tags: ClassVar[dict[str, bool]] = {}

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the fitted columns. It exists only if they are more than numbers."""
        names = list(self._features_in())
        if not all(isinstance(name, str) for name in names) or all(map(str.isdigit, names)):
            raise AttributeError(f"This {type(self).__name__} was not fitted to named columns.")
        return np.array(names, object)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the names of the columns that `transform` returns."""
        return np.array(list(self._features_out(input_features)), object)

    def set_output(self, *, transform: Output | None = None) -> Self:
        """Make `transform` and `fit_transform` return a frame of this library, even for arrays."""
        check_value("transform", transform, Output | None)
        if transform is not None:
            vars(self)["_sklearn_output_config"] = {"transform": transform}  # `clone` copies this.
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        inputs = InputTags(**{"sparse": True} | self._input_tags)
        return Tags(None, TargetTags(False), TransformerTags([]), input_tags=inputs)

    def _features_in(self) -> Labels:
        raise NotImplementedError

    def _features_out(self, input_features: Any) -> Sequence[Any]:
        raise NotImplementedError

    def _output(self, result: Any, source: Any = None) -> Any:
        """Return `result` in the chosen form. Rows that came in a pandas frame keep its index."""
        import pandas as pd

        sklearn = sys.modules.get("sklearn")
        usual = sklearn.get_config()["transform_output"] if sklearn else "default"
        wanted = vars(self).get("_sklearn_output_config", {}).get("transform", usual)
        if wanted != "default":
            result, names = pd.DataFrame(result), self.get_feature_names_out()
            if len(names) == result.shape[1] and not result.columns.isin(names).any():
                result = result.set_axis(names, axis=1)
        if wanted == "polars":
            return import_module("polars").from_pandas(result)
        are_frames = isinstance(source, pd.DataFrame) and isinstance(result, pd.DataFrame)
        if are_frames and len(result) == len(source) and _has_any(source, self._features_in()):
            # Labels that were read from a field say more than an index that only counts.
            is_kept = source.index.equals(result.index) or _only_counts(source.index)
            return result if is_kept and wanted == "default" else result.set_axis(source.index)
        return result


class Projection(Transformer):
    """A transformer that gives a few numbers for each row of a table."""

    table_: Table

    @property
    def n_features_in_(self) -> int:
        """The number of fitted columns."""
        return len(self._features_in())

    def fit(self, *arguments: Any, **options: Any) -> Self:
        """Learn from a table."""
        raise NotImplementedError

    def transform(self, *arguments: Any, **options: Any) -> Any:
        """Return a line for each new row."""
        raise NotImplementedError

    def fit_transform(self, table: Any, y: Any = None, **inputs: Any) -> Any:
        """Fit, and return a line for each row, also for those that the fit leaves out."""
        result = self.fit(table, y, **inputs)._fitted_rows()
        is_array = isinstance(table, np.ndarray) or hasattr(type(table), "tocsr")
        is_matrix = table.dtype.kind in "biuf" if is_array else _has_any(table, self._features_in())
        if is_matrix and table.shape[0] != len(result) and inputs.get("values") is None:
            return self.transform(table)  # A row of totals is not in the fitted table.
        return self._output(result, table)

    def _features_in(self) -> Labels:
        return self.table_.columns

    def _fitted_rows(self) -> Any:
        raise NotImplementedError


def as_samples(source: Any, fitted: Labels | None = None) -> Any:
    """Return a frame of numbers as a table with a row for each line, and anything else as it is.

    The reader would look in it for ids, totals and a long layout. It is left to do so if the frame
    has none of the `fitted` columns, or starts with another field that may label the rows.
    """
    from lacunar.io.read import as_table
    from lacunar.io.write_back.masked_matrix import MaskedMatrix, holds_numbers

    if not _field_names(source) or (fitted is not None and not _has_any(source, fitted)):
        return source
    frame = source if hasattr(source, "iloc") else pa.table(source).to_pandas()
    if fitted is not None and _only_counts(frame.index) and frame.columns[0] not in fitted:
        return source
    if not all(holds_numbers(x) or x.dtype.kind == "b" or x.isna().all() for _, x in frame.items()):
        return source
    holed = MaskedMatrix.of(frame, numeric=Labels.of(list(frame.columns)))
    return replace(as_table(holed.values, None), rows=holed.rows, columns=holed.columns)


def _field_names(source: Any) -> list[Any]:
    is_frame = hasattr(source, "iloc") or hasattr(source, "__arrow_c_stream__")
    if not is_frame or len(getattr(source, "shape", ())) != 2:
        return []
    return list(source.column_names if hasattr(type(source), "column_names") else source.columns)


def _has_any(source: Any, fitted: Labels) -> bool:
    names = _field_names(source)
    if len(names) < len(fitted) and names == list(range(len(names))):
        return False  # These only count the fields, perhaps of a long table.
    return bool((fitted.find(names) != UNKNOWN).any())


def _only_counts(index: Any) -> bool:
    import pandas as pd

    return index.name is None and bool(index.equals(pd.RangeIndex(len(index))))
