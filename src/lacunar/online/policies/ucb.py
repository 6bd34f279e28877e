"""The arm whose mean could be highest."""

from typing import Annotated, Any, Literal

import numpy as np

from lacunar.compute.bandits.arms import choose_by_kl, choose_by_ucb1
from lacunar.compute.kernel import Indices
from lacunar.estimator.base import estimator
from lacunar.online.policies.averaging import BoundedPolicy
from lacunar.online.policies.choice import Propensities
from lacunar.runtime.parameters import Range

Exploration = Annotated[float, Range(0, 1e15)]


@estimator
class UCB(BoundedPolicy):
    """Take the arm with the highest upper confidence bound, and untried arms first.

    For an arm with n of the t rewards, UCB1's bound is `mean + c √(2 ln t / n)` (Auer,
    Cesa-Bianchi and Fischer, 2002). KL-UCB's is the highest q with `n kl(mean, q) ≤ c² ln t`
    (Garivier and Cappé, 2011), which is far tighter where clicks are rare.

    Only ties are broken at random. So the policy repeats itself until a reward arrives, and its
    log supports no off-policy estimate. Probabilities are exact. A round takes time O(arms).

    Parameters
    ----------
    bound
        "ucb1", or "kl" for KL-UCB.
    exploration
        The factor c. At 1, the bounds are those of the papers.

    Examples
    --------
    >>> UCB(["a", "b", "c"]).update(["a", "b"], [1, 1]).choose()
    Choice(arm='c', probability=1)
    """

    bound: Literal["ucb1", "kl"] = "ucb1"
    exploration: Exploration = 1.0

    def _choose(self, offered: Indices, context: Any, key: int) -> tuple[int, Propensities]:
        (low, high), out = self.reward_limits, np.empty(len(offered))
        if self.bound == "kl":
            scale = float(self.exploration) ** 2
            return choose_by_kl(self.moments_, offered, low, high - low, scale, key, out), out
        width = float(self.exploration) * (high - low)
        return choose_by_ucb1(self.moments_, offered, width, key, out), out
