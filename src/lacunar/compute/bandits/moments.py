"""The recursive mean and variance. A row of moments is (weight, mean, variance)."""

from lacunar.compute.kernel import Floats, inlined, kernel

WEIGHT, MEAN, VARIANCE = range(3)

_FORGOTTEN = 1e-30  # A smaller weight becomes 0, before it decays into the slow denormal numbers.


@inlined
def _move(moments: Floats, row: int, value: float, step: float) -> None:
    departure = value - moments[row, MEAN]
    moments[row, MEAN] = value if step == 1 else moments[row, MEAN] + step * departure
    moments[row, VARIANCE] = (1 - step) * (moments[row, VARIANCE] + step * departure * departure)


@kernel
def follow(moments: Floats, values: Floats, step: float, power: float) -> None:
    """Average `values` into row 0, with a constant `step` or, if that is 0, with `n ** -power`."""
    for value in values:
        n = moments[0, WEIGHT] = moments[0, WEIGHT] + 1
        falling = 1 / n if power == 1 else n**-power
        _move(moments, 0, value, step if step and n > 1 else falling)


@kernel
def observe(moments: Floats, row: int, value: float, discount: float) -> None:
    """Discount the weights of all rows, then average `value` into one with a weight of 1."""
    if discount < 1:
        for other in range(len(moments)):
            weight = discount * moments[other, WEIGHT]
            moments[other, WEIGHT] = weight if weight > _FORGOTTEN else 0.0
    moments[row, WEIGHT] += 1
    _move(moments, row, value, 1 / moments[row, WEIGHT])
