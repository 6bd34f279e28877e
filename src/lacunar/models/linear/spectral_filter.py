"""Correspondence analysis as a recommender."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.operator import SparsePlusLowRank, sparse_product
from lacunar.compute.linalg.svd import truncated_svd
from lacunar.compute.ranking.cooccurrence import Cooccurrence, Queries
from lacunar.compute.ranking.knn_scoring import as_cells
from lacunar.compute.ranking.top_n import top_in_blocks
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin, standardised
from lacunar.compute.sparse.weighted_rows import add_sparse_rows
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned, shaped
from lacunar.models.linear.base import LinearModel
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Automatic, Count, NonNegative, Share
from lacunar.validation.ranking_trial import RankingTrial
from lacunar.validation.search import Point, climb

_ALWAYS_KEPT, _FEWEST_KEPT = 4_000_000, 400
_MOST_COMPONENTS = 512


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
        rows = margin(cells.shape[0], factor=np.maximum(cells.counts, 1.0) ** -0.5)
        normalised = standardised(cells, rows, margin(n_items, factor=counts**-0.5), np.float32)
        matrix = SparsePlusLowRank(normalised)
        _, values, vectors = truncated_svd(
            matrix, rank, tol=3e-3 if n_items > 500 else 1e-6, dtype=np.float32, seed=seed
        )
        is_real = values > 1e-3
        # Entries are ranked by about what they add to a score, which favours popular items.
        queries = Queries(normalised.T, np.ones(n_items), np.full(n_items, -1, np.int32))
        largest = Cooccurrence(normalised, counts**0.4).nearest(queries, min(kept, n_items))
        by_target = as_cells(largest, n_items).T
        gram = standardised(
            by_target, margin(n_items, factor=counts**-0.4), margin(n_items), np.float32
        )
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

    def add_scores(self, liked: Cells, gains: Floats, beta: float, out: Floats) -> None:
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
        the later ones: one of eigenvalue t gets `α (1 - tilt t) / (1 - tilt / 3)`.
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

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try sizes and weights, all from one decomposition."""
        sizes = [size for size in (512, 128, 32, 8) if size <= max(_largest_rank(table.cells), 8)]
        return {"n_components": sizes, "beta": [0.2, 0.35, 0.5], "alpha": [0.05, 0.2, 0.8]}

    def _fit_after(self, table: Table, earlier: Self) -> None:
        rank, alpha, beta = self.n_components, self.alpha, self.beta
        is_given = rank != "auto" and alpha != "auto" and beta != "auto"
        if (
            is_given
            and earlier.max_neighbors == self.max_neighbors
            and int(rank) <= len(earlier.spectrum_.eigenvalues)
        ):
            self.spectrum_, self.alpha_, self.beta_ = (
                earlier.spectrum_.leading(int(rank)),
                float(alpha),
                float(beta),
            )
        else:
            self._fit(table)

    def _fit(self, table: Table) -> None:
        cells = self._liked(table.cells)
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
        largest = _largest_rank(cells)

        def setting_at(point: Point) -> tuple[int, float, float]:
            return (
                max(int(largest * 2.0 ** min(point[0] - 2, 0)), 1)
                if self.n_components == "auto"
                else self.n_components,
                0.2 * 2.0 ** point[1] if self.alpha == "auto" else float(self.alpha),
                round(0.4 + 0.1 * point[2], 1) if self.beta == "auto" else float(self.beta),
            )

        is_auto = [value == "auto" for value in (self.n_components, self.alpha, self.beta)]
        random = np.random.default_rng(self.random_state)
        trial = RankingTrial.of(cells, random, max_users=2000) if any(is_auto) else None
        if trial is None:
            return setting_at((2, 0, 0))
        spectrum = self._decompose(trial.train, setting_at((2, 0, 0))[0])

        def ndcg_at(point: Point) -> float:
            rank, alpha, beta = setting_at(point)
            leading = spectrum.leading(rank)

            def scores(span: slice) -> Floats:
                out = np.zeros((span.stop - span.start, cells.shape[1]), np.float32)
                leading.add_scores(
                    trial.histories.part(span), leading.gains(alpha, self.tilt), beta, out
                )
                return out

            return trial.ndcg(top_in_blocks(scores, *trial.request))

        return setting_at(climb(ndcg_at, [4 * free for free in is_auto], min_gain=0.002))

    def _add_scores(self, liked: Cells, out: Floats) -> None:
        self.spectrum_.add_scores(liked, self._gains, self.beta_, out)

    def _weights_towards(self, column: int) -> Floats:
        spectrum = self.spectrum_
        weights = spectrum.vectors @ (self._gains * spectrum.vectors[column])
        listed = spectrum.gram.T.part(slice(column, column + 1))
        weights[listed.indices] += listed.values
        scaled: Floats = weights * (spectrum.counts[column] / spectrum.counts) ** self.beta_
        return scaled

    def resolved(self) -> Self:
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
