"""Cells whose arrays are not in this process."""

from typing import Any, NoReturn

import numpy as np

from lacunar.compute.kernel import Offsets
from lacunar.compute.sparse.cells import Cells
from lacunar.runtime.errors import TableError


class RemoteCells(Cells):
    """Whatever reaches for the arrays is refused, with a remedy."""

    is_local = False

    def refuse(self) -> NoReturn:
        """Raise the error."""
        raise NotImplementedError

    def reblocked(self, **sizes: int) -> Cells:
        """Return the cells as they are: their blocks are not ours to cut."""
        return self

    def __getattr__(self, name: str) -> Any:
        if name in ("indptr", "indices", "values"):
            self.refuse()
        raise AttributeError(name)


class AbsentCells(RemoteCells):
    """What a model file keeps of histories that were too many to save: their sizes."""

    def __init__(self, row_counts: Offsets, column_counts: Offsets) -> None:
        self.shape, self.size = (len(row_counts), len(column_counts)), int(row_counts.sum())
        self.dtype, self._transpose = np.dtype(np.float32), None
        self._column_counts, vars(self)["counts"] = column_counts, row_counts

    def column_counts(self) -> Offsets:
        """Return the number of cells that each column had."""
        return self._column_counts

    def refuse(self) -> NoReturn:
        """Say what the model can still do."""
        raise TableError(
            "This model was fitted on Spark, to more histories than its file can hold. Give the "
            "user's history with the question (history= / --history), or give the table to "
            "lacunar.spark.recommend."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return AbsentCells, (self.counts, self._column_counts)
