"""The users most likely to want an item."""

import numpy as np

from lacunar.compute.kernel import Flags, Indices
from lacunar.compute.linalg.dense import spread
from lacunar.compute.ranking.heap import Top
from lacunar.compute.ranking.top_n import top_of_scores
from lacunar.compute.sparse.cells import Cells
from lacunar.estimator.histories import Users, united
from lacunar.estimator.scorer import Scorer
from lacunar.runtime.threads import spans

_PAIRS_AT_ONCE = 2_000_000


def best_users(
    model: Scorer, columns: Indices, n: int, allowed: Flags, denied: Cells | None, keep_seen: bool
) -> Top:
    """Rank the `allowed` users for each item. `denied` has a row of items for every user."""
    table, top = model.table_, Top.empty(len(columns), n)
    rows = np.arange(table.shape[0], dtype=np.int32)
    sunk = model.sinking(Users(Cells.empty(*table.shape), rows)).T
    # Such a model scores a user's whole row, which then serves many items.
    n_at_once = _PAIRS_AT_ONCE // len(rows) + 1 if model.gives_probabilities else 1
    for span in spans(len(columns), n_at_once):
        some, owners = columns[span], table.cells.T.take(columns[span])
        scores = model.score_at(np.tile(rows, len(some)), some.repeat(len(rows)))
        scores = scores.reshape(owners.shape) + spread(sunk.take(some))
        hidden = Cells.empty(*owners.shape) if keep_seen else owners
        hidden = united(hidden, denied and denied.T.take(some))
        top.indices[span], top.scores[span] = top_of_scores(scores, n, hidden, allowed)
    return top
