"""`Auto`'s candidates, and how they score on held-out cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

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
from lacunar.models.linear.ease import EASE, MOST_ITEMS, TUNED_SIDE
from lacunar.models.linear.rp3beta import RP3beta
from lacunar.models.linear.spectral_filter import SpectralFilter
from lacunar.runtime.errors import MemoryLimitError
from lacunar.runtime.progress import track
from lacunar.selection.auto.blending import MOST_SCORED, best_blend
from lacunar.validation.hold_out import FOR_ERRORS, FOR_LISTS, HoldOut
from lacunar.validation.search import Search

# Judgements. More work admits slower candidates, and more held-out cells rank them more surely.
_WORK, _WORK_A_CELL = 2e12, 3e6  # The operations that one leaderboard may take.
_CHEAP = 1e11  # A model that costs less is not worth a quick form first.
_CONTENDER = 0.6  # A quick form must reach this share of the best nDCG to earn its full one.
_FEW_HELD_OUT = 0.01  # With a smaller share of the cells held out, fitting again gains little.
# The share of its RMSE that the short chain sheds by running on. It was 1.5% to 3.1% on validation
# cells of MovieLens, FilmTrust and MovieTweetings.
_CHAIN_GAIN = 0.02
_MOST_EXACT_WORK = 2e12  # An inverse over some 12,500 items or users.
_DENSE = 3000  # Scoring every pair is cheap enough up to so many pairs for each cell.
_WALK_NEIGHBOURS = 200  # On validation cells of Gowalla, 100 ranked worse and 300 no better.
# A fifth of the users are judged, within these bounds. On validation cells of Gowalla, the upper
# one gave lists that were about 1% better than the lower.
_JUDGED_USERS = 2500, 6000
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
    """Return the fitted models to blend, their weights, and the leaderboard."""
    if not budget:
        return [Popular().fit_table(table)], np.ones(1), []
    is_liked = partial(is_interaction, threshold=liking_threshold(table))
    policy = replace(FOR_LISTS, max_rows=int(np.clip(table.shape[0] // 5, *_JUDGED_USERS)))
    folds = policy.folds(table.cells, np.random.default_rng(seed))
    if not folds or not policy.is_enough(test := folds[0].test.where(is_liked)):
        plain = EASE(random_state=seed) if table.shape[1] <= 30_000 else Popular()
        return [plain.fit_table(table)], np.ones(1), []
    liked = table.cells.where(is_liked)
    race, fitted = _Race(table, folds[0], liked, budget, seed), list[Recommender]()
    ndcg = Search[Recommender](lambda model: held_out.score(model, test)).score
    entered = [
        entry
        for entry in track(_rankers(liked, table.kind), "Comparing models")
        if race.enter(entry.model)
    ]
    for best, steps in entered:
        for step in steps:
            model = best.resolved().set_params(**step)
            if ndcg(best) >= _CONTENDER * max(map(ndcg, race.fitted)) and race.enter(model):
                best = max(best, model, key=ndcg)
        fitted.append(best)
    blended = best_blend(fitted, test, most=3 if blend else 1)
    lines = list(zip(map(_name, fitted), blended.singles, blended.shares.tolist(), strict=True))
    chosen = np.argsort(-blended.shares, kind="stable")[: np.count_nonzero(blended.shares)]
    if len(chosen) > 1:
        lines.append(("Blend", blended.ndcg, 1.0))
    results = _results("ndcg", sorted(lines, key=lambda line: -line[1]), race.refused)
    return [race.completed(fitted[k]) for k in chosen], blended.weights[chosen], results


def for_ratings(table: Table, budget: float, seed: int) -> tuple[Recommender, list[Result]]:
    """Return the fitted model with the least error, and the leaderboard."""
    if not budget:
        return Baseline().fit_table(table), []
    if not (folds := _FOR_RATINGS.folds(cells := table.cells, np.random.default_rng(seed))):
        plain = BayesianMF(random_state=seed) if table.n_cells < 10_000 else Baseline()
        return plain.fit_table(table), []
    race = _Race(table, folds[0], cells, budget, seed)
    # Few cells leave the factors uncertain, which takes a longer chain and more draws.
    chain = BayesianMF(n_components=15, max_iter=140, n_draws=48)
    if cells.size > 300_000:
        chain = BayesianMF(n_components=31, max_iter=100, n_draws=16)
    short_chain = chain.clone(max_iter=20, n_draws=8)
    for model in track([Baseline(), ALS(), short_chain], "Comparing models"):
        race.enter(model, chain.cost(cells) * (model is short_chain))
    error = Search[Recommender](lambda model: -held_out.score(model, folds[0].test)).score

    def outlook(model: Recommender) -> float:
        return error(model) * (1 - _CHAIN_GAIN * (model is short_chain))

    if min(race.fitted, key=outlook) is not short_chain:
        race.enter(SoftImpute())
    best = min(race.fitted, key=outlook)
    lines = [(_name(model), error(model), float(model is best)) for model in race.fitted]
    results = _results("rmse", sorted(lines, key=lambda line: line[1]), race.refused)
    if best is short_chain:
        return chain.set_params(random_state=seed).fit_table(table, warm=short_chain), results
    return best.resolved().fit_table(table), results


class _Entry(NamedTuple):
    """A candidate's quickest form, and the changes that it earns, one by one, as a contender."""

    model: Recommender
    steps: Sequence[dict[str, Any]] = ()


