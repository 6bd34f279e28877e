"""Policies that know each arm by the running mean of its rewards."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lacunar.compute.bandits.moments import observe
from lacunar.compute.kernel import Floats
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.online.policies.choice import Choice
from lacunar.online.policies.policy import LARGEST_REWARD, Policy
from lacunar.online.running_mean import Fraction
from lacunar.runtime.errors import ParameterError, listed

if TYPE_CHECKING:
    import pandas as pd


def replace_zero(moments: Floats, value: float, weight: float) -> None:
    """Change a (weight, mean, variance) as if a 0 that now has this `weight` had been `value`."""
    total, mean, variance = moments.tolist()
    shift = value * weight / total if total else 0.0
    moments[1:] = mean + shift, max(variance + shift * (value - 2 * mean - shift), 0)


@estimator
class AveragingPolicy(Policy):
    """Keeps the recursion of `RunningMean` for each arm.

    Parameters
    ----------
    discount
        Each reward multiplies the weight of all earlier ones, of every arm, by this. About the
        last 1 / (1 - discount) rewards then count, and a neglected arm is tried again.

    Attributes
    ----------
    moments_
        For each arm, the total weight of its rewards, their mean and their variance.
    """

    discount: Fraction = 1.0

    moments_: Floats = learned("arms", 3)

    def to_frame(self) -> "pd.DataFrame":
        """Return a line for each arm: arm, offered, rewards (their weight), mean and spread."""
        import pandas as pd

        weights, means, variances = self.moments_.T
        return pd.DataFrame({"arm": self.labels_}).assign(
            offered=np.isin(np.arange(len(weights)), self.offered_),
            rewards=weights,
            mean=np.where(weights > 0, means, np.nan),
            spread=np.where(weights > 0, np.sqrt(variances), np.nan),
        )

    def _start(self) -> None:
        self.moments_ = np.zeros((0, 3))

    def _learn(self, row: int, reward: float, context: Any, choice: Choice) -> None:
        observe(self.moments_, row, reward, float(self.discount))

    def _correct(self, row: int, reward: float, context: Any, choice: Choice, age: int) -> None:
        replace_zero(self.moments_[row], reward, self.discount**age)


@estimator
class BoundedPolicy(AveragingPolicy):
    """Needs rewards within known bounds, and refuses others.

    Parameters
    ----------
    reward_range
        The lowest and the highest reward, which the formulas see as 0 and 1.
    """

    reward_range: Sequence[float] = (0, 1)

    def check_params(self) -> None:
        """Also refuse an empty range."""
        super().check_params()
        self._checked_range()

    def _checked_range(self) -> tuple[float, float]:
        bounds = tuple(self.reward_range)
        if len(bounds) != 2 or not -LARGEST_REWARD < bounds[0] < bounds[1] < LARGEST_REWARD:
            raise ParameterError(
                "reward_range must be the lowest and the highest reward, such as (1, 5), "
                f"not {listed([bounds])}."
            )
        return float(bounds[0]), float(bounds[1])

    @cached_property
    def reward_limits(self) -> tuple[float, float]:
        return self._checked_range()
