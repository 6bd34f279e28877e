"""The columns that set a topic apart from the others."""

import numpy as np

from lacunar.compute.kernel import Floats


def keyness(columns: Floats, shares: Floats) -> Floats:
    """Return each column's term in Dunning's (1993) G², of each factor against the whole fit.

    With p its share of the factor and q its share of the whole, that is `p log(p / q) - p + q`.
    So a word that every topic uses alike has none, however common it is. A column that the factor
    does not favour gets p - 1, which puts it after the others, in order of weight. One of weight 0
    gets -2.

    >>> keyness(np.array([[8.0, 8], [2, 0], [0, 2]]), np.array([0.5, 0.5]))[:, 0].round(3)
    array([-0.2  ,  0.039, -2.   ])
    """
    totals = columns.sum(axis=0, dtype=np.float64)
    own = columns / np.where(totals > 0, totals, 1)
    whole = (own @ shares)[:, None]
    is_key = (own > whole * (1 + 1e-6)) & (whole > 0)
    ratios = np.divide(own, whole, out=np.ones_like(own), where=is_key)
    return np.where(is_key, own * np.log(ratios) - own + whole, own - 1 - (own == 0))
