"""What is known at a cut of each item, user and pair, as numbers that a mix can weigh."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.asinh import asinh_rows
from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.compute.linalg.dense import reciprocal, spread
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.pairs import ABSENT, locate
from lacunar.data.clock import Clock
from lacunar.data.occasions import Occasions
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Term
from lacunar.estimator.recommender import Recommender
from lacunar.models.linear.base import LinearModel


class Signal(NamedTuple):
    """What an explanation calls a signal, and its weight before any is learned."""

    reason: str
    prior: float = 0.0


_POPULAR, _TRENDING = Term("popular", "popularity"), Term("trending", "trend")

# Half-lives are in periods. The signals and their constants were chosen on the fourth to sixth last
# periods of the tables in the benchmark `next-period`. The priors are round figures from there.
ITEM_SIGNALS = {
    "buyers": Signal(_POPULAR, 0.6),
    "buyers, fading in 1/8": Signal(_TRENDING, 0.3),
    "buyers, fading in 1/2": Signal(_TRENDING, 0.5),
    "buyers, fading in 2": Signal(_TRENDING),
    "new buyers, fading in 1/8": Signal(_TRENDING),
    "new buyers, fading in 1": Signal(_TRENDING),
    "light buyers, fading in 1/2": Signal(_TRENDING),
    "anyone, fading in 1/2": Signal(_TRENDING),
    "repeats": Signal(_POPULAR),
    "age": Signal(_TRENDING, -0.2),
    "idle": Signal(_TRENDING),
    "stopped": Signal(Term("no longer selling", "baseline"), -1.5),
}
MODEL_PRIORS = 1.0, 0.2, 0.0
"""Of the model's scores from the history as it is, with its times ignored, and from its end."""
REPEAT_PRIORS = {
    "seen": 1.0,
    "times": 1.0,
    "times, fading in 1/2": 0.0,
    "times, fading in 2": 0.0,
    "times, fading in 8": 0.5,
    "since": 0.0,
    "user's baskets": 0.0,
    "user's repeats": 0.0,
}
N_ACTIVITIES = 6
_TASTES = [list(ITEM_SIGNALS).index(name) for name in ("age", "buyers, fading in 1/2")]
N_TRAITS = 2 + len(_TASTES)

_PRIOR_BUYERS, _PRIOR_PAIRS = 0.3, 3.0  # Keep the logarithms of rare items and users finite.
_LATEST = 0.25  # The end of a history is what came within this many periods of its last line.
_CHANCE_LULL = 3.0  # An item has stopped once more sales than this have failed to come.
_USUAL_ITEMS = 20.0
_PRIOR_ITEMS = 2.0  # A short history says little of a taste for what is new.


def item_signals(cells: Cells, clock: Clock | None, liked: float | None) -> Floats:
    """Return a row of `ITEM_SIGNALS` for each item, and one for a new item with one buyer.

    That of a typical purchase is 0.
    """
    sums, firsts, lasts = zip(
        *cells.each(lambda block, _: _item_sums(block, clock, liked)), strict=True
    )
    buyers, *faded, n_occasions = np.pad(np.sum(sums, axis=0), [(0, 0), (0, 1)], constant_values=1)
    age, idle = np.append(np.max(firsts, axis=0), 0), np.append(np.min(lasts, axis=0), 0)
    age, idle = (np.where(buyers > 0, side, age.max(initial=0)) for side in (age, idle))
    if clock is None or clock.in_steps:  # Each user then has a time of their own.
        age = idle = np.zeros(len(buyers))
    missed = buyers * idle / (age - idle + 1)
    log_buyers, usual = np.log(buyers + _PRIOR_BUYERS), n_occasions.sum() / (buyers.sum() or 1)
    signals = np.column_stack(
        [
            log_buyers,
            *(np.log(recent + _PRIOR_BUYERS) - log_buyers for recent in faded),
            np.log((n_occasions + _PRIOR_PAIRS * (usual or 1)) / (buyers + _PRIOR_PAIRS)),
            np.log(age + 0.1),
            np.log(idle + 0.05),
        ]
    )
    signals -= buyers @ signals / (buyers.sum() or 1)
    stopped = np.log1p(np.maximum(missed - _CHANCE_LULL, 0))
    return np.column_stack([signals, stopped]).astype(np.float32)


