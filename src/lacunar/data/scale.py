"""What a table's values look like, and which of them count as a liking."""

from dataclasses import dataclass

import numpy as np

from lacunar.compute.cells import Cells
from lacunar.compute.kernel import Floats, Indices, Offsets

SHORT_SCALE = 21
"""The most distinct values that a rating scale has: 0 to 10 in halves, or -10 to 10."""

_SAMPLE = 200_000


@dataclass(frozen=True)
class Scale:
    """A summary of the stored values.

    Attributes
    ----------
    is_short
        The values are a few distinct steps, as stars are.
    liked
        The lowest rating that counts as a liking: the start of the top quarter of the range.
        On a continuous scale, where one outlier can stretch the range, it is at most the
        upper quartile.
    """

    lowest: float
    highest: float
    mean: float
    spread: float
    is_short: bool
    liked: float

    @classmethod
    def of(cls, cells: Cells) -> "Scale":
        """Summarise `cells`. The steps and the quartile come from an even sample."""
        if not cells.size:
            return cls(0.0, 0.0, 0.0, 0.0, True, 0.0)
        parts = cells.run(_summarise, max(1, cells.size // _SAMPLE))
        sizes, lows, highs, means, variances = np.array([part[0] for part in parts]).T
        sample = np.concatenate([part[1] for part in parts])
        mean = sizes @ means / cells.size
        spread = np.sqrt(sizes @ (variances + (means - mean) ** 2) / cells.size)
        lowest, highest = float(lows.min()), float(highs.max())
        sample.sort()
        is_short = bool(np.count_nonzero(sample[1:] != sample[:-1]) < SHORT_SCALE)
        liked = lowest + 0.75 * (highest - lowest)
        if not is_short:
            liked = min(liked, float(np.quantile(sample, 0.75)))
        return cls(lowest, highest, float(mean), float(spread), is_short, liked)


def _summarise(
    indptr: Offsets, indices: Indices, values: Floats, stride: int
) -> list[tuple[list[float], Floats]]:
    block = values[indptr[0] : indptr[-1]].astype(np.float64)
    if not len(block):
        return []
    mean = block.sum() / len(block)
    moments = [len(block), block.min(), block.max(), mean, ((block - mean) ** 2).sum() / len(block)]
    return [(moments, block[::stride].copy())]
