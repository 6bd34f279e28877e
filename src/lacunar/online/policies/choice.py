"""What a policy chose, and how likely it was to."""

from collections.abc import Callable
from typing import Any

from lacunar.compute.kernel import Floats
from lacunar.runtime.docstrings import documented

Propensities = Floats | Callable[[], Floats]
"""The probability of each arm on offer, or a function that computes them when first needed."""

_RAREST = 1e-12  # A floor, so that 1 / probability is finite when quadrature rounds to 0.


@documented
class Choice:
    """One decision of a policy. Hand it back to `update` with its reward, however late.

    To rebuild one from a log, call `Choice(arm, context, probability)`.

    Parameters
    ----------
    arm, context
        What was chosen, and what `choose` was given. Both are attributes too.
    probability
        That of the arm when it was chosen, if it is known.
    _place
        For `Policy.choose` alone: `probability` then covers all arms, and this is the arm's index.
    """

    __slots__ = ("_place", "_propensities", "arm", "context")

    def __init__(
        self,
        arm: Any,
        context: Any = None,
        probability: float | Propensities | None = None,
        _place: int | None = None,
    ) -> None:
        self.arm, self.context, self._propensities, self._place = arm, context, probability, _place

    @property
    def probability(self) -> float | None:
        """The probability that the policy had of choosing this arm, when it chose.

        It is worked out on first use, and later updates do not change it.
        """
        propensities: Any = self._propensities
        if self._place is not None:
            propensity = (propensities() if callable(propensities) else propensities)[self._place]
            self._propensities, self._place = min(max(float(propensity), _RAREST), 1.0), None
        return self._propensities  # type: ignore[return-value]

    def __repr__(self) -> str:
        context = "" if self.context is None else f", context={self.context!r}"
        propensity = "" if self.probability is None else f", probability={self.probability:.4g}"
        return f"Choice(arm={self.arm!r}{context}{propensity})"