def _item_sums(
    block: Cells, clock: Clock | None, liked: float | None
) -> tuple[Floats, Floats, Floats]:
    taken, n_items = Occasions(block, liked), block.shape[1]
    ages, anyone = _ages(taken, clock), taken if liked is None else Occasions(block, -np.inf)

    def left(occasions: Occasions, ages: Floats, half_life: float) -> Floats:
        return occasions.maxima(occasions.weights * np.exp2(-ages / half_life))

    def by_item(terms: Floats, occasions: Occasions = taken) -> Floats:
        return np.bincount(occasions.cells.indices, terms, n_items).astype(np.float64)

    weights, first = taken.maxima(taken.weights), taken.maxima(ages)
    lightness = np.sqrt(_USUAL_ITEMS / np.maximum(taken.cells.counts, 1)).repeat(taken.cells.counts)
    sums = [
        by_item(weights),
        *(by_item(left(taken, ages, half_life)) for half_life in (1 / 8, 1 / 2, 2)),
        *(by_item(weights * np.exp2(-first / half_life)) for half_life in (1 / 8, 1)),
        by_item(lightness * left(taken, ages, 1 / 2)),
        by_item(left(anyone, _ages(anyone, clock), 1 / 2), anyone),
        by_item(taken.sums(taken.weights)),
    ]
    oldest, newest = np.zeros(n_items), np.full(n_items, np.inf)
    np.maximum.at(oldest, taken.columns, ages)
    np.minimum.at(newest, taken.columns, ages)
    return np.array(sums), oldest, newest


