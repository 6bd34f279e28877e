"""EASE's weights W in three forms: from an inverse over items, users, or one neighbourhood."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.linalg.inverse import gram_of_columns, invert
from lacunar.compute.linalg.operator import sparse_product
from lacunar.compute.ranking.cooccurrence import Cooccurrence, Queries
from lacunar.compute.ranking.heap import Top
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import scaled
from lacunar.compute.sparse.weighted_rows import (
    add_dense_rows,
    add_sparse_rows,
    dense_column,
    quadratic_forms,
)
from lacunar.data.interactions import without_robots
from lacunar.estimator.state import shaped
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.progress import track
from lacunar.runtime.threads import parallel_map, spans

Method = Literal["items", "users", "local"]

# Judgements for the local method: larger ones come closer to the exact weights, in more time.
_CORE, _CONTEXT, _NEIGHBOURS, _KEPT = 192, 1536, 200, 300


@dataclass(frozen=True)
class ByItems:
    """W itself, over the items that have any interaction."""

    weights: Floats = shaped("used", "used")

    def add_scores(self, liked: Cells, out: Floats) -> None:
        """Add `liked @ W` to `out`."""
        add_dense_rows(liked, self.weights, out)

    def towards(self, column: int) -> Floats:
        """Return a column of W."""
        return self.weights[:, column]

    def pruned(self, kept: int) -> "Local":
        """Return only the largest weights from each item."""
        return Local.of_largest(self.weights.__getitem__, len(self.weights), kept)


@dataclass(frozen=True)
class ByUsers:
    """W as `(Xᵀ K X - diag(leverages)) / (1 - leverages)`, with `K = (X Xᵀ + penalty I)⁻¹`."""

    cells: Cells = shaped("users", "used")
    inverse: Floats = shaped("users", "users")
    leverages: Floats = shaped("used")

    def add_scores(self, liked: Cells, out: Floats) -> None:
        """Add `liked @ W` to `out`."""
        overlaps = np.zeros((len(out), len(self.inverse)), np.float32)
        add_sparse_rows(liked, self.cells.T, overlaps)
        projected = sparse_product(self._outward, self.inverse @ overlaps.T)
        leverages = self.leverages[liked.indices]
        projected[liked.indices, liked.row_indices()] -= liked.values * leverages / (1 - leverages)
        for items in spans(len(projected), 256):  # A strip stays in the cache while it is turned.
            out[:, items] += projected[items].T

    def towards(self, column: int) -> Floats:
        """Return a column of W."""
        own = self._outward.part(slice(column, column + 1))
        weights = sparse_product(self.cells.T, own.values @ self.inverse[own.indices])
        weights[column] = 0
        return weights

    def pruned(self, kept: int) -> "Local":
        """Return only the largest weights from each item."""
        by_item = self.cells.T

        def weights(items: slice) -> Floats:
            half = np.zeros((items.stop - items.start, len(self.inverse)), np.float32)
            add_dense_rows(by_item.part(items), self.inverse, half)
            rows = np.ascontiguousarray(sparse_product(self._outward, half.T).T)
            np.fill_diagonal(rows[:, items], 0)
            return rows

        return Local.of_largest(weights, len(self.leverages), kept)

    def without(self, gone: Flags) -> "ByUsers":
        """Return the solution for X without some rows, by a Schur complement of the inverse."""
        kept, gone_rows = np.flatnonzero(~gone).astype(np.int32), np.flatnonzero(gone)
        if not len(kept):  # One row with no cells stands for none, since a kernel needs a row.
            nothing = Cells.empty(1, len(self.leverages))
            return ByUsers(nothing, np.ones((1, 1), np.float32), np.zeros_like(self.leverages))
        across = self.inverse[gone_rows].astype(np.float64)
        across = np.linalg.solve(np.linalg.cholesky(across[:, gone_rows]), across)
        lost = np.square(sparse_product(self.cells.T, np.ascontiguousarray(across.T))).sum(axis=1)
        inverse, across = np.empty((len(kept), len(kept)), np.float32), across[:, kept]

        def write(rows: slice) -> None:
            inverse[rows] = self.inverse[kept[rows]][:, kept] - across[:, rows].T @ across

        parallel_map(write, spans(len(kept), 256))
        cells = self.cells.take(kept)
        # Rounding would leave a trace at the items that nobody else had.
        leverages = np.where(cells.column_counts() > 0, self.leverages - lost, 0)
        return ByUsers(cells, inverse, leverages.astype(self.leverages.dtype))

    @cached_property
    def _outward(self) -> Cells:
        """Xᵀ / (1 - leverages)."""
        return scaled(self.cells.T, rows=1 / (1 - self.leverages))


@dataclass(frozen=True)
class Local:
    """The largest weights: of W, or towards each item from a regression on the items near it."""

    weights: Cells = shaped("used", "used")

    @classmethod
    def of_largest(cls, rows: Callable[[slice], Floats], n_items: int, kept: int) -> "Local":
        """Keep the largest in each row of W, which `rows` gives a few at a time."""
        parts = parallel_map(lambda items: largest(rows(items), kept), spans(n_items, 128))
        return cls(Cells.stacked(parts))

    def add_scores(self, liked: Cells, out: Floats) -> None:
        """Add `liked @ W` to `out`."""
        add_sparse_rows(liked, self.weights, out)

    def towards(self, column: int) -> Floats:
        """Return a column of W."""
        return dense_column(self.weights, column)


Solution = ByItems | ByUsers | Local


def gram_for(cells: Cells, method: Method) -> Floats:
    """Return the lower triangle of the matrix that an exact method inverts."""
    return gram_of_columns(cells if method == "items" else cells.T)


def solve(cells: Cells, method: Method, penalty: float, gram: Floats | None = None) -> Solution:
    """Return W. A `gram` spares its making, and is left as it is."""
    if method == "local":
        return Local(_local_weights(without_robots(cells), penalty))
    inverse = ridge_inverse(gram_for(cells, method) if gram is None else gram.copy(), penalty)
    if method == "users":
        plain = Cells(*cells.arrays, cells.shape[1])
        return ByUsers(plain, inverse, quadratic_forms(cells.T, inverse))
    return ByItems(_as_weights(inverse))


def ridge_inverse(gram: Floats, penalty: float | Floats) -> Floats:
    """Overwrite a Gram matrix with the inverse of itself plus `penalty` I."""
    gram[np.diag_indices_from(gram)] += penalty
    try:
        invert(gram)
    except np.linalg.LinAlgError:
        raise ParameterError(
            f"A penalty of {np.min(penalty):g} is lost in rounding. Raise it."
        ) from None
    return gram


def largest(weights: Floats, kept: int) -> Cells:
    """Return each row's `kept` entries of the largest size."""
    n_rows, n_columns = weights.shape
    columns = _places_of_largest(weights, kept)
    values = np.take_along_axis(weights, columns, 1).ravel()
    cells = Cells(np.arange(n_rows + 1) * kept, columns.ravel(), values, n_columns)
    return cells.where(lambda values: values != 0)


