"""The six similarities, each as weights and scales for the co-occurrence engine."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from lacunar.compute.cells import Cells
from lacunar.compute.cooccurrence import Cooccurrence, Queries
from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.margins import margin, row_moments, standardised

Name = Literal["pearson", "spearman", "cosine", "conditional", "jaccard", "bm25"]

_K1, _B = 1.2, 0.75  # Okapi BM25's usual saturation and length normalisation.
_SMALL_TABLE = 20_000


@dataclass(frozen=True)
class Similarity:
    """A similarity between the rows of `entities`: users, or the items of the transposed table.

    For "pearson" the cells are already centred, in units of about their spread.
    """

    name: Name
    entities: Cells
    shrinkage: float
    popularity_exponent: float

    @cached_property
    def engine(self) -> Cooccurrence:
        """The entities, ready to be searched."""
        weights = self._own_weights
        if self.name in ("pearson", "spearman"):
            return Cooccurrence(weights.T, np.ones(weights.shape[0]), "correlation", self.shrinkage)
        form: Literal["dot", "jaccard"] = "jaccard" if self.name == "jaccard" else "dot"
        return Cooccurrence(weights.T, self._scales(weights, 1.0), form, self.shrinkage)

    def of_entities(self, positions: Indices | None = None) -> Queries:
        """Return queries for some of the entities, or all. None is its own neighbour."""
        weights = self._own_weights if positions is None else self._own_weights.take(positions)
        own = np.arange(weights.shape[0], dtype=np.int32) if positions is None else positions
        return Queries(weights, self._scales(weights, self.popularity_exponent), own)

    def of_strangers(self, cells: Cells) -> Queries:
        """Return queries for other rows over the same features."""
        weights, nobody = self._weights(cells), np.full(cells.shape[0], -1, np.int32)
        return Queries(weights, self._scales(weights, self.popularity_exponent), nobody)

    @cached_property
    def _own_weights(self) -> Cells:
        return self._weights(self.entities)

    def _weights(self, cells: Cells) -> Cells:
        dtype = np.float64 if self.entities.size <= _SMALL_TABLE else np.float32
        match self.name:
            case "pearson":  # A constant row is left with rounding errors, which would correlate.
                return cells.apply(lambda z: (z * (np.abs(z) > 1e-9)).astype(dtype, copy=False))
            case "spearman":
                return _with_values(cells, _centred_ranks(cells).astype(dtype))
            case "cosine":
                return cells.astype(dtype)
            case "conditional" | "jaccard":
                return cells.apply(lambda values: np.ones(len(values), dtype))
            case "bm25":
                n_entities, sharing = self.entities.shape[0], self.entities.column_counts()
                rarity = np.log1p((n_entities - sharing + 0.5) / (sharing + 0.5))
                length = _moments(cells)[0] / (_moments(self.entities)[0].mean() or 1)
                half = _K1 * (1 - _B + _B * length)
                saturated = cells.values * (_K1 + 1) / (cells.values + half[cells.row_indices()])
                margins = margin(cells.shape[0]), margin(len(rarity), factor=rarity)
                return standardised(_with_values(cells, saturated), *margins, dtype)

    def _scales(self, weights: Cells, exponent: float) -> Floats:
        """`exponent` is the power of its popularity by which "conditional" divides this side."""
        sizes = np.maximum(weights.counts, 1.0)
        match self.name:
            case "cosine":
                squares = _moments(weights)[1]
                return np.where(squares > 0, squares, 1) ** -0.5
            case "conditional":
                return sizes**-exponent
            case "jaccard":
                return sizes
            case _:
                return np.ones(len(sizes))


def _moments(cells: Cells) -> tuple[Floats, Floats]:
    return row_moments(cells, np.zeros(cells.shape[0]), margin(cells.shape[1]))[1:]


def _with_values(cells: Cells, values: Floats) -> Cells:
    return Cells(cells.indptr, cells.indices, values, cells.shape[1])


def _centred_ranks(cells: Cells) -> Floats:
    """Return each value's rank within its row, ties averaged, less the row's mean rank."""
    rows = cells.row_indices()
    order = np.lexsort((cells.values, rows))
    values = cells.values[order]
    is_first = np.ones(cells.size, np.bool_)
    is_first[1:] = (values[1:] != values[:-1]) | (rows[1:] != rows[:-1])
    starts = np.flatnonzero(is_first)
    lengths = np.diff(starts, append=cells.size)
    middles = (cells.indptr[:-1] + cells.indptr[1:]) / 2
    ranks = np.empty(cells.size)
    ranks[order] = np.repeat(starts + lengths / 2, lengths) - middles[rows]
    return ranks
