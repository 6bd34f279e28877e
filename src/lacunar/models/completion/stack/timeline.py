"""Rows in the order of their groups and times, and each cell's observed neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets


class Gaps(NamedTuple):
    """Some rows of one field. For each, the rows from `first` to `last` count as holes."""

    rows: Offsets
    first: Offsets
    last: Offsets


class Anchors(NamedTuple):
    """The nearest observed rows on both sides of each gap, in order, and how far off in time."""

    rows: Offsets
    exists: Flags
    offsets: Floats

    def line(self) -> Floats:
        """Return the weights of a straight line. With one side alone, it is level."""
        right = self.rows.shape[1] // 2
        pair = slice(right - 1, right + 1)
        nearness = self.exists[:, pair] / np.maximum(np.abs(self.offsets[:, pair]), 1e-9)
        weights = np.zeros(self.rows.shape)
        weights[:, pair] = nearness / np.maximum(nearness.sum(axis=1, keepdims=True), 1e-300)
        return weights

    def weighed(self, weights: Floats, values: Floats, levels: Floats) -> Floats:
        """Return `levels` plus the weighted sum of the anchors' departures from them."""
        result: Floats = levels * (1 - weights.sum(axis=1, keepdims=True))
        for k in np.flatnonzero(weights.any(axis=0)):
            result += weights[:, k, None] * values[self.rows[:, k]]
        return result


@dataclass(frozen=True)
class Timeline:
    """Sorted rows. A group's rows share a level, and those of a series are neighbours in time.

    Both are numbered from 0 in the order of the rows. A row with no time is a series by itself.
    """

    groups: Offsets
    series: Offsets
    times: Floats
    has_time: Flags

    @classmethod
    def sort(
        cls, groups: Floats, times: Floats, parts: Floats | None = None
    ) -> tuple[Self, Offsets]:
        """Return the timeline and its rows. NaN is unknown, and `parts` cut a group's series."""
        parts = np.zeros(len(times)) if parts is None else parts
        order = np.lexsort((times, parts, groups))
        groups, times, parts = groups[order], times[order], parts[order]
        new_group = np.diff(groups, prepend=groups[:1]) != 0
        new_series = new_group | np.isnan(times) | (np.diff(parts, prepend=parts[:1]) != 0)
        new_group[:1] = new_series[:1] = False
        numbers = np.cumsum(new_group), np.cumsum(new_series)
        return cls(*numbers, np.nan_to_num(times), ~np.isnan(times)), order

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def follows(self) -> Offsets:
        """The rows that have an earlier one in their series."""
        return np.flatnonzero(np.diff(self.series) == 0) + 1

    @cached_property
    def step(self) -> float:
        """The usual time between two rows of a series."""
        steps = self.times[self.follows] - self.times[self.follows - 1]
        return float(np.median(steps[steps > 0])) if steps.any() else 1.0

    def anchors(self, seen: Offsets, gaps: Gaps, n: int) -> Anchors:
        """Find `n` of the rows `seen` on each side of each gap."""
        before, after = np.searchsorted(seen, gaps.first), np.searchsorted(seen, gaps.last, "right")
        places = np.hstack([before[:, None] + np.arange(-n, 0), after[:, None] + np.arange(n)])
        rows = np.append(seen, 0).take(places, mode="clip")
        exists = (places >= 0) & (places < len(seen))
        exists &= self.series[rows] == self.series[gaps.rows, None]
        return Anchors(rows, exists, (self.times[rows] - self.times[gaps.rows, None]) * exists)

    def totals(self, values: Floats, seen: Offsets, gaps: Gaps) -> tuple[Floats, Offsets]:
        """Sum and count the observed rows of each gap's group, outside the gap."""
        sums = np.vstack([np.zeros((1, values.shape[1])), np.cumsum(values[seen], axis=0)])
        groups, own = self.groups[seen], self.groups[gaps.rows]
        start, stop = np.searchsorted(groups, own), np.searchsorted(groups, own, "right")
        first = np.clip(np.searchsorted(seen, gaps.first), start, stop)
        last = np.clip(np.searchsorted(seen, gaps.last, "right"), start, stop)
        return sums[first] - sums[start] + sums[stop] - sums[last], first - start + stop - last

    def runs(self, is_hole: Flags) -> tuple[Offsets, Offsets]:
        """Count the holes directly before and after each row, and all rows if a series ends so."""
        n, rows = len(self), np.arange(len(self))
        anchors = self.anchors(np.flatnonzero(~is_hole), Gaps(rows, rows, rows), 1)
        lengths = np.where(anchors.exists, np.abs(anchors.rows - rows[:, None]) - 1, n)
        return lengths[:, 0], lengths[:, 1]

    def interpolated(self, values: Floats) -> Floats:
        """Fill each column by straight lines within its series, and else with 0."""
        filled = np.nan_to_num(values)
        for column, is_hole in zip(filled.T, np.isnan(values).T, strict=True):
            rows = np.flatnonzero(is_hole)
            anchors = self.anchors(np.flatnonzero(~is_hole), Gaps(rows, rows, rows), 1)
            column[rows] = (anchors.line() * column[anchors.rows]).sum(axis=1)
        return filled


def sums_by(keys: Offsets, values: Floats | Flags) -> Floats:
    """Return the sum of each column over the rows of each key."""
    return np.column_stack([np.bincount(keys, column) for column in values.T])
