"""Random variates inside kernels, as functions of a key and a position in its stream.

Handing a NumPy generator to a kernel would take longer than a bandit's whole round.
"""

import math

from lacunar.compute.kernel import Floats, inlined, kernel
from lacunar.compute.sampling import uniform


@inlined
def two_normals(key: int, position: int) -> tuple[float, float, int]:
    """Return two standard normal draws, by the polar method, and the next position."""
    while True:
        x, y = 2 * uniform(key, position) - 1, 2 * uniform(key, position + 1) - 1
        square, position = x * x + y * y, position + 2
        if 0 < square < 1:
            factor = math.sqrt(-2 * math.log(square) / square)
            return x * factor, y * factor, position


@inlined
def beta(a: float, b: float, key: int, position: int) -> tuple[float, int]:
    """Return a draw from Beta(a, b), and the next position."""
    first, second, position = two_normals(key, position)
    x, position = _gamma(a, first, key, position)
    y, position = _gamma(b, second, key, position)
    return x / (x + y), position


@kernel
def _gamma(shape: float, normal: float, key: int, position: int) -> tuple[float, int]:
    """Draw from Gamma(shape) as Marsaglia and Tsang (2000) do, trying the given `normal` first."""
    boost = 1.0
    if shape < 1:
        boost, shape = (1 - uniform(key, position)) ** (1 / shape), shape + 1
        position += 1
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        cube, u, square = (1 + c * normal) ** 3, uniform(key, position), normal * normal
        if cube > 0 and (
            u < 1 - 0.0331 * square * square  # Their squeeze, which mostly spares the logarithms.
            or math.log(u) < square / 2 + d * (1 - cube + math.log(cube))
        ):
            return boost * d * cube, position + 1
        normal, _, position = two_normals(key, position + 1)


@inlined
def pick(probabilities: Floats, key: int) -> int:
    """Return a position drawn with these `probabilities`, which add up to 1."""
    left, last = uniform(key, 0), 0
    for k in range(len(probabilities)):
        if probabilities[k] > 0:
            left, last = left - probabilities[k], k
            if left < 0:
                break
    return last
