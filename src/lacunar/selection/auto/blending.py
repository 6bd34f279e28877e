"""Weights for adding up several models' scores, chosen by the nDCG of the lists that result."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.ranking.heap import EMPTY
from lacunar.compute.ranking.top_n import row_blocks, top_of_scores
from lacunar.compute.sparse.cells import Cells
from lacunar.estimator.histories import Users
from lacunar.estimator.recommender import Recommender
from lacunar.runtime.threads import parallel_map
from lacunar.validation.metrics import Hits

DEPTH = 30
"""How much of each list is judged. Ten places tell close candidates apart less surely."""

_POOLED, _PARTS = 40, 6  # Judgements: a deeper pool and finer shares cost time, and gain little.


class Blend(NamedTuple):
    """Each model's own nDCG, its share and its weight, and the nDCG of the blend."""

    singles: list[float]
    shares: Floats
    weights: Floats
    ndcg: float


def best_blend(models: Sequence[Recommender], relevant: Cells, most: int) -> Blend:
    """Try every mix of up to `most` models, in sixths. Of equal mixes, the simplest wins.

    Scores are first put on one scale, by how far each model's best stand above the rest.
    """
    rows = np.flatnonzero(relevant.counts).astype(np.int32)
    relevant = relevant.take(rows)
    items, scores = _pool(models, Users(models[0].table_.cells.take(rows), rows))
    is_empty, nothing = items == EMPTY, Cells.empty(*items.shape)
    padded_items = np.pad(items, [(0, 0), (0, 1)], constant_values=EMPTY)

    def ndcg_of(weights: Floats) -> float:
        mixed = np.where(is_empty, -np.inf, np.tensordot(weights.astype(np.float32), scores, 1))
        places = top_of_scores(mixed, DEPTH, nothing, np.ones(items.shape[1], np.bool_)).indices
        lists = np.take_along_axis(padded_items, np.minimum(places, items.shape[1]), 1)
        return float(Hits(lists, relevant, DEPTH).ndcg.mean())

    spreads = np.array(
        [np.ma.array(own, mask=is_empty).std(axis=1).mean() or 1.0 for own in scores]
    )
    deals = combinations_with_replacement(range(len(models)), _PARTS)
    mixes = sorted((deal for deal in deals if len(set(deal)) <= most), key=lambda d: len(set(d)))
    options = [np.bincount(mix, minlength=len(models)) / _PARTS for mix in mixes]
    reached = parallel_map(lambda shares: ndcg_of(shares / spreads), options)
    shares = options[int(np.argmax(reached))]
    weights = shares * spreads[np.argmax(shares)] / spreads
    return Blend(reached[: len(models)], shares, weights, max(reached))


def _pool(models: Sequence[Recommender], users: Users) -> tuple[Indices, Floats]:
    """Return the items that any model ranks high for each user, and every model's scores there."""
    n_users, n_items = users.histories.shape
    allowed, n = np.ones(n_items, np.bool_), min(_POOLED, n_items)

    def pool(span: slice) -> tuple[Indices, Floats]:
        part = users.part(span)
        scores = [model.score_rows(part).astype(np.float32, copy=False) for model in models]
        items = np.sort(
            np.hstack([top_of_scores(s, n, part.histories, allowed).indices for s in scores])
        )
        items[:, 1:][items[:, 1:] == items[:, :-1]] = EMPTY
        return items, np.array(
            [np.take_along_axis(s, np.minimum(items, n_items - 1), 1) for s in scores]
        )

    items, scores = zip(*parallel_map(pool, row_blocks(n_users, n_items)), strict=True)
    return np.concatenate(items), np.concatenate(scores, axis=1)
