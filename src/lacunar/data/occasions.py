"""The separate times at which users took items."""

from functools import cached_property

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.times import by_group_and_time
from lacunar.data.interactions import is_interaction


class Occasions:
    """The occasions of the cells that are interactions, cell by cell, and oldest first.

    Lines of one pair at one time are one occasion, and a return is none. It weighs its amount, up
    to 1: a view may weigh 0.2, and a dozen mugs weigh 1. A rating has its latest line alone.

    Attributes
    ----------
    cells
        The interactions.
    owners, weights, times
        For each occasion, the position of its cell, its weight, and its time or NaN.
    """

    def __init__(self, cells: Cells, liked: float | None) -> None:
        self.cells = cells = cells.where(lambda values: is_interaction(values, liked))
        times, amounts = cells.times, cells.values if liked is None else np.ones(cells.size)
        self.owners: Offsets = np.arange(cells.size)
        self.times = np.full(cells.size, np.nan) if times is None else times.latest
        if times is not None and times.amounts is not None and liked is None:
            is_taken = times.amounts > 0
            owners, when = self.owners.repeat(times.counts)[is_taken], times.when[is_taken]
            is_first = _changes(owners) | _changes(when)
            amounts = np.bincount(is_first.cumsum() - 1, times.amounts[is_taken]).astype(np.float64)
            self.owners, self.times = owners[is_first], when[is_first]
        self.weights: Floats = np.minimum(amounts, 1.0)

    def sums(self, terms: Floats) -> Floats:
        """Add up each cell's terms."""
        return np.bincount(self.owners, terms, self.cells.size).astype(np.float64)

    def maxima(self, terms: Floats) -> Floats:
        """Return the largest of each cell's terms."""
        return terms if len(terms) == self.cells.size else np.maximum.reduceat(terms, self._starts)

    @cached_property
    def _starts(self) -> Offsets:
        return np.flatnonzero(_changes(self.owners))

    def since_latest(self, ages: Floats) -> Floats:
        """Return the occasions' ages, counted from their user's latest occasion."""
        latest = np.full(self.cells.shape[0], np.inf)
        np.minimum.at(latest, self.rows, ages)
        since: Floats = ages - latest[self.rows]
        return since

    def with_values(self, values: Floats) -> Cells:
        """Return the interactions with these values, and no times."""
        cells = self.cells
        return Cells(cells.indptr, cells.indices, values.astype(np.float32), cells.shape[1])

    @cached_property
    def rows(self) -> Indices:
        """Each occasion's user."""
        return self.cells.row_indices()[self.owners]

    @property
    def columns(self) -> Indices:
        """Each occasion's item."""
        return self.cells.indices[self.owners]

    @cached_property
    def baskets(self) -> Offsets:
        """Each occasion's basket: all that one user took at one time, numbered in order."""
        order = by_group_and_time(self.rows, self.times)
        baskets = np.empty(len(order), np.int64)
        baskets[order] = (_changes(self.rows[order]) | _changes(self.times[order])).cumsum() - 1
        return baskets

    @cached_property
    def steps(self) -> Floats:
        """For each occasion, how many of its user's baskets came later."""
        last = np.zeros(self.cells.shape[0], np.int64)
        np.maximum.at(last, self.rows, self.baskets)
        return (last[self.rows] - self.baskets).astype(np.float64)

    @property
    def basket_sizes(self) -> Offsets:
        """For each occasion, the number of items in its basket."""
        return np.bincount(self.baskets)[self.baskets]


def _changes(values: Floats | Offsets | Indices) -> Flags:
    """Flag the first of each run of equal values. NaN equals NaN."""
    flags = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=flags[1:])
    if values.dtype.kind == "f":
        flags[1:] &= ~np.isnan(values[1:])
    return flags
