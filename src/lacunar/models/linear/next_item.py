"""The next item or basket, by one ridge regression on what came before it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg.inverse import gram_of_columns
from lacunar.compute.linalg.operator import sparse_product
from lacunar.compute.sparse.cells import Cells
from lacunar.data.occasions import Occasions
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.models.linear.base import LinearModel
from lacunar.models.linear.ease_solvers import largest, ridge_inverse
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Count, Positive
from lacunar.runtime.progress import track
from lacunar.runtime.threads import parallel_map, spans

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Chosen on each user's second last basket, in the tables of the benchmark `next-item`.
_BACKWARDS, _SAME_BASKET, _AHEAD = 0.5, 0.5, (1.0, 0.3, 0.15)
# Judgements, which bound the time and the memory of a fit.
_LONGEST_PREFIX, _MOST_PREFIX_CELLS, _MOST_INVERTED, _PANEL = 20, 30_000_000, 15_000, 64


@estimator
class NextItem(LinearModel):
    """Predict each basket from the user's earlier ones, after Choi and others (2021).

    A row of S holds the start of a history, in which an item k baskets back weighs
    `0.4 / sqrt(1 + k) + 0.6 exp(-k / 1.5)`. T holds what followed, and the weights are
    `(SᵀS + Λ)⁻¹ SᵀT`. Items with equal times are one basket, and also predict each other. With no
    times, a whole history is one basket. Time O(items³), up to the 15,000 most frequent items.

    Parameters
    ----------
    penalty
        Λ is this times `sqrt(diag(SᵀS) / its mean)`.
    max_neighbors
        How many of the largest weights from each item are kept.
    """

    penalty: Positive = 100.0
    max_neighbors: Count = 500

    weights_: Cells = learned("fitted", "fitted")

    @property
    def uses_time(self) -> bool:
        """It reads the order of each history."""
        return True

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try penalties."""
        return {"penalty": [10, 30, 100, 300, 1000]}

    def _fit(self, table: Table) -> None:
        from scipy.sparse import csr_array, diags_array, vstack

        occasions, n_items = Occasions(table.cells, self.liked_), table.shape[1]
        size = 4 * min(n_items, _MOST_INVERTED) ** 2 + 30 * n_items * self.max_neighbors
        require_memory(size, f"NextItem over {n_items:,} items", "Use ItemKNN or ImplicitALS.")
        places = occasions.baskets, occasions.columns
        users = np.zeros(occasions.baskets.max(initial=0) + 1, np.int32)
        users[occasions.baskets] = occasions.rows
        baskets = csr_array((_shares(occasions), places), (len(users), n_items), np.float32)
        depth = np.clip(_MOST_PREFIX_CELLS // (2 * baskets.nnz + 1), 2, _LONGEST_PREFIX)
        earlier = _band(users, _recency(np.arange(float(depth))))
        # S is `sources @ baskets`, and T is `targets @ baskets`.
        itself = diags_array((np.diff(baskets.indptr) > 1) * _SAME_BASKET**0.5).tocsr()
        ahead = _band(users, np.array(_AHEAD[1:])) + diags_array(np.full(len(users), _AHEAD[0]))
        sources = vstack([earlier.T, _BACKWARDS**0.5 * earlier, itself], "csr", np.float32)
        targets = vstack([ahead, _BACKWARDS**0.5 * ahead.T, itself], "csr", np.float32)
        self.weights_ = self._regress(baskets, sources @ baskets, sources.T @ targets)

    def _regress(self, baskets: "csr_array", prefixes: "csr_array", pairs: "csr_array") -> Cells:
        """Return W, given B, S and the K for which `SᵀT = Bᵀ K B`."""
        from scipy.sparse import diags_array, vstack

        n_items = baskets.shape[1]
        squares = np.bincount(prefixes.indices, prefixes.data**2, n_items)
        ridges = self.penalty * np.sqrt((squares + 1e-3) / (squares.mean() + 1e-3))
        order = np.argsort(-squares, kind="stable")
        n_inverted = np.clip(np.count_nonzero(squares), 1, _MOST_INVERTED)
        head, tail = np.sort(order[:n_inverted]), order[n_inverted:]
        inverse = ridge_inverse(gram_of_columns(_cells(prefixes[:, head])), ridges[head])
        # Wᵀ is this chain times the inverse. With few items, its product is the shorter.
        chain = [baskets[:, head], pairs.T, baskets.T]
        if sum(link.nnz for link in chain) > min(
            pairs.nnz * (baskets.nnz / pairs.shape[0]) ** 2, n_items**2
        ):
            chain = [chain[2] @ (chain[1] @ chain[0])]
        links, kept = list(map(_cells, chain)), min(self.max_neighbors, n_items)

        def panel_of(span: slice) -> Cells:
            panel = inverse[span].T
            for link in links:
                panel = sparse_product(link, panel)
            return largest(np.ascontiguousarray(panel.T), kept)

        panels = spans(len(head), _PANEL)
        steps = track(spans(len(panels), 16), "NextItem")
        rows = [part for step in steps for part in parallel_map(panel_of, panels[step])]
        # A rare item beyond the inverse is taken to occur with no other, so its row is a quotient.
        rare = diags_array(1 / (squares + ridges)[tail]) @ (
            baskets.T.tocsr()[tail] @ pairs @ baskets
        )
        weights = vstack([Cells.stacked(rows).to_scipy(), rare], "csr")
        return _cells(weights[np.argsort(np.concatenate([head, tail]))])

    def _inputs(self, histories: Cells) -> Cells:
        occasions = Occasions(histories, self.liked_)
        return occasions.with_values(occasions.sums(_shares(occasions) * _recency(occasions.steps)))

    @property
    def sparse_weights(self) -> Cells:
        """W."""
        return self.weights_

    def _is_coherent(self) -> bool:
        return super()._is_coherent() and self.weights_.shape[0] == self.n_fitted_items_


def _recency(steps: Floats) -> Floats:
    weights: Floats = 0.4 / np.sqrt(1 + steps) + 0.6 * np.exp(-steps / 1.5)
    return weights


def _shares(occasions: Occasions) -> Floats:
    """Give each basket the same length, so that a large one does not outvote the rest."""
    return occasions.weights / np.sqrt(occasions.basket_sizes)


def _band(users: Indices, weights: Floats) -> "csr_array":
    """Return the matrix with `weights[k]` from each basket to its user's (k + 1)-th next one."""
    from scipy.sparse import csr_array

    firsts = [np.flatnonzero(users[k:] == users[:-k]) for k in range(1, len(weights) + 1)]
    rows, gaps = np.concatenate(firsts), np.arange(len(weights)).repeat(list(map(len, firsts)))
    return csr_array((weights[gaps], (rows, rows + gaps + 1)), (len(users),) * 2, np.float32)


def _cells(matrix: Any) -> Cells:
    (matrix := matrix.tocsr()).sort_indices()
    arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    return Cells(*arrays, matrix.data.astype(np.float32), matrix.shape[1])
