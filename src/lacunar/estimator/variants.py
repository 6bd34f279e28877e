"""Trying settings of a recommender on held-out cells."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from lacunar.data.table import Table
from lacunar.estimator.held_out import merit
from lacunar.estimator.recommender import Recommender
from lacunar.runtime.errors import ConvergenceWarning
from lacunar.runtime.progress import track
from lacunar.validation.hold_out import hold_out

R = TypeVar("R", bound=Recommender)
Setting = dict[str, Any]

_MOST_USERS = 5000
_FEWEST_CELLS = 30


def variants(model: R, table: Table, settings: Sequence[Setting]) -> Iterator[R]:
    """Fit `model` with each setting in turn, each fit reusing what it can of the one before."""
    earlier = None
    for setting in track(settings, f"Tuning {type(model).__name__}"):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            earlier = model.clone(**setting).fit_table(table, earlier)
        yield earlier


def best_variant(model: Recommender, table: Table, settings: Sequence[Setting]) -> Setting:
    """Return the setting with the best RMSE, or nDCG@10 if the model only ranks.

    It is empty if the table is too small to judge by.
    """
    random = np.random.default_rng(model.random_state)
    train, test = hold_out(table.cells, 0.2, random, max_rows=_MOST_USERS)
    if test.size < _FEWEST_CELLS:
        return {}
    fits = variants(model, replace(table, cells=train), settings)
    return settings[int(np.argmax([merit(fitted, test) for fitted in fits]))]
