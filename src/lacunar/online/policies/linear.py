"""Policies whose rewards are linear in the features of a round."""

import math
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from lacunar.compute.bandits.arms import choose_by_normal, choose_highest
from lacunar.compute.bandits.linear_arms import add_round, predict_arms
from lacunar.compute.bandits.moments import observe
from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.online.policies import propensities
from lacunar.online.policies.averaging import AveragingPolicy, replace_zero
from lacunar.online.policies.choice import Choice, Propensities
from lacunar.online.policies.ucb import Exploration
from lacunar.online.running_mean import as_array
from lacunar.runtime.errors import ModelFileError, ParameterError, listed
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Automatic, Range

MOST_FEATURES, LARGEST_FEATURE = 1000, 1e6


@estimator
class LinearPolicy(AveragingPolicy):
    """One ridge regression for each arm: `θ = A⁻¹ Σ r x`, with `A = penalty I + Σ x xᵀ`.

    A context is a list of numbers, best standardised. The first fixes its length d. A round
    takes time O(arms × d² + d³), or O(arms × d³) with a discount.

    Parameters
    ----------
    exploration
        The factor c. "auto" scales it with the spread of the rewards so far. The multiples of
        the spread are a judgement: higher finds a hidden best arm sooner, and costs reward.
    penalty
        The ridge penalty. Li, Chu, Langford and Schapire (2010) use 1.
    intercept
        Add a constant feature. Its coefficient is shrunk towards the mean of all rewards, so
        that their origin does not matter.

    Attributes
    ----------
    sums_
        For each arm, the lower triangle of Σ x xᵀ, and below it Σ r x.
    overall_
        The weight, mean and variance of all rewards.
    """

    uses_context: ClassVar[bool] = True

    exploration: Exploration | Automatic = "auto"
    penalty: Annotated[float, Range(1e-6, 1e15)] = 1.0
    intercept: bool = True

    sums_: Floats = learned("arms", "features and reward", "features")
    overall_: Floats = learned(1, 3)

    def set_params(self, **parameters: Any) -> Self:
        """As for any policy, except that `intercept` is fixed by the first round."""
        if self.sums_.shape[2] and parameters.get("intercept", self.intercept) != self.intercept:
            raise ParameterError("intercept cannot change after the first round. Use clone.")
        return super().set_params(**parameters)

    def _start(self) -> None:
        super()._start()
        self.sums_, self.overall_ = np.zeros((0, 1, 0)), np.zeros((1, 3))

    def _make_room(self, new: list[Any]) -> None:
        self._require_memory(len(self.labels_) + len(new), self.sums_.shape[2])
        super()._make_room(new)
        vars(self).pop("_factors", None)

    def _checked_context(self, context: Any) -> Floats:
        given = as_array(context)  # A copy: callers reuse their buffers.
        if given.ndim != 1 or given.dtype.kind not in "biuf" or not 0 < len(given) <= MOST_FEATURES:
            raise ParameterError(
                f"{type(self).__name__} needs a context of 1 to {MOST_FEATURES:,} numbers, "
                f"not {listed([context])}."
            )
        numbers = given.astype(np.float64, copy=False)
        if not all(abs(number) <= LARGEST_FEATURE for number in numbers.tolist()):
            raise ParameterError(
                f"A context's numbers must be finite and within ±{LARGEST_FEATURE:g}, not "
                f"{listed([context])}. Standardise them."
            )
        if (width := self.sums_.shape[2]) and len(numbers) != width - self.intercept:
            raise ParameterError(
                f"This context has length {len(numbers)}, and earlier ones had length "
                f"{width - self.intercept}. Give the same features in every round."
            )
        return numbers

    def _checked_batch(
        self, choices: list[Any], rewards: Any, contexts: Any
    ) -> list[tuple[int, float, Any, Choice]]:
        rounds = super()._checked_batch(choices, rewards, contexts)
        if len({len(context) for _, _, context, _ in rounds}) > 1:
            raise ParameterError("The contexts differ in length. Give each the same features.")
        return rounds

    def _note(self, row: int, context: Any) -> None:
        if not self.sums_.shape[2]:  # A remembered choice fixes the length too.
            self._features(context)

    def _features(self, context: Floats) -> Floats:
        """Return a context with its constant. The first one sets the size of the sums."""
        features = np.empty(width := len(context) + self.intercept)
        features[-1], features[: len(context)] = 1, context
        if not self.sums_.shape[2]:
            self._require_memory(len(self.labels_), width)
            self.sums_ = np.zeros((len(self.labels_), width + 1, width))
        return features

    def _learn(self, row: int, reward: float, context: Any, choice: Choice) -> None:
        features, discount = self._features(context), float(self.discount)
        add_round(self.sums_, self._factors[1], row, features, reward, discount)
        observe(self.overall_, 0, reward, discount)
        super()._learn(row, reward, context, choice)

    def _correct(self, row: int, reward: float, context: Any, choice: Choice, age: int) -> None:
        weight = self.discount**age
        self.sums_[row, -1] += weight * reward * self._features(context)
        self._factors[1][row] = True
        replace_zero(self.overall_[0], reward, weight)
        super()._correct(row, reward, context, choice, age)

    def _beliefs(self, offered: Indices, context: Floats, n_spreads: float) -> Floats:
        """Return, as two rows, each arm's `θ·x` and `c √(xᵀ A⁻¹ x)`."""
        features, out = self._features(context), np.empty((2, len(offered)))
        _, mean, variance = self.overall_[0].tolist()
        scale = self.exploration
        if scale == "auto":
            scale = n_spreads * (math.sqrt(variance) or abs(mean) or 1.0)
        settings = float(self.penalty), mean if self.intercept else 0.0, float(scale)
        predict_arms(self.sums_, *self._factors, offered, features, *settings, out)
        return out

    def _require_memory(self, n_arms: int, width: int) -> None:
        job = f"{type(self).__name__} with {n_arms:,} arms and {width:,} features"
        require_memory(18 * n_arms * (width + 1) * width, job, "Use fewer of either.")

    @cached_property
    def _factors(self) -> tuple[Floats, Flags]:
        """Each arm's factorised sums, and whether they are out of date."""
        if self.sums_.shape[1] != self.sums_.shape[2] + 1:
            raise ModelFileError("The policy's file was damaged: its sums have the wrong shape.")
        return np.zeros(self.sums_.shape), np.ones(len(self.sums_), np.bool_)


