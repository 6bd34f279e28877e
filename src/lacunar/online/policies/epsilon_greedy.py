"""The best arm so far, and now and then any arm."""

from typing import Any

import numpy as np

from lacunar.compute.bandits.arms import choose_greedily
from lacunar.compute.kernel import Indices
from lacunar.estimator.base import estimator
from lacunar.online.policies.averaging import AveragingPolicy
from lacunar.online.policies.choice import Propensities
from lacunar.runtime.parameters import Share


@estimator
class EpsilonGreedy(AveragingPolicy):
    """With probability ε take any of the K arms, and otherwise the one with the highest mean.

    Untried arms count as the highest. Rewards may be on any scale. Regret grows linearly, but
    every arm keeps a probability of ε / K, which makes the best log for off-policy estimates.
    Probabilities are exact. A round takes time O(K). Sutton and Barto (2018), chapter 2.

    Parameters
    ----------
    epsilon
        ε, the share of rounds spent exploring. The default is a convention.

    Examples
    --------
    >>> policy = EpsilonGreedy(["a", "b"], epsilon=0.2).update(["a", "b"], [3.5, 1.0])
    >>> policy.probabilities()
    {'a': 0.9, 'b': 0.1}
    """

    epsilon: Share = 0.1

    def _choose(self, offered: Indices, context: Any, key: int) -> tuple[int, Propensities]:
        out = np.empty(len(offered))
        return choose_greedily(self.moments_, offered, float(self.epsilon), key, out), out
