"""Numbers that stand for "none", such as -1 among stars or -200 among measurements."""

import re

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.data.scale import SHORT_SCALE

# Judgements. A rarer value is a slip and no code, and fewer values show no scale to be off.
_SHARE, _FEWEST_USES, _FEWEST_VALUES = 0.01, 3, 20
_CLIFF = 10  # A 0 with this many times the uses of the step above it is not on the scale.
_SAMPLE = 20_000
_CUSTOMARY = re.compile(
    r"-?(0|9+[78]?|9{2,}\.9+|(77|88)[78]*)|-([12789]|\d0+|32768)|255|32767|65535"
)


def missing_code(values: Floats) -> float | None:
    """Return a frequent value that lies far off the rest of a scale, if there is one.

    >>> stars = [1, 2, 3, 3, 4, 4, 4, 5] * 5
    >>> [missing_code(np.array(stars + [code] * 4, float)) for code in (-1, 99, 0, 6)]
    [-1.0, 99.0, None, None]
    """
    sample = values[:: len(values) // _SAMPLE + 1]
    if len(sample := sample[~np.isnan(sample)]) < _FEWEST_VALUES:
        return None
    steps, uses = np.unique(sample, return_counts=True)
    if len(steps) < 4:
        return None
    for inwards in slice(None), slice(None, None, -1):
        (code, near, *_, far), (n_uses, n_near) = steps[inwards].tolist(), uses[inwards][:2]
        if n_uses < max(_FEWEST_USES, _SHARE * len(sample)) or not _is_customary(code):
            continue
        gap, gaps = abs(near - code), np.abs(np.diff(steps[inwards][1:]))
        is_apart = gap > 1.5 * np.quantile(gaps, 0.9)
        is_below = code <= 0 <= near and (n_uses >= n_near or len(steps) <= SHORT_SCALE)
        is_beyond = is_below or gap > 0.5 * abs(far - near)
        is_cliff = code == 0 and n_uses > _CLIFF * n_near and uses[1] < uses[2:].max() / 2
        if (is_apart and is_beyond) or (is_cliff and 5 < len(steps) <= SHORT_SCALE and near > 0):
            return float(code)
    return None


def missing_codes(matrix: Floats) -> dict[float, list[int]]:
    """Return each code of a matrix, with the columns that it stands at an end of.

    It must be far off in most columns that hold it. A 0 is too often a real measurement to count.
    """
    if len(matrix) < _FEWEST_VALUES:
        return {}
    ends = np.array([np.fmin.reduce(matrix), np.fmax.reduce(matrix)])
    found = {}
    for code in np.unique(ends[(ends < 0) | (ends >= 9)]).tolist():
        if _is_customary(code):
            columns = np.flatnonzero((ends == code).any(axis=0))
            uses = np.count_nonzero(matrix[:: len(matrix) // 1000 + 1] == code, axis=0)
            frequent = np.flatnonzero(uses >= _FEWEST_USES)
            votes = [missing_code(matrix[:, k]) == code for k in frequent[:20]]
            if 2 * sum(votes) > len(votes):
                found[code] = columns.tolist()
    return found


def _is_customary(code: float) -> bool:
    return bool(_CUSTOMARY.fullmatch(f"{code:.7g}"))
