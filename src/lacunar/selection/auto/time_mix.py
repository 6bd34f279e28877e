"""A mix of trends, tastes and habits, learned from what users took after a cut."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce
from typing import ClassVar, Self, cast

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.ranking.sparse_product import side_by_side, top_among
from lacunar.compute.ranking.top_n import row_blocks
from lacunar.compute.sparse.assemble import assemble
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.pairs import locate
from lacunar.data.clock import Clock, Duration
from lacunar.data.interactions import is_interaction
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.fading import STEPS_A_PERIOD, recent_shares, usual_clock
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Reasons, Term, times_taken
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.state import learned
from lacunar.estimator.variants import fit_quietly
from lacunar.models.baselines.popular import Popular
from lacunar.models.factor.implicit_als import ImplicitALS
from lacunar.models.linear.base import LinearModel, used_shape
from lacunar.models.linear.ease import EASE
from lacunar.models.linear.next_item import NextItem
from lacunar.models.linear.rp3beta import RP3beta
from lacunar.runtime.errors import warn
from lacunar.runtime.progress import track
from lacunar.runtime.threads import parallel_map
from lacunar.selection.auto.blending import MOST_SCORED
from lacunar.selection.auto.candidates import Candidates, by_length
from lacunar.selection.auto.mix import N_ITEM_SIGNALS, N_SIGNALS, Mix, for_everyone
from lacunar.selection.auto.mix_learning import (
    BESTSELLERS,
    MOST_FREQUENT,
    Outcome,
    Pool,
    calibrated,
    learn_mix,
)
from lacunar.selection.auto.signals import ITEM_SIGNALS, UserSignals, item_signals
from lacunar.selection.baselines import Backtest
from lacunar.validation.backtest import FEWEST_USERS, Task, check_horizon, with_cells
from lacunar.validation.hold_out import HoldOut, HoldOutPolicy

# Judgements, which trade the time of a fit for the sureness of its weights.
_PERIODS, _MOST_EXACT_SIDE = 3, 6000
_USUAL_WIDTH = 2000
_NEIGHBOURS = 400  # As good as all of EASE's weights, on earlier periods of Online Retail.
_BETA = 0.4  # The mix has popularity as a signal of its own, so this matters little.
_USERS_A_PERIOD, _USERS_FOR_NEXT, _USERS_FOR_ODDS = 2000, 4000, 4000
_ACTIVITY = Term("how active the user is", "baseline")


@estimator
class TimeMix(Recommender):
    """Rank by what users will take: a learned mix of trends, tastes and habits. `Auto` uses it.

    It cuts the table at each of the last three periods, or before some users' last baskets, and
    learns by a softmax regression which signals foretold what came after. Then it works the
    signals out again on everything. With a horizon, `audience` gives the probability that a user
    takes the item within it.

    Parameters
    ----------
    horizon
        A duration such as "28d", "next" for the next item or basket, or "auto". Where times are of
        no use, or with None, the mix keeps fixed weights.

    Attributes
    ----------
    horizon_
        In seconds. It is 0 for the next item or basket, and None if time is ignored.
    model_
        The model of tastes: `EASE`, `RP3beta` or `ImplicitALS` on fading histories, or `NextItem`.
    backtest_
        How the mix did on the last period, or on some last baskets, before it learned from them.
    """

    runs_on_spark: ClassVar[bool] = True
    ranks_only: ClassVar[bool] = True
    mixes_models: ClassVar[bool] = True

    horizon: Duration | None = "auto"

    horizon_: float | None = learned()
    clock_: Clock | None = learned()
    model_: Recommender = learned()
    items_: Floats = learned("columns", N_ITEM_SIGNALS)
    new_item_: Floats = learned(N_ITEM_SIGNALS)
    mix_: Mix = learned()
    is_calibrated_: bool = learned()
    backtest_: Backtest | None = learned()

    @property
    def uses_time(self) -> bool:
        """Whether the fit reads the cells' times."""
        return self.horizon is not None

    @property
    def gives_probabilities(self) -> bool:
        """Whether the model knows how likely a user is to take an item within a horizon."""
        return self.is_calibrated_

    def check_params(self) -> None:
        """Also refuse a horizon that is no duration."""
        super().check_params()
        check_horizon(self.horizon)

    def summary(self) -> str:
        """Say how the mix did beside the lists that a shop would make by hand."""
        lines = [] if self.backtest_ is None else self.backtest_.lines()
        tastes = type(self.model_).__name__
        return "\n".join([*lines, f"Fitted TimeMix: trends and habits, with tastes from {tastes}."])

    def is_served(self, histories: Cells) -> Flags:
        """Flag the users who have a history. Even one of dislikes tells when they came."""
        return histories.counts > 0

    def probabilities(self, scores: Floats, columns: Indices) -> Floats:
        """Turn some scores of these items into the chances that they are taken in the horizon."""
        chances: Floats = np.exp(
            -np.logaddexp(0, -scores - self.items_[columns] @ self.mix_.item_levels)
        )
        return chances

    def score_at(self, rows: Indices, columns: Indices) -> Floats:
        """Score pairs on one scale, even for users with no history, as an audience needs."""
        return self._predict(rows, columns)

    def follow(self, table: Table, rows: Indices, new_columns: Indices) -> None:
        """Take `table` as the histories, and pass it on to the model of tastes."""
        n_before = len(self.items_)
        super().follow(table, rows, new_columns)
        self.items_[n_before:] = self.new_item_
        self.model_.follow(table, rows, new_columns)

    def _fit(self, table: Table, task: Task | None = None) -> None:
        """With a `task`, the table is what came before a cut, and needs only its signals."""
        self.horizon_ = horizon = (task or Task.of(table, self.horizon)).horizon
        self.mix_, self.is_calibrated_, self.backtest_ = Mix.prior(), False, None
        if task is None and horizon is not None:
            self._learn_mix(table, horizon)
        self.clock_ = clock = None if horizon is None else usual_clock(table.cells, 1.0)
        if clock and horizon:
            self.clock_ = clock = replace(clock, unit=horizon)
        self.model_ = fit_quietly(self._model_of_tastes(table), table)
        signals = item_signals(table.cells, clock, self.liked_)
        self.items_, self.new_item_ = signals[:-1], signals[-1]
        recent = clock and replace(clock, unit=clock.unit * Popular.usual_periods)
        self.popularity_ = recent_shares(table.cells, recent, self.liked_)

    def _model_of_tastes(self, table: Table) -> Recommender:
        half_life, seed = None if self.clock_ is None else "auto", self.random_state
        if self.horizon_:
            half_life = f"{EASE.usual_periods * self.horizon_:f}s"
        if table.cells.is_local and self.horizon_ == 0:
            return NextItem()
        if not table.cells.is_local:
            return ImplicitALS(half_life=half_life, random_state=seed)
        if table.shape[1] > MOST_SCORED:
            return RP3beta(half_life=half_life, beta=_BETA)
        if min(used_shape(table.cells)) > _MOST_EXACT_SIDE:
            return EASE(half_life=half_life, penalty="usual", method="local")
        return EASE(half_life=half_life, penalty="usual", max_neighbors=_NEIGHBOURS)

    def _learn_mix(self, table: Table, horizon: float) -> None:
        random, seed = np.random.default_rng(self.random_state), self.random_state
        policy = HoldOutPolicy(
            by="periods" if horizon else "last",
            share=0.5,
            horizon=horizon,
            adds=table.kind == "counts",
            max_rows=100 * _USERS_A_PERIOD if horizon else _USERS_FOR_NEXT,
            max_folds=_PERIODS,
        )
        folds = [fold for fold in policy.folds(table.cells, random) if len(self._judged(fold))]
        if sum(len(self._judged(fold)) for fold in folds) < FEWEST_USERS:
            warn(
                f"Under {FEWEST_USERS} users came back to learn from, so the mix has fixed weights."
            )
            return
        stages = [(fold, random.permutation(self._judged(fold))) for fold in folds]
        if len(stages) == 1:  # Half of its users are then kept back, to judge by.
            stages = [(folds[0], half) for half in np.array_split(stages[0][1], 2)]
        pools, last = [], self._before(table, folds[0])
        for fold, rows in track(stages, "Learning the mix"):
            before = last if fold is folds[0] else self._before(table, fold)
            pools.append(Pool.of(before._outcome(fold, rows[:_USERS_A_PERIOD]), seed))
        last.mix_ = learn_mix(pools[1:], last.mix_)
        self.mix_ = learn_mix(pools, last.mix_)
        if horizon:
            everyone = last._outcome(folds[0], random.permutation(folds[0].asked)[:_USERS_FOR_ODDS])
            self.mix_, self.is_calibrated_ = calibrated(self.mix_, everyone, seed), True
            last.mix_ = replace(self.mix_, new=last.mix_.new, seen=last.mix_.seen, repeat_level=0.0)
        judged = stages[0][1][:_USERS_A_PERIOD]
        test = Backtest.of(last, folds[0], judged, bool(horizon))
        if test.loses_on_new or test.loses_on_repeats:
            # All users share a period's few hits, so one lost period is weak evidence. A baseline
            # takes over only if it still leads once the mix has learned from that period.
            last.mix_ = self.mix_
            again = Backtest.of(last, folds[0], judged, has_horizon=False)
            test = replace(
                test,
                loses_on_new=test.loses_on_new and again.loses_on_new,
                loses_on_repeats=test.loses_on_repeats and again.loses_on_repeats,
            )
        self.backtest_ = test
        if test.loses_on_new:
            self.mix_ = replace(self.mix_, new=for_everyone(BESTSELLERS))
        if test.loses_on_repeats:
            self.mix_ = replace(self.mix_, seen=MOST_FREQUENT)
        if horizon and (test.loses_on_new or test.loses_on_repeats):
            self.mix_ = calibrated(self.mix_, everyone, seed, keeps_repeats=test.loses_on_repeats)

    def _judged(self, fold: HoldOut) -> Indices:
        """Return the users who have a history before the cut, and took something after it."""
        return fold.asked[self._taken(fold.test).counts[fold.asked] > 0]

    def _taken(self, test: Cells) -> Cells:
        taken = test.where(lambda values: is_interaction(values, self.liked_))
        return taken.apply(
            lambda values: np.minimum(values, 1) if self.liked_ is None else np.ones_like(values)
        )

    def _before(self, table: Table, fold: HoldOut) -> Self:
        return self.clone().fit_table(with_cells(table, fold.train), task=Task(self.horizon_, ""))

    def _outcome(self, fold: HoldOut, rows: Indices) -> Outcome:
        histories, taken = fold.train.take(rows), self._taken(fold.test.take(rows))
        blocks = row_blocks(len(rows), _USUAL_WIDTH if self.scores_sparsely else taken.shape[1])
        is_listed = fold.train.column_counts() > 0
        return Outcome(histories, taken, self._signals, self.items_, is_listed, blocks)

    @property
    def scores_sparsely(self) -> bool:
        """Whether a list costs less than scoring every item."""
        is_large = self.n_fitted_items_ > MOST_SCORED
        return is_large and isinstance(self.model_, LinearModel) and self.model_.scores_sparsely

    @cached_property
    def _candidates(self) -> Candidates:
        # They must not move with the mix, which is learned among them.
        scores = (self.items_ @ own[:N_ITEM_SIGNALS] for own in (Mix.prior().new[0], BESTSELLERS))
        return Candidates.of(cast(LinearModel, self.model_), *scores)

    def _signals(
        self, histories: Cells, choose: Callable[[list[Users]], Indices] | None = None
    ) -> UserSignals:
        clock = self.clock_
        choose = (choose or self._candidates.usual) if self.scores_sparsely else None
        if clock and not self.horizon_:  # What comes next follows from the last few steps.
            clock = replace(clock, unit=STEPS_A_PERIOD, in_steps=True)
        return UserSignals.of(histories, self.model_, clock, self.liked_, choose)

    def _scores(self, users: Users) -> Floats:
        if not self.scores_sparsely:
            return self.mix_.scores(self._signals(users.histories), self.items_)
        n_users, n_items = users.histories.shape
        return self._scores_among(users, np.tile(np.arange(n_items, dtype=np.int32), (n_users, 1)))

    def _scores_among(self, users: Users, columns: Indices) -> Floats:
        if not self.scores_sparsely:
            return super()._scores_among(users, columns)
        signals = self._signals(users.histories, lambda _: columns)
        return self.mix_.scores(signals, self.items_, self._shifts(users.histories))

    def _shifts(self, histories: Cells) -> Floats:
        signals = self._signals(histories)
        return self.mix_.shifts(signals, self.mix_.sums(signals, self.items_))

    def _top(self, users: Users, n: int, hidden: Cells, allowed: Flags) -> Top:
        if not self.scores_sparsely:
            return super()._top(users, n, hidden, allowed)
        top = Top.empty(hidden.shape[0], n, np.float32)

        def rank(rows: Indices) -> None:
            histories, skipped = users.histories.take(rows), hidden.take(rows)
            choose = self._candidates.for_request(n, skipped, allowed)
            signals, shifts = self._signals(histories, choose), choose and self._shifts(histories)
            is_open = signals.by_place(allowed) & (signals.spread(skipped.apply(np.ones_like)) == 0)
            scores = np.where(is_open, self.mix_.scores(signals, self.items_, shifts), -np.inf)
            top.indices[rows], top.scores[rows] = top_among(
                cast(Indices, signals.columns), scores, n
            )

        parallel_map(rank, by_length(users.histories.counts))
        return top

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        if not self.scores_sparsely:
            return super()._predict(rows, columns)
        pairs = assemble(rows, columns, np.ones(len(rows)), self.table_.shape, add=False)
        asked, cells = np.flatnonzero(pairs.counts).astype(np.int32), self.table_.cells
        scores = np.empty(pairs.size)

        def score(group: Indices) -> None:
            own = asked[group]
            wanted = side_by_side(pairs.take(own))
            found = self._scores_among(Users(cells.take(own), own), wanted)
            places = pairs.indptr[own, None] + np.arange(wanted.shape[1])
            scores[places[wanted != EMPTY]] = found[wanted != EMPTY]

        parallel_map(score, by_length(cells.counts[asked] + pairs.counts[asked]))
        return scores[locate(pairs, rows, columns)]

    def _explain(self, user: Users, column: int) -> Reasons:
        signals = self._signals(user.histories, lambda _: np.array([[column]], np.int32))
        mix, table, place = self.mix_, self.table_, column * (signals.columns is None)
        pair = signals.of_pairs(self.items_, np.zeros(1, np.int32), np.array([place]))[0]
        weights, named = mix.weights(signals, self.items_)[0].astype(np.float64), dict[str, float]()
        for repeats in signals.repeats[user.histories.indices == column]:
            weights += mix.seen[:N_SIGNALS]
            habit = repeats @ mix.seen[N_SIGNALS:] + mix.repeat_level / mix.slope
            named[times_taken(user.histories, column, table.kind)] = habit
        terms = weights * pair
        for signal, term in zip(ITEM_SIGNALS.values(), terms, strict=False):
            if term:
                named[signal.reason] = named.get(signal.reason, 0) + term
        parts = [Reasons(named)]
        for view, term in zip(signals.views, terms[N_ITEM_SIGNALS:], strict=True):
            reasons = self.model_.reasons(view, column)
            if total := sum(reasons.named.values()) + reasons.contributions.sum():
                parts.append(reasons.times(term / total))  # Each item keeps its share of the term.
        level = Reasons({_ACTIVITY: self._shifts(user.histories)[0]})
        reasons = reduce(Reasons.plus, parts).times(mix.slope).plus(level)
        return replace(reasons, wording="goes with")
