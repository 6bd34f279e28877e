"""Correspondence analysis as a recommender."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.operator import SparsePlusLowRank, sparse_product
from lacunar.compute.linalg.svd import truncated_svd
from lacunar.compute.ranking.cooccurrence import Cooccurrence, Queries
from lacunar.compute.ranking.knn_scoring import as_cells
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import scaled
from lacunar.compute.sparse.weighted_rows import add_sparse_rows
from lacunar.data.interactions import without_robots
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned, shaped
from lacunar.models.linear.base import LinearModel, gram_cost, used_shape
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Automatic, Count, NonNegative, Share
from lacunar.validation.hold_out import FOR_LISTS
from lacunar.validation.search import NDCG_GAIN, Axis, Search

_ALWAYS_KEPT, _FEWEST_KEPT = 4_000_000, 400  # Judgements: more entries cost memory and time.
_MOST_COMPONENTS, _USUAL_ALPHA = 512, 0.2  # The published values for Gowalla, as is β = 0.4.
_POLICY = replace(FOR_LISTS, max_rows=2000)


@dataclass(frozen=True)
class Spectrum:
    """The largest entries in each row of NᵀN, its leading eigenpairs, and the items' counts."""

    gram: Cells = shaped("fitted", "fitted")
    vectors: Floats = shaped("fitted", "rank")
    eigenvalues: Floats = shaped("rank")
    counts: Floats = shaped("fitted")

    @classmethod
    def of(cls, cells: Cells, rank: int, kept: int, seed: int) -> "Spectrum":
        """Decompose a table of ones."""
        n_items, counts = cells.shape[1], np.maximum(cells.T.counts, 1.0)
        normalised = scaled(cells, np.maximum(cells.counts, 1.0) ** -0.5, counts**-0.5, np.float32)
        matrix = SparsePlusLowRank(normalised)
        _, values, vectors = truncated_svd(
            matrix, rank, tol=3e-3 if n_items > 500 else 1e-6, dtype=np.float32, seed=seed
        )
        is_real = values > 1e-3
        # Entries are ranked by about what they add to a score, which favours popular items.
        queries = Queries(normalised.T, np.ones(n_items), np.full(n_items, -1, np.int32))
        largest = Cooccurrence(normalised, counts**0.4).nearest(queries, min(kept, n_items))
        by_target = as_cells(largest, n_items).T
        gram = scaled(by_target, counts**-0.4, dtype=np.float32)
        by_source = Cells(*Cells(*gram.arrays, n_items).T.arrays, n_items)
        return cls(
            by_source, np.ascontiguousarray(vectors[:, is_real]), values[is_real] ** 2, counts
        )

    def leading(self, rank: int) -> "Spectrum":
        """Return the spectrum with only its first eigenpairs."""
        return replace(
            self, vectors=self.vectors[:, :rank].copy(), eigenvalues=self.eigenvalues[:rank]
        )

    def gains(self, alpha: float, tilt: float) -> Floats:
        """Return what is added to each eigenvalue. It is `alpha` at an eigenvalue of a third."""
        return (alpha * (1 - tilt * self.eigenvalues) / (1 - tilt / 3)).astype(np.float32)

    def add_scores(self, gains: Floats, beta: float, liked: Cells, out: Floats) -> None:
        """Write `liked D^-β (NᵀN + V diag(gains) Vᵀ) D^β` into the zeros of `out`."""
        values = (self.counts[liked.indices] ** -beta).astype(np.float32)
        weighted = Cells(liked.indptr, liked.indices, values, liked.shape[1])
        compact, used = weighted.compacted()
        vectors = self.vectors if compact is weighted else self.vectors[used]
        np.matmul(sparse_product(compact, vectors) * gains, self.vectors.T, out=out)
        add_sparse_rows(weighted, self.gram, out)
        out *= np.exp(np.float32(beta) * self._log_counts)

    @cached_property
    def _log_counts(self) -> Floats:
        return np.log(self.counts).astype(np.float32)


