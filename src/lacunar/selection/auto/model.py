"""The default model: it compares the others on held-out cells, and refits the winners."""

from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.ranking.heap import Top
from lacunar.compute.ranking.top_n import Index
from lacunar.compute.sparse.cells import Cells
from lacunar.data.clock import Duration
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.factor_model import FactorModel
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Reasons
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.scorer import Embedding
from lacunar.estimator.state import learned
from lacunar.runtime.parameters import Positive
from lacunar.runtime.threads import parallel_map, spans
from lacunar.selection.auto.blending import DEPTH, MOST_SCORED, POOLED, USERS_AT_ONCE, Pool
from lacunar.selection.auto.leaderboard import Result, for_lists, for_ratings
from lacunar.selection.auto.time_mix import TimeMix
from lacunar.validation.backtest import Task, check_horizon

if TYPE_CHECKING:
    import pandas as pd

_TITLES = {"ndcg": f"Lists, by held-out nDCG@{DEPTH}:", "rmse": "Ratings, by held-out RMSE:"}
_NO_MEMORY = "too little memory"


@estimator
class Auto(Recommender):
    """Choose, blend and tune models on held-out cells, so that the user need know none of them.

    Where the table has times, lists come from a `TimeMix`, which learns what users take next.
    Otherwise they come from the blend of models of ranking with the best nDCG@30. On ratings,
    predictions come from the model with the least RMSE, and `recommend` shows them too.

    Parameters
    ----------
    horizon
        What lists predict: what users take within a duration such as "28d", or with "next" their
        next item or basket. None ignores time. "auto" takes a duration where there are dates and
        returning users, "next" where there is an order, and says which in the summary.
    goal
        "lists" or "ratings" compares models for that alone, and leaves the other to a baseline.
    budget
        Multiplies the work that each leaderboard may take. Candidates enter while their `cost`
        fits, so the result does not depend on the machine's speed.
    blend
        False keeps only the best single model of ranking, which answers faster.

    Attributes
    ----------
    rankers_, weights_
        The fitted models whose scores, times these weights, add up to a list's.
    rater_
        The fitted model of ratings, or None on counts.
    """

    runs_on_spark: ClassVar[bool] = True
    mixes_models: ClassVar[bool] = True

    horizon: Duration | None = "auto"
    goal: Literal["both", "lists", "ratings"] = "both"
    budget: Positive = 1.0
    blend: bool = True

    rankers_: list[Recommender] = learned()
    weights_: Floats = learned("rankers")
    rater_: Recommender | None = learned()
    results_: list[Result] = learned()
    reason_: str | None = learned()

    @property
    def leaderboard_(self) -> "pd.DataFrame":
        """Each candidate's model, metric, held-out value, share of the answer, and any note."""
        import pandas as pd

        board = pd.DataFrame(
            map(vars, self.results_), columns=["model", "metric", "value", "share"]
        )
        notes = [_NO_MEMORY if result.value is None else "" for result in self.results_]
        return board.astype({"value": float}).assign(note=notes)

    def summary(self) -> str:
        """Show the leaderboards, and what was kept."""
        lines = [self.reason_] if self.reason_ else []
        mixes = [model for model in self.rankers_ if isinstance(model, TimeMix)]
        lines += [mix.summary() for mix in mixes]
        for metric, title in _TITLES.items():
            results = [result for result in self.results_ if result.metric == metric]
            if results := [] if mixes and metric == "ndcg" else results:
                lines.append(title)
            for result in results:
                value = _NO_MEMORY if result.value is None else f"{result.value:.4f}"
                mark = {0.0: "", 1.0: "  chosen"}.get(result.share, f"  {result.share:.0%}")
                lines.append(f"  {result.model:15}{value}{mark}")
        return "\n".join(
            [*lines, *(model.summary() for model in self.members if model not in mixes)]
        )

    def _fit(self, table: Table) -> None:
        plain, seed = self.table_, self.random_state
        budget = 0 if self.goal == "ratings" == table.kind else self.budget
        task, self.rater_ = Task.of(plain, self.horizon if budget else None), None
        self.reason_ = task.reason if plain.cells.has_times and budget else None
        if task.horizon is None:
            found = for_lists(plain, budget, seed, blend=self.blend)
            self.rankers_, self.weights_, self.results_ = found
        else:
            mix = TimeMix(horizon=self.horizon, random_state=seed).fit_table(plain)
            self.rankers_, self.weights_, self.popularity_ = (
                [mix],
                np.ones(1),
                mix.popularity_.copy(),
            )
            figures = [] if mix.backtest_ is None else mix.backtest_.figures()
            self.results_ = [Result(*line, share=float(line[0] == "TimeMix")) for line in figures]
        if table.kind == "ratings":
            rater, results = for_ratings(plain, 0 if self.goal == "lists" else self.budget, seed)
            self.rater_, self.results_ = rater, self.results_ + results

    @property
    def members(self) -> list[Recommender]:
        """The fitted models that answer for this one, the model of ratings first."""
        return ([] if self.rater_ is None else [self.rater_]) + self.rankers_

    def _is_coherent(self) -> bool:
        return super()._is_coherent() and len(self.rankers_) == len(self.weights_) > 0

    @property
    def ranks_by_prediction(self) -> bool:
        """Whether the score in a list is what `predict` gives."""
        return self.rater_ is None

    @property
    def uses_time(self) -> bool:
        """Whether the fit reads the cells' times."""
        return self.horizon is not None

    @property
    def gives_probabilities(self) -> bool:
        """Whether the model knows how likely a user is to take an item within a horizon."""
        return self.rankers_[0].gives_probabilities

    def search_for(self, users: Users) -> tuple[Index, Floats] | None:
        """Return an index of the items and these users' queries, if that is how lists are made."""
        return self.rankers_[0].search_for(users) if len(self.rankers_) == 1 else None

    def embedding(self) -> Embedding | None:
        """Return the vectors of the model of ranking, if there is only one and it has them."""
        return self.rankers_[0].embedding() if len(self.rankers_) == 1 else None

    def check_params(self) -> None:
        """Also refuse a horizon that is no duration."""
        super().check_params()
        check_horizon(self.horizon)

    def probabilities(self, scores: Floats, columns: Indices) -> Floats:
        """Turn some scores of these items into probabilities, if the model gives them."""
        return self.rankers_[0].probabilities(scores, columns)

    def score_at(self, rows: Indices, columns: Indices) -> Floats:
        """Score pairs of known users and items as lists do."""
        score = self.rankers_[0].score_at if self.gives_probabilities else super().score_at
        return score(rows, columns)

    def follow(self, table: Table, rows: Indices, new_columns: Indices) -> None:
        """Take `table` as the histories, and pass it on to the members."""
        super().follow(table, rows, new_columns)
        for model in self.members:
            model.follow(table, rows, new_columns)

    def is_served(self, histories: Cells) -> Flags:
        """Flag the users whose history gives the models of ranking something to go on."""
        return self.rankers_[0].is_served(histories)

    def predict_at(self, rows: Indices, columns: Indices) -> Floats:
        """Predict pairs that may hold `UNKNOWN`, without clipping."""
        predict = self.rater_.predict_at if self.rater_ else super().predict_at
        return predict(rows, columns)

    def predict_rows(self, users: Users) -> Floats:
        """Predict every item for a few users, without clipping."""
        return self.rater_.predict_rows(users) if self.rater_ else self.score_rows(users)

    def predict_for(self, users: Users, owners: Offsets, columns: Indices) -> Floats:
        """Predict some items for each of `users`, without clipping. `owners` must rise."""
        predict = self.rater_.predict_for if self.rater_ else super().predict_for
        return predict(users, owners, columns)

    def _blended(self, score: Callable[[Recommender], Floats]) -> Floats:
        weighted = zip(self.weights_.tolist(), self.rankers_, strict=True)
        blended: Floats = reduce(iadd, (weight * score(model) for weight, model in weighted))
        return blended

    def _scores(self, users: Users) -> Floats:
        return self._blended(lambda model: model.score_served(users).astype(np.float32, copy=False))

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        return self._blended(lambda model: model.score_at(rows, columns))

    def _top(self, users: Users, n: int, hidden: Cells, allowed: Flags) -> Top:
        if len(self.rankers_) == 1:
            return self.rankers_[0].best_items(users, n, hidden, allowed)
        if len(allowed) <= MOST_SCORED or not any(m.scores_sparsely for m in self.rankers_):
            return super()._top(users, n, hidden, allowed)

        def best(span: slice) -> Top:
            depth = max(2 * n, POOLED)
            pool = Pool.of(self.rankers_, users.part(span), depth, hidden.part(span), allowed)
            return pool.best(self.weights_, n)

        return Top.stacked(parallel_map(best, spans(hidden.shape[0], USERS_AT_ONCE)))

    def _explain(self, user: Users, column: int) -> Reasons:
        weighted = zip(self.weights_.tolist(), self.rankers_, strict=True)
        return reduce(Reasons.plus, (m.reasons(user, column).times(w) for w, m in weighted))

    def _similar(self, columns: Indices, n: int, allowed: Flags) -> Top:
        with_factors = [model for model in self.rankers_ if isinstance(model, FactorModel)]
        similar = with_factors[0].nearest if with_factors else super()._similar
        return similar(columns, n, allowed)
