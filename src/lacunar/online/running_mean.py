"""A mean and a variance that take one value at a time."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.bandits.moments import MEAN, VARIANCE, WEIGHT, follow
from lacunar.runtime.docstrings import documented
from lacunar.runtime.errors import ParameterError, listed
from lacunar.runtime.parameters import Range, check_fields

Fraction = Annotated[float, Range(0, 1, open=True)]

_LARGEST = 1e150  # Its square is finite.


def as_array(values: Any) -> NDArray[Any]:
    """Return a copy as an array, whose type is `object` if the values are ragged."""
    try:
        return np.array(values)
    except ValueError:
        return np.array(None)


@documented
@dataclass(kw_only=True, eq=False)
class RunningMean:
    """Follow a stream with `m ← m + γₙ (x - m)`, in constant time and memory.

    The variance follows with the same weights: `v ← (1 - γₙ) (v + γₙ (x - m)²)`. The first value
    sets the mean. With the default step, γₙ = 1/n, both equal those of the whole batch.

    Parameters
    ----------
    step
        A constant γ. It forgets, and so follows drift: about the last 1/γ values count.
    power
        Without a `step`, γₙ = n ** -power. Between ½ and 1 the mean still converges, and leans
        towards recent values (Robbins and Monro, 1951).

    Examples
    --------
    >>> running = RunningMean().update([1, 2]).update(6)
    >>> running.count, running.mean, round(running.variance, 2)
    (3, 3.0, 4.67)
    """

    step: Fraction | None = None
    power: Fraction = 1.0

    def __post_init__(self) -> None:
        check_fields(self)
        if self.step is not None and self.power != 1:
            raise ParameterError("Give RunningMean a constant step or a power, not both.")
        self._moments = np.zeros((1, 3))

    def update(self, values: Any) -> Self:
        """Take in one value, or several in order. If any is refused, none is taken."""
        numbers = as_array(values)
        if numbers.dtype.kind not in "biuf" or numbers.ndim > 1 or np.ma.is_masked(values):
            raise ParameterError(
                f"update takes a number or a list of them, not {listed([values])}."
            )
        numbers = numbers.astype(np.float64).ravel()
        if not (is_usable := np.abs(numbers) <= _LARGEST).all():
            raise ParameterError(
                f"Value {is_usable.argmin() + 1:,} is {numbers[~is_usable][0]}, but each must be "
                f"finite and within ±{_LARGEST:g}. Leave missing values out."
            )
        follow(self._moments, numbers, float(self.step or 0), float(self.power))
        return self

    @property
    def count(self) -> int:
        """The number of values so far."""
        return int(self._moments[0, WEIGHT])

    @property
    def mean(self) -> float:
        """The mean, or NaN before the first value."""
        return float(self._moments[0, MEAN]) if self.count else math.nan

    @property
    def variance(self) -> float:
        """The weighted mean of the squared departures, as in `numpy.var`."""
        return float(self._moments[0, VARIANCE]) if self.count else math.nan
