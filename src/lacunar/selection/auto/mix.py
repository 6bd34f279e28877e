"""The weights by which signals add up to a score."""

from dataclasses import dataclass

import numpy as np

from lacunar.compute.kernel import Flags, Floats
from lacunar.compute.ranking.heap import EMPTY
from lacunar.estimator.state import shaped
from lacunar.selection.auto.signals import (
    ITEM_SIGNALS,
    MODEL_PRIORS,
    N_ACTIVITIES,
    N_TRAITS,
    REPEAT_PRIORS,
    UserSignals,
)

N_ITEM_SIGNALS = len(ITEM_SIGNALS)
N_SIGNALS = N_ITEM_SIGNALS + len(MODEL_PRIORS)


@dataclass(frozen=True)
class Mix:
    """A pair's score, from its signals x.

        s = traitsᵀ new x + [x, repeats] · seen
        score = slope (s - log Σ_items exp s) + activities · levels + repeat_level

    In a large catalogue the sum is over the user's candidates. The term in `seen`, and
    `repeat_level`, are for items of the history alone. Once `slope` and the levels are learned,
    `score + item's signals · item_levels` is the log-odds that the user takes it in the horizon.
    """

    new: Floats = shaped(N_TRAITS, N_SIGNALS)
    seen: Floats = shaped(N_SIGNALS + len(REPEAT_PRIORS))
    levels: Floats = shaped(N_ACTIVITIES)
    item_levels: Floats = shaped(N_ITEM_SIGNALS)
    slope: float = 1.0
    repeat_level: float = 0.0

    @classmethod
    def prior(cls) -> "Mix":
        """Return the mix of a table that is too small to learn one from."""
        new = [*(signal.prior for signal in ITEM_SIGNALS.values()), *MODEL_PRIORS]
        seen = np.append(np.zeros(N_SIGNALS), list(REPEAT_PRIORS.values()))
        return cls(
            for_everyone(np.array(new)),
            seen,
            np.zeros(N_ACTIVITIES),
            np.zeros(N_ITEM_SIGNALS),
        )

    def weights(self, users: UserSignals, items: Floats) -> Floats:
        """Return each user's weights of the signals, for an item that is new to them."""
        return (users.traits(items) @ self.new).astype(np.float32)

    def sums(self, users: UserSignals, items: Floats) -> Floats:
        """Return s at each of the users' places."""
        weights = self.weights(users, items)
        if users.columns is None:
            sums = weights[:, :N_ITEM_SIGNALS] @ items.T
        else:
            sums = np.einsum("uks,us->uk", users.by_place(items), weights[:, :N_ITEM_SIGNALS])
            sums[users.columns == EMPTY] = -np.inf
        for weight, scores in zip(weights[:, N_ITEM_SIGNALS:].T, users.models, strict=True):
            sums += weight[:, None] * scores
        sums[users.seen[:2]] += users.of_seen(items) @ self.seen
        return sums

    def shifts(self, users: UserSignals, sums: Floats) -> Floats:
        """Return what each user adds to `slope s`."""
        return users.activities @ self.levels - self.slope * log_totals(sums)

    def scores(self, users: UserSignals, items: Floats, shifts: Floats | None = None) -> Floats:
        """Return the score at each place. The `shifts` come from those places, unless given."""
        sums = self.sums(users, items)
        shifts = self.shifts(users, sums) if shifts is None else shifts
        sums *= np.float32(self.slope)
        sums += shifts[:, None].astype(np.float32)
        sums[users.seen[:2]] += self.repeat_level
        return sums


def for_everyone(weights: Floats | Flags) -> Floats:
    """Return the `Mix.new` that gives these weights whatever the user's traits."""
    return np.outer(np.eye(N_TRAITS)[0], weights)


def log_totals(sums: Floats) -> Floats:
    """Return `log Σ exp` along each row."""
    highest = sums.max(axis=1)
    totals: Floats = highest + np.log(np.exp(sums - highest[:, None]).sum(axis=1))
    return totals
