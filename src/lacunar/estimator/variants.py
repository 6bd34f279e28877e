"""Trying settings of a recommender on held-out cells."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from lacunar.data.table import Table
from lacunar.estimator import held_out
from lacunar.estimator.recommender import Recommender
from lacunar.runtime.errors import ConvergenceWarning
from lacunar.validation.hold_out import FOR_LISTS
from lacunar.validation.search import Search

V = TypeVar("V")
R = TypeVar("R", bound=Recommender)

_POLICY = replace(FOR_LISTS, min_rows=1, min_cells=30)  # It may judge by errors too.


def fit_quietly(model: R, table: Table, earlier: R | None = None, warm: R | None = None) -> R:
    """As `fit_table`. A candidate need not warn of stopping short."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit_table(table, earlier, warm=warm)


def variants(model: R, table: Table) -> Callable[[dict[str, Any]], R]:
    """Return a function that fits `model` to `table` with a setting, reusing its last fit."""
    earlier: R | None = None

    def fit(setting: dict[str, Any]) -> R:
        nonlocal earlier
        return (earlier := fit_quietly(model.clone(**setting), table, earlier))

    return fit


def best_value(model: Recommender, table: Table, name: str, values: Sequence[V]) -> V | None:
    """Return the best of `values` for `model`'s parameter `name`, or None if `table` is tiny."""
    if not (folds := _POLICY.folds(table.cells, np.random.default_rng(model.random_state))):
        return None
    fit = variants(model, replace(table, cells=folds[0].train))
    search = Search[V](lambda value: held_out.score(fit({name: value}), folds[0].test))
    return search.grid(values, f"Choosing {name}")
