"""The similarities, each as weights and scales for the co-occurrence engine."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.ranking.cooccurrence import Cooccurrence, Form, Queries
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.ranking.symmetric_knn import is_worth_mirroring, nearest_each_other
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin, row_moments, scaled

Name = Literal["pearson", "spearman", "cosine", "centered-cosine", "conditional", "jaccard", "bm25"]
CENTRED = ("pearson", "centered-cosine")

_K1, _B = 1.2, 0.75  # Okapi BM25's usual saturation and length normalisation.


@dataclass(frozen=True)
class Similarity:
    """A similarity between the rows of `entities`: users, or the items of the transposed table.

    For the `CENTRED` ones the cells are already centred, in units of about their spread.
    """

    name: Name
    entities: Cells
    shrinkage: float
    popularity_exponent: float

    @cached_property
    def engine(self) -> Cooccurrence:
        """The entities, ready to be searched."""
        weights = self._own_weights
        return Cooccurrence(weights.T, self._scales(weights, 1.0), self._form, self.shrinkage)

    def all_nearest(self, k: int, above: float) -> Top:
        """Return every entity's `k` most similar, wherever the cells live."""
        weights, form, shrinkage = self._own_weights, self._form, self.shrinkage
        scales = self._scales(weights, 1.0)
        is_symmetric = self.name != "conditional" or self.popularity_exponent == 1
        own_scales = scales if is_symmetric else self._scales(weights, self.popularity_exponent)

        def search(asking: Cells, rows: slice, among: Cells, others: slice) -> Top:
            if rows == others and is_symmetric and is_worth_mirroring(asking):
                top = nearest_each_other(asking, scales[rows], form, shrinkage, k, above)
            else:
                own = np.arange(rows.start, rows.stop, dtype=np.int32) - others.start
                engine = Cooccurrence(among.T, scales[others], form, shrinkage)
                top = engine.nearest(Queries(asking, own_scales[rows], own), k, above=above)
            np.add(top.indices, others.start, out=top.indices, where=top.indices != EMPTY)
            return top

        return reduce(Top.merged, map(Top.stacked, weights.run_pairs(search)))

    def of_entities(self, positions: Indices | None = None) -> Queries:
        """Return queries for some of the entities, or all. None is its own neighbour."""
        weights = self._own_weights if positions is None else self._own_weights.take(positions)
        own = np.arange(weights.shape[0], dtype=np.int32) if positions is None else positions
        return Queries(weights, self._scales(weights, self.popularity_exponent), own)

    def of_strangers(self, cells: Cells) -> Queries:
        """Return queries for other rows over the same features."""
        weights, nobody = self._weights(cells), np.full(cells.shape[0], -1, np.int32)
        return Queries(weights, self._scales(weights, self.popularity_exponent), nobody)

    @property
    def _form(self) -> Form:
        if self.name in ("pearson", "spearman"):
            return "correlation"
        return "jaccard" if self.name == "jaccard" else "dot"

    @cached_property
    def _own_weights(self) -> Cells:
        return self._weights(self.entities)

    def _weights(self, cells: Cells) -> Cells:
        dtype = np.float64 if self.entities.is_small else np.float32
        match self.name:
            case "pearson" | "centered-cosine":
                # A constant row is left with rounding errors, which would correlate.
                return cells.apply(lambda z: (z * (np.abs(z) > 1e-9)).astype(dtype, copy=False))
            case "spearman":
                return cells.rewrite(lambda block, _: _centred_ranks(block, dtype))
            case "cosine":
                return cells.astype(dtype)
            case "conditional" | "jaccard":
                return cells.apply(lambda values: np.ones(len(values), dtype))
            case "bm25":
                n_entities, sharing = self.entities.shape[0], self.entities.column_counts()
                rarity = np.log1p((n_entities - sharing + 0.5) / (sharing + 0.5))
                length = _moments(cells)[0] / (_moments(self.entities)[0].mean() or 1)
                half = _K1 * (1 - _B + _B * length)
                saturated = cells.rewrite(lambda block, rows: _saturated(block, half[rows]))
                return scaled(saturated, columns=rarity, dtype=dtype)

    def _scales(self, weights: Cells, exponent: float) -> Floats:
        """`exponent` is the power of its popularity by which "conditional" divides this side."""
        sizes = np.maximum(weights.counts, 1.0)
        match self.name:
            case "cosine" | "centered-cosine":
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


def _saturated(cells: Cells, halves: Floats) -> Cells:
    return _with_values(
        cells, cells.values * (_K1 + 1) / (cells.values + halves[cells.row_indices()])
    )


def _centred_ranks(cells: Cells, dtype: type) -> Cells:
    """Return each value's rank within its row, ties averaged, less the row's mean rank."""
    rows = cells.row_indices()
    order = np.lexsort((cells.values, rows))
    values = cells.values[order]
    is_first = np.ones(cells.size, np.bool_)
    is_first[1:] = (values[1:] != values[:-1]) | (rows[1:] != rows[:-1])
    starts = np.flatnonzero(is_first)
    lengths = np.diff(starts, append=cells.size)
    middles = (cells.indptr[:-1] + cells.indptr[1:]) / 2
    ranks: Floats = np.empty(cells.size, dtype)
    ranks[order] = np.repeat(starts + lengths / 2, lengths) - middles[rows]
    return _with_values(cells, ranks)
