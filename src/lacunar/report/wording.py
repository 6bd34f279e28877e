"""What summaries and figures both need to put results in words."""

import numpy as np

from lacunar.compute.kernel import Floats, Offsets


def percent(share: float) -> str:
    """Write a share as a percentage, with two or three significant digits.

    >>> percent(0.3641), percent(0.00412)
    ('36.4%', '0.41%')
    """
    return f"{share:.1%}" if share >= 0.01 or share <= 0 else f"{100 * share:.2g}%"


def largest(weights: Floats, n: int) -> Offsets:
    """Return the positions of up to `n` non-zero weights, the largest in size first."""
    return np.argsort(-np.abs(weights), kind="stable")[: min(n, np.count_nonzero(weights))]
