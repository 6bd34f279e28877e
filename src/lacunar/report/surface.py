"""The record of a search for how sparse an axis should be."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from lacunar.compute.kernel import Floats

if TYPE_CHECKING:
    import pandas as pd

Criterion = Literal["is", "bic"]


@dataclass(frozen=True, eq=False)
class Surface:
    """The best axis that was found at each point of a grid, and how the criteria rate it.

    Attributes
    ----------
    row_levels, column_levels
        The grid: L1 bounds, or counts of non-zeros. A side with no limit has one, infinity.
    by_count
        For the rows and for the columns, whether the levels are counts.
    values, n_rows, n_columns, row_norms, column_norms
        At each point: d = p'Yq, and the non-zeros and L1 norms of p and of q.
    index, bic
        The index of sparseness, to be maximised, and BIC, to be minimised.
    chosen
        The position of the point that was taken.
    """

    axis: int
    criterion: Criterion
    row_levels: Floats
    column_levels: Floats
    by_count: tuple[bool, ...]
    chosen: tuple[int, ...]
    values: Floats
    n_rows: Floats
    n_columns: Floats
    row_norms: Floats
    column_norms: Floats
    index: Floats
    bic: Floats

    def to_frame(self) -> "pd.DataFrame":
        """Return a line for each point of the grid."""
        import pandas as pd

        levels = np.meshgrid(self.row_levels, self.column_levels, indexing="ij")
        chosen = np.zeros(self.values.shape, np.bool_)
        chosen[self.chosen] = True
        fields = {
            "row_level": levels[0],
            "column_level": levels[1],
            "n_nonzero_rows": self.n_rows.astype(int),
            "n_nonzero_columns": self.n_columns.astype(int),
            "singular_value": self.values,
            "is": self.index,
            "bic": self.bic,
            "chosen": chosen,
        }
        return pd.DataFrame({"axis": self.axis, **{k: v.ravel() for k, v in fields.items()}})
