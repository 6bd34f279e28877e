"""A fitted recommender's answers on held-out cells."""

from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.ranking.heap import Top
from lacunar.compute.sparse.assemble import assemble
from lacunar.compute.sparse.cells import Cells
from lacunar.data.interactions import is_interaction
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


def on_labels_of(fitted: Table, test: Table) -> Cells:
    """Return the cells of `test` at the positions of `fitted`, with any new labels after those."""
    rows, columns = fitted.rows.extended(test.rows), fitted.columns.extended(test.columns)
    at_rows, at_columns = rows.find(test.rows), columns.find(test.columns)
    triples = at_rows[test.cells.row_indices()], at_columns[test.cells.indices], test.cells.values
    return assemble(*triples, (len(rows), len(columns)), add=False)


def predictions(model: Scorer, test: Cells) -> Floats:
    """Predict each test cell, as `predict` would."""
    n_rows, n_columns = model.table_.shape
    pairs = _known(test.row_indices(), n_rows), _known(test.indices, n_columns)
    return model.clipped(model.predict_at(*pairs))


def lists(model: Scorer, test: Cells, n: int) -> Lists:
    """Rank the whole catalogue for each user who has a relevant test cell, known or not."""
    relevant = test.where(lambda values: is_interaction(values, model.liked_))
    rows, (n_rows, n_items) = np.flatnonzero(relevant.counts).astype(np.int32), model.table_.shape
    known, relevant = _known(rows, n_rows), relevant.take(rows)
    users = Users(histories_of(model.table_, known), known)
    top, _ = model.top_lists(users, min(n, n_items), np.ones(n_items, np.bool_))
    return Lists(rows, relevant, top, Hits(top.indices, relevant, n))


def score(model: Scorer, test: Cells) -> float:
    """Return minus the RMSE if the model predicts ratings, and otherwise nDCG@10."""
    if model.predicts_ratings:
        return -rmse(predictions(model, test), test.values)
    ndcg = lists(model, test, 10).hits.ndcg
    return float(ndcg.mean()) if len(ndcg) else 0.0


def _known(positions: Indices, length: int) -> Indices:
    return np.where(positions < length, positions, np.int32(UNKNOWN))
