"""What a policy chose, and how likely it was to."""

from collections.abc import Callable
from typing import Any

from lacunar.compute.kernel import Floats

Chances = Floats | Callable[[], Floats]
"""The probability of each arm on offer, or a way to work that out from a snapshot."""

_RAREST = 1e-12


class Choice:
    """One decision of a policy. Hand it back to `update` with its reward, however late.

    To rebuild one from a log, call `Choice(arm, context, probability)`.

    Attributes
    ----------
    arm, context
        What was chosen, and what `choose` was given.
    """

    __slots__ = ("_chances", "_place", "arm", "context")

    def __init__(
        self,
        arm: Any,
        context: Any = None,
        probability: float | Chances | None = None,
        _place: int | None = None,
    ) -> None:
        self.arm, self.context, self._chances, self._place = arm, context, probability, _place

    @property
    def probability(self) -> float | None:
        """The probability that the policy had of choosing this arm, when it chose.

        It is worked out on first use, and later updates do not change it.
        """
        chances: Any = self._chances
        if self._place is not None:
            chance = (chances() if callable(chances) else chances)[self._place]
            self._chances, self._place = min(max(float(chance), _RAREST), 1.0), None
        return self._chances  # type: ignore[return-value]

    def __repr__(self) -> str:
        context = "" if self.context is None else f", context={self.context!r}"
        chance = "" if self.probability is None else f", probability={self.probability:.4g}"
        return f"Choice(arm={self.arm!r}{context}{chance})"
