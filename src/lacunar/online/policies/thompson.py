"""Each arm as often as it is likely to be the best."""

from functools import partial
from typing import Annotated, Any, Literal

import numpy as np

from lacunar.compute.bandits.arms import choose_by_beta, choose_by_gaussian
from lacunar.compute.kernel import Indices
from lacunar.estimator.base import estimator
from lacunar.online.policies import propensities
from lacunar.online.policies.averaging import BoundedPolicy
from lacunar.online.policies.choice import Propensities
from lacunar.online.policies.policy import LARGEST_REWARD
from lacunar.runtime.parameters import Range

PseudoCount = Annotated[float, Range(0.5, 1e9)]


@estimator
class Thompson(BoundedPolicy):
    """Draw a mean for each arm from its posterior, and take the highest.

    It keeps exploring while rewards are delayed, which makes it the usual choice. A round takes
    time O(arms). A probability is an estimate, by quadrature, good to about 0.001. Thompson
    (1933); Chapelle and Li (2011).

    Parameters
    ----------
    likelihood
        "bernoulli" is for clicks, and any reward within `reward_range`: the posterior is
        `Beta(prior_successes + Σ r, prior_failures + Σ (1 - r))`. "gaussian" takes rewards on
        any scale: the posterior is `N((Σ r + m) / (n + 1), noise² / (n + 1))`, where m is the
        mean over all arms, and `reward_range` does not apply.
    prior_successes, prior_failures
        The Beta prior of each arm. The default is uniform.
    noise
        The spread of a Gaussian reward. None takes the larger of the arm's own and the pooled.

    Examples
    --------
    >>> policy = Thompson(["a", "b"]).update("a", 1)
    >>> round(policy.probabilities()["a"], 3)
    0.667
    """

    likelihood: Literal["bernoulli", "gaussian"] = "bernoulli"
    prior_successes: PseudoCount = 1.0
    prior_failures: PseudoCount = 1.0
    noise: Annotated[float, Range(0, LARGEST_REWARD, open=True)] | None = None

    def _choose(self, offered: Indices, context: Any, key: int) -> tuple[int, Propensities]:
        out = np.empty((2, len(offered)))
        if self.likelihood == "gaussian":
            place = choose_by_gaussian(self.moments_, offered, float(self.noise or 0), key, out)
            return place, partial(propensities.of_normals, out)
        low, high = self.reward_limits
        prior = float(self.prior_successes), float(self.prior_failures)
        place = choose_by_beta(self.moments_, offered, low, high - low, *prior, key, out)
        return place, partial(propensities.of_betas, out)

    def _checked_range(self) -> tuple[float, float]:
        bounds = super()._checked_range()
        return (-LARGEST_REWARD, LARGEST_REWARD) if self.likelihood == "gaussian" else bounds

    def _range_advice(self) -> str:
        return " Set reward_range, or likelihood='gaussian'."
