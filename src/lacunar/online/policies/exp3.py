"""Exponential weights, for rewards that follow no fixed law."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from lacunar.compute.bandits.arms import choose_by_weights
from lacunar.compute.kernel import Floats, Indices
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.online.policies.averaging import BoundedPolicy
from lacunar.online.policies.choice import Choice, Propensities
from lacunar.online.running_mean import Fraction
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import Automatic, Range, check_value

_Probability = Annotated[float, Range(1e-100, 1)]


@estimator
class Exp3(BoundedPolicy):
    """Draw one of the K arms from `(1 - γ) softmax(γ G / K) + γ / K`.

    G adds up each arm's rewards, divided by the probability that it had when it was chosen. So
    hand `update` the `Choice`: for a bare label, today's probability stands in. An arm that
    joins starts level with the leader. Probabilities are exact. A round takes time O(K). Auer,
    Cesa-Bianchi, Freund and Schapire (2002).

    Parameters
    ----------
    gamma
        "auto" is `min(1, √(K ln K / ((e - 1) t)))` after t (discounted) rewards.

    Attributes
    ----------
    gains_, weight_
        G and t.
    """

    gamma: Fraction | Automatic = "auto"

    gains_: Floats = learned("arms")
    weight_: float = learned()

    def _start(self) -> None:
        super()._start()
        self.gains_, self.weight_ = np.zeros(0), 0.0

    def _offer(self, arms: Sequence[Any], *, only: bool = False) -> None:
        before = self.offered_
        super()._offer(arms, only=only)
        if len(before):
            self.gains_[np.setdiff1d(self.offered_, before)] = self.gains_[before].max()

    def _choose(self, offered: Indices, context: Any, key: int) -> tuple[int, Propensities]:
        n_arms, gamma = len(offered), self.gamma
        if gamma == "auto":
            gamma = math.sqrt(n_arms * math.log(n_arms) / ((math.e - 1) * (self.weight_ + 1)))
        out = np.empty(n_arms)
        return choose_by_weights(self.gains_, offered, min(float(gamma), 1.0), key, out), out

    def _checked(self, choice: Any, reward: Any, context: Any) -> tuple[int, float, Any, Choice]:
        row, reward, context, choice = super()._checked(choice, reward, context)
        if (propensity := choice.probability) is None:
            propensity = self.probabilities().get(self.labels_[row])
            if propensity is None:
                raise ParameterError(
                    f"The arm {choice.arm!r} is not on offer, so Exp3 cannot tell its "
                    "probability. Give update the Choice."
                )
        elif type(propensity) is not float or not 1e-100 <= propensity <= 1:
            check_value("The probability of a choice", propensity, _Probability)
        else:
            return row, reward, context, choice
        return row, reward, context, Choice(choice.arm, context, propensity)

    def _learn(self, row: int, reward: float, context: Any, choice: Choice) -> None:
        super()._learn(row, reward, context, choice)
        if self.discount < 1:
            self.gains_ *= self.discount
        self.weight_ = float(self.discount) * self.weight_ + 1
        low, high = self.reward_limits
        self.gains_[row] += (reward - low) / (high - low) / (choice.probability or 1)

    def _correct(self, row: int, reward: float, context: Any, choice: Choice, age: int) -> None:
        super()._correct(row, reward, context, choice, age)
        low, high = self.reward_limits
        self.gains_[row] += self.discount**age * reward / (high - low) / (choice.probability or 1)
