"""Weights for adding up several models' scores, chosen by the nDCG of the lists that result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lacunar.compute.cells import Cells
from lacunar.compute.heap import EMPTY
from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.top_n import row_blocks, top_of_scores
from lacunar.estimator.histories import Users
from lacunar.estimator.recommender import Recommender
from lacunar.runtime.threads import parallel_map
from lacunar.validation.metrics import Hits

_N, _POOLED = 10, 40
_STEPS = 8
_CONFIDENCE = 1.5  # In standard errors. The best of many blends gains that much by chance.


class Blend(NamedTuple):
    """Each model's own nDCG, its share and its weight, and the nDCG of the blend."""

    singles: list[float]
    shares: Floats
    weights: Floats
    ndcg: float


def best_blend(models: Sequence[Recommender], relevant: Cells, most: int) -> Blend:
    """Mix up to `most` models, starting from the best and adding one part at a time.

    Scores are first put on one scale, by how far each model's best stand above the rest.
    A blend that does not clearly beat the best model is dropped for it.
    """
    rows = np.flatnonzero(relevant.counts).astype(np.int32)
    relevant = relevant.take(rows)
    items, scores = _pool(models, Users(models[0].table_.cells.take(rows), rows))
    is_empty, nothing = items == EMPTY, Cells.empty(*items.shape)

    def ndcg_of(weights: Floats) -> Floats:
        mixed = np.where(is_empty, -np.inf, np.tensordot(weights.astype(np.float32), scores, 1))
        places = top_of_scores(mixed, _N, nothing, np.ones(items.shape[1], np.bool_)).indices
        lists = np.take_along_axis(
            np.pad(items, [(0, 0), (0, 1)], constant_values=EMPTY),
            np.minimum(places, items.shape[1]),
            1,
        )
        return Hits(lists, relevant, _N).ndcg

    spreads = np.array(
        [np.ma.array(own, mask=is_empty).std(axis=1).mean() or 1.0 for own in scores]
    )
    alone = [ndcg_of(own) for own in np.eye(len(models))]
    first = int(np.argmax([ndcg.mean() for ndcg in alone]))
    parts = best_parts = np.eye(len(models))[first]
    best = alone[first]
    for _ in range(_STEPS - 1):
        options = [
            parts + own for own in np.eye(len(models)) if np.count_nonzero(parts + own) <= most
        ]
        reached = [ndcg_of(option / spreads) for option in options]
        step = int(np.argmax([ndcg.mean() for ndcg in reached]))
        parts = options[step]
        if reached[step].mean() > best.mean():
            best, best_parts = reached[step], parts
    gains = best - alone[first]
    if gains.mean() < _CONFIDENCE * gains.std() / np.sqrt(len(gains)):
        best, best_parts = alone[first], np.eye(len(models))[first]
    shares = best_parts / best_parts.sum()
    weights = shares * spreads[first] / spreads
    return Blend([float(ndcg.mean()) for ndcg in alone], shares, weights, float(best.mean()))


def _pool(models: Sequence[Recommender], users: Users) -> tuple[Indices, Floats]:
    """Return the items that any model ranks high for each user, and every model's scores there."""
    n_users, n_items = users.histories.shape
    allowed, n = np.ones(n_items, np.bool_), min(_POOLED, n_items)

    def pool(span: slice) -> tuple[Indices, Floats]:
        part = users.part(span)
        scores = [model._fill(part).astype(np.float32, copy=False) for model in models]
        items = np.sort(
            np.hstack([top_of_scores(s, n, part.histories, allowed).indices for s in scores])
        )
        items[:, 1:][items[:, 1:] == items[:, :-1]] = EMPTY
        return items, np.array(
            [np.take_along_axis(s, np.minimum(items, n_items - 1), 1) for s in scores]
        )

    items, scores = zip(*parallel_map(pool, row_blocks(n_users, n_items)), strict=True)
    return np.concatenate(items), np.concatenate(scores, axis=1)
