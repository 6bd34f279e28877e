"""A fitted recommender's answers on held-out cells."""

from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.ranking.heap import Top
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.pairs import ABSENT, locate
from lacunar.data.interactions import is_interaction, liking_threshold
from lacunar.data.labels import UNKNOWN
from lacunar.data.table import Table
from lacunar.estimator.histories import Users, histories_of
from lacunar.estimator.scorer import Scorer
from lacunar.validation.metrics import Hits, rmse


class Lists(NamedTuple):
    """The lists of the `rows` that have a `relevant` cell."""

    rows: Indices
    relevant: Cells
    top: Top
    hits: Hits


def predictions(model: Scorer, test: Cells) -> Floats:
    """Predict each test cell, as `predict` would."""
    n_rows, n_columns = model.table_.shape
    pairs = _known(test.row_indices(), n_rows), _known(test.indices, n_columns)
    return model.clipped(model.predict_at(*pairs))


def relevant_in(test: Cells, train: Table, *, keep_seen: bool) -> tuple[Indices, Users, Cells]:
    """Return the rows that have a relevant test cell, those users, and those cells.

    Without `keep_seen`, an item that is in the user's history is not relevant.
    """
    liked = liking_threshold(train)
    relevant = test.where(lambda values: is_interaction(values, liked))
    rows = np.flatnonzero(relevant.counts).astype(np.int32)
    known, relevant = _known(rows, train.shape[0]), relevant.take(rows)
    users = Users(histories_of(train, known), known)
    if not keep_seen:
        places = locate(users.histories, relevant.row_indices(), relevant.indices)
        relevant = relevant.keep(places == ABSENT)
    left = np.flatnonzero(relevant.counts).astype(np.int32)
    return rows[left], users.take(left), relevant.take(left)


def lists(model: Scorer, test: Cells, n: int, *, keep_seen: bool = False) -> Lists:
    """Rank the whole catalogue for each user who has a relevant test cell, known or not."""
    rows, users, relevant = relevant_in(test, model.table_, keep_seen=keep_seen)
    n_items = model.table_.shape[1]
    top, _ = model.top_lists(users, min(n, n_items), np.ones(n_items, np.bool_), keep_seen)
    return Lists(rows, relevant, top, Hits(top.indices, relevant, n))


def score(model: Scorer, test: Cells) -> float:
    """Return minus the RMSE if the model predicts ratings, and otherwise nDCG@10."""
    if model.predicts_ratings:
        return -rmse(predictions(model, test), test.values)
    ndcg = lists(model, test, 10).hits.ndcg
    return float(ndcg.mean()) if len(ndcg) else 0.0


def _known(positions: Indices, length: int) -> Indices:
    return np.where(positions < length, positions, np.int32(UNKNOWN))