@dataclass(frozen=True)
class UserSignals:
    """The signals of a few users.

    Attributes
    ----------
    histories, views
        Their histories, and the forms of them that the model scores.
    columns
        The item at each of a user's places, or `EMPTY`. With None, every item is at its own.
    models
        For each view, `asinh(score / its spread within the user)`.
    repeats
        A row of `REPEAT_PRIORS` for each cell of the histories.
    activities
        For each user: 1, and the logarithms of their number of items, of their recent baskets and
        purchases, and of the time since the last.
    """

    histories: Cells
    columns: Indices | None
    views: list[Users]
    models: list[Floats]
    repeats: Floats
    activities: Floats

    @classmethod
    def of(
        cls,
        histories: Cells,
        model: Recommender,
        clock: Clock | None,
        liked: float | None,
        choose: Callable[[list[Users]], Indices] | None = None,
    ) -> "UserSignals":
        """Work them out from the histories alone, so that an event counts at once.

        `choose(views)` limits them to some `columns` for each user. The model must then be sparse.
        """
        seen = Occasions(histories, None if liked is None else -np.inf)
        ages, n_users = _ages(seen, clock), histories.shape[0]
        since, is_recent = -seen.maxima(-ages), -seen.maxima(-seen.since_latest(ages)) < _LATEST
        forms = histories, histories.without_times(), histories.keep(is_recent)
        views, models = list(map(Users, forms)), []
        columns = None if choose is None else choose(views)
        for view in views:
            if columns is None:
                scores = model.score_rows(view).astype(np.float32, copy=False)
                spreads = _spreads(scores)
            else:
                scores, spreads = cast(LinearModel, model).with_spreads(view, columns)
            asinh_rows(scores := np.ascontiguousarray(scores), reciprocal(spreads))
            models.append(scores)

        def by_user(terms: Floats) -> Floats:
            return np.bincount(seen.rows, terms, n_users).astype(np.float64)

        rows, n_items = histories.row_indices(), histories.counts
        shares = 1 / seen.basket_sizes
        rates = (by_user(seen.weights) + _PRIOR_PAIRS) / (n_items + _PRIOR_PAIRS)
        repeats = [
            np.ones(histories.size),
            np.log1p(seen.sums(seen.weights)),
            *(np.log1p(3 * seen.sums(seen.weights * np.exp2(-ages / h))) for h in (1 / 2, 2, 8)),
            np.log(since + 0.1),
            np.log1p(by_user(shares))[rows],
            np.log(rates)[rows],
        ]
        latest = np.full(n_users, ages.max(initial=1.0))
        np.minimum.at(latest, rows, since)
        activities = [
            np.ones(n_users),
            np.log((n_items + 1) / _USUAL_ITEMS),
            *(np.log1p(by_user(shares * np.exp2(-ages / h))) for h in (1, 4)),
            np.log1p(by_user(seen.weights * np.exp2(-ages / 2))),
            np.log(np.where(n_items, latest, 1) + 0.05),
        ]
        arrays = (np.column_stack(part).astype(np.float32) for part in (repeats, activities))
        return cls(histories, columns, views, models, *arrays)

    def traits(self, items: Floats) -> Floats:
        """Return what the weights vary with.

        That is 1, the user's log number of items, and how old and how trending those are.
        """
        histories = self.histories
        rows, n_users = histories.row_indices(), histories.shape[0]
        sums = (np.bincount(rows, items[histories.indices, k], n_users) for k in _TASTES)
        means = (total / (histories.counts + _PRIOR_ITEMS) for total in sums)
        return np.column_stack([self.activities[:, :2], *means]).astype(np.float32)

    def of_pairs(self, items: Floats, rows: Indices | Offsets, places: Indices | Offsets) -> Floats:
        """Return the item's and the model's signals at some places, along a last axis."""
        models = np.stack([scores[rows, places] for scores in self.models], axis=-1)
        columns = places if self.columns is None else self.columns[rows, places]
        return np.concatenate([items.take(columns, 0, mode="clip"), models], axis=-1)

    def of_seen(self, items: Floats) -> Floats:
        """Return `of_pairs` and the repeats, for each of the `seen` places."""
        rows, places, cells = self.seen
        return np.hstack([self.of_pairs(items, rows, places), self.repeats[cells]])

    @cached_property
    def seen(self) -> tuple[Indices | Offsets, Indices | Offsets, Offsets | slice]:
        """The rows and places of the items that are in the histories, and their cells there."""
        if self.columns is None:
            return self.histories.row_indices(), self.histories.indices, slice(None)
        cells = _cells_at(self.histories, self.columns)
        rows, places = np.nonzero(cells != ABSENT)
        return rows, places, cells[rows, places]

    def by_place(self, by_item: NDArray[Any]) -> NDArray[Any]:
        """Return the items' values in the order of each user's places."""
        return by_item if self.columns is None else by_item.take(self.columns, 0, mode="clip")

    def spread(self, cells: Cells) -> Floats:
        """Return these users' `cells` at each place, or 0."""
        if self.columns is None:
            return spread(cells)
        values: Floats = np.append(cells.values, 0)[_cells_at(cells, self.columns)]
        return values


def _cells_at(cells: Cells, columns: Indices) -> Offsets:
    rows = np.arange(len(columns), dtype=np.int32).repeat(columns.shape[1])
    return locate(cells, rows, columns.ravel()).reshape(columns.shape)


def _spreads(scores: Floats) -> Floats:
    """Return each row's standard deviation, without the copy that NumPy's makes."""
    squares, sums = np.einsum("ij,ij->i", scores, scores), np.einsum("ij->i", scores)
    n = scores.shape[1]
    spreads: Floats = np.sqrt(np.maximum(squares / n - (sums / n) ** 2, 0))
    return spreads


def _ages(occasions: Occasions, clock: Clock | None) -> Floats:
    return np.zeros(len(occasions.times)) if clock is None else clock.ages(occasions)
