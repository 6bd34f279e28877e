"""`Auto`'s candidates, and how they score on held-out cells."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.sparse.cells import Cells
from lacunar.data.interactions import is_interaction, liking_threshold
from lacunar.data.table import Table
from lacunar.estimator import held_out
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.variants import fit_quietly
from lacunar.models.baselines.baseline import Baseline
from lacunar.models.baselines.popular import Popular
from lacunar.models.completion.soft_impute import SoftImpute
from lacunar.models.factor.als import ALS
from lacunar.models.factor.bayesian_mf import BayesianMF
from lacunar.models.factor.implicit_als import ImplicitALS
from lacunar.models.knn.item_knn import ItemKNN
from lacunar.models.linear.base import used_shape
from lacunar.models.linear.ease import EASE
from lacunar.models.linear.spectral_filter import SpectralFilter
from lacunar.runtime.errors import MemoryLimitError
from lacunar.runtime.progress import track
from lacunar.selection.auto.blending import best_blend
from lacunar.validation.hold_out import FOR_ERRORS, FOR_LISTS
from lacunar.validation.search import Search

# Judgements. More work admits slower candidates, and more held-out cells rank them more surely.
WORK = 2e13  # The operations that one leaderboard may take, refits included.
_FOR_LISTS = replace(FOR_LISTS, max_rows=4000)
_FOR_RATINGS = replace(FOR_ERRORS, max_folds=1, min_cells=100)


@dataclass(frozen=True)
class Result:
    """A candidate's held-out value, or None if it lacked memory, and its share of the answer."""

    model: str
    metric: str
    value: float | None
    share: float


def for_lists(
    table: Table, budget: float, seed: int, *, blend: bool
) -> tuple[list[Recommender], Floats, list[Result]]:
    """Return the unfitted models to blend, their weights, and the leaderboard."""
    if not budget:
        return [Popular()], np.ones(1), []
    is_liked = partial(is_interaction, threshold=liking_threshold(table))
    folds = _FOR_LISTS.folds(table.cells, np.random.default_rng(seed))
    if not folds or not _FOR_LISTS.is_enough(test := folds[0].test.where(is_liked)):
        return [EASE(random_state=seed) if table.shape[1] <= 30_000 else Popular()], np.ones(1), []
    liked = table.cells.where(is_liked)
    candidates = {model: 2 * model.cost(liked) for model in _rankers(liked, table.kind)}
    fitted, refused = _fit_within(candidates, budget, table, folds[0].train, seed)
    blended = best_blend(fitted, test, most=3 if blend else 1)
    lines = list(zip(map(_name, fitted), blended.singles, blended.shares.tolist(), strict=True))
    chosen = np.argsort(-blended.shares, kind="stable")[: np.count_nonzero(blended.shares)]
    if len(chosen) > 1:
        lines.append(("Blend", blended.ndcg, 1.0))
    results = _results("ndcg", sorted(lines, key=lambda line: -line[1]), refused)
    return [fitted[k].resolved() for k in chosen], blended.weights[chosen], results


def for_ratings(table: Table, budget: float, seed: int) -> tuple[Recommender, list[Result]]:
    """Return the unfitted model with the least error, and the leaderboard."""
    if not budget:
        return Baseline(), []
    if not (folds := _FOR_RATINGS.folds(cells := table.cells, np.random.default_rng(seed))):
        return BayesianMF(random_state=seed) if table.n_cells < 10_000 else Baseline(), []
    bayesian = BayesianMF(n_components=31 if cells.size > 300_000 else 15, random_state=seed)
    short_chain = bayesian.clone(max_iter=60, n_draws=24)
    refits: dict[Recommender, Recommender] = {short_chain: bayesian}
    models: list[Recommender] = [Baseline(), ALS(), short_chain, SoftImpute()]
    candidates = {m: m.cost(cells) + refits.get(m, m).cost(cells) for m in models}
    fitted, refused = _fit_within(candidates, budget, table, folds[0].train, seed)
    search = Search[Recommender](lambda model: held_out.score(model, folds[0].test))
    best = search.grid(fitted, "Scoring models")
    lines = [(_name(model), -search.score(model), float(model is best)) for model in fitted]
    results = _results("rmse", sorted(lines, key=lambda line: line[1]), refused)
    return refits.get(best) or best.resolved(), results


def _rankers(liked: Cells, kind: str) -> list[Recommender]:
    """Return the candidates in order of promise."""
    # A large table supports more factors, as far as a fifth of the work allows.
    most = min(np.sqrt(liked.size) / 3, min(used_shape(liked)) / 8)
    larger = (ImplicitALS(n_components=size) for size in (256, 128) if size <= most)
    als = next((model for model in larger if 2 * model.cost(liked) <= WORK / 5), ImplicitALS())
    ease = EASE(user_exponent="auto", frequency_exponent="auto", popularity_exponent="auto")
    return [Popular(), als, ease, SpectralFilter(), *([ItemKNN()] if kind == "counts" else [])]


def _fit_within(
    candidates: dict[Recommender, float], budget: float, table: Table, train: Cells, seed: int
) -> tuple[list[Recommender], list[Recommender]]:
    """Fit two candidates, and then those whose cost fits. Also return any that lacked memory."""
    table = replace(table, cells=train).with_scale(table.scale)  # The same ratings are likings.
    fitted, refused, left = list[Recommender](), list[Recommender](), budget * WORK
    for model, cost in track(candidates.items(), "Comparing models"):
        if (train.is_local or model.runs_on_spark) and (len(fitted) < 2 or cost <= left):
            try:
                fitted.append(fit_quietly(model.set_params(random_state=seed), table))
                left -= cost
            except MemoryLimitError:
                refused.append(model)
    return fitted, refused


def _results(
    metric: str, lines: list[tuple[str, float, float]], refused: list[Recommender]
) -> list[Result]:
    unscored = [(_name(model), None, 0.0) for model in refused]
    return [Result(name, metric, value, share) for name, value, share in lines + unscored]


def _name(model: Recommender) -> str:
    return type(model).__name__