def _places_of_largest(weights: Floats, kept: int) -> Indices:
    return np.sort(np.argpartition(-np.abs(weights), kept - 1)[:, :kept]).astype(np.int32)


def _as_weights(inverse: Floats) -> Floats:
    """Overwrite P with `I - P / diag(P)`."""
    scales = -1 / inverse.diagonal()
    parallel_map(
        lambda rows: np.multiply(inverse[rows], scales, out=inverse[rows]), spans(len(inverse), 256)
    )
    np.fill_diagonal(inverse, 0)
    return inverse


def _local_weights(cells: Cells, penalty: float) -> Cells:
    """Approximate W in time and memory linear in the items, in the manner of Steck (2019b).

    Items that lie close together form a core. One inverse over the core and the items nearest to
    it gives the weights towards the whole core, of which the largest are kept.
    """
    n_items = cells.shape[1]
    ones, scales = cells.apply(np.ones_like), np.maximum(cells.T.counts, 1) ** -0.5
    # Half of cosine's correction for popularity: a common item is a useful regressor.
    queries = Queries(ones.T, scales, np.arange(n_items, dtype=np.int32))
    near = Cooccurrence(ones, np.sqrt(scales)).nearest(queries, min(_NEIGHBOURS, n_items))
    kept = min(_KEPT, n_items)
    sources, weights = np.zeros((n_items, kept), np.int32), np.zeros((n_items, kept), np.float32)

    def regress(core: Indices) -> None:
        block = np.concatenate([core, _context(core, near)])
        inverse = ridge_inverse(gram_of_columns(cells.T.take(block).T), penalty)
        towards = _as_weights(inverse)[:, : len(core)].T
        places = _places_of_largest(towards, min(kept, len(block)))
        sources[core, : places.shape[1]] = block[places]
        weights[core, : places.shape[1]] = np.take_along_axis(towards, places, axis=1)

    cores = _cores(near, np.argsort(-cells.T.counts, kind="stable"))
    for step in track(spans(len(cores), 32), "EASE"):
        parallel_map(regress, cores[step])
    by_target = Cells(np.arange(n_items + 1) * kept, sources.ravel(), weights.ravel(), n_items)
    return Cells(*by_target.where(lambda values: values != 0).T.arrays, n_items)


def _cores(near: Top, order: NDArray[np.intp]) -> list[Indices]:
    """Share the items out, by breadth-first search along close neighbours from popular seeds."""
    is_free, sequence = np.ones(len(order), np.bool_), list[int]()
    closest = np.where(
        near.scores[:, :20] > -np.inf, near.indices[:, :20], np.arange(len(order))[:, None]
    )
    for seed in order:
        if is_free[seed]:
            visited, is_free[seed] = len(sequence), False
            full = (visited // _CORE + 1) * _CORE
            sequence.append(int(seed))
            while visited < len(sequence) < full:
                found = closest[sequence[visited]]
                found = found[is_free[found]][: full - len(sequence)]
                is_free[found], visited = False, visited + 1
                sequence += found.tolist()
    return [np.array(sequence[span], np.int32) for span in spans(len(sequence), _CORE)]


def _context(core: Indices, near: Top) -> Indices:
    """Return the other items that rank highest in the core's lists."""
    rows, places = np.nonzero(near.scores[core] > -np.inf)
    items, inverse = np.unique(near.indices[core][rows, places], return_inverse=True)
    closeness = np.bincount(inverse, 1 / (places + 3.0), len(items))
    others = np.flatnonzero(~np.isin(items, core))
    context: Indices = items[
        others[np.argsort(-closeness[others], kind="stable")[: _CONTEXT - len(core)]]
    ]
    return context
