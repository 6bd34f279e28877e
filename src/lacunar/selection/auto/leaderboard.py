"""The races that `Auto` runs: who enters, and who wins."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.sparse.cells import Cells
from lacunar.data.interactions import is_interaction, liking_threshold
from lacunar.data.table import Table
from lacunar.estimator import held_out
from lacunar.estimator.recommender import Recommender
from lacunar.models.baselines.baseline import Baseline
from lacunar.models.baselines.popular import Popular
from lacunar.models.completion.soft_impute import SoftImpute
from lacunar.models.factor.als import ALS
from lacunar.models.factor.bayesian_mf import BayesianMF
from lacunar.models.factor.implicit_als import ImplicitALS
from lacunar.models.knn.item_knn import ItemKNN
from lacunar.models.linear.ease import EASE
from lacunar.models.linear.spectral_filter import SpectralFilter
from lacunar.runtime.errors import ConvergenceWarning, MemoryLimitError
from lacunar.runtime.progress import track
from lacunar.selection.auto.blending import best_blend
from lacunar.validation.hold_out import hold_out

WORK = 2e13
"""The arithmetic that a race may take, refit included. Scattered operations count tenfold."""

_ALS_WORK = 5e3  # For each cell and factor, with the search for its weights.
_MOST_USERS, _FEWEST_USERS, _FEWEST_RATINGS = 4000, 30, 100


@dataclass(frozen=True)
class Result:
    """A candidate's held-out value, and its share of the final answer."""

    model: str
    metric: str
    value: float
    share: float


def for_lists(
    table: Table, budget: float, seed: int, *, blend: bool
) -> tuple[list[Recommender], Floats, list[Result]]:
    """Return the unfitted models to blend, their weights, and the leaderboard."""
    if not budget:
        return [Popular()], np.ones(1), []
    threshold = liking_threshold(table)
    train, test = hold_out(table.cells, 0.2, np.random.default_rng(seed), max_rows=_MOST_USERS)
    test = test.where(lambda values: is_interaction(values, threshold))
    if np.count_nonzero(test.counts) < _FEWEST_USERS:
        return [EASE(random_state=seed) if table.shape[1] <= 30_000 else Popular()], np.ones(1), []
    liked = table.cells.where(lambda values: is_interaction(values, threshold))
    fitted = _fit_within(_rankers(liked, table.kind), budget, _training(table, train), seed)
    blended = best_blend(fitted, test, most=3 if blend else 1)
    results = [
        Result(type(model).__name__, "ndcg", value, share)
        for model, value, share in zip(
            fitted, blended.singles, blended.shares.tolist(), strict=True
        )
    ]
    chosen = np.argsort(-blended.shares, kind="stable")[: np.count_nonzero(blended.shares)]
    if len(chosen) > 1:
        results.append(Result("Blend", "ndcg", blended.ndcg, 1.0))
    results.sort(key=lambda result: -result.value)
    return [fitted[k].resolved() for k in chosen], blended.weights[chosen], results


def for_ratings(table: Table, budget: float, seed: int) -> tuple[Recommender, list[Result]]:
    """Return the unfitted model with the least error, and the leaderboard."""
    if not budget:
        return Baseline(), []
    share = min(0.1, 200_000 / table.n_cells)
    train, test = hold_out(table.cells, share, np.random.default_rng(seed))
    if test.size < _FEWEST_RATINGS:
        return BayesianMF(random_state=seed) if table.n_cells < 10_000 else Baseline(), []
    fitted = _fit_within(_raters(table.cells), budget, _training(table, train), seed)
    errors = [-held_out.merit(model, test) for model in fitted]
    order = np.argsort(errors, kind="stable")
    results = [
        Result(type(fitted[k]).__name__, "rmse", errors[k], float(k == order[0])) for k in order
    ]
    winner = fitted[order[0]]
    if isinstance(winner, BayesianMF):  # The race ran a short chain.
        return BayesianMF(n_components=winner.n_components, random_state=seed), results
    return winner.resolved(), results


def _rankers(liked: Cells, kind: str) -> list[tuple[Recommender, float]]:
    """Return the candidates in order of promise, each with its estimated work."""
    n_users, n_items = (
        int(np.count_nonzero(n)) or 1 for n in (liked.counts, liked.column_counts())
    )
    pairs = 10 * float(np.square(liked.counts, dtype=np.float64).sum())
    side = min(n_users, n_items)
    exact, rank = side <= 15_000 or n_items <= 30_000, min(512, side / 4)
    # A large table supports more factors, as far as a fifth of the work allows.
    most = min(np.sqrt(liked.size) / 3, side / 8, WORK / 5 / _ALS_WORK / max(liked.size, 1))
    factors = next((size for size in (256, 128) if size <= most), 64)
    entries: list[tuple[Recommender, float]] = [
        (Popular(), 0),
        (ImplicitALS(n_components=factors), _ALS_WORK * factors * liked.size),
        (_normalised_ease(), 3 * pairs + 2 * (side**3 if exact else 5e7 * n_items)),
        (
            SpectralFilter(),
            3 * pairs + 3e3 * rank * liked.size + 100 * side * rank**2 + 6e4 * rank * n_items,
        ),
    ]
    return [*entries, (ItemKNN(), 2 * pairs)] if kind == "counts" else entries


def _normalised_ease() -> EASE:
    return EASE(user_exponent="auto", frequency_exponent="auto", popularity_exponent="auto")


def _raters(cells: Cells) -> list[tuple[Recommender, float]]:
    rank = 31 if cells.size > 300_000 else 15
    sweep = 4 * cells.size * (rank + 1) ** 2 + 6 * sum(cells.shape) * (rank + 1) ** 3
    return [
        (Baseline(), 0),
        (ALS(), 1e5 * cells.size),
        (BayesianMF(n_components=rank, max_iter=60, n_draws=24), 260 * sweep),
        (SoftImpute(), 1e6 * cells.size),
    ]


def _training(table: Table, train: Cells) -> Table:
    return replace(table, cells=train).with_scale(table.scale)  # The same ratings are likings.


def _fit_within(
    entries: list[tuple[Recommender, float]], budget: float, table: Table, seed: int
) -> list[Recommender]:
    """Fit the first two candidates, and each later one that the work left allows."""
    fitted, left = list[Recommender](), budget * WORK
    for model, work in track(entries, "Racing models"):
        if (table.cells.is_local or model.runs_on_spark) and (len(fitted) < 2 or work <= left):
            try:
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    fitted.append(model.set_params(random_state=seed).fit_table(table))
                left -= work
            except MemoryLimitError:
                continue
    return fitted
