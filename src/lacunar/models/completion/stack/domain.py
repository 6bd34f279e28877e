"""The values that a field can take, and the scale on which it is modelled."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lacunar.compute.kernel import Floats, Offsets

# Judgements. Numbers are codes if they take this few values, each this often on average.
_MOST_CODES, _USES_OF_A_CODE = 12, 4
# A field is logged from this skewness up, given this many values to judge it by.
_SKEWED, _ENOUGH = 0.75, 30
_SAMPLE = 2000


@dataclass(frozen=True)
class Domain:
    """What is possible in one field. A category's values are its codes 0, 1, 2 and so on.

    Attributes
    ----------
    levels
        All the possible values, rising, or none for a field of measurements.
    is_nominal
        The levels are predicted as classes. Two levels always are.
    least, most
        The observed range.
    floor, ceiling
        The range of a fill.
    side, origin
        A skewed field is modelled as side · log(side · (x - origin)). `side` is 0 for the others.
    mean, spread
        Of the field on that scale.
    """

    levels: Floats
    is_nominal: bool
    is_whole: bool
    least: float
    most: float
    floor: float
    ceiling: float
    side: int = 0
    origin: float = 0.0
    mean: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, seen: Floats, is_category: bool, clip: bool | None) -> Self:
        """Describe a field from its observed values. With no `clip`, natural limits hold."""
        distinct, counts = np.unique(seen, return_counts=True)
        least, most = float(distinct[0]), float(distinct[-1])
        is_coded = len(distinct) <= min(_MOST_CODES, len(seen) / _USES_OF_A_CODE)
        levels = distinct if is_category or is_coded or len(distinct) == 1 else distinct[:0]
        is_nominal = is_category or len(levels) in (1, 2)
        domain = cls(levels, is_nominal, not (distinct % 1).any(), least, most, least, most)
        if len(levels):
            return replace(domain, mean=float(seen.mean()), spread=float(seen.std()) or 1.0)
        side, origin = _logarithm(np.sort(seen))
        domain = replace(domain, side=side, origin=origin)
        if not clip:
            floor, ceiling = _limits(distinct, counts, side) if clip is None else (-np.inf, np.inf)
            domain = replace(domain, floor=floor, ceiling=ceiling)
        scores = domain.scores(seen)
        return replace(domain, mean=float(scores.mean()), spread=float(scores.std()))

    def scores(self, values: Floats) -> Floats:
        """Put numbers on the modelled scale, with a mean of 0 and a spread of 1."""
        if self.side:  # A new value may lie beyond the origin.
            nearest = min(abs(self.least - self.origin), abs(self.most - self.origin))
            values = self.side * np.log(np.maximum(self.side * (values - self.origin), nearest / 4))
        return (values - self.mean) / self.spread

    def values(self, scores: Floats) -> Floats:
        """Undo `scores`, within the range of a fill."""
        values = scores * self.spread + self.mean
        if self.side:  # A guess that is a little too large must not become a huge one.
            farthest = max(abs(self.least - self.origin), abs(self.most - self.origin))
            logs = np.minimum(self.side * values, np.log(3 * farthest))
            values = self.origin + self.side * np.exp(logs)
        return np.clip(values, self.floor, self.ceiling)

    def codes(self, values: Floats) -> Floats:
        """Return each value's place among the levels, or NaN if it is not one of them."""
        places = np.searchsorted(self.levels[:-1], values)
        return np.where(self.levels[places] == values, places, np.nan)

    def nearest(self, values: Floats) -> Floats:
        """Return the possible values that are nearest to these."""
        if len(self.levels):
            return self.levels[np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, values)]
        values = np.clip(values, self.floor, self.ceiling)
        return values.round() + 0.0 if self.is_whole else values

    def within(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Draw an interval's ends in to possible values, which leaves its coverage as it is."""
        if len(levels := self.levels):
            above, below = np.searchsorted(levels[:-1], lower), levels[1:].searchsorted
            return levels[above], levels[below(upper, "right")]
        return (np.ceil(lower) + 0.0, np.floor(upper)) if self.is_whole else (lower, upper)


def _logarithm(ordered: Floats) -> tuple[int, float]:
    """Choose the origin that leaves least skew. It moves with the data, so units do not matter."""
    skew = float(_skewness(ordered))
    if abs(skew) < _SKEWED or len(ordered) < _ENOUGH:
        return 0, 0.0
    side = 1 if skew > 0 else -1
    end = ordered[0] if side > 0 else ordered[-1]
    sample = ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), _SAMPLE)).astype(np.intp)]
    distances = side * (sample - end)
    # Any closer, and the logarithm would set the end far apart from all the other values.
    closest = np.quantile(distances[distances > 0], 0.1) / 4
    shifts = np.geomspace(closest, max(10 * distances.std(), closest), 32)
    best = shifts[np.abs(_skewness(np.log(distances + shifts[:, None]))).argmin()]
    return side, float(end - side * best)


def _skewness(values: Floats) -> Floats:
    centred = values - values.mean(axis=-1, keepdims=True)
    centred /= centred.std(axis=-1, keepdims=True)
    return np.asarray((centred * centred * centred).mean(axis=-1))


def _limits(distinct: Floats, counts: Offsets, side: int) -> tuple[float, float]:
    """Keep a field's sign, its share or percentage, and any end at which its values pile up."""
    least, most = float(distinct[0]), float(distinct[-1])
    # A field that never reaches 0, as a rank, stays one of its own steps away from it.
    step = float(np.diff(distinct).min()) if (distinct % 1).any() else 1.0
    floor = min(least, step) if least >= 0 else -np.inf
    ceiling = max(most, -step) if most <= 0 else np.inf
    if least > 0 and side > 0:  # A price or a size is never near 0.
        floor = float(np.ceil(least / 2)) if not (distinct % 1).any() else least / 2
    for whole in 1.0, 100.0:
        if least >= 0 and whole / 2 < most <= whole:
            ceiling = whole
    is_piled = counts[[0, -1]] >= np.maximum(counts[[1, -2]], max(3, counts.sum() / 100))
    return least if is_piled[0] else floor, most if is_piled[1] else ceiling
