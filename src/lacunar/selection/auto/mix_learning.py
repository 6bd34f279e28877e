"""Learning a mix from what users took after a cut."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.compute.sparse.cells import Cells
from lacunar.runtime.threads import parallel_map
from lacunar.selection.auto.mix import N_ITEM_SIGNALS, N_SIGNALS, Mix, log_totals
from lacunar.selection.auto.signals import (
    ITEM_SIGNALS,
    N_ACTIVITIES,
    N_TRAITS,
    REPEAT_PRIORS,
    UserSignals,
)
from lacunar.selection.auto.softmax import Choices, fit_logistic, fit_softmax

# Chosen on the same periods as the signals. A loss over few candidates looks at the top of a list,
# and a few drawn at random keep it from raising the rest of the catalogue unseen.
_POOLED, _SEEN, _RANDOM, _JUDGED = 150, 100, 30, 60
_RIDGE, _OLDER = 3.0, 0.7
_NEGATIVES = 40

BESTSELLERS = np.isin(np.arange(N_SIGNALS), [0, list(ITEM_SIGNALS).index("buyers, fading in 1/8")])
"""The weights of the signals that rank by recent buyers alone."""

MOST_FREQUENT = np.append(
    np.zeros(N_SIGNALS), [{"seen": 20, "times": 20}.get(k, 0) for k in REPEAT_PRIORS]
)
"""The weights that put a user's own items first, by how often they took them."""


class Outcome(NamedTuple):
    """What some users took after a cut, and how to work out their signals before it."""

    histories: Cells
    taken: Cells
    signals: Callable[..., UserSignals]
    items: Floats
    is_listed: Flags
    blocks: list[slice]


class Pool(NamedTuple):
    """For each user: candidates among the new items, then among the seen, with what they took."""

    traits: Floats
    new: Floats
    new_offsets: Floats
    new_taken: Floats
    seen: Floats
    seen_offsets: Floats
    seen_taken: Floats

    @classmethod
    def of(cls, outcome: Outcome, seed: int) -> "Pool":
        """Gather the items that the prior mix or recent sales rank high, and a few at random."""
        prior, items = Mix.prior(), outcome.items
        recent = items @ BESTSELLERS[: items.shape[1]].astype(np.float32)
        is_bestseller = recent >= np.sort(recent)[-min(_JUDGED, len(recent))]

        def pool(span: slice) -> Pool:
            users = outcome.signals(outcome.histories.part(span))
            sums, taken = prior.sums(users, items), users.spread(outcome.taken.part(span))
            positions = np.full(sums.shape, -1)
            positions[users.seen[:2]] = np.arange(len(users.seen[0]))
            is_open = (positions < 0) & users.by_place(outcome.is_listed) & (sums > -np.inf)
            closed = np.where(is_open, 0, -np.inf).astype(np.float32)
            random = np.random.default_rng([seed, span.start])
            drawn, drawn_offsets = _at_random(outcome, users, closed, random)
            new = _best(sums + closed + 100 * users.by_place(is_bestseller), _POOLED)
            seen, rows = (
                _best(np.where(positions < 0, -np.inf, sums), _SEEN),
                np.arange(len(sums))[:, None],
            )
            is_seen = positions[rows, seen] >= 0
            return cls(
                users.traits(items),
                np.hstack([drawn, users.of_pairs(items, rows, new)]),
                np.hstack([drawn_offsets, closed[rows, new]]),
                np.pad(taken[rows, new] * (closed[rows, new] == 0), [(0, 0), (_RANDOM, 0)]),
                users.of_seen(items)[positions[rows, seen]],
                np.where(is_seen, 0, -np.inf),
                taken[rows, seen] * is_seen,
            )

        return cls.joined(parallel_map(pool, outcome.blocks))

    @classmethod
    def joined(cls, pools: Sequence["Pool"]) -> "Pool":
        """Return the users of all the pools."""
        return cls(*(np.concatenate(part, dtype=np.float32) for part in zip(*pools, strict=True)))

    def sums(self, mix: Mix, signals: Floats) -> Floats:
        """Return the part of the candidates' scores that `mix.new` gives."""
        weights = (self.traits @ mix.new).astype(np.float32)
        sums: Floats = (signals[..., :N_SIGNALS] @ weights[..., None])[..., 0]
        return sums


