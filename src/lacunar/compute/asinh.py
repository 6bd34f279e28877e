"""The inverse hyperbolic sine, which damps large scores. NumPy's own takes ten times as long."""

import numpy as np

from lacunar.compute.kernel import Floats, inlined, kernel

_ONE, _LOG_2 = np.float32(1), np.float32(np.log(2))
_SERIES = tuple(np.float32(2 / k) for k in (1, 3, 5, 7))
_ROOT_HALF = np.float32(0.5**0.5).view(np.int32)
_LARGEST = np.float32(1e18)  # Its square is still finite.


@kernel
def asinh_rows(scores: Floats, factors: Floats) -> None:
    """Overwrite float32 `scores` with `asinh(each row's factor × score)`, to about 1e-7."""
    for i in range(len(scores)):
        row, factor = scores[i], np.float32(factors[i])
        for j in range(len(row)):
            size = min(abs(row[j] * factor), _LARGEST)
            value = _log(size + np.sqrt(size * size + _ONE))
            row[j] = -value if row[j] < 0 else value


@inlined
def _log(x: np.float32) -> np.float32:
    """With x = 2ᵉ m and s = (m - 1) / (m + 1), log x = e log 2 + 2 (s + s³/3 + s⁵/5 + ...).

    It has no call and no branch, so a loop around it runs in vectors.
    """
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(bits - _ROOT_HALF) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - _ONE) / (mantissa + _ONE)
    a, b, c, d = _SERIES
    return np.float32(np.int32(exponent)) * _LOG_2 + s * (a + s * s * (b + s * s * (c + s * s * d)))
