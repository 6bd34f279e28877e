"""Bootstrap copies of a table of counts."""

import math

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Floats, Indices, Offsets, kernel
from lacunar.compute.sampling import uniform
from lacunar.compute.sparse.cells import Cells

Keys = NDArray[np.uint64]


def resample(cells: Cells, random: np.random.Generator) -> Cells:
    """Return the cells with each count n replaced by a draw from Poisson(n).

    Given its total, the result is multinomial: the observations, drawn with replacement.
    A draw is a hash of its row's and its column's keys, so no block depends on another.
    """
    keys = (random.integers(2**64, size=n, dtype=np.uint64) for n in cells.shape)
    return cells.map(_draw, next(keys), next(keys), dtype=cells.dtype)


@kernel
def _draw(
    indptr: Offsets, indices: Indices, values: Floats, out: Floats, own: Keys, other: Keys
) -> None:
    for i in range(len(own)):
        for p in range(indptr[i], indptr[i + 1]):
            key = own[i] + other[indices[p]]
            mean, u = np.float64(values[p]), uniform(key, 0)
            # The Cornish-Fisher expansion of the Poisson quantile. 50 is a judgement: the exact
            # inversion below takes about `mean` steps, and the expansion is poor at small means.
            if mean > 50:
                z = math.sqrt(-2 * math.log(u)) * math.cos(2 * math.pi * uniform(~key, 0))
                out[p] = max(math.floor(mean + math.sqrt(mean) * z + (z * z - 1) / 6 + 0.5), 0)
                continue
            count, chance = 0, 1 / math.e if mean == 1 else math.exp(-mean)  # Most counts are 1.
            while u > chance > 0:
                u -= chance
                count += 1
                chance *= mean / count
            out[p] = count