def _at_random(
    outcome: Outcome, users: UserSignals, closed: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the signals and the offsets of some random items for each user.

    Where users have candidates, these come from the rest of the catalogue, and stand for all of it.
    """
    items, rows = outcome.items, np.arange(len(closed))[:, None]
    drawn = random.integers(0, len(items), (len(rows), _RANDOM))
    if users.columns is None:
        return users.of_pairs(items, rows, drawn), closed[rows, drawn]
    is_open = outcome.is_listed[drawn] & (drawn[:, :, None] != users.columns[:, None]).all(axis=2)
    others = outcome.signals(users.histories, lambda _: drawn.astype(np.int32))
    offsets = np.where(is_open, np.log(len(items) / _RANDOM), -np.inf)
    return others.of_pairs(items, rows, np.arange(_RANDOM)[None]), offsets


def learn_mix(pools: Sequence[Pool], start: Mix) -> Mix:
    """Learn the weights of new items, and then with those held, what a repeat adds.

    `pools` go back in time. The candidates are chosen anew by the weights so far.
    """
    pool, prior, mix = Pool.joined(pools), Mix.prior(), start
    sizes = [len(own.traits) for own in pools]
    rows, fades = np.arange(sum(sizes))[:, None], (_OLDER ** np.arange(len(pools))).repeat(sizes)
    for _ in range(2):
        sums = pool.sums(mix, pool.new) + pool.new_offsets
        sums[:, :_RANDOM] = np.inf
        places = _best(sums, _JUDGED + _RANDOM)
        taken = _weighed(pool.new_taken[rows, places], fades)
        choices = Choices(pool.traits, _at(pool.new, places), pool.new_offsets[rows, places], taken)
        ridges = np.repeat([_RIDGE] + [10 * _RIDGE] * (N_TRAITS - 1), N_SIGNALS)
        new = fit_softmax(choices, prior.new.ravel(), ridges, mix.new.ravel())
        mix = replace(mix, new=new.reshape(N_TRAITS, -1))
    return learn_repeats(pool, mix, fades)


def learn_repeats(pool: Pool, mix: Mix, fades: Floats) -> Mix:
    """Learn `mix.seen`, among the seen items and the best new ones."""
    rows = np.arange(len(fades))[:, None]
    new = pool.sums(mix, pool.new) + pool.new_offsets
    new[:, :_RANDOM] = -np.inf
    offsets = np.hstack([pool.sums(mix, pool.seen) + pool.seen_offsets, new])
    taken, n_seen = np.hstack([pool.seen_taken, pool.new_taken]), pool.seen.shape[1]
    for _ in range(2):
        added = np.pad(pool.seen @ mix.seen.astype(np.float32), [(0, 0), (0, new.shape[1])])
        places = _best(offsets + added, _JUDGED)
        features = _at(pool.seen, np.minimum(places, n_seen - 1))
        features[places >= n_seen] = 0
        weighed = _weighed(taken[rows, places], fades)
        choices = Choices(pool.traits[:, :1], features, offsets[rows, places], weighed)
        ridges = np.full(len(mix.seen), _RIDGE / 3)
        mix = replace(mix, seen=fit_softmax(choices, Mix.prior().seen, ridges, mix.seen))
    return mix


def calibrated(mix: Mix, outcome: Outcome, seed: int, *, keeps_repeats: bool = False) -> Mix:
    """Fit the logistic curve that makes scores log-odds, on users who may have taken nothing.

    It takes every pair that was taken, and a weighted sample of the others. The softmax weighs
    users alike, and can misjudge how likely repeats are beside new items, so they get a level of
    their own, unless the mix `keeps_repeats` where they are.
    """

    def sample(span: slice) -> tuple[Floats, Floats]:
        users = outcome.signals(outcome.histories.part(span))
        is_listed = users.by_place(outcome.is_listed)
        sums = np.where(is_listed, mix.sums(users, outcome.items), -np.inf)
        is_taken = (users.spread(outcome.taken.part(span)) > 0) & is_listed
        sums -= log_totals(sums)[:, None]
        chances = np.exp(sums / 2)
        chances *= _NEGATIVES / chances.sum(axis=1, keepdims=True)
        draws = np.random.default_rng([seed, span.start]).random(chances.shape, np.float32)
        at = rows, places = np.nonzero(is_taken | (draws < chances))
        others = ~is_taken[at] / chances[at].clip(1e-7, 1)
        signals = users.of_pairs(outcome.items, rows, places)[:, :N_ITEM_SIGNALS]
        is_repeat = np.zeros(sums.shape, np.bool_)
        is_repeat[users.seen[:2]] = not keeps_repeats
        inputs = np.column_stack([sums[at], users.activities[rows], signals, is_repeat[at]])
        return inputs, np.column_stack([others, is_taken[at]])

    parts = parallel_map(sample, outcome.blocks)
    inputs, weights = (np.concatenate(side, dtype=np.float64) for side in zip(*parts, strict=True))
    prior = np.eye(inputs.shape[1])[0]
    level = np.log((weights[:, 1].sum() + 1) / outcome.histories.shape[0])
    start = prior + level * np.roll(prior, 1)
    ridges = np.array([10, 0.01, *np.ones(len(prior) - 2)])
    found = fit_logistic(inputs, weights, prior, ridges, start)
    levels, item_levels = np.split(found[1:-1], [N_ACTIVITIES])
    return Mix(mix.new, mix.seen, levels, item_levels, max(float(found[0]), 0.01), float(found[-1]))


def _best(scores: Floats, n: int) -> Offsets:
    """Return the places of each row's `n` highest scores, in no order."""
    n = min(n, scores.shape[1])
    return np.argpartition(-scores, n - 1, axis=1)[:, :n]


def _at(signals: Floats, places: Offsets) -> Floats:
    """Return each user's signals at their `places`. Indexing by two arrays is far slower."""
    firsts = signals.shape[1] * np.arange(len(signals))[:, None]
    found: Floats = signals.reshape(-1, signals.shape[2]).take(firsts + places, 0)
    return found


def _weighed(taken: Floats, fades: Floats) -> Floats:
    """A user who took many items counts for more than one who took few, but not in proportion."""
    counts = np.maximum(np.count_nonzero(taken, axis=1), 1)
    weights: Floats = taken * (fades / counts**0.85).astype(np.float32)[:, None]
    return weights
