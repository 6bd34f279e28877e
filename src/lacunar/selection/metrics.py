"""Every metric of one fitted model on one fold."""

from typing import Literal

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.ranking.heap import EMPTY
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.pairs import ABSENT, locate
from lacunar.data import interactions
from lacunar.data.table import Table
from lacunar.estimator import held_out
from lacunar.estimator.recommender import Recommender
from lacunar.validation.bootstrap import Ratio

ERRORS = ("rmse", "mae")
RANKING = ("precision", "recall", "hit_rate", "ndcg", "map", "mrr")
METRICS = (*ERRORS, *RANKING, "coverage", "popularity_bias", "lift", "active_lift")
BY_ITEM = ("coverage", "lift", "active_lift")

Ranking = Literal["precision", "recall", "hit_rate", "ndcg", "map", "mrr"]
Resampled = Literal["rmse", "mae", Ranking, "popularity_bias", "lift", "active_lift"]

# Lift's definition, a judgement: the best tenth of up to 2,000 users, for each of 100 items.
_AUDIENCE_ITEMS, _AUDIENCE_USERS, _AUDIENCE_SHARE = 100, 2000, 0.1


def measure_errors(model: Recommender, test: Cells) -> dict[str, Ratio]:
    """Return RMSE and MAE over all test cells, by user."""
    errors, rows = held_out.predictions(model, test) - test.values, test.row_indices()
    squares, sizes = (_by_unit(rows, terms, test.shape[0]) for terms in (errors**2, np.abs(errors)))
    counts = test.counts.astype(np.float64)
    return {"rmse": Ratio(squares, counts, 0.5), "mae": Ratio(sizes, counts)}


def measure_lists(train: Table, test: Cells, lists: held_out.Lists) -> dict[str, Ratio]:
    """Return the metrics of the lists. All are by user but coverage, which is by item."""
    n_rows, n_items, rows = test.shape[0], train.shape[1], lists.rows
    judged = _by_unit(rows, np.ones(len(rows)), n_rows)
    ratios = {
        name: Ratio(_by_unit(rows, getattr(lists.hits, name), n_rows), judged) for name in RANKING
    }

    taken = lists.top.indices != EMPTY
    shown = np.bincount(lists.top.indices[taken], minlength=n_items)[:n_items] > 0
    ratios["coverage"] = Ratio(shown.astype(np.float64), np.ones(n_items))

    # Items that the training table lacks come last.
    popularity = np.append(
        interactions.popularity(train.cells, interactions.liking_threshold(train)), 0
    )
    lengths, relevant = taken.sum(axis=1), lists.relevant
    of_lists = popularity[np.minimum(lists.top.indices, n_items)].sum(axis=1) / np.maximum(
        lengths, 1
    )
    of_cells = popularity[np.minimum(relevant.indices, n_items)]
    of_relevant = _by_unit(relevant.row_indices(), of_cells, len(rows)) / relevant.counts
    ratios["popularity_bias"] = Ratio(
        _by_unit(rows, of_lists, n_rows), _by_unit(rows, of_relevant * (lengths > 0), n_rows)
    )
    return ratios


def measure_lift(model: Recommender, test: Cells, rows: Indices, seed: int) -> dict[str, Ratio]:
    """Return, by item, how many more relevant users its audience holds than a random one would.

    The audience is the best-scored tenth of those among `rows` who lack the item. "active_lift" is
    the same for those who have the most items.
    """
    random, (n_rows, n_items) = np.random.default_rng(seed), model.table_.shape
    # The random order also breaks ties, so that a model which tells no users apart scores 1.
    sample = random.permutation(rows[rows < n_rows])[:_AUDIENCE_USERS].astype(np.int32)
    relevant = test.take(sample).where(
        lambda values: interactions.is_interaction(values, model.liked_)
    )
    histories = model.table_.cells.take(sample)
    relevant = relevant.keep(locate(histories, relevant.row_indices(), relevant.indices) == ABSENT)
    wanted = relevant.column_counts()[:n_items]
    items = np.argsort(-wanted, kind="stable")[: min(_AUDIENCE_ITEMS, np.count_nonzero(wanted))]
    places = np.tile(np.arange(len(sample), dtype=np.int32), len(items))
    columns, shape = np.repeat(items, len(sample)).astype(np.int32), (len(items), len(sample))
    lacking = (locate(histories, places, columns) == ABSENT).reshape(shape)
    is_relevant = (locate(relevant, places, columns) != ABSENT).reshape(shape)

    def lift(scores: Floats) -> Ratio:
        found, expected = np.zeros((2, test.shape[1]))
        for item, own, candidates, hits in zip(items, scores, lacking, is_relevant, strict=True):
            ranked = hits[candidates][np.argsort(-own[candidates], kind="stable")]
            size = int(np.ceil(_AUDIENCE_SHARE * len(ranked)))
            found[item], expected[item] = ranked[:size].sum(), size * ranked.mean()
        return Ratio(found, expected)

    scores = model.score_at(sample[places], columns).reshape(shape)
    return {
        "lift": lift(scores),
        "active_lift": lift(np.broadcast_to(histories.counts + 0.0, shape)),
    }


def _by_unit(units: Indices, terms: Floats, n_units: int) -> Floats:
    return np.bincount(units, terms, n_units).astype(np.float64)
