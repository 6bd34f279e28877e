"""Trying settings of a recommender on held-out cells."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from lacunar.data.interactions import is_interaction
from lacunar.data.table import Table
from lacunar.estimator.histories import Users
from lacunar.estimator.recommender import Recommender
from lacunar.runtime.errors import ConvergenceWarning
from lacunar.runtime.progress import track
from lacunar.validation.hold_out import hold_out
from lacunar.validation.metrics import Hits, rmse

R = TypeVar("R", bound=Recommender)
Setting = dict[str, Any]

_MOST_USERS = 5000
_FEWEST_CELLS = 30


def variants(model: R, table: Table, settings: Sequence[Setting]) -> Iterator[R]:
    """Fit `model` with each setting in turn, each fit reusing what it can of the one before."""
    earlier = None
    for setting in track(settings, f"Tuning {type(model).__name__}"):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            earlier = model.clone(**setting)._learn(table, earlier)
        yield earlier


def best_variant(model: Recommender, table: Table, settings: Sequence[Setting]) -> Setting:
    """Return the setting with the best RMSE, or nDCG@10 if the model only ranks.

    It is empty if the table is too small to judge by.
    """
    random = np.random.default_rng(model.random_state)
    train, test = hold_out(table.cells, 0.2, random, max_rows=_MOST_USERS)
    if not model.predicts_ratings:
        test = test.where(lambda values: is_interaction(values, model.liked_))
    if test.size < _FEWEST_CELLS:
        return {}
    rows = np.flatnonzero(test.counts).astype(np.int32)

    def loss(fitted: Recommender) -> float:
        if model.predicts_ratings:
            predicted = fitted._predict_any(test.row_indices(), test.indices)
            return rmse(fitted._clipped(predicted), test.values)
        top, _ = fitted._lists(Users(train.take(rows), rows), 10, fitted._allowed())
        return -float(Hits(top.indices, test.take(rows)).ndcg.mean())

    training = replace(table, cells=train, times=None)
    return settings[
        int(np.argmin([loss(fitted) for fitted in variants(model, training, settings)]))
    ]
