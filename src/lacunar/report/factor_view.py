"""Any factorisation as a table, a line of numbers for each row and column, and their names."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from lacunar.analysis.base import Side, axis_names
from lacunar.analysis.ca.summary import largest
from lacunar.analysis.pca.components import Components
from lacunar.analysis.pca.simple_components import SimpleComponents
from lacunar.analysis.sparse.sparse_svd import SparseSVD
from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.sparse.margins import sum_of_squares
from lacunar.data.table import Table
from lacunar.models.factor.svd import SVD
from lacunar.models.nmf.model import NMF
from lacunar.runtime.errors import TableError

Factorisation = NMF | SVD | SparseSVD | Components


@dataclass(frozen=True)
class FactorView:
    """What plots, pages and the command show of a fitted model.

    Attributes
    ----------
    rows
        None if the model saw a covariance matrix.
    fields
        The factors' names in a frame, such as "axis_1".
    shares
        Each factor's share of the whole, which `whole` names.
    """

    table: Table
    rows: Floats | None
    columns: Floats
    fields: list[str]
    shares: Floats
    whole: str

    @classmethod
    def of(cls, model: Factorisation) -> Self:
        """Describe a fitted model."""
        table = model.table_
        if isinstance(model, NMF):
            factors = model.row_factors_, model.column_factors_
            return cls(table, *factors, model.factor_names_, model.shares_, "fitted total")
        if isinstance(model, SVD):
            total = sum_of_squares(model.effects_.standardise(table.cells, np.float64)) or 1.0
            values, columns = model.singular_values_, model.column_factors_
            signs = np.sign(columns[np.abs(columns).argmax(axis=0), np.arange(len(values))])
            factors = model.row_factors_ * signs, columns * signs
            return cls(
                table, *factors, axis_names(len(values)), values**2 / total, "sum of squares"
            )
        rows, columns = model.unit_vectors("rows"), model.unit_vectors("columns")
        fields = axis_names(model.n_components_)
        if isinstance(model, SparseSVD):
            return cls(table, rows, columns, fields, model.explained_variance_, "sum of squares")
        if isinstance(model, SimpleComponents):
            columns = model.weights_.to_numpy()
        scores = rows if model.has_rows_ else None
        return cls(table, scores, columns, fields, model.adjusted_variance_, "variance")

    @property
    def names(self) -> list[str]:
        """The factors' names in words."""
        return [field.replace("_", " ").capitalize() for field in self.fields]

    def of_side(self, side: Side) -> Floats:
        """Return the numbers of the rows, or of the columns."""
        if side == "columns":
            return self.columns
        if self.rows is None:
            raise TableError("A covariance matrix has no rows to show. Fit the data instead.")
        return self.rows

    def heaviest(self, side: Side, factor: int, n: int) -> Offsets:
        """Return the `n` largest non-zero entries of a factor, from the highest to the lowest."""
        values = self.of_side(side)[:, factor]
        top = largest(values, n)
        return top[np.argsort(-values[top], kind="stable")]

    def to_frame(self, side: Side) -> pd.DataFrame:
        """Return a line for each row, or column: its label, any title, and the factors."""
        table, frame = self.table, pd.DataFrame(self.of_side(side) + 0, columns=self.fields)
        if side == "columns" and table.titles is not None:
            frame.insert(0, "title", table.titles.to_pandas())
        frame.insert(0, side[:-1], (table.rows if side == "rows" else table.columns).to_pandas())
        return frame

    def in_words(self, side: Side, factor: int, n: int) -> str:
        """List a factor's heaviest rows or columns, with the negative ones set against the rest."""
        values = self.of_side(side)[:, factor]
        order = np.argsort(-np.abs(values), kind="stable")
        ends = [end for sign in (1, -1) if len(end := order[sign * values[order] > 0])]
        if len(ends) == 2 and sum(map(len, ends)) > n:
            n = -(-n // 2)
        return "; against ".join(
            ", ".join([*self.table.names(side, end[:n]), *["…"] * (len(end) > n)]) for end in ends
        )
