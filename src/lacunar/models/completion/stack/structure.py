"""Finding which fields give a table its groups and its time, by how alike neighbours then are."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.models.completion.stack.timeline import Timeline

# Judgements. A field's neighbours must be alike by this many standard errors, a simpler structure
# gives way for this much more evidence, and no one field counts for more than the last.
_SIGNIFICANT, _MARGIN, _PREFERENCE, _LEAST_RATIO = 3.5, 0.02, 1.03, 0.002
_MOST_PAIRS = 5000
_FEW_GROUPS = 12  # Up to here, the indicators of a category say all that its groups would.


class Key(NamedTuple):
    """A number for each row that may be its group or its time, and the fields it comes from."""

    values: Floats
    fields: tuple[int, ...] = ()


def ranks_of(values: Floats) -> Floats:
    """Return each cell's rank in its column, from 0 to 1. Equal values have the same."""
    ranks = np.full(values.shape, np.nan)
    for column, out in zip(values.T, ranks.T, strict=True):
        seen = ~np.isnan(column)
        _, places, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
        out[seen] = ((np.cumsum(counts) - counts / 2) / max(len(places), 1))[places]
    return ranks


def fingerprints(values: Floats) -> Offsets:
    """Return a number for each row that depends on its cells alone, and looks random."""
    marks = np.zeros(len(values), np.uint64)
    for column in values.T:
        marks += np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        for multiplier in np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64):
            marks = (marks ^ (marks >> np.uint64(30))) * multiplier  # As SplitMix64 mixes.
    return marks.view(np.int64)


class Likeness:
    """Measures how much a row's neighbour says about it, under some groups and times."""

    def __init__(self, values: Floats, is_category: Flags) -> None:
        self._ranks, self._is_category = ranks_of(values), is_category
        # Rows that tie must not be neighbours because of their place in the file.
        self._order = np.argsort(fingerprints(self._ranks), kind="stable")
        self._chance = self._distances(self._order[1:], self._order[:-1])[0]

    def __call__(self, group: Key, time: Key | None, ignored: Sequence[int] = ()) -> float:
        """Return the mean information that a field gains, in nats. Chance counts as none."""
        gains, share = self._gains(group, time, ignored, self._chance)
        return float(gains * np.sqrt(share))

    def is_timed(self, group: Key, time: Key, ignored: Sequence[int]) -> bool:
        """Say whether neighbours in time are clearly more alike than any two rows of a group."""
        return self._gains(group, time, ignored, self._neighbours(group, None)[0])[0] > 0

    def _gains(
        self, group: Key, time: Key | None, ignored: Sequence[int], chance: Floats
    ) -> tuple[float, float]:
        """Return the mean gain over the `chance` distances, and the share of rows that follow."""
        distances, counts, share = self._neighbours(group, time)
        ratios = np.where(chance > 0, distances / (chance + 1e-300), 1)
        is_evident = (1 - ratios) * np.sqrt(counts) > _SIGNIFICANT
        gains = np.where(is_evident, -np.log(np.maximum(ratios, _LEAST_RATIO)) / 2, 0)
        # Numbers are the better witnesses: a category may merely be another name for the groups.
        is_heard = ~np.isin(np.arange(len(gains)), ignored)
        is_heard &= ~self._is_category | self._is_category[is_heard].all()
        gains[[*group.fields, *(time.fields if time else ())]] = 0
        return float(gains @ is_heard / max(is_heard.sum(), 1)), share

    def _neighbours(self, group: Key, time: Key | None) -> tuple[Floats, Offsets, float]:
        times = np.zeros(len(self._order)) if time is None else time.values[self._order]
        timeline, order = Timeline.sort(group.values[self._order], times)
        rows, later = self._order[order], timeline.follows
        return *self._distances(rows[later], rows[later - 1]), len(later) / len(rows)

    def _distances(self, rows: Offsets, others: Offsets) -> tuple[Floats, Offsets]:
        spaced = slice(None, None, len(rows) // _MOST_PAIRS + 1)
        steps = self._ranks[rows[spaced]] - self._ranks[others[spaced]]
        counts = (~np.isnan(steps)).sum(axis=0)
        squares = np.where(self._is_category, np.abs(np.sign(steps)), steps**2)
        return np.nansum(squares, axis=0) / np.maximum(counts, 1), counts


def is_panel(group: Key, time: Key) -> bool:
    """Say whether the times repeat, and yet nearly every row has a group and time of its own."""
    pairs = group.values + 1j * time.values
    pairs = pairs[~np.isnan(pairs)]
    n_times, n_pairs = len(np.unique(pairs.imag)), len(np.unique(pairs))
    return n_times <= 0.7 * len(pairs) and n_pairs >= 0.98 * len(pairs)


def choose(
    likeness: Likeness, groups: Sequence[Key], times: Sequence[Key], *, needs_time: bool
) -> tuple[int, int | None]:
    """Return the places of the best group and time. Earlier ones are preferred.

    The first of the `groups` is taken where none helps.
    """
    ignored = [j for key in (*times, *groups) for j in key.fields]
    best, g, t = -1.0, 0, 0
    for (k, time), (i, group) in product(enumerate(times), enumerate(groups)):
        if not set(group.fields) & set(time.fields):
            evidence = likeness(group, time, ignored)
            # Within good groups any order looks like time, and by chance some look better.
            if evidence > best * _PREFERENCE + _MARGIN and (
                needs_time or is_panel(group, time) or likeness.is_timed(group, time, ignored)
            ):
                best, g, t = evidence, i, k
    alone = [likeness(group, None, ignored) for group in groups]
    if (
        needs_time
        or best > max(alone) * _PREFERENCE + _MARGIN
        or (best > 0 and is_panel(groups[g], times[t]))
    ):
        return g, t
    many = [np.nanmax(group.values) >= _FEW_GROUPS for group in groups]
    return int(np.argmax(np.multiply(alone, many))), None
