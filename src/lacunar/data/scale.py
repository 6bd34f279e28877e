"""What a table's values look like, and which of them count as a liking."""

from dataclasses import dataclass

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.compute.sparse.cells import Cells

SHORT_SCALE = 21
"""The most distinct values that a rating scale has: 0 to 10 in halves, or -10 to 10."""

_SAMPLE = 200_000
_TAIL = 0.02  # Only this share of the values at each end can be strays.
_FEWEST = 8  # Fewer values show no bulk.
# A step with 1/200 of its neighbour's ratings is a slip. MovieTweetings' real zeros have 1/100.
_RARE = 200
_CLIFF = 10  # A scale of stars ends on a step with this many times the ratings beyond it.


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
        upper quartile. On a short one, a top step that hardly anyone uses does not count.
    floor, ceiling
        A value beyond these is a stray: it does not belong with the bulk of the values.
    """

    lowest: float
    highest: float
    mean: float
    spread: float
    is_short: bool
    liked: float
    floor: float = -np.inf
    ceiling: float = np.inf

    @classmethod
    def of(cls, cells: Cells) -> "Scale":
        """Summarise `cells`. The steps and the quartile come from an even sample."""
        if not cells.size:
            return cls(0.0, 0.0, 0.0, 0.0, True, 0.0)
        parts = cells.run(_summarise, max(1, cells.size // _SAMPLE))
        sizes, lows, highs, means, variances = np.array([part[0] for part in parts]).T
        sample = np.concatenate([part[1] for part in parts])
        mean = sizes @ means / cells.size
        with np.errstate(over="ignore"):
            spread = np.sqrt(sizes @ (variances + (means - mean) ** 2) / cells.size)
        lowest, highest = float(lows.min()), float(highs.max())
        sample.sort()
        is_short = bool(np.count_nonzero(sample[1:] != sample[:-1]) < SHORT_SCALE)
        top = sample[-1 - len(sample) // _RARE] if is_short else highest
        liked = lowest + 0.75 * (float(top) - lowest)
        if not is_short:
            liked = min(liked, float(np.quantile(sample, 0.75)))
        return cls(lowest, highest, float(mean), float(spread), is_short, liked, *bulk_of(sample))


def bulk_of(sample: Floats) -> tuple[float, float]:
    """Return the limits within which a value belongs with the bulk of a sorted `sample`.

    >>> bulk_of(np.repeat([1.0, 2, 3, 4, 5, 7], [60, 100, 300, 300, 200, 1]))
    (0.0, 5.0)
    """
    if len(sample) < _FEWEST:
        return -np.inf, np.inf
    starts = np.flatnonzero(np.append(True, sample[1:] != sample[:-1]))
    steps, counts = sample[starts], np.diff(starts, append=len(sample))
    trimmed = max(int(_TAIL * len(sample)), 1)
    first, last = np.searchsorted(steps, sample[[trimmed, -1 - trimmed]])
    if first == last:
        return -np.inf, np.inf
    end = len(steps) - 1
    with np.errstate(over="ignore"):
        ceiling = _upper_limit(steps, counts, first, last)
        floor = -_upper_limit(-steps[::-1], counts[::-1], end - last, end - first)
    if ceiling in steps and steps[first] > 0:
        return 0.0, ceiling  # Stars start at 0 or 1, however few go that low.
    return min(floor, 0.0), ceiling


def _upper_limit(steps: Floats, counts: Offsets, first: int, last: int) -> float:
    """Walk up from the central `steps[first : last + 1]`, to a cliff or to a wide gap."""
    gaps = np.diff(steps, append=np.inf)
    if last - first < SHORT_SCALE:
        is_next = gaps[:-1] <= 1.01 * gaps[first:last].max()
        goes_on = np.append(is_next & (_RARE * counts[1:] >= counts[:-1]), False)
        top = last + int(np.argmin(goes_on[last:]))
        if counts[top] >= _CLIFF * max(int(counts[top + 1 :].sum()), 2):
            return float(steps[top])
    # The longer the tail and the fewer the values, the wider the gaps that chance leaves.
    reach = steps[last:] - steps[first]
    middle = (steps[(first + 3 * last + 3) // 4] - steps[(3 * first + last) // 4]) / reach
    allowed = reach / (2 * np.minimum(middle, 0.5)) * (1 + 100 / counts.sum())
    top = int(np.argmax(gaps[last:] >= allowed))
    return float(steps[last + top] + allowed[top])


def _summarise(
    indptr: Offsets, indices: Indices, values: Floats, stride: int
) -> list[tuple[list[float], Floats]]:
    block = values[indptr[0] : indptr[-1]].astype(np.float64)
    if not len(block):
        return []
    with np.errstate(over="ignore"):  # A stray may be of any size.
        moments = [len(block), block.min(), block.max(), block.mean(), block.var()]
    return [(moments, block[::stride].copy())]