@estimator
class SpectralFilter(LinearModel):
    """Score a row x of interactions as `x D^-β (NᵀN + α V Vᵀ) D^β`.

    N is the table with each cell over the roots of its row's and column's totals: the matrix of
    correspondence analysis, before centring. V holds its leading right singular vectors, and D
    the items' totals. A list costs O(items × n_components + history × max_neighbors).
    Shen and others (2021); Kim and others (2025).

    Parameters
    ----------
    n_components, alpha, beta
        "auto" chooses by nDCG@10 on held-out cells, all from one decomposition. The published
        values for Gowalla are 512, 0.2 and 0.4.
    tilt
        Moves α from the leading vectors, which hold little but broad regions and popularity, to
        the later ones: one of eigenvalue t gets `α (1 - tilt t) / (1 - tilt / 3)`. 0 is the
        published filter. The default is this library's own judgement, which no paper backs.
    max_neighbors
        How many entries of each row of NᵀN are kept. "auto" keeps all up to 2,000 items, and
        beyond that the more of 400 and 4,000,000 / items.
    """

    n_components: Count | Automatic = "auto"
    alpha: NonNegative | Automatic = "auto"
    beta: Share | Automatic = "auto"
    tilt: Share = 1.0
    max_neighbors: Count | Automatic = "auto"

    spectrum_: Spectrum = learned()
    alpha_: float = learned()
    beta_: float = learned()

    def cost(self, cells: Cells) -> float:
        """Estimate the operations of a fit: NᵀN, the decomposition, and one list for everyone."""
        n_users, n_items = used_shape(cells)
        side = min(n_users, n_items)
        rank = min(_MOST_COMPONENTS, side / 4)
        return 1.5 * gram_cost(cells) + rank * (
            1500 * cells.size + 50 * side * rank + (3e4 + 2 * n_users) * n_items
        )

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try sizes and weights, all from one decomposition."""
        sizes = [size for size in (512, 128, 32, 8) if size <= max(_largest_rank(table.cells), 8)]
        return {"n_components": sizes, "beta": [0.2, 0.35, 0.5], "alpha": [0.05, 0.2, 0.8]}

    def _fit_after(self, table: Table, earlier: Self) -> None:
        rank, alpha, beta = self.n_components, self.alpha, self.beta
        if (
            "auto" in (rank, alpha, beta)
            or earlier.max_neighbors != self.max_neighbors
            or int(rank) > len(earlier.spectrum_.eigenvalues)
        ):
            self._fit(table)
        else:
            self.spectrum_ = earlier.spectrum_.leading(int(rank))
            self.alpha_, self.beta_ = float(alpha), float(beta)

    def _fit(self, table: Table) -> None:
        cells = without_robots(self._liked(table.cells))
        rank, self.alpha_, self.beta_ = self._choose(cells)
        self.spectrum_ = self._decompose(cells, rank)

    def _decompose(self, cells: Cells, rank: int) -> Spectrum:
        n_items = cells.shape[1]
        usual = max(_FEWEST_KEPT, _ALWAYS_KEPT // n_items)
        kept = min(usual if self.max_neighbors == "auto" else self.max_neighbors, n_items)
        require_memory(
            32 * n_items * kept, f"SpectralFilter over {n_items:,} items", "Lower max_neighbors."
        )
        return Spectrum.of(cells, rank, kept, self.random_state)

    def _choose(self, cells: Cells) -> tuple[int, float, float]:
        largest, given = _largest_rank(cells), (self.n_components, self.alpha, self.beta)
        ranks = Axis([max(largest >> k, 1) for k in range(6, -1, -1)], 4).unless(given[0])
        alphas = Axis.geometric(_USUAL_ALPHA, 2.0, 4).unless(given[1])
        betas = Axis([k / 10 for k in range(9)], 4).unless(given[2])
        best = ranks.values[-1], alphas.values[alphas.start], betas.values[betas.start]
        random = np.random.default_rng(self.random_state)
        if "auto" in given and (folds := _POLICY.folds(cells, random)):
            spectrum = self._decompose(folds[0].train, ranks.values[-1])

            def ndcg(setting: tuple[Any, ...]) -> float:
                leading = spectrum.leading(setting[0])
                gains = leading.gains(setting[1], self.tilt)
                return folds[0].ndcg_of_scores(partial(leading.add_scores, gains, setting[2]))

            best = Search(ndcg).climb(ranks, alphas, betas, min_gain=NDCG_GAIN)
        return best[0], float(best[1]), float(best[2])

    def _add_scores(self, liked: Cells, out: Floats) -> None:
        self.spectrum_.add_scores(self._gains, self.beta_, liked, out)

    def _weights_towards(self, column: int) -> Floats:
        spectrum = self.spectrum_
        weights = spectrum.vectors @ (self._gains * spectrum.vectors[column])
        listed = spectrum.gram.T.part(slice(column, column + 1))
        weights[listed.indices] += listed.values
        scaled: Floats = weights * (spectrum.counts[column] / spectrum.counts) ** self.beta_
        return scaled

    def resolved(self) -> Self:
        """Return an unfitted copy with the rank, α and β that were used."""
        rank = max(len(self.spectrum_.eigenvalues), 1)
        return self.clone(n_components=rank, alpha=self.alpha_, beta=self.beta_)

    def _is_coherent(self) -> bool:
        return super()._is_coherent() and len(self.spectrum_.counts) == self.n_fitted_items_

    def _chosen(self) -> dict[str, float]:
        return {"rank": len(self.spectrum_.eigenvalues), "alpha": self.alpha_, "beta": self.beta_}

    @property
    def _gains(self) -> Floats:
        return self.spectrum_.gains(self.alpha_, self.tilt)


def _largest_rank(cells: Cells) -> int:
    """Return a power of two that the table's size can support."""
    supported = min(min(cells.shape) / 4, np.sqrt(cells.size), _MOST_COMPONENTS)
    return int(2 ** np.floor(np.log2(max(supported, 2))))
