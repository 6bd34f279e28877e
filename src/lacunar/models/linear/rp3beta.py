"""A short random walk from item to user to item, for catalogues too large for an inverse."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.operator import sparse_product
from lacunar.compute.ranking.knn_scoring import as_cells
from lacunar.compute.ranking.sparse_product import Floor, best_of_product
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import scaled
from lacunar.data.interactions import without_robots
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.models.linear.base import FadingLinearModel, gram_cost
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Automatic, Count, NonNegative
from lacunar.validation.hold_out import FOR_LISTS
from lacunar.validation.search import NDCG_GAIN, Axis, Search

# With α, the middle of what was best on validation cells of the tables in docs/models.md.
_USUAL_BETA = 0.3
_POLICY = replace(FOR_LISTS, max_rows=2500)


@estimator
class RP3beta(FadingLinearModel):
    """Score items by a walk from the user's items, through other users, to theirs.

    With X the interactions as ones, or fading, n_u a user's total and d_i an item's,

        W[i, j] = d_i^-α (Σ_u X[u, i] X[u, j] n_u^-α) d_j^-β

    and the scores are X W. An absent cell is no interaction. A fit takes time O(Σ n_u²), and a
    list O(history × max_neighbors), whatever the catalogue's size. Paudel and others (2016).

    Parameters
    ----------
    alpha
        How far a common item, or a user with many, counts for less. 1 is the plain walk.
    beta
        How far popular items are held back. "auto" chooses by nDCG@10 on held-out cells.
    max_neighbors
        How many of the largest weights from each item are kept. They are chosen with a β of at
        least 0.3, or bestsellers would take every item's places.
    """

    alpha: NonNegative = 0.6
    beta: NonNegative | Automatic = "auto"
    max_neighbors: Count = 100

    beta_: float = learned()
    weights_: Cells = learned("fitted", "fitted")

    def cost(self, cells: Cells) -> float:
        """Estimate the operations of a fit."""
        return (4 if self.beta == "auto" else 2) * gram_cost(without_robots(cells))

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try both exponents."""
        return {"alpha": [0.3, 0.6, 1.0], "beta": [0.0, 0.2, 0.4, 0.6]}

    def resolved(self) -> Self:
        """Return an unfitted copy with the β that was used."""
        return self.clone(beta=self.beta_)

    def _chosen(self) -> dict[str, float]:
        return {"beta": self.beta_}

    def _fit(self, table: Table) -> None:
        cells = self._training_cells(table)
        cells, n_items = without_robots(cells.without_times()), table.shape[1]
        size = 24 * n_items * min(self.max_neighbors, n_items)
        require_memory(size, f"RP3beta over {n_items:,} items", "Lower max_neighbors.")
        self.beta_ = self._choose(cells) if self.beta == "auto" else self.beta
        strict = max(self.beta_, _USUAL_BETA)
        self.weights_ = _eased(self._walk(cells, strict), cells, strict - self.beta_)

    def _choose(self, cells: Cells) -> float:
        """Try each β on the neighbours that the usual one gives."""
        if not (folds := _POLICY.folds(cells, np.random.default_rng(self.random_state))):
            return _USUAL_BETA
        (fold,) = folds
        usual = self._walk(fold.train, _USUAL_BETA)
        histories, floor = fold.train.take(fold.rows), Floor.of(np.zeros(cells.shape[1]))

        def ndcg(setting: tuple[float, ...]) -> float:
            weights = _eased(usual, fold.train, _USUAL_BETA - setting[0])
            return fold.ndcg(partial(best_of_product, histories, weights, floor))

        betas = Axis([k / 10 for k in range(10)], round(10 * _USUAL_BETA))
        return float(Search(ndcg).climb(betas, min_gain=NDCG_GAIN)[0])

    def _walk(self, cells: Cells, beta: float) -> Cells:
        """Return W."""
        n_items, of_users, of_items = cells.shape[1], _totals(cells), _totals(cells.T)
        back = scaled(cells.T, of_items**-self.alpha, dtype=np.float32)
        onward = scaled(cells, of_users**-self.alpha, of_items**-beta, np.float32)
        itself, kept = Cells.identity(n_items), min(self.max_neighbors, n_items)
        floor = Floor(np.zeros(n_items, np.float32), np.empty(0, np.int32))
        top = best_of_product(back, onward, floor, kept, itself, np.ones(n_items, np.bool_))
        top.sort_by_index()
        return as_cells(top, n_items)

    @property
    def sparse_weights(self) -> Cells:
        """W."""
        return self.weights_

    def _is_coherent(self) -> bool:
        return super()._is_coherent() and self.weights_.shape[0] == self.n_fitted_items_


def _eased(weights: Cells, cells: Cells, by: float) -> Cells:
    """Return the weights that the same neighbours have under a β that is lower `by` so much."""
    if not by:
        return weights
    return Cells(*scaled(weights, columns=_totals(cells.T) ** by).arrays, weights.shape[1])


def _totals(cells: Cells) -> Floats:
    """Return each row's sum. One that has faded below 1 is still a user, or an item."""
    return np.maximum(sparse_product(cells, np.ones(cells.shape[1])), 1.0)