@estimator
class LinUCB(LinearPolicy):
    """Take the arm with the highest `θ·x + c √(xᵀ A⁻¹ x)`.

    An "auto" c is twice the rewards' spread. Only ties are broken at random, and probabilities
    are exact. The disjoint model of Li, Chu, Langford and Schapire (2010).

    Examples
    --------
    >>> policy = LinUCB(["tea", "ice"], exploration=0.1)
    >>> warmth = [[-1], [-1], [1], [1]]
    >>> policy = policy.update(["tea", "ice", "tea", "ice"], [1, 0, 0, 1], context=warmth)
    >>> policy.choose([0.8]).arm
    'ice'
    """

    def _choose(self, offered: Indices, context: Any, key: int) -> tuple[int, Propensities]:
        beliefs = self._beliefs(offered, context, 2.0)
        bounds = beliefs[0] + beliefs[1]
        return choose_highest(bounds, 0.0, key), bounds


@estimator
class LinThompson(LinearPolicy):
    """Draw each arm's coefficients from `N(θ, c² A⁻¹)`, and take the highest prediction.

    Only the predictions are drawn, which is the same and cheaper. An "auto" c is the rewards'
    spread. A probability is an estimate, by quadrature, good to about 0.001. Agrawal and Goyal
    (2013).
    """

    def _choose(self, offered: Indices, context: Any, key: int) -> tuple[int, Propensities]:
        beliefs = self._beliefs(offered, context, 1.0)
        return choose_by_normal(beliefs, key), partial(propensities.of_normals, beliefs)
