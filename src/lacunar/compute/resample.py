"""Bootstrap copies of a table of counts."""

import math

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.sparse.cells import Cells

Keys = NDArray[np.uint64]


def resample(cells: Cells, random: np.random.Generator) -> Cells:
    """Return the cells with each count drawn from the Poisson law that has it as its mean.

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
            mean, u = np.float64(values[p]), _uniform(key)
            if mean > 50:  # The normal law, corrected for skewness.
                z = math.sqrt(-2 * math.log(u)) * math.cos(2 * math.pi * _uniform(~key))
                out[p] = max(math.floor(mean + math.sqrt(mean) * z + (z * z - 1) / 6 + 0.5), 0)
                continue
            count, chance = 0, 1 / math.e if mean == 1 else math.exp(-mean)  # Most counts are 1.
            while u > chance > 0:
                u -= chance
                count += 1
                chance *= mean / count
            out[p] = count


@inlined
def _uniform(key: np.uint64) -> float:
    """Map a key into (0, 1) with the mixing function of SplitMix64."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float((key ^ (key >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2.0**52
