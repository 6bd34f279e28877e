"""Weights for adding up several models' scores, chosen by the nDCG of the lists that result."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.ranking.sparse_product import distinct_columns, top_among
from lacunar.compute.ranking.top_n import row_blocks, top_of_scores
from lacunar.compute.sparse.cells import Cells
from lacunar.estimator.histories import Users
from lacunar.estimator.recommender import Recommender
from lacunar.runtime.threads import parallel_map, spans
from lacunar.validation.metrics import Hits
from lacunar.validation.search import Search

DEPTH = 30
"""How much of each list is judged. Ten places tell close candidates apart less surely."""

POOLED, _PARTS = 40, 12  # Judgements: a deeper pool and finer shares cost time, and gain little.
USERS_AT_ONCE = 512

MOST_SCORED = 20_000
"""Beyond so many items, a list comes from a pool of candidates. A judgement."""


class Blend(NamedTuple):
    """Each model's own nDCG, its share and its weight, and the nDCG of the blend."""

    singles: list[float]
    shares: Floats
    weights: Floats
    ndcg: float


def best_blend(models: Sequence[Recommender], relevant: Cells, most: int) -> Blend:
    """From the best model, move a sixth at a time while that helps, among up to `most` models.

    Then move twelfths, with no more models. Scores are first put on one scale, by how far each
    model's best stand above the rest.
    """
    rows = np.flatnonzero(relevant.counts).astype(np.int32)
    relevant, users = relevant.take(rows), Users(models[0].table_.cells.take(rows), rows)
    pool = Pool.of(models, users, POOLED, users.histories, np.ones(relevant.shape[1], np.bool_))
    masked = (np.ma.array(own, mask=pool.items == EMPTY) for own in pool.scores)
    spreads = np.array([own.std(axis=1).mean() or 1.0 for own in masked])

    def ndcg(parts: tuple[int, ...]) -> float:
        return float(Hits(pool.best(parts / spreads, DEPTH).indices, relevant, DEPTH).ndcg.mean())

    search, units = Search(ndcg), np.eye(len(models), dtype=int)
    singles = [tuple(_PARTS * unit) for unit in units]

    def climb(best: tuple[int, ...], stride: int, most: int) -> tuple[int, ...]:
        steps = (best + stride * (taker - giver) for giver, taker in permutations(units, 2))
        options = [tuple(s) for s in steps if s.min() >= 0 and np.count_nonzero(s) <= most]
        better = max([best, *options], key=search.score)
        return best if better == best else climb(better, stride, most)

    rough = climb(max(singles, key=search.score), 2, most)
    best = climb(rough, 1, int(np.count_nonzero(rough)))
    shares = np.array(best) / _PARTS
    weights = shares * spreads[np.argmax(shares)] / spreads
    return Blend(list(map(search.score, singles)), shares, weights, search.score(best))


class Pool(NamedTuple):
    """The items that any model ranks high for each user, and every model's scores of them."""

    items: Indices
    scores: Floats

    @classmethod
    def of(
        cls, models: Sequence[Recommender], users: Users, n: int, hidden: Cells, allowed: Flags
    ) -> "Pool":
        """Take each model's best `n`. A place that would repeat an item is `EMPTY`."""
        n_users, n_items = users.histories.shape
        n, is_sparse = min(n, n_items), all(model.scores_sparsely for model in models)

        def pool(span: slice) -> Pool:
            part, skipped = users.part(span), hidden.part(span)
            rows = {m: m.score_rows(part) for m in models if not m.scores_sparsely}
            tops = [
                top_of_scores(rows[m].astype(np.float32, copy=False), n, skipped, allowed)
                if m in rows
                else m.best_items(part, n, skipped, allowed)
                for m in models
            ]
            items = distinct_columns(*(top.indices for top in tops))
            safe = np.minimum(items, n_items - 1)
            scores = [
                np.take_along_axis(rows[m], safe, 1) if m in rows else m.score_among(part, safe)
                for m in models
            ]
            return cls(items, np.array(scores, np.float32))

        blocks = spans(n_users, USERS_AT_ONCE) if is_sparse else row_blocks(n_users, n_items)
        items, scores = zip(*parallel_map(pool, blocks), strict=True)
        return cls(np.concatenate(items), np.concatenate(scores, axis=1))

    def best(self, weights: Floats, n: int) -> Top:
        """Rank the pool by the weighted sum of the scores."""
        mixed = np.tensordot(weights.astype(np.float32), self.scores, 1)
        return top_among(self.items, mixed, n)