def _rankers(liked: Cells, kind: str) -> list[_Entry]:
    """Return the candidates in order of promise."""
    side, n_items = min(used_shape(liked)), liked.shape[1]
    most = min(np.sqrt(liked.size) / 3, side / 8)  # A large table supports more factors.
    larger: list[dict[str, Any]] = [{"n_components": n} for n in (256, 128) if n <= most][:1]
    als = _Entry(ImplicitALS(), larger)
    if als.model.cost(liked) > _CHEAP:
        usual: dict[str, Any] = {"penalty": "usual", "confidence": "usual", "max_iter": 5}
        tuned = {name: als.model.get_params()[name] for name in usual}
        als = _Entry(ImplicitALS(**usual), [tuned, *larger])
    models: list[Recommender]
    if side**3 > _MOST_EXACT_WORK or n_items > MOST_ITEMS:
        models = [RP3beta(max_neighbors=_WALK_NEIGHBOURS)]
    else:
        # These exponents are what EASE's own search most often chose on the tables of models.md.
        exponents = {"user_exponent": 0.25, "frequency_exponent": 0.5, "popularity_exponent": 0.1}
        given = dict.fromkeys(exponents, "auto") if side <= TUNED_SIDE else exponents
        models = [EASE(max_neighbors=300).set_params(**given)]
        models += [RP3beta()] * (kind == "counts" and n_items > MOST_SCORED)
    if kind == "counts" and (
        n_items <= MOST_SCORED or math.prod(liked.shape) <= _DENSE * liked.size
    ):
        models.append(ItemKNN())
    if SpectralFilter().cost(liked) <= _CHEAP / 10:
        models.append(SpectralFilter())
    return [_Entry(Popular()), als, *map(_Entry, models)]


class _Race:
    """Fits candidates to a fold's training cells, while their costs on `cells` fit the budget."""

    def __init__(self, table: Table, fold: HoldOut, cells: Cells, budget: float, seed: int) -> None:
        self._table, self._fold, self._cells, self._seed = table, fold, cells, seed
        # The same ratings are likings.
        self._train = replace(table, cells=fold.train).with_scale(table.scale)
        self._left = budget * (_WORK + _WORK_A_CELL * cells.size)
        self.fitted, self.refused = list[Recommender](), list[Recommender]()

    def enter(self, model: Recommender, later: float = 0.0) -> bool:
        """Fit `model`, and say whether it was. If it wins, it will take `later` more work."""
        cost = model.cost(self._cells) + later
        if not (self._cells.is_local or model.runs_on_spark) or (
            len(self.fitted) >= 2 and cost > self._left
        ):
            return False
        try:
            self.fitted.append(fit_quietly(model.set_params(random_state=self._seed), self._train))
        except MemoryLimitError:
            self.refused.append(model)
            return False
        self._left -= cost
        return True

    def completed(self, model: Recommender) -> Recommender:
        """Return a candidate that knows the whole table."""
        table, test = self._table, self._fold.test
        if not table.cells.is_local or test.size > _FEW_HELD_OUT * table.n_cells:
            return fit_quietly(model.resolved(), table, warm=model)
        model.follow(table, self._fold.rows, np.empty(0, np.int32))
        return model


def _results(
    metric: str, lines: list[tuple[str, float, float]], refused: list[Recommender]
) -> list[Result]:
    unscored = [(_name(model), None, 0.0) for model in refused]
    return [Result(name, metric, value, share) for name, value, share in lines + unscored]


def _name(model: Recommender) -> str:
    return type(model).__name__
