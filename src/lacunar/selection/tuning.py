"""Searching a recommender's parameters on held-out cells."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np

from lacunar.estimator import held_out
from lacunar.estimator.inputs import training_table
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.variants import variants
from lacunar.runtime.errors import ParameterError, TableError
from lacunar.runtime.parameters import Count, check_value
from lacunar.selection import metrics
from lacunar.selection.evaluation import Record, as_model, folds_of
from lacunar.validation.bootstrap import Ratio
from lacunar.validation.folds import Fold
from lacunar.validation.search import Search
from lacunar.validation.splits import Method, Split

R = TypeVar("R", bound=Recommender)

Target = Literal["auto", "rmse", "mae", metrics.Ranking]


def tune(
    model: R,
    table: Any,
    space: Mapping[str, Sequence[Any]] | None = None,
    *,
    metric: Target = "auto",
    split: Split | Method | None = None,
    n: int = 10,
    max_trials: int = 100,
) -> R:
    """Return a copy of `model` with the best parameters, fitted to all of `table`.

    Its `trials_` is a frame of every setting tried, best first. That is not saved with it.

    Parameters
    ----------
    model, table
        A recommender or its name, and anything that `lacunar.read` takes.
    space
        The values to try for each parameter. By default it is `model.search_space(table)`, less
        any parameter that `model` already sets.
    metric
        "auto" is RMSE for a model that predicts ratings, and nDCG otherwise.
    split, n
        As in `lacunar.evaluate`. For an error, the split is by default the random one.
    max_trials
        From a larger grid, this many settings are drawn at random.
    """
    import pandas as pd

    start: Any = as_model(model)
    check_value("metric", metric, Target)
    check_value("n", n, Count)
    check_value("max_trials", max_trials, Count)
    table = training_table(table, None, start.kinds, type(start).__name__)
    has_errors = table.kind == "ratings" and not start.ranks_only
    if metric == "auto":
        metric = "rmse" if has_errors else "ndcg"
    elif metric in metrics.ERRORS and not has_errors:
        raise ParameterError(f"{type(start).__name__} predicts no ratings here. Tune by 'ndcg'.")

    settings = _settings(start, table, space, max_trials)
    records = [Record() for _ in settings]
    sign = -1 if metric in metrics.ERRORS else 1

    def pooled_score(fit: Callable[[dict[str, Any]], Recommender], fold: Fold, k: int) -> float:
        records[k].add(
            _measure(fit(settings[k]), fold, metric, n), fold, (table.rows, table.columns)
        )
        return sign * records[k].ratios[metric].value

    with start.working():
        for fold in folds_of(
            table, None, split or ("random" if metric in metrics.ERRORS else None)
        )[1]:  # The last search has all the folds' scores.
            search = Search[int](partial(pooled_score, variants(start, fold.train), fold))
            search.grid(range(len(settings)), f"Tuning {type(start).__name__}")
    values = sign * np.array(list(search.scores.values()))
    if np.isnan(values).all():
        raise TableError("No held-out cell is relevant, so lists cannot be judged. Give more data.")
    order = np.argsort(-sign * values, kind="stable")
    best: R = start.clone(**settings[order[0]]).fit(table)
    vars(best)["trials_"] = pd.DataFrame([settings[k] | {metric: values[k]} for k in order])
    return best


def _settings(model: Recommender, table: Any, space: Any, max_trials: int) -> list[dict[str, Any]]:
    """Return the grid in order, so that neighbouring settings can share their work."""
    if space is None:
        given = model.changed_params()
        space = {
            name: values for name, values in model.search_space(table).items() if name not in given
        }
    for name, values in space.items():
        check_value(f"The space for {name}", values, Sequence[Any])
        if not len(values):
            raise ParameterError(f"The space for {name} is empty. Give it a value to try.")
    sizes = [len(values) for values in space.values()]
    random = np.random.default_rng(model.random_state)
    drawn = random.choice(total := math.prod(sizes), min(total, max_trials), replace=False)
    places = (zip(space, np.unravel_index(number, sizes), strict=True) for number in sorted(drawn))
    settings = [{name: list(space[name])[k] for name, k in place} for place in places]
    for setting in settings:
        model.clone(**setting).check_params()
    return settings


def _measure(model: Recommender, fold: Fold, metric: str, n: int) -> dict[str, Ratio]:
    if fold.known is not None:
        model = copy.deepcopy(model).update(fold.known)
    if metric in metrics.ERRORS:
        return metrics.measure_errors(model, fold.test)
    return metrics.measure_lists(fold.train, fold.test, held_out.lists(model, fold.judged, n))
